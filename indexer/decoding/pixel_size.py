"""Read the physical size of a pixel from a TIFF file: OME-XML, ImageJ's unit or resolution tags."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from graindex.indexer.decoding.raster import DECODING_ERRORS
from graindex.indexer.decoding.studio import plain_path
from graindex.indexer.decoding.tiff import TIFF, tiff_pages
from graindex.indexer.decoding.tiff_segments import tifffile_page

METRES = {
    "pm": 1e-12,
    "angstrom": 1e-10,
    "nm": 1e-9,
    "um": 1e-6,
    "mm": 1e-3,
    "cm": 1e-2,
    "in": 0.0254,
    "m": 1.0,
    "km": 1e3,
}
"""The length of each unit, under the name that output uses."""

_SPELLINGS = {
    "um": r"(\N{GREEK SMALL LETTER MU}|\\u00b5|\\u03bc)m|microns?|micromet(er|re)s?",
    "angstrom": r"å|\\u00c5|\\u212b|angstroms",
    "nm": r"nanomet(er|re)s?",
    "mm": r"millimet(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "in": r"inch(es)?",
    "m": r"met(er|re)s?",
}
_RESOLUTION_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "um"}  # The last two are extensions to TIFF.
_DEFAULT_DPI = (1, 72, 96)

_PRINT_DPI = (144, 180, 240, 300, 350)
"""What editors and cameras write by default. Scanners work at some of these too."""

# Not "scan" anywhere, which is also in the names of microscopes and their software.
_SCANNER = re.compile(
    r"\bscan(ner|jet|snap|gear|maker|front)?\b|\b(cano|vue|cool)scan"
    r"|\b(perfection|expression|lide|opticfilm|imageformula|paperstream|fi-\d+)"
    r"|\b(silverfast|x?sane|twain|naps2)\b",
    re.IGNORECASE,
)
_SCANNED_SOURCES = (1, 2, b"\1", b"\2")  # EXIF's FileSource for film and for reflective scanners.


class PixelSize(NamedTuple):
    """The sides of a pixel of the upright image, in metres."""

    width: float
    height: float


def unit_name(spelling: str) -> str | None:
    """The key of `METRES` that a spelling such as "µm" or "micron" stands for, or None."""
    word = spelling.strip().casefold()
    spelt = (name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, word))
    return word if word in METRES else next(spelt, None)


def recorded_pixel_size(file: Path, page: int = 0) -> PixelSize | None:
    """The pixel size that a TIFF file states for a page. None for any other or unreadable file.

    OME-XML comes first, then ImageJ's description, then the resolution tags alone.
    """
    with suppress(*DECODING_ERRORS):
        with file.open("rb") as stream:
            if not re.match(TIFF, stream.read(4)):
                return None
        with plain_path(file) as path:
            pages = tiff_pages(path)
            with tifffile_page(path, pages[0]) as first:  # It describes the whole stack.
                description, is_scan = first.description, _is_scan(first.tags)
            with tifffile_page(path, pages[page]) as own:
                if re.search(r"<(\w+:)?OME\b", description):
                    size = _from_ome(description, page)
                else:
                    size = (
                        None
                        if pages[page].focal_length
                        else _from_tags(own.tags, description, is_scan)
                    )
        if size and all(0 < side < math.inf for side in size):
            is_transposed = pages[page].orientation > 4
            return PixelSize(size.height, size.width) if is_transposed else size
    return None


def _from_tags(tags: Any, description: str, is_scan: bool) -> PixelSize | None:
    """The size by the resolution tags, in ImageJ's unit if it names one. A default dpi is none."""
    stated = dict(re.findall(r"^(y?unit)=(.*)", description, re.MULTILINE))
    if description.startswith("ImageJ=") and "unit" in stated:
        units = [stated["unit"], stated.get("yunit", stated["unit"])]
    else:
        units = [_RESOLUTION_UNITS.get(tags.valueof("ResolutionUnit", 2), "")] * 2
    across = tags["XResolution"].value
    ratios = across, tags.valueof("YResolution", across)
    size = _in_metres([length / pixels for pixels, length in ratios], units)
    # Only in these units: 1 pixel per inch is a default, but 25.4 mm per pixel could be true.
    if size and unit_name(units[0]) in ("in", "cm"):
        dpi = METRES["in"] / size.width
        defaults = _DEFAULT_DPI if is_scan else _DEFAULT_DPI + _PRINT_DPI
        if any(math.isclose(dpi, default, rel_tol=1e-3) for default in defaults):
            return None
    return size


def _is_scan(tags: Any) -> bool:
    """Whether the tags name a scanner or scanning software, or EXIF gives one as the source."""
    names = " ".join(str(tags.valueof(tag, "")) for tag in ("Make", "Model", "Software"))
    exif = tags.valueof("ExifTag")
    source = exif.get("FileSource") if isinstance(exif, dict) else None
    return source in _SCANNED_SOURCES or bool(_SCANNER.search(names))


def _from_ome(description: str, page: int) -> PixelSize | None:
    """The size of the OME image that a page belongs to. Further pages belong to the last."""
    size = None
    for planes, size in _ome_images(description):
        if page < planes:
            return size
        page -= planes
    return size


@lru_cache(maxsize=2)  # Otherwise each page would parse the description of them all.
def _ome_images(description: str) -> list[tuple[int, PixelSize | None]]:
    """The number of planes and the pixel size of each image in OME-XML."""
    images = []
    for pixels in ElementTree.fromstring(description).iterfind(".//{*}Pixels"):
        channels = len(pixels.findall("{*}Channel")) or int(pixels.get("SizeC", 1))
        planes = channels * int(pixels.get("SizeZ", 1)) * int(pixels.get("SizeT", 1))
        axes = "XY" if "PhysicalSizeY" in pixels.attrib else "XX"
        sides = [float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in axes]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "um") for axis in axes]
        images.append((planes, _in_metres(sides, units)))
    return images


def _in_metres(sides: list[float], units: list[str]) -> PixelSize | None:
    """A (width, height) with a unit for each; None if one is no length, such as "pixel"."""
    across, down = map(unit_name, units)
    if across is None or down is None:
        return None
    return PixelSize(sides[0] * METRES[across], sides[1] * METRES[down])
