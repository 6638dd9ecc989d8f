"""`measure` and `learn_regions` give a label map's classes the same names, however it was saved."""

import numpy as np
import pytest
from PIL import Image

from graindex import measure
from graindex.analysis.regions.examples import read_examples

INDICES = np.repeat(np.arange(3, dtype=np.uint8), 16) * np.ones((48, 1), np.uint8)
PIXELS = np.random.default_rng(0).integers(256, size=(48, 48), dtype=np.uint8)


@pytest.mark.parametrize(
    ("palette", "expected"),
    [
        ([0, 0, 0, 200, 0, 0, 0, 200, 0], [1, 2]),
        ([7, 7, 7, 0, 0, 0, 3, 3, 3], [3, 7]),
    ],
    ids=["indices", "optimised greys"],
)
def test_a_palette(palette, expected, tmp_path):
    labels = Image.fromarray(INDICES)
    labels.putpalette(palette)
    labels.save(tmp_path / "labels.png")
    rows = measure(PIXELS, labels=tmp_path / "labels.png").rows
    assert [row["region"] for row in rows] == expected
    examples = read_examples(PIXELS, tmp_path / "labels.png", background=False)
    assert examples.numbers == expected
    is_black = np.reshape(palette, (3, 3)).sum(axis=1)[INDICES] == 0
    np.testing.assert_array_equal(examples.images[0].labels() == 0, is_black)
