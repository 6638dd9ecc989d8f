"""Commands that edit labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from graindex.ui import wording
from graindex.ui.commands import options
from graindex.ui.commands.destinations import writable_as
from graindex.ui.commands.output import note, print_json, print_table, say
from graindex.ui.wording import counted


def set_label(
    label: Annotated[str, Argument(help='The label, or "" to undo an earlier `set`.')],
    images: Annotated[list[Path], Argument(metavar="IMAGE", help="Indexed files.")],
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Label files, overriding any label from a CSV or a folder's name."""
    with options.open_collection(collection) as library:
        stored = library.set_label(images, label)
    if as_json:
        print_json({"labelled": len(images), "label": stored})
    elif stored:
        say(f"labelled {counted(len(images), 'file')} as {stored}")
    else:
        say(f"took back the edit of {counted(len(images), 'file')}")


def import_labels(
    csv: Annotated[Path, Argument(help="A file with the columns path and label.")],
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Label files from a CSV, overriding their folders' names."""
    with options.open_collection(collection) as library:
        report = library.import_labels(csv)
    for line, path, cause in wording.import_warnings(report):
        note(f"{csv}, line {line}: {path}: {cause}")
    if as_json:
        print_json({name: one for name, one in report._asdict().items() if name != "edits"})
    else:
        say(wording.import_counts(report))


def export_labels(
    csv: Annotated[Path, Argument(callback=writable_as(".csv"), help="The file to write.")],
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Save every file's path and label as CSV."""
    with options.open_collection(collection) as library:
        written = library.export_labels(csv)
    if as_json:
        print_json({"exported": written})
    else:
        say(f"wrote the labels of {counted(written, 'file')} to {csv}")


def list_orphans(collection: options.Collection = None, as_json: options.Json = False) -> None:
    """List the labels whose images are no longer indexed."""
    with options.open_collection(collection) as library:
        orphaned = library.orphaned_labels()
    if as_json:
        print_json(orphaned)
    else:
        print_table(["label", "path"], [(label, path) for path, label in orphaned])
