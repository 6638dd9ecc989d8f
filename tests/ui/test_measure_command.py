import csv
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from graindex import Measurements

STRIPES = np.tile(np.uint8([40] * 4 + [200] * 4), (64, 8))


@pytest.fixture
def measure(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.feature", None)
    Path("=lab").mkdir()
    Image.fromarray(STRIPES).save("=lab/plain.png")
    tifffile.imwrite("=lab/scan.tif", STRIPES, resolution=(1e4, 1e4), resolutionunit="CENTIMETER")
    return partial(run, "measure")


def test_a_batch_goes_on_past_a_broken_file_and_writes_only_the_csv(measure):
    Path("=lab/broken.png").write_bytes(b"no picture")
    before = set(Path().rglob("*"))
    code, out, notes = measure("=lab", "--csv", "out.csv")
    assert (code, out) == (1, "wrote 2 rows to out.csv\n")
    assert "broken.png" in notes
    assert "the units are mixed" in notes
    assert set(Path().rglob("*")) - before == {Path("out.csv")}
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert tuple(rows[0]) == Measurements.columns
    assert [(row["path"][:5], row["unit"]) for row in rows] == [("'=lab", "px"), ("'=lab", "um")]


def test_the_table_and_json_hold_the_same_numbers(measure):
    arguments = "=lab/plain.png", "--pixel-size", "0.25µm", "--window", "64x32"
    rows = json.loads(measure(*arguments, "--json")[1])
    assert [(row["y"], row["period"]) for row in rows] == [
        (y, pytest.approx(2, 0.01)) for y in (0, 32)
    ]
    header, first, _ = (line.split() for line in measure(*arguments)[1].splitlines())
    shown = dict(zip(header, first, strict=True))
    assert (shown["unit"], shown["direction"]) == ("um", "90")
    assert float(shown["period"]) == round(rows[0]["period"], 3)


def test_a_pixel_size_needs_its_unit(measure):
    code, _, notes = measure("=lab", "--pixel-size", "0.25")
    assert code == 1
    assert "such as 0.25um" in notes


def test_the_manual_defines_every_column():
    page = (Path(__file__).parents[2] / "docs/measuring.md").read_text("utf-8")
    for column in Measurements.columns:
        is_family = any(letter.isdigit() for letter in column)
        name = column.removeprefix("haralick_").split("_")[0] if is_family else column
        assert f"`{name}`" in page, column
