"""Uniform rotation-invariant local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002).

A pixel is compared with 8r points on a circle of radius r around it. If the brighter points form
one arc, its code is their number; all other patterns share one more code.
"""

from importlib import import_module
from types import ModuleType

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import DescriptorError
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import SIDES, Bars, Drawing, Explainer, PixelMap
from graindex.indexer.descriptors.base.forms import Histograms

RADII = (1, 2, 3)
"""In pixels of the picture at working size."""


def lbp_histogram(picture: Picture) -> Floats:
    """The histogram of codes inside the mask at each radius, concatenated: (54,), of sum one."""
    inside = picture.mask_at(picture.grey.shape)
    counts = np.concatenate(
        [np.bincount(lbp_codes(picture, r)[inside], minlength=_code_count(r)) for r in RADII]
    )
    shares: Floats = counts / counts.sum()
    return shares


def lbp_codes(picture: Picture, radius: int) -> Integers:
    """The code of each pixel, (height, width). The picture is mirrored at its edges."""
    # Integer levels keep rounding noise from breaking ties; 16 bits keep a faint texture.
    levels = np.pad(np.rint(picture.grey * 65535).astype(np.uint16), radius, mode="reflect")
    codes = _scikit_image().local_binary_pattern(levels, 8 * radius, radius, method="uniform")
    return np.asarray(codes[radius:-radius, radius:-radius], np.intp)


def _scikit_image() -> ModuleType:
    try:
        return import_module("skimage.feature")
    except ImportError as error:
        raise DescriptorError(
            "skimage is missing: install the extra, as with `pip install 'graindex[baselines]'`"
        ) from error


def _code_count(radius: int) -> int:
    return 8 * radius + 2


def _draw(query: Picture, result: Picture) -> Drawing:
    radius = RADII[0]
    greys = (lbp_codes(one, radius) / (_code_count(radius) - 1) for one in (query, result))
    axes = "codes, from the smallest circle to the largest", "how often"
    bars = Bars(lbp_histogram(query), lbp_histogram(result), "Codes", axes=axes)
    return Drawing(
        "A pixel's code counts the brighter points on a circle around it. The maps show the codes "
        "of the smallest circle, and the bars those of all three. Like textures have like bars.",
        [[*map(PixelMap, greys, SIDES), bars]],
    )


DESCRIPTOR = Descriptor(
    name="lbp",
    title="Local binary patterns",
    compute=lbp_histogram,
    form=Histograms((sum(map(_code_count, RADII)),)),
    parameters={"radii": RADII},
    invariances=("brightness", "contrast", "translation"),
    prepare=_scikit_image,
    explainer=Explainer(_draw),
)
