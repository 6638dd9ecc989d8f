"""Commands that edit labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from graindex.ui.commands.options import CollectionOption, JsonOption, open_collection, writable_as
from graindex.ui.commands.output import note, print_json, say
from graindex.ui.wording import counted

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
        library.set_label(images, label or None)
    if as_json:
        print_json({"labelled": len(images)})
    else:
        say(f"{'labelled' if label else 'took back the edit of'} {counted(len(images), 'file')}")


@app.command("import")
def import_labels(
    csv: Annotated[Path, Argument(help="A file with the columns path and label.")],
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label files from a CSV, overriding their folders' names."""
    with open_collection(collection) as library:
        report = library.import_labels(csv)
    for row in report.unmatched:
        note(f"{csv}, line {row.line}: {row.path}: {row.cause}")
    if as_json:
        print_json(report)
    else:
        say(f"labelled {counted(report.labelled, 'file')}")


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
