"""Palettes: weighted colours in CIE Lab, compared by EMD (Rubner, Tomasi and Guibas, 2000)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.kmeans import kmeans
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Drawing, Explainer, Flow, Ribbons
from graindex.indexer.descriptors.base.facets import Facet, Sizes, lifted
from graindex.indexer.descriptors.base.forms import Signature, Signatures

COLOURS = 8
SAMPLES = 64 * 64

# Lightness, the two opponent axes, and the diagonals between each pair of them.
_AXES = unit_length(
    np.array([*np.eye(3), [0, 1, 1], [0, 1, -1], [1, 1, 0], [1, -1, 0], [1, 0, 1], [1, 0, -1]])
)
_QUANTILES = np.linspace(0, 1, 7)
MID_GREY = np.repeat(_AXES @ [50, 0, 0], len(_QUANTILES) - 1)
"""The `sliced_quantiles` of a plain mid-grey picture."""


class Swatches(NamedTuple):
    """A palette from dark to light: (n,) weights, and (n, 3) sRGB colours in [0, 1]."""

    weights: Floats
    colours: Floats


def lab(picture: Picture) -> Floats:
    """CIE Lab colours, (height, width, 3). L runs from 0 to 100; a and b are exactly 0 for grey."""
    colours = np.asarray(cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2Lab), np.float32)
    colours[np.ptp(picture.rgb, axis=2) == 0, 1:] = 0
    return colours


def lab_to_srgb(colours: Floats) -> Floats:
    """Convert (n, 3) CIE Lab colours to sRGB in [0, 1]."""
    return np.asarray(cv2.cvtColor(colours[None].astype(np.float32), cv2.COLOR_Lab2RGB)[0], "f4")


def palette(picture: Picture) -> tuple[Signature]:
    """Up to `COLOURS` k-means centres of the picture's Lab colours, weighted by their area."""
    small = picture.shrunk(SAMPLES)
    colours = lab(small)[small.mask_at(small.pixels.shape)]
    # Sorted by lightness, k-means starts alike however the picture is turned.
    return (Signature(*kmeans(colours[np.argsort(colours[:, 0], kind="stable")], COLOURS)),)


def has_colour(value: Sequence[Signature]) -> bool:
    """Whether any colour of a palette differs from grey by more than the rounding of storage."""
    return bool(np.abs(value[0].centres[:, 1:]).max() >= 0.5)


def sliced_quantiles(value: Sequence[Signature]) -> Floats:
    """A palette's mean in each sextile along several axes of Lab, flattened from (axes, sextiles).

    L2 between these is the sliced Wasserstein distance, which follows the EMD closely.
    """
    weights, centres = value[0]
    positions = _AXES @ centres.mT
    order = positions.argsort(axis=-1)
    ends = np.take_along_axis(weights[..., None, :], order, axis=-1).cumsum(axis=-1)
    # The integral of the quantile function up to each sextile, by summation by parts.
    steps = np.diff(np.take_along_axis(positions, order, axis=-1), append=0)
    integrals = [-np.einsum("...c,...c", steps, np.minimum(ends, upto)) for upto in _QUANTILES]
    means = np.diff(np.stack(integrals, axis=-1)) / np.diff(_QUANTILES)
    return np.asarray(means, np.float32).reshape(*weights.shape[:-1], -1)


def _around_grey(embeddings: Floats, _: Sizes) -> Floats:
    """Sliced quantiles as offsets from mid-grey in Lab units, lifted for comparison by cosine."""
    return lifted((embeddings - MID_GREY) / math.sqrt(len(MID_GREY)), height=14)


def _dark_to_light(picture: Picture) -> Signature:
    """The picture's palette in Lab, sorted by lightness."""
    [(weights, centres)] = palette(picture)
    order = centres[:, 0].argsort()
    return Signature(weights[order], centres[order])


def _swatches(picture: Picture) -> Swatches:
    weights, centres = _dark_to_light(picture)
    return Swatches(weights, lab_to_srgb(centres))


def _flow(query: Picture, result: Picture) -> Flow:
    return Flow.between(_dark_to_light(query), _dark_to_light(result))


def _draw(query: Picture, result: Picture) -> Drawing:
    flow = _flow(query, result)
    return Drawing(
        "The two palettes, and the cheapest way to repaint one as the other. "
        f"On average a colour moves by {flow.distance:.1f} units of CIE Lab; 2 is just visible.",
        [[Ribbons(flow, colours=(_swatches(query).colours, _swatches(result).colours))]],
    )


DESCRIPTOR = Descriptor(
    name="colour",
    title="Colour",
    compute=palette,
    form=Signatures((3,), embedding=sliced_quantiles, batched=True),
    parameters={"colours": COLOURS, "samples": SAMPLES},
    invariances=("translation", "rotation", "scale"),
    facets=[
        Facet(
            "colour",
            _around_grey,
            aspect="colour",
            classifier_weight=0.1,
            applies_to=has_colour,
            unrelated=0.3,
        )
    ],
    explainer=Explainer(
        _draw,
        of_picture={"palette": _swatches, "colour_signature": _dark_to_light},
        of_pair={"colour_flow": _flow},
    ),
)
