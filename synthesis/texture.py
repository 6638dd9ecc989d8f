"""The result of synthesis, and how it is saved with the other maps of its material."""

import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.indexer.decoding.raster import Samples
from graindex.indexer.decoding.saving import (
    check_destination,
    encode_image,
    save_image,
    suffixes_holding,
)
from graindex.synthesis.limits import Size
from graindex.synthesis.maps import sibling_title


class Repeat(NamedTuple):
    """How a sample repeats. `str` says it in words.

    Attributes:
        width: the period across, in pixels of the sample; 0 if it does not repeat that way.
        height: the period down.
        staggered: it also repeats after half of both, as a half drop or a brick bond does.
        rows: straight lines, such as courses or planks, run across.
        columns: such lines run down.
        straightened: the sample was resampled, to undo a slight turn or distortion.
    """

    width: float
    height: float
    staggered: bool
    rows: bool
    columns: bool
    straightened: bool

    def __str__(self) -> str:
        if self.width and self.height:
            kind = "staggered repeat" if self.staggered else "repeat"
            what = f"a {kind} of {self.width:.0f}×{self.height:.0f} pixels"
        elif period := self.width or self.height:
            what = f"a repeat every {period:.0f} pixels {'across' if self.width else 'down'}"
        else:
            ways = [way for way, runs in (("across", self.rows), ("down", self.columns)) if runs]
            what = f"lines that run {' and '.join(ways)}"
        return f"found {what}" + (", and straightened the sample" if self.straightened else "")


@dataclass(frozen=True, eq=False)
class Texture:
    """A synthesised image. `numpy.asarray` takes it as an array.

    Attributes:
        pixels: (height, width), or (height, width, channels), of the sample's type and channels.
        name: which map of a material it is, such as "Color"; empty for a lone image.
        maps: the material's other maps, cut alike, by their names.
        errors: for the Gibbs sampler, the mean L1 error per histogram after each sweep.
        profile: the sample's ICC profile.
        inputs: the files that it was made from, which `save` never overwrites.
        role: the kind of map that it is, such as "colour" or "normal".
        repeat: for a quilted tile, how its sample repeats; None if that is irregular.
        remarks: what was found in the sample and done to it, a short line for each step.
        losses: for "gram", the loss at the start and at the end.
    """

    pixels: Samples
    name: str = ""
    maps: dict[str, "Texture"] = field(default_factory=dict)
    errors: tuple[float, ...] = ()
    profile: bytes | None = field(default=None, repr=False)
    inputs: tuple[Path, ...] = ()
    role: str = "colour"
    repeat: Repeat | None = None
    remarks: tuple[str, ...] = ()
    losses: tuple[float, ...] = ()

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> Samples:
        return np.array(self.pixels, dtype, copy=copy)

    @property
    def size(self) -> Size:
        """(width, height) in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def suffix(self) -> str:
        """The extension of a file format that holds its pixels without loss."""
        return next(iter(suffixes_holding(self.pixels)), ".tif")

    def encode(self) -> bytes:
        """The content of an image file in the format of `suffix`."""
        return encode_image(self.pixels, self.suffix, profile=self.profile)

    def archive(self, stem: str) -> bytes:
        """The content of a ZIP file that holds every map as `<stem>_<name>`."""
        content, textures = io.BytesIO(), (self, *self.maps.values())
        with zipfile.ZipFile(content, "w") as archive, ThreadPoolExecutor() as pool:
            for one, encoded in zip(textures, pool.map(Texture.encode, textures), strict=True):
                archive.writestr(f"{stem}_{one.name}{one.suffix}", encoded)
        return content.getvalue()

    def save(self, path: AnyPath, *, overwrite: bool = False) -> list[Path]:
        """Write it, and its other maps beside it. Gives the paths written.

        Both `big.png` and `big_Color.png` get `big_Normal.png`, in another format if that one
        cannot hold the map.

        Args:
            overwrite: replace existing files that have those maps' names. `path` is always
                replaced.
        """
        first = Path(path)
        files = {first: self}
        for name, one in self.maps.items():
            fits = first.suffix.lower() in suffixes_holding(one.pixels)
            title = sibling_title(first.name, self.role, name)
            files[first.with_name(title + (first.suffix if fits else one.suffix))] = one
        for target, one in files.items():
            check_destination(target, one.pixels, inputs=self.inputs)
            if target != first and not overwrite and os.path.lexists(target):
                raise ImageError(f"{target}: exists; choose another name, or ask to overwrite it")
        with suppress(OSError):  # If this fails, saving does too, with a better message.
            first.parent.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as pool:  # Compressing takes longer than synthesis.
            for saving in [pool.submit(one._save_alone, to) for to, one in files.items()]:
                saving.result()
        return list(files)

    def _save_alone(self, path: Path) -> None:
        save_image(path, self.pixels, profile=self.profile)
