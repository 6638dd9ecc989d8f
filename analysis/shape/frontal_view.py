"""Flattening a surface that was photographed at an angle, to save it or to search with it."""

from graindex.analysis.shape.camera import FocalLength, camera_of
from graindex.analysis.shape.flattening import Flattened, flatten_picture
from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.decoding.picture import WORKING_PIXELS
from graindex.indexer.descriptors.base.described import describe
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import (
    AnyBox,
    Example,
    Examples,
    as_list,
    picture_of,
    source_of,
)


def flatten(
    image: Example,
    *,
    focal_length: FocalLength | None = None,
    box: AnyBox | None = None,
    max_pixels: int = 50_000_000,
) -> Flattened:
    """Estimate a textured plane's slant and tilt, and undo them.

    Args:
        focal_length: pixels, or a 35 mm equivalent such as "26mm". By default that of the EXIF
            data, or else the longer side.
        box: (x, y, width, height), the part of the image that the plane fills.
        max_pixels: a larger image is shrunk to this area first.
    """
    return _flattened(None, image, focal_length, box, max_pixels)


def with_frontal_view(
    catalogue: Catalogue,
    examples: Examples,
    box: AnyBox | None,
    mask: ImageSource | None,
    focal_length: FocalLength | None,
) -> list[Example]:
    """The examples, and after them the first one flattened, if it is slanted.

    The swatch is enlarged and so is softer than the material. Searched with alone, it finds the
    right kind but may put a near twin before the source, which the photograph tells apart.
    """
    if mask is not None:
        raise QueryError("flatten takes a box, not a mask")
    examples = as_list(examples)
    for first in examples[:1]:
        # For the same reason, the photograph is read in more detail than is described.
        flat = _flattened(catalogue, first, focal_length, box, 4 * WORKING_PIXELS)
        if flat.plane:
            examples.append(describe(flat.picture.shrunk(), held_descriptors(catalogue)))
    return examples


def _flattened(
    catalogue: Catalogue | None,
    image: Example,
    focal_length: FocalLength | None,
    box: AnyBox | None,
    max_pixels: int,
) -> Flattened:
    picture = picture_of(catalogue, image, box=box, max_pixels=max_pixels)
    (source, page), corner = source_of(image), (box[0], box[1]) if box else (0, 0)
    camera = camera_of(source, page=page, corner=corner, focal_length=focal_length)
    return flatten_picture(picture, camera)
