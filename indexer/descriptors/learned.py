"""The learned descriptor: DINOv2's class token, and orderless statistics of its patch tokens.

Tokens from the last block tell the kind of material. Those from the middle block tell one surface
of that material from another. The network is that of Oquab et al. (2023).
"""

from functools import partial

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.indexer.decoding.picture import Grid, Picture, patch_grid
from graindex.indexer.descriptors.base.declaration import DenseFeatures, Descriptor
from graindex.indexer.descriptors.base.facets import Facet, Sizes, normalised
from graindex.indexer.descriptors.base.forms import Vector
from graindex.indexer.descriptors.base.nuisance import FROZEN, NuisanceProjection
from graindex.indexer.descriptors.base.tiles import CORNER_ANGLES
from graindex.indexer.networks.dinov2 import DINOV2_SMALL

PATCHES = 208
"""The whole picture is resized to about this many patches."""

EARLY, MIDDLE, LATE = DINOV2_SMALL.depths
PARTS = ("class token", "late mean", "middle mean", "middle deviation", "early mean")
"""The value is these, concatenated. Each is as long as a token, and has length one."""

_CELL_GRID = (14, 14)


def token_statistics(picture: Picture) -> Floats:
    """The `PARTS` of a picture, (5 × width,). Statistics are over the patches inside its mask."""
    grid = patch_grid(picture, PATCHES)
    tokens, inside = DINOV2_SMALL.tokens([picture], grid), picture.mask_at(grid)
    early, middle, late = (tokens[depth].patches[0][inside] for depth in (EARLY, MIDDLE, LATE))
    class_token = tokens[LATE].class_tokens[0, 0]
    parts = [class_token, late.mean(0), middle.mean(0), middle.std(0), early.mean(0)]
    return unit_length(np.array(parts)).ravel()


def _middle_tokens(picture: Picture, grid: Grid = _CELL_GRID) -> Floats:
    """The patch tokens after the middle block, (rows, columns, width)."""
    tokens = DINOV2_SMALL.tokens([picture], grid, shallowest=MIDDLE, deepest=MIDDLE)
    patches: Floats = tokens[MIDDLE].patches[0]
    return patches


def _parts(names: tuple[str, ...], embeddings: Floats, _: Sizes) -> Floats:
    """Some of the `PARTS` of (n, length) values, concatenated."""
    by_name = dict(zip(PARTS, np.split(embeddings, len(PARTS), axis=1), strict=True))
    return np.hstack([by_name[name] for name in names])


_NETWORK = {"weights": DINOV2_SMALL.weights.sha256, "depths": DINOV2_SMALL.depths}
DESCRIPTOR = Descriptor(
    name="learned",
    title="Learned features",
    compute=token_statistics,
    form=Vector(len(PARTS) * DINOV2_SMALL.width),
    parameters={**_NETWORK, "patches": PATCHES, "parts": PARTS},
    invariances=("brightness", "translation", "scale"),
    prepare=DINOV2_SMALL.prepare,
    is_ready=DINOV2_SMALL.is_ready,
    downloads=DINOV2_SMALL.downloads,
    facets=[
        Facet(
            "material",
            partial(_parts, ("class token", "late mean")),
            1.5,
            broad=True,
            classifier_weight=3.0,
            nuisance=NuisanceProjection(FROZEN / "nuisance-material.npz", 0.3),
        ),
        Facet(
            "structure",
            partial(_parts, ("middle mean",)),
            1.3,
            classifier_weight=2.0,
            nuisance=NuisanceProjection(FROZEN / "nuisance-structure.npz", 20),
        ),
        Facet(
            "detail",
            partial(_parts, ("middle deviation", "early mean")),
            0.5,
            nuisance=NuisanceProjection(FROZEN / "nuisance-detail.npz", 15),
        ),
    ],
    dense=DenseFeatures(_middle_tokens, "structure"),
    tiles=Descriptor(
        name="learned-tiles",
        compute=_middle_tokens,
        form=Vector(DINOV2_SMALL.width, bits=8),
        parameters={**_NETWORK, "grid": _CELL_GRID, "angles": CORNER_ANGLES},
        facets=[Facet("structure", normalised)],
    ),
)
