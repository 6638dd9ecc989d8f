"""The learned descriptor: DINOv2's class token, and orderless statistics of its patch tokens.

Late tokens say what a material is; middle ones tell one wood from the next.
"""

from functools import partial

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.errors import DescriptorError
from graindex.indexer.decoding.picture import Grid, Picture, patch_grid
from graindex.indexer.descriptors.base.declaration import DenseFeatures, Descriptor
from graindex.indexer.descriptors.base.facets import Facet, Sizes, normalised
from graindex.indexer.descriptors.base.forms import Vector
from graindex.indexer.descriptors.base.nuisance import FROZEN, NuisanceProjection
from graindex.indexer.descriptors.base.tiles import CORNER_ANGLES
from graindex.indexer.networks.vit import WIDTH, tokens_by_depth
from graindex.indexer.networks.vit_weights import DEPTHS, WEIGHTS_SHA256, network_file

PATCHES = 208
MIDDLE, LATE = DEPTHS[1:]
PARTS = ("class token", "late mean", "middle mean", "middle deviation", "early mean")
"""The value is these, end to end, each `WIDTH` long and of unit length."""

_CELL_GRID = (14, 14)


def token_statistics(picture: Picture) -> Floats:
    grid = patch_grid(picture, PATCHES)
    tokens, inside = tokens_by_depth(picture, grid), picture.mask_at(grid)
    early, middle, late = (tokens[depth].patches[inside] for depth in DEPTHS)
    parts = [tokens[LATE].summary, late.mean(0), middle.mean(0), middle.std(0), early.mean(0)]
    return unit_length(np.array(parts)).ravel()


def _middle_tokens(picture: Picture, grid: Grid = _CELL_GRID) -> Floats:
    return tokens_by_depth(picture, grid, deepest=MIDDLE)[MIDDLE].patches


def _parts(names: tuple[str, ...], embeddings: Floats, _: Sizes) -> Floats:
    """Some of the `PARTS` of (n, length) values, end to end."""
    by_name = dict(zip(PARTS, np.split(embeddings, len(PARTS), axis=1), strict=True))
    return np.hstack([by_name[name] for name in names])


def _is_ready() -> bool:
    try:
        network_file(download=False)
    except DescriptorError:
        return False
    return True


_NETWORK = {"weights": WEIGHTS_SHA256, "depths": DEPTHS}
DESCRIPTOR = Descriptor(
    name="learned",
    compute=token_statistics,
    form=Vector(len(PARTS) * WIDTH),
    parameters={**_NETWORK, "patches": PATCHES, "parts": PARTS},
    invariances=("brightness", "translation", "scale"),
    prepare=partial(network_file, download=True),
    is_ready=_is_ready,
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
        form=Vector(WIDTH, bits=8),
        parameters={**_NETWORK, "grid": _CELL_GRID, "angles": CORNER_ANGLES},
        facets=[Facet("structure", normalised)],
    ),
)
