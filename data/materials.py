"""The demo's materials: the function that makes each, and its colourways (named palettes)."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from graindex.data import fabrics, minerals, timber
from graindex.data.swatch import Raster, Surface, Swatch, colours, ramp


class Material(NamedTuple):
    make: Callable[[Swatch, str], Surface]
    colourways: dict[str, str]  # name -> palette


def _photograph(name: str, swatch: Swatch, palette: str) -> Surface:
    """A flat surface from one of the grey photographs, with its grey levels mapped to a palette."""
    with (files("graindex.data") / "photographs" / name).open("rb") as file:
        grey: Raster = np.asarray(Image.open(file), np.float32)
    size = max(len(grey), swatch.size * 3 // 4)  # enlarged only as far as a view needs
    grey = cv2.resize(grey, (size, size), interpolation=cv2.INTER_CUBIC)
    colour = ramp((grey - 20) / 200, colours(palette))
    return Surface(colour, np.ones_like(grey), np.zeros_like(grey))


def _material(make: Callable[[Swatch, str], Surface], **colourways: str) -> Material:
    return Material(make, colourways)


MATERIALS = {
    "brick": _material(
        minerals.brick,
        red="5e3028 9a4a34 b9704c c4bcae",
        stock="86704e bf9f6a d8c090 cfc9bc",
        brown="3a2e2e 6a463a 96684e a8a094",
        charcoal="303136 505157 77746f b0aca4",
    ),
    "cork": _material(
        timber.cork,
        natural="4a2c16 a87444 dcb482",
        honey="5a3212 b87c3a e4b66e",
        smoked="1e140e 5c402a 98724e",
        pale="6c5236 bfa07a e6d2b0",
    ),
    "denim": _material(
        fabrics.denim,
        indigo="22375e 8496b4",
        raw="1a2238 66708a",
        washed="5579a4 c4d2e0",
        black="2a2b2f 7c7e84",
    ),
    "granite": _material(
        minerals.granite,
        silver="202124 77797c bdbdbb e6e4df",
        rose="282224 80726e c4937e e0c4b2",
        gold="33281f 94795a d0b88e e8dec6",
        pearl="0f1216 232a33 46525f 909eac",
    ),
    "grass": _material(
        partial(_photograph, "grass.jpg"),
        spring="0c1608 2c441a 5a7e34 a2ba6a e6ecc0",
        meadow="101808 364a1e 6e8440 b4bc78 f0eec8",
        dry="20180a 574722 9a8548 d2bf82 f6eecc",
        shade="08120a 1c341c 426438 86a46e d4e4c4",
    ),
    "gravel": _material(
        partial(_photograph, "gravel.jpg"),
        grey="121212 777672 e8e6e0",
        buff="22180e 9a8160 f4e6c8",
        slate="0c1014 5a6672 ccd6de",
        red="1c0f0c 8a5c4e e8c8b6",
    ),
    "herringbone": _material(
        fabrics.herringbone,
        charcoal="333438 b4b2ac",
        camel="84603c dcc8a6",
        moss="3c4830 a6a47e",
        navy="243252 94a2b6",
    ),
    "knit": _material(
        fabrics.knit,
        cream="e4d2b0 fff6e2",
        mustard="a8761e e0b048",
        teal="1c5660 4c949a",
        rust="863420 c8683e",
    ),
    "leather": _material(
        fabrics.leather,
        tan="5e3014 a06030 c4864c",
        oxblood="2c0c0e 62201f 883430",
        black="101012 26262a 3e3e42",
        green="10261c 2a4c3a 466c52",
    ),
    "linen": _material(
        fabrics.linen,
        flax="b5a488 d8ccb4",
        sage="86987e bcc6b0",
        clay="b26c52 d4a08a",
        mist="8098ac c8d2d8",
    ),
    "marble": _material(
        minerals.marble,
        carrara="c9ccd0 e6e7e8 f4f3f1 555b66",
        nero="101114 1c1d21 34353a eeeae2",
        verde="0e2820 204a3a 487460 d0e0d2",
        crema="d6c4a6 ebe0cc f6f0e4 8e6434",
    ),
    "parquet": _material(
        timber.parquet,
        oak="74502c b88a54 dcb884",
        walnut="2e1c12 63422a 946c48",
        teak="54280f 9c5c2c c88c50",
        limed="847662 bfb098 e2d8c4",
    ),
    "pebbles": _material(
        minerals.pebbles,
        river="585a5e 8c8a86 a8947a c4beb2 e0dcd2",
        basalt="2c2f34 4a4e55 777c84",
        white="b4ac9e dad5ca f2f0ea",
        amber="74503a b08658 d2b488 e8dcc4",
    ),
    "planks": _material(
        timber.planks,
        pine="96602c d4a868 eed4a0",
        walnut="2a1a10 64422a 987048",
        weathered="48443e 89837a b8b2a6",
        cherry="542412 9a5230 c68254",
    ),
    "smooth-brick": _material(
        partial(_photograph, "brick.jpg"),
        red="200c08 6e3022 a4624a c0ac98 eae2d4",
        grey="101012 48494c 808080 b4b2ae e6e4e0",
        ochre="281a0c 86602e b8945c ccbea4 eee8da",
        plum="160e10 483034 7c6260 b0a49c e2dcd4",
    ),
    "tartan": _material(
        fabrics.tartan,
        red="a82428 1e4a36 161a2c e4c454 e8e2d4",
        forest="22406a 24583c 12161c b83030 dcc050",
        camel="c8a878 e6dcc8 2c2826 a42c2c 8a6a44",
        grey="9a9ca2 56607a 26282e eae8e2 a03848",
    ),
    "terrazzo": _material(
        minerals.terrazzo,
        venetian="e8e2d6 b8603e d8a684 3c4442 a6a69c c89c52",
        blush="e2bcac f4eee4 a4503a 6c7466 c88c70",
        night="303337 e6e2d8 8e9294 b89468 5c6468",
        mint="c4d4c6 f2f0e8 366050 84a490 d2b088",
    ),
    "tiles": _material(
        minerals.tiles,
        emerald="0a3c2e 1c7054 62aa88 d4d0c4",
        cobalt="10245c 28529c 7ca0d0 dad6cc",
        ivory="bfb4a0 dfd8c8 f0ece2 a09a8e",
        terracotta="7c3420 b8623a dc9c6e d8ccb8",
    ),
    "tread-plate": _material(
        minerals.tread_plate,
        aluminium="6c7076 a4a8ae dadde0",
        steel="282c32 545a62 90969e",
        brass="544018 9c8038 d8c074",
        rusty="6a3418 60483c 7c7c80",
    ),
    "wicker": _material(
        fabrics.wicker,
        willow="845a2a c49a5a e8cc94",
        honey="6c3810 b47430 dca85c",
        dark="2a180e 5c3a22 8e643c",
        bleached="9a8e78 d0c6b0 f0eada",
    ),
}
