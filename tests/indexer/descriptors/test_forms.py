import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from graindex import Histograms, Signature, Signatures, Vector
from graindex.indexer.descriptors import colour, spin

FORMS = [
    Vector(7),
    Vector(1, bits=8),
    Histograms((9,), bits=8),
    Histograms((3, 5)),
    Signatures((2, 3)),
    Signatures((2,), embedding=lambda value: value[0].centres.max(axis=0)),
    colour.DESCRIPTOR.form,
    spin.DESCRIPTOR.form,
]


def random_value(form, random):
    if isinstance(form, Vector):
        return random.normal(size=form.length)
    if isinstance(form, Histograms):
        return random.random(form.shape)
    sizes = random.integers(1, 33, len(form.dimensions))
    return [
        Signature(random.dirichlet(np.ones(size)), random.normal(size=(size, dimensions)))
        for size, dimensions in zip(sizes, form.dimensions, strict=True)
    ]


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("form", FORMS)
def test_many_stored_values_embed_as_each_does_alone(form, count):
    random = np.random.default_rng(0)
    stored = [form.encode(random_value(form, random)) for _ in range(count)]
    found = form.embed_stored(stored)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [form.embed(form.decode(one)) for one in stored], atol=1e-4)


@pytest.mark.parametrize("weights", [[0.0, 0.0], [1.5, -0.5]])
def test_a_signature_needs_weights_that_can_be_stored(weights):
    with pytest.raises(ValueError, match="no weight, or a negative one"):
        Signatures((2,)).encode([Signature(np.array(weights), np.eye(2))])


def test_sliced_quantiles_give_the_earth_movers_distance_along_an_axis():
    random = np.random.default_rng(0)
    palettes = [Signature(np.array([1, 3, 2]) / 6, random.normal(size=(3, 3))) for _ in range(2)]
    first, second = (colour.sliced_quantiles([one])[:6] for one in palettes)
    lightness, weights = [one.centres[:, 0] for one in palettes], [one.weights for one in palettes]
    assert np.abs(first - second).mean() == pytest.approx(
        wasserstein_distance(*lightness, *weights)
    )
