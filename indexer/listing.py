"""Lists images by the rules of indexing, without a collection."""

import os
from pathlib import Path

from graindex.indexer.errors import CollectionError
from graindex.indexer.loader import IMAGE_SUFFIXES
from graindex.indexer.walk import walk


def image_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The image files from a folder down, in name order.

    Raises:
        CollectionError: A folder cannot be listed.
    """
    found = []
    for listing in walk(Path(folder), IMAGE_SUFFIXES, root=Path(os.path.realpath(folder))):
        if listing.cause:
            raise CollectionError(f"{listing.folder}: {listing.cause}")
        found += [Path(listing.folder, name) for name in sorted(listing.stamps)]
    return found
