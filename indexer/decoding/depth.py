"""Infer how many bits a folder's 16-bit files use.

Cameras and microscopes often store 10, 12 or 14 bits in 16 without saying so in the header.
"""

import os
import zlib
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from graindex.core.walk import image_names
from graindex.indexer.decoding.decoders import DECODING_ERRORS, open_file
from graindex.indexer.decoding.tone import depth_holding

_MAX_HEADERS = 1024
_MAX_FILES = 16
_MAX_FILE_PIXELS = 2048 * 2048
_MAX_DECODER_BYTES = 2**28


def folder_bit_depth(folder: Path) -> int:
    """10, 12, 14 or 16: the least depth that holds a sample of the 16-bit files in a folder.

    One depth for all keeps a dim exposure dimmer than a bright one. Subfolders do not count.
    """
    depth = 0
    try:
        for path in _sample(folder.absolute(), folder.stat().st_mtime_ns):
            status = path.stat()
            depth = max(depth, _file_depth(path, status.st_mtime_ns, status.st_size))
            if depth == 16:
                break
    except OSError:  # The folder cannot be listed.
        return 16
    return depth or 16


@lru_cache(maxsize=256)
def _sample(folder: Path, modified: int) -> tuple[Path, ...]:
    """Some of a folder's files of unknown depth. `modified` only serves as a cache key.

    Taken in order of a hash of their names, they span the folder and seldom change as it grows.
    """
    names = sorted(image_names(folder), key=lambda name: zlib.crc32(os.fsencode(name)))
    paths = (folder / name for name in names[:_MAX_HEADERS])
    return tuple(islice(filter(_is_depth_unknown, paths), _MAX_FILES))


def _is_depth_unknown(path: Path) -> bool:
    try:
        with open_file(path) as raster:
            return raster.depth_unknown and raster.decoder_bytes() <= _MAX_DECODER_BYTES
    except DECODING_ERRORS:  # It is reported when it is loaded itself.
        return False


@lru_cache(maxsize=4096)
def _file_depth(path: Path, modified: int, size: int) -> int:
    """The least depth that holds the first rows of a file, or 0 if they cannot be read.

    `modified` and `size` only serve as cache keys.
    """
    depth = pixels = 0
    with suppress(*DECODING_ERRORS), open_file(path) as raster:
        for strip in raster.strips() if raster.depth_unknown else ():
            depth = max(depth, depth_holding(int(strip.max())))
            pixels += len(strip) * raster.width
            if depth == 16 or pixels >= _MAX_FILE_PIXELS:
                break
    return depth
