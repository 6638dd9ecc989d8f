"""Step 3: remove the files that are gone, once it is known which of them only moved."""

import time
from pathlib import Path

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.core.paths import true_path
from graindex.indexer.catalogue.database import Database, Transaction, overwrite_deleted
from graindex.indexer.catalogue.labels.carrying import OrphanedLabel, carry_labels, release_labels
from graindex.indexer.catalogue.writing import clips, files, folders, images, roots
from graindex.indexer.catalogue.writing.entries import count_files
from graindex.indexer.pipeline.scan import indexed_suffixes, is_online

KEEP_SECONDS = 30 * 24 * 3600
"""How long the values of a deleted file are kept, in case it turns up in another folder."""


def remove_gone_files(transaction: Transaction) -> tuple[int, list[OrphanedLabel]]:
    """Carry labels over to moved files, delete what is gone, and mark the catalogue clean.

    Call it after every pending file has been read. Returns how many files lost their entries, and
    the labels that lost their pictures.
    """
    _detect_moved_roots(transaction)
    orphaned = carry_labels(transaction)
    files.clear_arrivals(transaction)
    removed = files.remove_unranked(transaction)
    folders.delete_empty_folders_and_materials(transaction)
    images.purge_images(transaction, released_by=time.time() - KEEP_SECONDS)
    clips.purge_clips(transaction)
    files.mark_dirty(transaction, False)
    return removed, orphaned


def forget_root(database: Database, folder: AnyPath) -> int:
    """Drop a root with its entries, values and thumbnails. Returns the number of files dropped.

    No file on disk is touched. Explicit labels pass to copies in other roots, or are orphaned.
    """
    given = Path(folder).expanduser().absolute()
    with database.writer_lock():
        with database.writing() as transaction:
            root_id = roots.find_root(transaction, [given, true_path(given)])
            if root_id is None:
                raise CollectionError(f"{folder}: not a root of this collection")
            release_labels(transaction, root_id)
            removed = roots.delete_root(transaction, root_id)
            folders.delete_empty_folders_and_materials(transaction)
            folders.relabel_folders(transaction)
            # No thumbnail may stay in the file: overwrite them, or rewrite the rest if it is less.
            is_most = removed > count_files(transaction)
            overwrite_deleted(transaction, not is_most)
            images.purge_images(transaction, released_by=time.time())
            clips.purge_clips(transaction)
        if is_most:
            database.vacuum()
    return removed


def _detect_moved_roots(transaction: Transaction) -> None:
    """Treat an offline root as moved if more than half its files have arrived elsewhere."""
    for root_id, path, copied in roots.roots_with_new_copies(transaction):
        if not is_online(path, indexed_suffixes(transaction)):
            roots.set_online(transaction, root_id, False)
            if 2 * copied > roots.count_ranked_in_root(transaction, root_id):
                roots.mark_moved(transaction, root_id)
