"""Commands that work on a whole collection: tuning, export and duplicates."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graindex
from graindex.ui.commands.options import (
    ByOption,
    CollectionOption,
    CsvOption,
    FolderOption,
    JsonOption,
    LabelOption,
    WhereOption,
    open_collection,
    parse_filter,
    writable,
)
from graindex.ui.commands.output import print_json, print_table, progress_bar, say
from graindex.ui.wording import counted, tuning_outcome


def tune(
    undo: Annotated[bool, Option("--undo", help="Go back to the untuned ranking.")] = False,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit the default search to the labels, if that helps."""
    with open_collection(collection) as library, progress_bar("tuning"):
        if undo:
            library.untune()
        report = None if undo else library.tune()
        roots = [root.path for root in library.info().roots]
    if as_json:
        scores = {**dataclasses.asdict(report), "gain": report.gain} if report else {}
        print_json({"kept": bool(report and report.kept), "roots": roots, **scores})
    elif report:
        source = ", ".join(map(str, roots))
        say(f"{report.images:,} images in {report.classes:,} classes, from {source}")
        say(tuning_outcome(report))
    else:
        say("Search is untuned.")


def export(
    file: Annotated[Path, Argument(callback=writable, help="A .npz, .parquet or .csv file.")],
    by: ByOption = None,
    label: LabelOption = None,
    folder: FolderOption = None,
    where: WhereOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save paths, labels, concepts and descriptors for other programs."""
    with open_collection(collection) as library, progress_bar("exporting"):
        written = library.export(file, by=by, where=parse_filter(label, folder, fields=where))
    if as_json:
        print_json({"exported": written})
    else:
        say(f"wrote the descriptors of {counted(written, 'image')} to {file}")


def duplicates(
    label: LabelOption = None,
    folder: FolderOption = None,
    where: WhereOption = None,
    csv: CsvOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """List files that show the same picture. None is deleted."""
    with open_collection(collection) as library, progress_bar("comparing"):
        groups = library.duplicates(parse_filter(label, folder, fields=where))
    has_shots = any(one.shot for group in groups for one in group)
    header = "group", "width", "height", "page", *["time"] * has_shots, "label", "path"
    rows = [
        [(n, *(getattr(one, name) for name in header[1:-1]), os.fspath(one.path)) for one in group]
        for n, group in enumerate(groups, 1)
    ]
    every = [row for group in rows for row in group]
    if csv:
        graindex.save_bytes(csv, graindex.csv_bytes([header, *every]))
    if as_json:
        print_json([[dict(zip(header, row, strict=True)) for row in group] for group in rows])
    elif groups:
        print_table(header, every)
    else:
        say("No duplicates.")
