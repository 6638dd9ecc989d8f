"""A data set as a `Collection` of its own."""

from graindex.collection import Collection
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.data.isolated import index_data_set
from graindex.indexer.descriptors.base.registry import Names


def prepare_folder(
    folder: AnyPath,
    work: AnyPath,
    *,
    protocol: str | None = None,
    descriptors: Names | None = None,
    workers: int | None = None,
    progress: OnProgress | None = None,
) -> Collection:
    """Index and label a data set in a collection of its own, and open that collection.

    Args:
        folder: The images. Nothing is written there.
        work: Where the collection is kept, outside `folder`. A second call reuses it.
        protocol: The name of a public set, such as "uiuc", whose file names give the labels.
            By default subfolders give them.
        descriptors: As for `Collection.index`, as are `workers` and `progress`.
    """
    return Collection(index_data_set(folder, work, protocol, descriptors, workers, progress).folder)
