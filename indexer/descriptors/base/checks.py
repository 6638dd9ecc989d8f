"""Checks that a user's functions keep their declaration, so that a mistake gets a clear message."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError, GraindexError
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Drawing, Panel
from graindex.indexer.descriptors.base.forms import Value

USERS_MODULE = "<descriptor>"
"""The `__name__` under which a user's `.py` file runs."""

_TRIAL_SIDE = 96
_TRIAL_GRID = (3, 4)


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Turn any exception into a one-line `DescriptorError` that starts with `culprit`."""
    try:
        yield
    except Exception as error:  # A user's code may raise anything.
        raise DescriptorError(f"{culprit}: {one_line(error)}") from error


def one_line(error: BaseException) -> str:
    """An error's message. A foreign one gets its type, and its line if a user's file raised it."""
    if isinstance(error, GraindexError):
        return str(error)
    frames = walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_globals.get("__name__") == USERS_MODULE]
    place = f" in line {lines[-1]}" if lines else ""
    return " ".join([f"{type(error).__name__}{place}:", *str(error).split()])


def try_out(descriptor: Descriptor) -> None:
    """Run the facets, tiles and dense features that a descriptor declares on a picture of noise.

    Raises:
        DescriptorError: One of them fails, or gives an array of the wrong shape.
    """
    name, tiles, dense = descriptor.name, descriptor.tile_descriptor, descriptor.dense
    if not (descriptor.facets or tiles or dense):
        return
    pixels = np.random.default_rng(0).random((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.float32)
    picture = Picture(pixels, (_TRIAL_SIDE, _TRIAL_SIDE))
    with blaming(name):
        lengths = _facet_lengths(descriptor, descriptor.stored_value(picture))
    if tiles:
        with blaming(f"the tiles of {name}"):
            values = tiles.compute(picture)
            side = len(values)
            if side % 2 or np.shape(values)[:2] != (side, side):
                raise _wrong_shape("compute", values, "(side, side, length) with an even side")
            stored = tiles.form.encode(np.mean(values, axis=(0, 1)))
            for facet, length in _facet_lengths(tiles, stored).items():
                if length != lengths[facet]:
                    raise DescriptorError(
                        f"facet {facet!r} has length {length}, but {lengths[facet]} for an image"
                    )
    if dense:
        with blaming(f"the dense features of {name}"):
            features = dense.compute(picture, _TRIAL_GRID)
            if np.shape(features)[:-1] != _TRIAL_GRID:
                raise _wrong_shape("compute", features, f"{_TRIAL_GRID} cells of one length")
            vector = dense.normalise(features.sum(axis=(0, 1)))
            if np.shape(vector) != (length := lengths[dense.facet],):
                raise _wrong_shape("normalise", vector, f"({length},) like facet {dense.facet!r}")


def checked_drawing(drawing: object) -> Drawing:
    """The argument, if it is a `Drawing` whose rows hold only the known kinds of panel."""
    if not isinstance(drawing, Drawing):
        raise DescriptorError(f"gave a {type(drawing).__name__}, not a graindex.Drawing")
    for row in drawing.rows:
        if not row or not all(isinstance(panel, Panel) for panel in row):
            raise DescriptorError("each row must be a list of panels, such as graindex.Bars")
    return drawing


def _facet_lengths(descriptor: Descriptor, stored: bytes) -> dict[str, int]:
    """The length of each facet's vector, found by reading it for two images of one value."""
    value: Value = descriptor.form.decode(stored)
    embeddings = np.array([descriptor.form.embed(value)] * 2, np.float32)
    lengths = {}
    for facet in descriptor.fused_facets:
        with blaming(f"facet {facet.name!r}"):
            vectors = facet.read(embeddings, np.full((2, 2), _TRIAL_SIDE, np.float32))
            if vectors.ndim != 2 or len(vectors) != 2 or not vectors.size:
                raise _wrong_shape("read", vectors, "a row for each of 2 images")
            if not np.isfinite(vectors).all():
                raise DescriptorError("read gave values that are not finite")
        lengths[facet.name] = vectors.shape[1]
    return lengths


def _wrong_shape(function: str, array: Floats, expected: str) -> DescriptorError:
    return DescriptorError(f"{function} gave shape {np.shape(array)}, not {expected}")
