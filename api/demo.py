"""The demo as a `Collection`."""

from graindex.collection import Collection
from graindex.core.progress import OnProgress
from graindex.data.demo_collection import build_demo


def demo_collection(progress: OnProgress | None = None) -> Collection:
    """Open a collection of labelled sample materials, which the first call generates and indexes.

    It is kept in `demo_folder()`. Nothing is downloaded.
    """
    return Collection(build_demo(progress))
