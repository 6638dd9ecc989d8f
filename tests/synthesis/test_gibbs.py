import numpy as np
import pytest

from graindex import descriptor_view, load, synthesize
from graindex.data.demo import material_view
from graindex.indexer.descriptors.spectral import BIN_CENTRES, bin_of, spectral_histogram
from graindex.synthesis import moves, responses
from graindex.synthesis.descriptor_view import PATCH, patch_axes
from graindex.synthesis.gibbs import FRAME, SCALES, Sampler


@pytest.mark.parametrize("tileable", [False, True])
def test_noise_takes_on_the_histograms_and_reports_its_true_error(tileable):
    sample = material_view("granite", side=96)
    made = synthesize(sample, 96, method="gibbs", sweeps=2, tileable=tileable)
    theirs, ours = (spectral_histogram(load(image)) for image in (sample, made.pixels))
    assert made.errors[-1] == pytest.approx(np.abs(ours - theirs).sum(axis=1).mean(), abs=1e-3)
    assert made.errors[-1] < 0.05
    assert abs(np.corrcoef(load(sample).grey.ravel(), load(made.pixels).grey.ravel())[0, 1]) < 0.3
    assert (made.pixels[:FRAME] == sample[:FRAME]).all() != tileable


def test_draws_alone_bring_noise_towards_the_histograms():
    sampler = Sampler(load(material_view("terrazzo", side=64)), (64, 64), tileable=True, seed=0)
    before = sampler.error()
    for scale in SCALES * 3:
        sampler.resample(scale, 0.3, 0.002)
    assert sampler.error() < before / 2


@pytest.mark.parametrize("scale", [1, 2, 4, 8])
def test_a_stamp_is_what_filtering_again_gives(scale):
    image = np.zeros((96, 128), np.float32)
    field = responses.field(image)
    before, stamps = field.copy(), responses.stamps(scale, field.shape[2])
    # Far too few responses are in the outer bins, so the spot is sure to change.
    excess = np.tile(
        -np.abs(np.linspace(-1e3, 1e3, 11, dtype=np.float32)), len(responses.OCTAVE_OF)
    )
    arrays = excess, np.ones_like(excess), np.array([[40, 56 + scale]]), np.ones(1), np.full(1, 0.5)
    moves.visit(image, field, *arrays, responses.spot(scale), stamps, 1.0, 0, (0.0, 1.0))
    assert image.max() == 1
    for stamped, filtered in zip(field - before, responses.field(image) - before, strict=True):
        assert np.linalg.norm(stamped - filtered) < 0.35 * np.linalg.norm(filtered)


def test_the_sampler_counts_in_the_descriptors_bins():
    values = np.repeat(BIN_CENTRES, np.arange(1, 12)).astype(np.float32)
    rows, cells = np.zeros(len(values), np.int32), np.zeros(len(values), np.uint32)
    counts = np.zeros(11, np.float32)
    moves._count(values, 0 * values, np.float32(0), rows, cells, 0 * values, counts)
    np.testing.assert_allclose(counts, np.bincount(bin_of(values)), atol=0.02)


def test_principal_components_cannot_tell_the_sample_from_noise(short_descent):
    view = descriptor_view(material_view("granite", side=70))
    _, axes = patch_axes(view.sample)

    def components(image):
        return image.reshape(4, PATCH, 4, PATCH).swapaxes(1, 2).reshape(16, -1) @ axes

    for image in (view.reconstruction, view.lookalike):
        np.testing.assert_allclose(components(image), components(view.sample), atol=0.03)
    roughness = [np.diff(one).std() for one in (view.reconstruction, view.sample, view.lookalike)]
    assert roughness == sorted(roughness)
    assert view.spectral.shape == (64, 64)
