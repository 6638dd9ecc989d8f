"""Taking the light out of a sample, judged against the surface that was lit."""

import numpy as np
import pytest
from scipy import ndimage

from graindex import synthesize
from graindex.indexer.decoding.saving import save_image
from graindex.indexer.loader import Original
from graindex.synthesis.lighting import evenly_lit

Y, X = np.mgrid[:200, :200]
GRAIN = np.random.default_rng(0).normal(0, 1, X.shape)
SLOPE = (0.6 + 0.6 * X / 200)[..., None] ** np.array([1.2, 1, 0.8])
WINDOW = SLOPE * (1 + np.exp(-((X - 140) ** 2 + (Y - 60) ** 2) / 4000)[..., None] * [0.8, 0.5, 0.2])


def clouds():
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(200) * 200] * 2))
    field = np.fft.ifft2(np.fft.fft2(GRAIN) / np.maximum(frequencies, 2)).real
    return 0.25 * np.exp(0.25 * field / field.std())


CARPET = 0.2 * np.exp(0.2 * GRAIN)
SURFACES = {
    "chequers": np.where((X // 75 + Y // 75) % 2, 0.05, 0.5),
    "planks": np.array([0.3, 0.15, 0.4, 0.22, 0.12, 0.35])[Y // 36] * np.exp(0.04 * GRAIN),
    "plaid": 0.1 + 0.15 * (X % 80 < 30) + 0.15 * (Y % 90 < 40),
    "soft stripes": 0.3 + 0.15 * np.sin(X / 10),
    "marble": clouds(),
}


def photograph(surface, light, kind=np.uint8):
    return np.rint((surface[..., None] * light) ** (1 / 2.2) * np.iinfo(kind).max).astype(kind)


def light_left(pixels, surface):
    """The broad deviation of log light that a photograph of the surface shows, at worst."""
    ratios = 2.2 * np.log(pixels[..., :3].astype(float)) - np.log(surface)[..., None]
    return ndimage.gaussian_filter(ratios, (5, 5, 0)).std(axis=(0, 1)).max()


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_window_light_leaves_a_carpet_and_type_and_alpha_stay(kind):
    sample = np.dstack([photograph(CARPET, WINDOW, kind), (100 + Y % 7).astype(kind)])
    even = evenly_lit(Original(sample)).samples
    np.testing.assert_array_equal(even[..., 3], sample[..., 3], strict=True)
    assert light_left(even, CARPET) < 0.1 * light_left(sample, CARPET)
    assert even.mean(axis=(0, 1)) == pytest.approx(sample.mean(axis=(0, 1)), rel=0.03)


@pytest.mark.parametrize("name", SURFACES)
def test_a_patterns_own_broad_variation_stays(name):
    surface = SURFACES[name]
    own = ndimage.gaussian_filter(np.log(surface), 5).std()
    even = evenly_lit(Original(photograph(surface, SLOPE))).samples
    assert light_left(even, surface) < (0.5 if name == "marble" else 0.15) * own


def test_large_soft_spots_are_not_taken_for_light():
    spots = ndimage.gaussian_filter(np.float32(np.hypot(X % 130 - 70, Y % 110 - 50) < 38), 5)
    surface = (0.5 - 0.35 * spots) * np.exp(0.08 * GRAIN)
    even = evenly_lit(Original(photograph(surface, np.ones(3)))).samples
    assert light_left(even, surface) < 0.05


def test_a_tone_that_goes_with_the_grain_is_not_taken_for_light():
    worn = np.exp(-((X - 120) ** 2 + (Y - 80) ** 2) / 6000)
    surface = 0.2 * np.exp(0.3 * worn + (0.1 + 0.3 * worn) * GRAIN)
    even = evenly_lit(Original(photograph(surface, np.ones(3)))).samples
    assert light_left(even, surface) < 0.02


def test_linear_light_is_not_clipped():
    sample = np.float32(40 * CARPET[..., None] * WINDOW)
    even = evenly_lit(Original(sample, linear=True)).samples
    assert light_left(even ** (1 / 2.2), CARPET) < 0.04
    assert even.mean() > 5


def test_what_lies_under_zero_alpha_is_not_taken_for_light():
    sample = np.dstack([photograph(CARPET, np.ones(3)), np.full(X.shape, 255, np.uint8)])
    sample[:80, :80] = 0
    change = evenly_lit(Original(sample)).samples.astype(int) - sample
    assert np.abs(change).max() <= 2


@pytest.mark.parametrize("samples", [X + GRAIN, X / 200 - 0.5, np.where(Y, X / 200, np.nan)])
def test_measurements_are_not_photographs(samples):
    image = Original(np.float32(samples)[..., None])
    assert evenly_lit(image) is image


def test_a_quilt_is_even_unless_the_light_is_kept_or_the_sample_is_a_map(tmp_path):
    def patchiness(source, **options):
        pixels = synthesize(source, 400, **options).pixels
        return ndimage.gaussian_filter(np.float32(pixels[..., 0]), 8).std()

    sample = photograph(CARPET, WINDOW)
    save_image(path := tmp_path / "Rug_Color.png", sample)
    save_image(tmp_path / "Rug_Height.png", sample[..., 1])
    assert max(patchiness(sample), patchiness(path, even_light=True)) < 2
    assert min(patchiness(sample, even_light=False), patchiness(sample, copy_only=True)) > 8
    assert not synthesize(path).remarks
