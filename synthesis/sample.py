"""Reads the input of synthesis, with the other maps of its PBR material, and renders results."""

import copy
import operator
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from graindex.core.arrays import Flags, Floats
from graindex.core.progress import OnProgress, Progress
from graindex.indexer.catalogue.records import Entry
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.decoding.raster import Samples
from graindex.indexer.loader import ImageSource, Original, checked_box, load, load_original
from graindex.search.ranking.examples import source_of
from graindex.search.ranking.matches import Match
from graindex.synthesis.collage import Collage, scaled
from graindex.synthesis.guide import guide_of
from graindex.synthesis.levelling import level
from graindex.synthesis.lighting import evenly_lit
from graindex.synthesis.limits import MAX_PIXELS, Size, checked_size
from graindex.synthesis.maps import main_map, map_files, roles_beside
from graindex.synthesis.repeats.warp import Warp
from graindex.synthesis.resampling import remapped, stretched, turned_normals
from graindex.synthesis.texture import Texture

AnyImage: TypeAlias = ImageSource | Entry | Match
"""An image, the folder of one PBR material, or something from a collection."""

_GUIDING = ("colour", "height", "normal")
_LEVELLED = ("colour", "height", "roughness", "gloss", "occlusion")
"""The roles that are levelled. Others hold directions, masks or classes, which must not mix."""


class _Map(NamedTuple):
    name: str
    role: str
    original: Original


