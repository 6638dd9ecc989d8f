"""The commands that build and inspect a collection: index, info and forget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graindex
from graindex.ui.commands.options import (
    CollectionOption,
    DescriptorsOption,
    JsonOption,
    WorkersOption,
    open_collection,
)
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say
from graindex.ui.wording import (
    counted,
    index_counts,
    index_warnings,
    indexed_by,
    orphan_warnings,
    still_lacking,
    still_waiting,
)

_SKIPPED_SHOWN = 50


def index(
    folders: Annotated[
        list[Path] | None,
        Argument(metavar="FOLDER", help="By default those that are indexed already."),
    ] = None,
    descriptors: DescriptorsOption = None,
    add: Annotated[
        str | None,
        Option(metavar="NAMES", help="Descriptors to compute beside those of the collection."),
    ] = None,
    videos: Annotated[
        bool | None,
        Option(
            show_default=False, help="Whether each shot of a clip is an entry. It is remembered."
        ),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE.npz", help="What `learn regions` saved, for --region.")
    ] = None,
    region: Annotated[
        str | None,
        Option(metavar="NAME", help="Describe only this class of the model. It is remembered."),
    ] = None,
    no_region: Annotated[bool, Option("--no-region", help="Describe whole images again.")] = False,
    workers: WorkersOption = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
    ] = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add folders of images to a collection, or bring it up to date."""
    if no_region and (model or region):
        raise graindex.GraindexError("--no-region takes no --model or --region")
    with open_collection(collection, create=bool(folders)) as library:
        with progress_bar() as progress:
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
        for warning in index_warnings(report):
            note(warning)
        if as_json:
            print_json(report)
        else:
            say(f"{index_counts(report)}: {counted(len(library), 'image')} in {library.folder}")


def info(collection: CollectionOption = None, as_json: JsonOption = False) -> None:
    """Show the folders, descriptors, labels and skipped files."""
    with open_collection(collection) as library:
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
        say(indexed_by(held.region))
    if held.waiting:
        say(f"{still_waiting(held.waiting)} Run `graindex index` to finish it.")
    for one in held.lacking:
        say(still_lacking(*one))
        when = "" if all(root.online for root in held.roots) else ", once their folders are online"
        say(f"Run `graindex index --add {one.descriptor}` to add it{when}.")
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("images", "state", "folder"): [
            (root.entries, "online" if root.online else "offline", root.path) for root in held.roots
        ],
        ("images", "descriptor", "metrics"): [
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
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drop an indexed folder from the collection. Its files are not touched."""
    with open_collection(collection) as library:
        known = set(library.orphaned_labels())
        dropped = library.forget(folder)
        for warning in orphan_warnings(set(library.orphaned_labels()) - known):
            note(warning)
    if as_json:
        print_json({"forgotten": dropped})
    else:
        say(f"forgot {counted(dropped, 'file')}")
