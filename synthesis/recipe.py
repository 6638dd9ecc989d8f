"""The work of `graindex.synthesize`: checks its options, evens out the light and runs a method."""

from dataclasses import dataclass, replace

from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress
from graindex.core.threads import one_blas_thread
from graindex.synthesis import gibbs, gram, growing, pyramid, quilting, tiling
from graindex.synthesis.blemishes import without_blemishes
from graindex.synthesis.collage import Collage, middle
from graindex.synthesis.limits import (
    MOST_PIXELS,
    Method,
    Size,
    check_method,
    check_seed,
    check_share,
    checked_size,
    doubled,
)
from graindex.synthesis.sample import Sample
from graindex.synthesis.scale import choose_block
from graindex.synthesis.seams import tiles_already
from graindex.synthesis.texture import Texture

_DEFAULT_SIZES = {"pixels": 256, "gibbs": 128, "gram": 256}


@dataclass(frozen=True)
class Recipe:
    """The options of `graindex.synthesize` that say what to make, checked before any file is read.

    Raises:
        QueryError: One is out of range, or does not go with another.
    """

    size: int | Size | str | None
    method: Method
    tileable: bool
    even_light: bool | None
    block: int | None
    window: int | None
    sweeps: int | None
    variation: float | None
    steps: int | None
    copy_only: bool
    seed: int

    def __post_init__(self) -> None:
        options = ("block", "variation", "window", "sweeps", "steps")
        check_method(self._method, **{name: getattr(self, name) for name in options})
        check_seed(self.seed)
        check_share("variation", self.variation or 0)
        if self.method == "gram":
            gram.check(self.steps, copy_only=self.copy_only)
        if self.copy_only and self.even_light:
            raise QueryError("evening out the light makes new values, so cannot only copy")
        self._asked_size()

    @one_blas_thread()
    def make(self, sample: Sample, progress: OnProgress, *, is_flattened: bool) -> Texture:
        """Synthesise from a sample. One that `is_flattened` from a photograph loses its glints."""
        size, seed, tileable = self._size_for(sample), self.seed, self.tileable
        sample.check_result(size)
        if self._method == "gram":
            return gram.synthesize(
                sample, size, self.steps, seed, progress, tileable=tileable, even=self.even_light
            )
        if self._method == "gibbs":
            part = middle(sample.size, gibbs.MAX_SAMPLE_SIDE)
            sources, errors = gibbs.sample_histograms(
                sample.picture(part), size, self.sweeps, seed, progress, tileable=tileable
            )
            collage = Collage.of_part(sources, part, sample.size[::-1])
            return replace(sample.texture(collage, progress), errors=errors)
        return self._copy_from(sample, size, progress, is_flattened)

    def _copy_from(
        self, sample: Sample, size: Size, progress: OnProgress, is_flattened: bool
    ) -> Texture:
        """Run one of the methods that copy matching neighbourhoods: quilt, pyramid or pixels."""
        method, block, seed, tileable = self._method, self.block, self.seed, self.tileable
        is_tile = method == "quilt" and tileable
        may_be_lit = self.even_light is None and not self._keeps_light(sample, is_flattened)
        may_wrap = (is_tile or may_be_lit or self._may_choose) and not is_flattened
        wraps = may_wrap and tiles_already(sample.guide())
        if method == "quilt" and not tileable:
            # Chosen before evening: broad tones call for large blocks, as grain varies with them.
            block = choose_block(sample.guide()[0], block)
        if self.even_light or (may_be_lit and not wraps):
            sample = sample.evenly_lit()
            if is_flattened:
                sample = without_blemishes(sample, seed=seed)
        may_repeat = wraps and self._may_choose
        if may_repeat and (made := tiling.repeated(sample, size, progress, tileable=tileable)):
            return made
        if self._may_choose and pyramid.suits(sample.guide(), size):
            method = "pyramid"
            sample.remarks += ("chose the method pyramid, to keep large elements whole",)
        elif is_tile:
            return tiling.make_tile(sample, self._asked_size(), block, seed, progress, wraps=wraps)

        if method == "pyramid":
            variation = 1 if self.variation is None else self.variation
            guide = sample.guide(balanced=True)
            collage = pyramid.rearrange(guide, size, variation, seed, progress, tileable=tileable)
        elif method == "pixels":
            guide = sample.guide()
            collage = growing.grow(guide, size, self.window, seed, progress, tileable=tileable)
        else:
            collage = quilting.quilt(sample.guide(), size, block, seed, progress)
        return sample.texture(collage, progress)

    @property
    def _method(self) -> Method:
        """The method asked for. For "auto", it is the one that the options imply."""
        if self.method != "auto":
            return self.method
        return "quilt" if self.variation is None else "pyramid"

    @property
    def _may_choose(self) -> bool:
        """Whether repeating or the pyramid may replace quilting. Neither mends a sample's edges."""
        is_open = self.method == "auto" and self.block is None and self.variation is None
        return is_open and not (self.tileable and self.size is None)

    def _asked_size(self) -> Size | None:
        """The size that was given or that the method fixes; None if it depends on the sample."""
        size = _DEFAULT_SIZES.get(self._method) if self.size is None else self.size
        return None if size is None else self._checked(size)

    def _size_for(self, sample: Sample) -> Size:
        if size := self._asked_size():
            return size
        if self.tileable or self.variation is not None:
            return self._checked(sample.size)
        return doubled(sample.size, MOST_PIXELS[self._method])

    def _checked(self, size: int | Size | str) -> Size:
        return checked_size(size, f"the method {self._method}", MOST_PIXELS[self._method])

    def _keeps_light(self, sample: Sample, is_flattened: bool) -> bool:
        """Whether the light stays by default: in a material, or as part of a picture's layout."""
        is_surface = self.variation is None and (self.tileable or is_flattened)
        return (
            sample.is_material or self.copy_only or (self._method == "pyramid" and not is_surface)
        )
