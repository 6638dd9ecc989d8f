"""Step 1: compare folders on disk with the catalogue, by names and stamps. No image is opened."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.core.paths import true_path
from graindex.core.walk import IMAGE_SUFFIXES, Listing, is_hidden, walk
from graindex.indexer.catalogue.database import Database, Transaction, read_setting
from graindex.indexer.catalogue.writing import folders, roots
from graindex.indexer.catalogue.writing.other_files import has_other_files, record_other_files
from graindex.indexer.decoding.video import VIDEO_SUFFIXES

_FILES_PER_COMMIT = 5000


def folders_to_scan(
    database: Database, asked: Sequence[AnyPath], *, with_roots: bool
) -> list[Path]:
    """Resolve the folders asked for, add all roots if wanted, and drop those inside another.

    Raises:
        CollectionError: One that was asked for is neither a folder nor known to the catalogue.
    """
    with database.reading() as transaction:
        known = list(roots.root_ids(transaction))
        wanted = sorted(map(true_path, asked))
        for path in wanted:
            if not (path.is_dir() or path in known or folders.holds_folder(transaction, path)):
                raise CollectionError(f"{path}: {'not a' if path.exists() else 'no such'} folder")
    outermost: set[Path] = set()
    for path in sorted({*wanted, *map(true_path, known if with_roots else ())}):
        if not any(parent in outermost and _reaches(parent, path) for parent in path.parents):
            outermost.add(path)
    return sorted(outermost)


def scan(database: Database, folder: Path) -> Iterator[int]:
    """Record what changed in a folder and below it. Yields the number of images in each folder."""
    with database.reading() as transaction:
        suffixes = indexed_suffixes(transaction)
    root, root_id = _claim_root(database, folder, suffixes)
    unseen = folders.stored_folders(database, root_id, folder)

    changed: list[Listing] = []
    others: dict[str, Counter[str]] = {}
    uncommitted, found_images = 0, False
    for listing in walk(folder, root=root, suffixes=suffixes) if folder.is_dir() else ():
        if listing.others:
            others[listing.folder] = listing.others
        if not (listing.stamps or listing.cause):
            continue
        path = os.fsencode(listing.folder)
        stored = unseen.pop(path, None)
        if listing.cause:
            # The subfolders of a folder that cannot be listed may well still exist.
            inside = path + os.sep.encode()
            unseen = {other: row for other, row in unseen.items() if not other.startswith(inside)}
        found_images |= bool(listing.stamps)
        if stored is None or not stored.matches(listing):
            changed.append(listing)
            uncommitted += len(listing.stamps)
        yield len(listing.stamps)
        if uncommitted >= _FILES_PER_COMMIT:
            folders.record_listings(database, root_id, changed)
            changed, uncommitted = [], 0

    online = found_images or (folder != root and is_online(root, suffixes))
    gone = [stored.id for stored in unseen.values()] if online else []
    folders.record_listings(database, root_id, changed, gone=gone)
    with database.writing() as transaction:
        record_other_files(transaction, root_id, folder, others)
        # A root that has never had anything but other files is kept, so that they are counted.
        if not roots.has_folders(transaction, root_id):
            online |= has_other_files(transaction, root_id)
        roots.set_online(transaction, root_id, online)
        if not online:
            roots.delete_root_if_empty(transaction, root_id)


def indexed_suffixes(transaction: Transaction) -> frozenset[str]:
    """The extensions of the files that the collection reads."""
    has_videos = read_setting(transaction, "videos")
    return IMAGE_SUFFIXES | VIDEO_SUFFIXES if has_videos else IMAGE_SUFFIXES


def is_online(root: Path, suffixes: frozenset[str]) -> bool:
    """Whether a root holds any image. The empty mount point of an unplugged drive does not.

    A root that has become a link, or is spelt otherwise on disk, is offline too: it counts as moved
    to its `true_path`.
    """
    listings = walk(root, root=root, suffixes=suffixes)
    return true_path(root) == root and any(listing.stamps for listing in listings)


def _reaches(outer: Path, inner: Path) -> bool:
    """Whether a walk from `outer` comes to `inner`: it lies inside, behind no hidden folder."""
    return inner.is_relative_to(outer) and not any(map(is_hidden, inner.relative_to(outer).parts))


def _claim_root(database: Database, folder: Path, suffixes: frozenset[str]) -> tuple[Path, int]:
    """The path and id of the root that a folder lies in; if there is none, it becomes one.

    The online roots inside the folder are merged into that root.
    """
    with database.reading() as transaction:
        known = roots.root_ids(transaction)
    root = max((root for root in known if _reaches(root, folder)), default=folder)
    inner = {
        known[path]: is_online(path, suffixes)
        for path in known
        if path != root and _reaches(folder, path)
    }
    with database.writing() as transaction:
        root_id = known.get(root) or roots.add_root(transaction, root)
        roots.merge_inner_roots(transaction, root_id, inner)
    return root, root_id