class Sample:
    """The stored samples of an image or its `box`, and with `maps` those of its whole material.

    Attributes:
        inputs: the files of the image and of its whole material.
        copy_only: results may only copy its pixels, and make no new values.
        remarks: what has been found and done so far, for `Texture.remarks`.
    """

    def __init__(
        self,
        image: AnyImage,
        *,
        box: tuple[int, int, int, int] | None = None,
        maps: bool = False,
        copy_only: bool = False,
    ) -> None:
        self.copy_only, self.remarks = copy_only, tuple[str, ...]()
        self._guide: Floats | None = None
        if isinstance(image, Match):
            image = image.entry
        if isinstance(image, str | os.PathLike) and os.path.isdir(image):  # noqa: PTH112
            image = main_map(Path(image).absolute())
        self._image, self._page = source_of(image)
        limit = MAX_PIXELS if box is None else 4 * MAX_PIXELS
        whole = load_original(self._image, page=self._page, limit=limit)
        self._shape = whole.samples.shape
        self._box = checked_box(box, (self._shape[1], self._shape[0]))
        self.size = checked_size((self._box.width, self._box.height), "a sample")
        self.inputs: tuple[Path, ...] = ()
        files = []
        if isinstance(self._image, str | os.PathLike):
            own = Path(self._image).absolute()
            listed = {one.path: one.role for one in image.maps} if isinstance(image, Entry) else {}
            roles = listed or roles_beside(own)
            files, self.inputs = map_files(own, roles), (own, *roles)
        name, role = files[0][1:] if files else ("", "colour")
        self._maps = [_Map(name, role, self._cropped(whole))] + [
            _Map(one.name, one.role, self._cropped(load_original(one.path, limit=limit)))
            for one in (files[1:] if maps else ())
        ]
        self._first_shapes = [one.original.samples.shape for one in self._maps]

    @property
    def is_material(self) -> bool:
        """Whether the image is one map of a PBR material."""
        return bool(self._maps[0].name)

    @property
    def original(self) -> Original:
        """The stored samples of the image itself."""
        return self._maps[0].original

    def protect(self, *others: object) -> None:
        """Add the paths among `others` to `inputs`, so that saving cannot overwrite them."""
        self.inputs += tuple(
            Path(one).absolute() for one in others if isinstance(one, str | os.PathLike)
        )

    def guide(self, known: Flags | None = None, *, balanced: bool = False) -> Floats:
        """`guide_of` the image and of a second main map, since relief may not show in colour."""
        is_usual = known is None and not balanced
        if is_usual and self._guide is not None:
            return self._guide
        own, *others = self._maps
        seconds = [one for role in _GUIDING for one in others if one.role == role != own.role]
        guide = guide_of(
            *(one.original for one in (own, *seconds[:1])), known=known, balanced=balanced
        )
        self._guide = guide if is_usual else None
        return guide

    def picture(self, part: Box | None = None) -> Picture:
        """The box or a part of it, decoded anew to sRGB: without any evening or straightening."""
        part = part or Box(0, 0, *self.size)
        box = part._replace(x=self._box.x + part.x, y=self._box.y + part.y)
        return load(self._image, page=self._page, box=box, max_pixels=MAX_PIXELS)

    def check_result(self, size: Size) -> None:
        """Refuse a size at which any map, perhaps of higher resolution, would be past the limit."""
        for one in self._maps:
            larger = scaled(size, self.size[::-1], one.original.samples.shape)
            checked_size(larger, f"the map {one.name}" if one.name else "a result")

    def evenly_lit(self) -> Self:
        """This sample with the light taken out of its colour."""
        before = [one.original for one in self._maps]
        after = [
            evenly_lit(one.original) if one.role == "colour" else one.original for one in self._maps
        ]
        if all(map(operator.is_, before, after)):
            return self
        lit = self._with(one.samples for one in after)
        lit.remarks += ("evened out the light",)
        return lit

    def straightened(self, warp: Warp) -> Self:
        """This sample with every map resampled by a warp."""
        places, warped = cache(warp.places), []
        for _, role, (samples, _, _) in self._maps:
            moved = remapped(samples, places(samples.shape[:2]), role)
            warped.append(turned_normals(moved, warp.turn) if role == "normal" else moved)
        return self._with(warped)

    def collaged(self, collage: Collage) -> Self:
        """Render a collage in every map, as a new sample."""
        return self._with(self._rendered(collage))

    def texture(self, collage: Collage, progress: OnProgress) -> Texture:
        """Render a collage in every map, as the result."""
        made = []
        for pixels, (name, role, original) in zip(self._rendered(collage), self._maps, strict=True):
            made.append(
                Texture(
                    pixels[..., 0] if pixels.shape[2] == 1 else pixels,
                    name=name,
                    profile=original.profile,
                    inputs=self.inputs,
                    role=role,
                    remarks=self.remarks,
                )
            )
            progress(Progress("joining", len(made), len(self._maps)))
        made[0].maps.update((one.name, one) for one in made[1:])
        return made[0]

    def _rendered(self, collage: Collage) -> Iterator[Samples]:
        """Render a collage in each map, and level and stretch it as its role allows."""
        rescaled = cache(collage.rescaled)
        for (name, role, (samples, _, _)), shape in zip(
            self._maps, self._first_shapes, strict=True
        ):
            cuts = rescaled(samples.shape[:2])
            pixels = cuts.render(samples)
            if cuts.reach and role in _LEVELLED and samples.dtype != bool and not self.copy_only:
                # The maps of a material are always levelled: rendering shows even a faint step.
                level(pixels, samples, cuts, always=bool(name))
            # Cutting rounds each map's size, so their ratio is taken from before any.
            size = collage.size and scaled(collage.size, self._first_shapes[0], shape)
            if size and size != cuts.sources.shape[::-1]:
                pixels = stretched(pixels, size, role)
            yield pixels

    def _with(self, samples: Iterable[Samples]) -> Self:
        """A copy with other samples in each map."""
        self._guide = None  # It is large, and would not fit the copy.
        other = copy.copy(self)
        other._maps = [
            one._replace(original=one.original._replace(samples=new))
            for one, new in zip(self._maps, samples, strict=True)
        ]
        height, width, _ = other._maps[0].original.samples.shape
        other.size = width, height
        return other

    def _cropped(self, original: Original) -> Original:
        """Crop a map to the sample's box, scaled to the map's resolution."""
        down, across = (original.samples.shape[axis] / self._shape[axis] for axis in (0, 1))
        width, height = scaled(self.size, self._shape, original.samples.shape)
        part = original.samples[int(self._box.y * down) :, int(self._box.x * across) :]
        return original._replace(samples=part[:height, :width])
