"""Find the colour image among the parts, layers and channels of an OpenEXR file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graindex.indexer.decoding.raster import RefusalError, Samples

_MAIN = re.compile(r"combined|beauty|composite|final|^(rgba?|colou?r|c|image|main)$")
_SURFACE_COLOUR = re.compile(r"albedo|base_?colou?r|diff(use)?[ _]?col")
_DATA_PASS = re.compile(
    r"^(ao|[npz]|uv|id)$|occlusion|depth|mist|normal|position|vector|motion|crypto|mask|matte|index"
)
_CHANNEL_NAMES = {"red": "r", "green": "g", "blue": "b", "alpha": "a"}
_LUMINANCE = (0.2126, 0.7152, 0.0722)  # Rec. 709, the default primaries of OpenEXR.


class Layer(NamedTuple):
    """The channels of one part that share a prefix, such as `ViewLayer.Combined`.

    Attributes:
        name: The last word of the prefix, or else of the part's name, in lower case.
        channels: The index in the part of each channel, by its lower-case name without the prefix.
    """

    part: int
    name: str
    prefixed: bool
    channels: dict[str, int]

    @property
    def is_luminance_chroma(self) -> bool:
        return {"y", "ry", "by"} <= self.channels.keys()

    @property
    def colour(self) -> list[int]:
        """The indices of R, G and B, or of Y, RY and BY, or of Y; none in a layer of other data."""
        for names in (("r", "g", "b"), ("y", "ry", "by"), ("y",)):
            if self.channels.keys() >= set(names) and (len(names) == 3 or "x" not in self.channels):
                return [self.channels[name] for name in names]
        return []


def main_layer(reader: Any) -> Layer:
    """The layer to show of an open `OpenImageIO.ImageInput`: the finished render, if there is one.

    Layers of colour come before data passes, and unprefixed channels before prefixed ones. Then
    the name decides, and last the order in the file.
    """
    layers = list(_layers(reader))
    if not layers:
        raise RefusalError("it holds only deep samples; flatten it")
    return min(
        layers,
        key=lambda layer: (
            not layer.colour,
            bool(_DATA_PASS.search(layer.name)),
            layer.prefixed,
            not _MAIN.search(layer.name),
            not _SURFACE_COLOUR.search(layer.name),
        ),
    )


def from_luminance_chroma(samples: Samples) -> Samples:
    """Convert Y, RY = (R − Y) / Y and BY = (B − Y) / Y to RGB. Alpha is kept."""
    luminance = samples[..., 0]
    red, blue = ((samples[..., index] + 1) * luminance for index in (1, 2))
    green = (luminance - _LUMINANCE[0] * red - _LUMINANCE[2] * blue) / _LUMINANCE[1]
    return np.dstack([red, green, blue, samples[..., 3:]])


def _layers(reader: Any) -> Iterator[Layer]:
    """The layers of every part that is not deep."""
    part = 0
    while reader.seek_subimage(part, 0):
        spec = reader.spec()
        groups: dict[str, dict[str, int]] = {}
        for index, channel in enumerate(() if spec.deep else spec.channelnames):
            prefix, _, name = channel.lower().rpartition(".")
            groups.setdefault(prefix, {})[_CHANNEL_NAMES.get(name, name)] = index
        for prefix, channels in groups.items():
            name = prefix or spec.get_string_attribute("name").lower()
            yield Layer(part, name.rpartition(".")[2], bool(prefix), channels)
        part += 1
    reader.geterror()
