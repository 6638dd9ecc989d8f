"""What every descriptor must do, ours or a user's."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from graindex import Descriptor, GraindexError, Picture, Signatures, Vector, load
from graindex.data.demo import material_view
from graindex.indexer.descriptors.base.registry import find_descriptor, shipped_names
from graindex.search.distances.value_sets import value_set

OWN = str(Path(__file__).parents[3] / "docs" / "examples" / "gradients.py")
SOURCES = [*shipped_names(), "texton-mr8", "texton-lm", "texton-schmid", OWN]
MATERIALS = ["brick", "knit", "leather", "marble", "pebbles", "terrazzo"]
SIDE = 224


@pytest.fixture(params=SOURCES, ids=lambda source: Path(source).stem)
def descriptor(request):
    if request.param == "learned":
        return request.getfixturevalue("learned")
    return find_descriptor(request.param)


@pytest.fixture(scope="module")
def surfaces():
    return [material_view(label, side=400).astype(np.float32) / 255 for label in MATERIALS]


def described(descriptor, picture):
    return descriptor.form.decode(descriptor.stored_value(picture))


def arrays(descriptor, value):
    if isinstance(descriptor.form, Signatures):
        return [array for signature in value for array in signature]
    return [value]


def seen(surface, linear=((1, 0), (0, 1)), shift=(0, 0)):
    offset = (SIDE - 1) / 2 - np.array(linear) @ [199.5, 199.5] + shift
    return cv2.warpAffine(surface, np.column_stack([linear, offset]), (SIDE, SIDE))


def turn(degrees):
    return cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


CHANGES = {
    "brightness": lambda surface: seen(surface) * 0.9 + 0.1,
    "contrast": lambda surface: (seen(surface) - surface.mean()) * 0.5 + surface.mean(),
    "translation": lambda surface: seen(surface, shift=(23, -17)),
    "rotation": lambda surface: seen(surface, turn(50)),
    "scale": lambda surface: seen(surface, 1.3 * np.eye(2)),
    "affine": lambda surface: seen(surface, turn(20) @ np.diag([1.3, 0.9]) @ turn(35)),
}


@pytest.mark.parametrize("shape", [(97, 131, 3), (64, 48), (1, 1), (2, 5, 3), (3, 4000), (4000, 3)])
@pytest.mark.parametrize("flat", [False, True], ids=["noise", "flat"])
def test_any_picture_gives_a_finite_value_of_the_declared_form(descriptor, shape, flat):
    pixels = np.full(shape, 0.3) if flat else np.random.default_rng(0).random(shape)
    value = described(descriptor, load(pixels))
    form = descriptor.form
    assert all(np.isfinite(array).all() for array in arrays(descriptor, value))
    assert np.isfinite(form.embed(value)).all()
    if isinstance(form, Signatures):
        assert tuple(centres.shape[1] for _, centres in value) == form.dimensions
        assert all(weights.sum() == pytest.approx(1) for weights, _ in value)
    elif isinstance(form, Vector):
        assert value.shape == (form.length,)
    else:
        assert value.shape == form.shape
        np.testing.assert_allclose(value.sum(axis=-1), 1, rtol=1e-5)


def test_it_is_repeatable_and_leaves_its_input_alone(descriptor, surfaces):
    pixels = seen(surfaces[0])
    pictures = [Picture(pixels.copy(), (SIDE, SIDE)) for _ in range(2)]
    assert descriptor.stored_value(pictures[0]) == descriptor.stored_value(pictures[1])
    np.testing.assert_array_equal(pictures[0].pixels, pixels)
    np.testing.assert_array_equal(pictures[0].grey, Picture(pixels, (SIDE, SIDE)).grey)


def test_each_claimed_invariance_holds(descriptor, surfaces):
    """A changed surface stays nearest to itself, at a fraction of the usual distance."""
    originals = [described(descriptor, load(seen(surface))) for surface in surfaces]
    gallery = value_set(descriptor.form, descriptor.form.metrics[0], originals)
    assert descriptor.invariances
    for invariance in descriptor.invariances:
        changed = [described(descriptor, load(CHANGES[invariance](one))) for one in surfaces]
        distances = np.array([gallery.distances(value) for value in changed])
        assert distances.argmin(axis=1).tolist() == list(range(len(surfaces))), invariance
        others = distances[~np.eye(len(surfaces), dtype=bool)]
        assert distances.diagonal().mean() < 0.7 * others.mean(), invariance


def test_a_mask_chooses_the_texture(descriptor, surfaces):
    wanted, other = seen(surfaces[4]), seen(surfaces[1])
    inside = np.abs(np.subtract(*np.mgrid[:SIDE, :SIDE])) < 0.3 * SIDE
    mixed = np.where(inside[..., None], wanted, other)
    gallery = value_set(descriptor.form, "l2", [described(descriptor, load(wanted))])
    masked, unmasked = (described(descriptor, load(mixed, mask=mask)) for mask in (inside, None))
    assert gallery.distances(masked) < gallery.distances(unmasked)


@pytest.mark.parametrize(
    ("value", "complaint"), [(np.ones(3), "does not fit"), (np.array([1, np.nan]), "not finite")]
)
def test_a_descriptor_that_breaks_its_declaration_is_named(value, complaint):
    broken = Descriptor("broken", lambda picture: value, Vector(2))
    with pytest.raises(GraindexError, match=f"broken .*{complaint}"):
        broken.stored_value(load(np.zeros((4, 4))))


def test_the_fingerprint_follows_the_parameters():
    first, same, other = (
        Descriptor("mine", np.mean, Vector(1), parameters={"radius": r}) for r in (1, 1, 2)
    )
    assert first.fingerprint == same.fingerprint != other.fingerprint
