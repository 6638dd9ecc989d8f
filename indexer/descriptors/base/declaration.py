"""The `Descriptor` class: all that a descriptor declares, whether Graindex's or a user's."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.errors import DescriptorError
from graindex.indexer.decoding.picture import WORKING_PIXELS, Grid, Picture
from graindex.indexer.descriptors.base.drawings import Explainer
from graindex.indexer.descriptors.base.facets import Facet
from graindex.indexer.descriptors.base.forms import Form, Signatures, Value
from graindex.indexer.descriptors.base.language import Language
from graindex.indexer.networks.weights import Weights

Invariance: TypeAlias = Literal[
    "brightness", "contrast", "translation", "rotation", "scale", "affine"
]

PREPROCESSING = {"loader": 1, "working_pixels": WORKING_PIXELS}
"""Part of every fingerprint. Raise `loader` only if every image is to be described again.

If just some files give other pixels, raise `loader.VERSION` instead.
"""


@dataclass(frozen=True)
class DenseFeatures:
    """A descriptor's features at every cell of a grid, for finding and naming parts of images.

    Attributes:
        compute: maps a picture and a (rows, columns) grid over it to (rows, columns, length).
            The features of an area are the sum of those of its cells.
        facet: the name of the descriptor's facet that pooled features are compared with.
        normalise: maps (..., length) sums to unit vectors, as that facet's `read` gives them.
    """

    compute: Callable[[Picture, Grid], Floats]
    facet: str
    normalise: Callable[[Floats], Floats] = unit_length


@dataclass(frozen=True)
class Descriptor:
    """A pure function from a picture to a value, and all that the rest of Graindex knows of it.

    Attributes:
        name: what users pass to `by` and `descriptors`.
        compute: the function. It must depend on nothing but the picture and `parameters`.
        form: the shape of its value, which fixes storage and metrics.
        parameters: everything else that the value depends on, as JSON. Stored values are computed
            again when these change.
        invariances: the changes that leave the value nearly as it was. Without "rotation", some
            tiles are described at an angle.
        prepare: fetches what `compute` needs, once, before any worker starts. It raises
            `DescriptorError` if that cannot be had, and indexing goes on without this descriptor.
        tiles: describes the tiles of large images. Its `compute` gives a square map of values,
            (side, side, length) with an even side, whose mean over an area is that area's value.
            It needs this descriptor's form, or else `facets` named as those it is compared with.
        facets: the vectors that fused search and the default classifier compare. Left out, the
            form's embedding is one facet, and a search by this descriptor alone uses plain L2.
        fallback_tiles: compute `tiles` only if no other descriptor's tiles have more weight.
        dense: its features at every cell of a grid, for `find` and `name_materials`.
        is_ready: whether `prepare` would succeed without a download.
        downloads: the published files that `prepare` needs. Indexing states their size, and
            fetches them with progress.
        later: compute it in a pass of its own, once the other descriptors have made the images
            searchable. Its `downloads` arrive in the meantime.
        title: what the app calls it; by default `name`.
        explainer: what it shows in "Why this match".
        language: compares its values with words, for search by text and for naming images.
        sees_frame: whether `compute` also gets the frame or background around a product shot.
    """

    name: str
    compute: Callable[[Picture], Value]
    form: Form
    parameters: Mapping[str, object] = field(default_factory=dict)
    invariances: tuple[Invariance, ...] = ()
    prepare: Callable[[], object] | None = None
    tiles: "Descriptor | None" = None
    facets: Sequence[Facet] = ()
    fallback_tiles: bool = False
    dense: DenseFeatures | None = None
    is_ready: Callable[[], bool] = lambda: True
    downloads: Sequence[Weights] = ()
    later: bool = False
    title: str = ""
    explainer: Explainer | None = None
    language: Language | None = None
    sees_frame: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.form, Form):
            raise DescriptorError(f"{self.name}: its form is a Vector, Histograms or Signatures")
        if not isinstance(self.facets, Sequence) or not all(
            isinstance(facet, Facet) for facet in self.facets
        ):
            raise DescriptorError(f"{self.name}: facets must be a list of graindex.Facet")
        if len({facet.name for facet in self.facets}) < len(self.facets):
            raise DescriptorError(f"{self.name}: two of its facets have the same name")
        parts = {
            "tiles": Descriptor,
            "dense": DenseFeatures,
            "explainer": Explainer,
            "language": Language,
        }
        for part, kind in parts.items():
            if not isinstance(getattr(self, part), kind | None):
                raise DescriptorError(f"{self.name}: {part} must be a graindex.{kind.__name__}")
        self._check_comparable()

    def _check_comparable(self) -> None:
        """Check that tiles and dense features have a pattern facet to be compared with."""
        if tiles := self.tile_descriptor:
            if tiles.name == self.name:
                raise DescriptorError(f"{self.name}: give its tiles a name of their own")
            if isinstance(tiles.form, Signatures):
                raise DescriptorError(f"{self.name}: tiles are averaged, which signatures are not")
            if not tiles.facets:
                raise DescriptorError(f"{self.name}: tiles need a pattern facet, and it has none")
            if self.tiles and not self.tiles.facets and _shape(tiles.form) != _shape(self.form):
                raise DescriptorError(f"{self.name}: give its tiles the same form, or facets")
        compared = [facet.name for facet in tiles.facets] if tiles else []
        compared += [self.dense.facet] if self.dense else []
        for name in compared:
            if name not in [one.name for one in self.fused_facets if one.aspect == "pattern"]:
                raise DescriptorError(f"{self.name}: has no pattern facet named {name!r}")

    @property
    def fused_facets(self) -> Sequence[Facet]:
        """`facets`, or if there are none, one facet that is the form's embedding."""
        return self.facets or [Facet(f"{self.name} (own)")]

    @property
    def wants_context(self) -> bool:
        """Whether one of its facets reads a box together with its surroundings."""
        return any(facet.in_context for facet in self.facets)

    def facet_weight(self, names: Iterable[str]) -> float:
        """The sum of the weights of some of its facets."""
        weights = {facet.name: facet.weight for facet in self.fused_facets}
        return sum(weights[name] for name in names)

    @property
    def tile_descriptor(self) -> "Descriptor | None":
        """`tiles`, with its facets filled in: by default every pattern facet of whole images."""
        if self.tiles is None or self.tiles.facets:
            return self.tiles
        return replace(self.tiles, facets=[f for f in self.fused_facets if f.aspect == "pattern"])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the name and parameters. Values are comparable only under the same one."""
        identity = json.dumps([self.name, dict(self.parameters), PREPROCESSING], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    def stored_value(self, picture: Picture) -> bytes:
        """Compute the value of a picture at working size, and encode it for the catalogue."""
        value = self.compute(picture if self.sees_frame else picture.unframed)
        arrays = (
            [a for pair in value for a in pair] if isinstance(self.form, Signatures) else [value]
        )
        if not all(np.isfinite(array).all() for array in arrays):
            raise DescriptorError(f"descriptor {self.name} gave values that are not finite")
        try:
            return self.form.encode(value)
        except ValueError as error:
            raise DescriptorError(
                f"descriptor {self.name} gave a value that does not fit its form: {error}"
            ) from error


def facets_of(descriptors: Iterable[Descriptor]) -> dict[str, tuple[Facet, Descriptor]]:
    """Every facet by name, in order, with the descriptor that it belongs to.

    Raises:
        DescriptorError: Two facets have one name.
    """
    found: dict[str, tuple[Facet, Descriptor]] = {}
    for descriptor in descriptors:
        for facet in descriptor.fused_facets:
            if facet.name in found:
                raise DescriptorError(
                    f"{descriptor.name} and {found[facet.name][1].name} both have a facet named "
                    f"{facet.name!r}; rename one"
                )
            found[facet.name] = facet, descriptor
    return found


def densest(descriptors: Iterable[Descriptor]) -> Descriptor:
    """Of the descriptors with dense features, the one whose facet has most weight in a search.

    Raises:
        DescriptorError: None has dense features.
    """
    offers = [(one.facet_weight([one.dense.facet]), one) for one in descriptors if one.dense]
    if not offers:
        raise DescriptorError("this needs a descriptor with dense features; index the default ones")
    return max(offers, key=lambda offer: offer[0])[1]


def with_language(descriptors: Iterable[Descriptor]) -> Descriptor | None:
    """The first of the descriptors that has a `language`, if any."""
    return next((one for one in descriptors if one.language), None)


def require_language(descriptors: Iterable[Descriptor]) -> Descriptor:
    """`with_language`, or a `DescriptorError` that says how to get one."""
    if descriptor := with_language(descriptors):
        return descriptor
    raise DescriptorError("words need the semantic descriptor: run `graindex index --add semantic`")


def _shape(form: Form) -> object:
    """A form without its number of bits, for comparing two forms."""
    return form if isinstance(form, Signatures) else replace(form, bits=8)
