import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from graindex import load
from graindex.indexer.descriptors.measures.layout import layout
from graindex.indexer.descriptors.measures.qualities import measure

Y, X = np.indices((256, 256))


def cloud(sigma, seed=0):
    """Blurred noise that wraps round."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), sigma, mode="wrap")
    return np.clip(0.5 + 0.1 * noise / noise.std(), 0, 1)


def of(pixels):
    return measure(load(pixels))


def test_coarseness_follows_the_size_of_the_grain():
    values = [of(cloud(sigma)).coarseness for sigma in (0.7, 1.5, 3, 6, 12)]
    assert (np.diff(values) > 0.05).all()


def test_contrast_is_twice_the_deviation():
    assert of(cloud(2)).contrast == pytest.approx(0.2, abs=0.001)


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 4, np.pi / 2])
def test_stripes_at_any_angle_are_directional_and_regular(angle):
    stripes = of(0.5 + 0.3 * np.sin((X * np.cos(angle) + Y * np.sin(angle)) / 3))
    assert min(stripes.directionality, stripes.regularity) > 0.9


def test_a_grain_is_directional_but_not_regular_and_a_cloud_is_neither():
    grain, plain = of(cloud((1, 12))), of(cloud(2))
    assert grain.directionality > 0.8
    assert max(grain.regularity, plain.regularity, plain.directionality) < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_a_crop_or_uneven_light_spoils_a_seamless_image(seed):
    assert of(cloud(2, seed)).seamlessness > 0.85
    assert of(cloud(2, seed)[:, :200]).seamlessness < 0.5
    assert of(cloud(0.5, seed) * (0.7 + Y / 850)).seamlessness < 0.7


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (40, 40)])
def test_a_flat_image_has_no_pattern_and_no_seam(shape):
    assert of(np.full(shape, 0.3)) == pytest.approx((0, 0, 0, 0, 1), abs=1e-3)


def test_the_layout_ignores_turns_and_flips_but_not_shifts():
    pixels = cloud(6)[:180]
    own = layout(load(pixels))
    for turns in range(4):
        for turned in np.rot90(pixels, turns), np.rot90(pixels.T, turns):
            assert layout(load(turned.copy())) == pytest.approx(own, abs=0.01)
    assert np.abs(layout(load(np.roll(pixels, 40, axis=1))) - own).max() > 1
