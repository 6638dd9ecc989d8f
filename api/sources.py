"""Where the pixels of an example are, for the work that stored descriptors cannot do."""

import os
from pathlib import Path
from typing import NamedTuple

from graindex.examples import Example
from graindex.indexer.catalogue import Entry
from graindex.indexer.errors import QueryError
from graindex.indexer.loader import ImageSource
from graindex.matches import Match
from graindex.search.described import Described


class Source(NamedTuple):
    image: ImageSource
    page: int = 0

    @property
    def name(self) -> str:
        return Path(self.image).name if isinstance(self.image, str | os.PathLike) else "image"


def source_of(example: Example) -> Source:
    if isinstance(example, Described):
        raise QueryError("this needs the image itself, not its descriptors")
    if isinstance(example, Match):
        example = example.entry
    return Source(example.path, example.page) if isinstance(example, Entry) else Source(example)
