"""The learnt region by which a collection may be indexed.

The model is opaque here. Models belong to a higher layer, which passes a `FindOutline` down.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.loader import ImageSource, load

FindOutline: TypeAlias = Callable[[bytes, int, Picture], Outline | None]
"""Given a saved model and one of its labels, finds that region in a picture. It can be pickled."""

_SEGMENTED_PIXELS = 2048 * 2048


class RegionName(NamedTuple):
    """Which region a collection is indexed by.

    Attributes:
        label: Its number in the model.
        name: What messages call it.
        digest: Identifies the model and the label.
    """

    label: int
    name: str
    digest: str


@dataclass(frozen=True)
class IndexedRegion:
    """One class of a saved model, in a form that can be sent to workers."""

    model: bytes = field(repr=False)
    label: int
    name: str
    find: FindOutline

    @property
    def named(self) -> RegionName:
        """What the catalogue records of it, beside the model."""
        digest = hashlib.sha256(b"%d %b" % (self.label, self.model)).hexdigest()[:16]
        return RegionName(self.label, self.name, digest)

    def outline_in(
        self, source: ImageSource, *, page: int, bit_depth: int | None, name: str | None = None
    ) -> Outline | None:
        """Segment an image as `load` takes it. None if it is to be described whole."""
        whole = load(
            source, page=page, max_pixels=_SEGMENTED_PIXELS, bit_depth=bit_depth, name=name
        )
        return self.find(self.model, self.label, whole)
