"""Builds the demo's collection in the user's data folder."""

from contextlib import closing
from pathlib import Path

from filelock import FileLock

from graindex.core.errors import CollectionError
from graindex.core.locations import demo_folder
from graindex.core.progress import OnProgress
from graindex.data.demo import write_demo_images
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.search.index.updating import update_collection
from graindex.search.tuning.storage import open_ranker


def build_demo(progress: OnProgress | None = None) -> Path:
    """Generate and index whichever demo images are missing, and return the collection's folder.

    It uses the default descriptors that need no download.
    """
    home = demo_folder()
    images = home / "images"
    descriptors = [one.name for one in default_descriptors() if one.is_ready()]
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "demo.lock"), closing(Catalogue(home / "collection")) as catalogue:
            write_demo_images(images)
            compact = open_ranker(catalogue).cache.compact
            update_collection(catalogue, compact, images, descriptors, progress=progress)
    except OSError as error:
        raise CollectionError(f"{home}: {error.strerror or error}") from error
    return catalogue.folder
