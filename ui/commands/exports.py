"""The commands that write files for other programs: neighbours and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from graindex.ui.commands import options
from graindex.ui.commands.destinations import writable, writable_as
from graindex.ui.commands.output import print_json, progress_bar, say
from graindex.ui.wording import counted


def neighbours(
    file: Annotated[
        Path, Argument(callback=writable_as(".csv", ".parquet"), help="A .csv or .parquet file.")
    ],
    k: options.Count = 10,
    label: options.Label = None,
    folder: options.Folder = None,
    where: options.Where = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Save every image's or item's best matches as a table. Filters limit the matches."""
    passing = options.parse_filter(label, folder, fields=where)
    with options.open_collection(collection) as library, progress_bar() as progress:
        table = library.neighbours(k, where=passing, progress=progress)
        table.save(file)
    rows = len(table.columns["rank"])
    if as_json:
        print_json({"items": table.items, "rows": rows})
    else:
        say(f"wrote {counted(rows, 'neighbour')} of {counted(table.items, 'item')} to {file}")


def export(
    file: Annotated[Path, Argument(callback=writable, help="A .npz, .parquet or .csv file.")],
    by: options.By = None,
    label: options.Label = None,
    folder: options.Folder = None,
    where: options.Where = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Save paths, labels and descriptors for other programs."""
    with options.open_collection(collection) as library, progress_bar("exporting"):
        written = library.export(
            file, by=by, where=options.parse_filter(label, folder, fields=where)
        )
    if as_json:
        print_json({"exported": written})
    else:
        say(f"wrote the descriptors of {counted(written, 'image')} to {file}")
