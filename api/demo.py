"""The demo's collection, built on first use in the user's data folder."""

from filelock import FileLock

from graindex.collection import Collection
from graindex.core.errors import CollectionError
from graindex.core.locations import demo_folder
from graindex.core.progress import OnProgress
from graindex.data.demo import write_demo_images
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS, find_descriptor


def demo_collection(progress: OnProgress | None = None) -> Collection:
    """Labelled materials, drawn and indexed where they are missing. Nothing is downloaded."""
    home = demo_folder()
    descriptors = [name for name in DEFAULT_DESCRIPTORS if find_descriptor(name).is_ready()]
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "demo.lock"):
            write_demo_images(home / "images")
            collection = Collection(home / "collection")
            collection.index(home / "images", descriptors, progress=progress)
    except OSError as error:
        raise CollectionError(f"{home}: {error.strerror or error}") from error
    return collection
