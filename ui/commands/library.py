"""The commands that build and keep a collection."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graindex
from graindex.ui import wording
from graindex.ui.commands import options
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say
from graindex.ui.wording import counted

_SKIPPED_SHOWN = 50


def index(
    folders: Annotated[
        list[Path] | None,
        Argument(metavar="FOLDER", help="By default those that are indexed already."),
    ] = None,
    descriptors: options.Descriptors = None,
    add: Annotated[
        str | None,
        Option(metavar="NAMES", help="Descriptors to compute beside those of the collection."),
    ] = None,
    videos: Annotated[
        bool | None,
        Option(help="Index each shot of a clip too. The collection remembers it."),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE.npz", help="What `learn regions` saved, for --region.")
    ] = None,
    region: Annotated[
        str | None,
        Option(metavar="NAME", help="Describe only this class of the model. It is remembered."),
    ] = None,
    no_region: Annotated[bool, Option("--no-region", help="Describe whole images again.")] = False,
    workers: options.Workers = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
    ] = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Add folders of images to a collection, or update it.

    Subfolders become labels. Your files are never changed, and after Ctrl-C the next run carries
    on. The first run downloads two vision models, unless --descriptors leaves out learned and
    semantic.
    """
    if no_region and (model or region):
        raise graindex.GraindexError("--no-region takes no --model or --region")
    with options.open_collection(collection, create=bool(folders)) as library:
        with progress_bar(download_hint="--descriptors can leave a model out") as progress:
            report = library.index(
                folders or (),
                descriptors,
                workers,
                add=add or (),
                videos=videos,
                model=model,
                region=False if no_region else region,
                scheduler=scheduler,
                progress=progress,
            )
        for path, cause in report.skipped[:_SKIPPED_SHOWN]:
            note(f"skipped {path}: {cause}")
        if (more := len(report.skipped) - _SKIPPED_SHOWN) > 0:
            note(f"skipped {more:,} more, which `graindex info` lists")
        for warning in wording.index_warnings(report):
            note(warning)
        if as_json:
            print_json(report)
        else:
            total = counted(len(library), "image")
            say(f"{wording.index_counts(report)}: {total} in {library.folder}")


def info(collection: options.Collection = None, as_json: options.Json = False) -> None:
    """Show the folders, descriptors, labels and skipped files."""
    with options.open_collection(collection) as library:
        held = library.info()
    if as_json:
        print_json(held)
        return
    say(f"{held.folder}: {counted(held.images, 'image')}, {held.bytes_on_disk / 1e6:.1f} MB")
    if held.bit_depth:
        say(f"16-bit files that state no range are read as {held.bit_depth}-bit.")
    if held.videos:
        say("Each shot of a clip counts as an image.")
    if held.region:
        say(wording.indexed_by(held.region))
    if held.waiting:
        say(f"{wording.still_waiting(held.waiting)} Run `graindex index` to finish it.")
    for one in held.lacking:
        say(wording.still_lacking(*one))
        when = "" if all(root.online for root in held.roots) else ", once their folders are online"
        say(f"Run `graindex index --add {one.descriptor}` to add it{when}.")
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("images", "state", "folder"): [
            (root.entries, "online" if root.online else "offline", root.path) for root in held.roots
        ],
        ("distinct images", "descriptor", "metrics"): [
            (count, name, ", ".join(held.metrics[name])) for name, count in held.descriptors.items()
        ],
        ("images", "label"): [(count, label) for label, count in held.labels.items()],
        ("files", "not read as images"): [
            (count, suffix or "without extension") for suffix, count in held.other_files.items()
        ],
        (f"described whole, as no {held.region} was found",): [
            (one,) for one in held.without_region
        ],
        ("skipped",): [(f"{path}: {cause}",) for path, cause in held.skipped],
    }
    for header, rows in tables.items():
        if rows:
            say()
            print_table(header, rows)


def forget(
    folder: Annotated[Path, Argument(help="A folder that was given to `index`.")],
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Drop an indexed folder from the collection. Its files are not touched."""
    with options.open_collection(collection) as library:
        known = set(library.orphaned_labels())
        dropped = library.forget(folder)
        for warning in wording.orphan_warnings(set(library.orphaned_labels()) - known):
            note(warning)
    if as_json:
        print_json({"forgotten": dropped})
    else:
        say(f"forgot {counted(dropped, 'file')}")


def duplicates(
    label: options.Label = None,
    folder: options.Folder = None,
    where: options.Where = None,
    csv: options.Csv = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """List files that show the same picture. None is deleted."""
    with options.open_collection(collection) as library, progress_bar("comparing"):
        groups = library.duplicates(options.parse_filter(label, folder, fields=where))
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


def tune(
    undo: Annotated[bool, Option("--undo", help="Go back to the untuned ranking.")] = False,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Fit the default search to the labels, if that helps."""
    with options.open_collection(collection) as library, progress_bar("tuning") as progress:
        if undo:
            library.untune()
        report = None if undo else library.tune(progress=progress)
        roots = [root.path for root in library.info().roots]
    if as_json:
        scores = {**dataclasses.asdict(report), "gain": report.gain} if report else {}
        print_json({"kept": bool(report and report.kept), "roots": roots, **scores})
    elif report:
        source = ", ".join(map(str, roots))
        say(f"{report.images:,} images in {report.classes:,} classes, from {source}")
        say(wording.tuning_outcome(report))
    else:
        say("Search is untuned.")
