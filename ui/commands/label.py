"""Commands that edit labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from graindex.ui.commands.options import CollectionOption, JsonOption, open_collection, writable_as
from graindex.ui.commands.output import note, print_json, print_table, say
from graindex.ui.wording import counted, import_counts, import_warnings

app = Typer(help="Set, import and export labels.", no_args_is_help=True)


@app.command("set")
def set_label(
    label: Annotated[str, Argument(help='The label, or "" to undo an earlier `set`.')],
    images: Annotated[list[Path], Argument(metavar="IMAGE", help="Indexed files.")],
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label files, overriding any label from a CSV or a folder's name."""
    with open_collection(collection) as library:
        stored = library.set_label(images, label)
    if as_json:
        print_json({"labelled": len(images), "label": stored})
    elif stored:
        say(f"labelled {counted(len(images), 'file')} as {stored}")
    else:
        say(f"took back the edit of {counted(len(images), 'file')}")


@app.command("import")
def import_labels(
    csv: Annotated[Path, Argument(help="A file with the columns path and label.")],
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label files from a CSV, overriding their folders' names."""
    with open_collection(collection) as library:
        report = library.import_labels(csv)
    for line, path, cause in import_warnings(report):
        note(f"{csv}, line {line}: {path}: {cause}")
    if as_json:
        print_json({name: one for name, one in report._asdict().items() if name != "edits"})
    else:
        say(import_counts(report))


@app.command("export")
def export_labels(
    csv: Annotated[Path, Argument(callback=writable_as(".csv"), help="The file to write.")],
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save every file's path and label as CSV."""
    with open_collection(collection) as library:
        written = library.export_labels(csv)
    if as_json:
        print_json({"exported": written})
    else:
        say(f"wrote the labels of {counted(written, 'file')} to {csv}")


@app.command("orphans")
def list_orphans(collection: CollectionOption = None, as_json: JsonOption = False) -> None:
    """List the edited and imported labels whose images are no longer indexed."""
    with open_collection(collection) as library:
        orphaned = library.orphaned_labels()
    if as_json:
        print_json(orphaned)
    else:
        print_table(["label", "path"], [(label, path) for path, label in orphaned])
