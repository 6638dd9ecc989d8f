"""Adds the frontal view of a slanted surface to the examples of a search."""

from dataclasses import replace
from typing import NamedTuple

from graindex.analysis.shape.camera import FocalLength
from graindex.analysis.shape.flattening import flatten_box
from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.decoding.picture import WORKING_PIXELS
from graindex.indexer.descriptors.base.described import describe
from graindex.indexer.descriptors.base.registry import Names, descriptor_names
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox, Example, Examples, as_list, described


class FrontalExamples(NamedTuple):
    """What to search with: the examples, the box of the first, and a sentence for the user."""

    examples: list[Example]
    box: AnyBox | None
    remark: str | None


def with_frontal_view(
    catalogue: Catalogue,
    examples: Examples,
    by: Names | None,
    box: AnyBox | None,
    mask: ImageSource | None,
    focal_length: FocalLength | None,
) -> FrontalExamples:
    """Flatten a search's first example, and use its swatch together with the photograph.

    The swatch is blurred where it was enlarged, so alone it may rank a similar material before the
    source. It is therefore a further example. But it has lost its surroundings, which tell the
    kind of material best. Where the ranking uses those, the two become one example instead: the
    descriptors with a broad facet read the photograph, and the others read the swatch.
    """
    if mask is not None:
        raise QueryError("flatten takes a box, not a mask")
    if not (examples := as_list(examples)):
        raise QueryError("flatten applies to an example image, and there is none")
    # Flattening enlarges, so the photograph is read in more detail than is described.
    flat = flatten_box(catalogue, examples[0], focal_length, box, 4 * WORKING_PIXELS)
    remark = f"Perspective: {flat.remark}."
    if not flat.plane:
        return FrontalExamples(examples, box, remark)
    swatch, held, names = flat.picture.shrunk(), held_descriptors(catalogue), descriptor_names(by)
    in_context = [one for one in held if one.wants_context and one.name in (names or [one.name])]
    if box is None or not in_context:
        return FrontalExamples([*examples, describe(swatch, held)], box, remark)
    broad = [one for one in held if one in in_context or any(facet.broad for facet in one.facets)]
    seen = described(catalogue, examples[0], broad, box=box)
    fine = describe(swatch, [one for one in held if one not in broad])
    merged = replace(seen, values={**fine.values, **seen.values}, size=swatch.size)
    return FrontalExamples([merged, *examples[1:]], None, remark)
