import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from graindex.core.progress import silently
from graindex.synthesis.collage import EMPTY
from graindex.synthesis.growing import complete


@pytest.mark.parametrize("channels", [1, 3])
def test_a_pixel_is_drawn_from_exactly_the_near_best_windows(channels):
    rng = np.random.default_rng(3)
    guide = rng.random((channels, 20, 24), np.float32)
    around = rng.integers(20 * 24, size=(7, 7), dtype=np.int32)
    around[3, 3] = EMPTY
    weights = np.exp(-np.square(np.mgrid[-3:4, -3:4]).sum(0) / (2 * (7 / 6.4) ** 2))
    weights[3, 3] = 0
    template = guide.reshape(channels, -1)[:, around][:, None, None]
    windows = sliding_window_view(guide, (7, 7), axis=(1, 2))
    errors = (np.square(windows - template) * weights).sum(axis=(0, 3, 4))
    expected = {(y + 3) * 24 + x + 3 for y, x in np.argwhere(errors <= 1.1 * errors.min())}

    drawn = set()
    for _ in range(100):
        sources = around.copy()
        complete(guide, np.ones((20, 24), bool), sources, 7, rng, silently)
        drawn.add(sources[3, 3])
    assert drawn == expected
