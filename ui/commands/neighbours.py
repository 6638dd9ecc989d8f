"""The command that writes every item's best matches to a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from graindex.ui.commands.options import (
    CollectionOption,
    CountOption,
    FolderOption,
    JsonOption,
    LabelOption,
    WhereOption,
    open_collection,
    parse_filter,
    writable_as,
)
from graindex.ui.commands.output import print_json, progress_bar, say
from graindex.ui.wording import counted


def neighbours(
    file: Annotated[
        Path, Argument(callback=writable_as(".csv", ".parquet"), help="A .csv or .parquet file.")
    ],
    k: CountOption = 10,
    label: LabelOption = None,
    folder: FolderOption = None,
    where: WhereOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the best matches of every item. Filters limit the matches."""
    passing = parse_filter(label, folder, fields=where)
    with open_collection(collection) as library, progress_bar() as progress:
        table = library.neighbours(k, where=passing, progress=progress)
        table.save(file)
    rows = len(table.columns["rank"])
    if as_json:
        print_json({"items": table.items, "rows": rows})
    else:
        say(f"wrote {counted(rows, 'neighbour')} of {counted(table.items, 'item')} to {file}")
