"""Search, classify and browse textures by example.

Names load on first use, so that `graindex --help` imports no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graindex.collection import Collection as Collection
    from graindex.indexer.catalogue import Entry as Entry
    from graindex.indexer.catalogue import Filter as Filter
    from graindex.indexer.descriptors.declaration import Descriptor as Descriptor
    from graindex.indexer.descriptors.forms import Histograms as Histograms
    from graindex.indexer.descriptors.forms import Signature as Signature
    from graindex.indexer.descriptors.forms import Signatures as Signatures
    from graindex.indexer.descriptors.forms import Vector as Vector
    from graindex.indexer.errors import GraindexError as GraindexError
    from graindex.indexer.loader import load as load
    from graindex.indexer.picture import Box as Box
    from graindex.indexer.picture import Picture as Picture
    from graindex.matches import Match as Match
    from graindex.predictions import Prediction as Prediction
    from graindex.predictions import Suggestion as Suggestion

_HOMES = {
    "Box": "indexer.picture",
    "Collection": "collection",
    "Descriptor": "indexer.descriptors.declaration",
    "Entry": "indexer.catalogue",
    "Filter": "indexer.catalogue",
    "GraindexError": "indexer.errors",
    "Histograms": "indexer.descriptors.forms",
    "Match": "matches",
    "Picture": "indexer.picture",
    "Prediction": "predictions",
    "Signature": "indexer.descriptors.forms",
    "Signatures": "indexer.descriptors.forms",
    "Suggestion": "predictions",
    "Vector": "indexer.descriptors.forms",
    "load": "indexer.loader",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'graindex' has no attribute {name!r}")
        return getattr(import_module(f"graindex.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
