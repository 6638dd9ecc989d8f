"""The command that searches by example, by text or by item."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.batches import answered
from graindex.ui.commands.destinations import writable_as
from graindex.ui.commands.output import (
    box_text,
    note,
    print_json,
    print_paths,
    print_table,
    progress_bar,
    say,
)
from graindex.ui.wording import counted


def search(
    images: Annotated[
        list[Path] | None, Argument(metavar="IMAGE", help="Examples, or a folder of queries.")
    ] = None,
    text: Annotated[
        str | None,
        Option(metavar="WORDS", help="What it looks like, or how it differs from the examples."),
    ] = None,
    item: Annotated[
        str | None, Option(metavar="NAME", help="Search with an item of an imported sheet.")
    ] = None,
    each: Annotated[bool, Option("--each", help="Every IMAGE is a query of its own.")] = False,
    k: options.Count = 10,
    min_score: Annotated[
        float, Option(metavar="0..1", help="Leave out weaker matches. From 0.5 up they are close.")
    ] = 0,
    by: options.By = None,
    metric: options.Metric = None,
    box: options.Box = None,
    mask: options.Mask = None,
    time: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="The first IMAGE is an indexed clip: use its shot at this time."
        ),
    ] = None,
    unlike: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="Less like this. May be repeated.")
    ] = None,
    colour: Annotated[
        float | None,
        Option(
            metavar="0..1", help="0: this pattern in any colour. 1: its colours in any pattern."
        ),
    ] = None,
    direction: Annotated[bool, Option("--direction", help="Grain must run the same way.")] = False,
    size: Annotated[bool, Option("--size", help="Grain must be as coarse, in pixels.")] = False,
    flatten: Annotated[bool, Option("--flatten", help="First undo the surface's slant.")] = False,
    focal_length: options.FocalLength = None,
    label: options.Label = None,
    folder: options.Folder = None,
    where: options.Where = None,
    words: Annotated[
        str | None,
        Option(metavar="TEXT", help="Only files with these words in their name or label."),
    ] = None,
    min_side: options.MinSide = None,
    max_side: options.MaxSide = None,
    every_image: Annotated[
        bool, Option("--every-image", help="List each image of an item, and each page of a file.")
    ] = False,
    paths: Annotated[bool, Option("--paths", help="Print only the paths.")] = False,
    null: Annotated[
        bool, Option("--null", "-0", help="Print only the paths, each ended by NUL, for xargs -0.")
    ] = False,
    csv: options.Csv = None,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE.png", callback=writable_as(".png"), help="Save a contact sheet."),
    ] = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Find the images most like an example, a text or an item.

    \b
      graindex search oak.jpg -k 5
      graindex search room.jpg --box 200,300,160,160
      graindex search --text "dark herringbone oak"
    """
    images = images or []
    each = each or any(map(os.path.isdir, images))
    if as_json and (paths or null):
        raise graindex.GraindexError("choose either --json or --paths")
    if each and (sheet or paths or null or not images):
        raise graindex.GraindexError("many queries need images, and take no --sheet or --paths")
    if time is not None and (each or not images):
        raise graindex.GraindexError("--time applies to one query, whose first example is a clip")
    if images and not text and not any(one.suffix or os.path.lexists(one) for one in images):
        typed = " ".join(map(str, images))
        raise graindex.GraindexError(f"{typed}: no such file; to search by words, use --text")
    query: dict[str, Any] = {
        "by": by,
        "metric": metric,
        "box": options.parse_box(box),
        "text": text,
        "item": item,
        "mask": mask,
        "unlike": list(unlike or ()),
        "colour": colour,
        "direction": direction,
        "size": size,
        "where": options.parse_filter(label, folder, min_side, max_side, words=words, fields=where),
        "min_score": min_score,
        "every_image": every_image,
        "flatten": flatten,
        "focal_length": focal_length,
    }
    with options.open_collection(collection) as library:
        if each:
            with progress_bar() as progress:
                answers = library.search_all(images, k, progress=progress, **query)
            _report_each(images, answers, csv, as_json=as_json)
            return
        if sheet and sheet.exists():
            inputs = [one for one in (*images, *(unlike or ()), mask) if one and one.exists()]
            if library.entry(sheet) or any(map(sheet.samefile, inputs)):
                raise graindex.GraindexError(f"{sheet}: is one of your images; choose another name")
        examples: list[Any] = list(images)
        if time is not None:
            examples[0] = _shot_at(library, images[0], time)
        matches = library.search(examples, k, **query)
        if sheet:
            graindex.save_bytes(sheet, graindex.contact_sheet(library, matches))
    if matches.remark:
        note(matches.remark)
    if csv:
        graindex.save_bytes(csv, graindex.matches_csv(matches))
    if as_json:
        print_json(graindex.match_records(matches))
    elif paths or null:
        print_paths((match.path for match in matches), null=null)
    elif matches:
        _print_matches(matches)
    else:
        which = "no other image" if item else "no image"
        note(f"{which} scores {min_score:g}" if min_score else f"{which} passes the filters")


def _shot_at(library: "graindex.Collection", clip: Path, time: float) -> "graindex.Entry":
    if shot := library.entry(clip, time=time):
        return shot
    cause = (
        f"ends before {time:g} s" if library.entry(clip) else "is not indexed; see `index --videos`"
    )
    raise graindex.GraindexError(f"{clip}: {cause}")


def _report_each(
    images: list[Path],
    found: "Mapping[Path, graindex.Matches | graindex.ImageError]",
    csv: Path | None,
    *,
    as_json: bool,
) -> None:
    with answered(images, found) as answers:
        if csv:
            graindex.save_bytes(csv, graindex.matches_csv(found))
        if as_json:
            print_json(graindex.query_records(found))
            return
        for query, matches in answers.items():
            say(f"{query}  ({matches.remark})" if matches.remark else query)
            _print_matches(matches)
            say()


def _print_matches(matches: "graindex.Matches") -> None:
    columns: dict[str, Sequence[object]] = {
        "rank": range(1, len(matches) + 1),
        "score": [f"{match.score:.2f}" for match in matches],
        "distance": [f"{match.distance:.4f}" for match in matches],
        "item": [match.item for match in matches],
        "label": [match.label for match in matches],
        "time": [match.entry.clock_time for match in matches],
        "path": list(map(_remarked, matches)),
    }
    shown = [name for name, cells in columns.items() if name not in ("item", "time") or any(cells)]
    print_table(shown, zip(*map(columns.__getitem__, shown), strict=True))


def _remarked(match: "graindex.Match") -> str:
    """A match's path, with its page or shot, box, maps, missing descriptors or offline state."""
    entry = match.entry
    remarks = {
        f"page {entry.page + 1}": entry.page and not entry.shot,
        f"shot {entry.shot}": entry.shot,
        f"at {box_text(match.box)}": match.box != (0, 0, entry.width, entry.height),
        counted(sum(role != "preview" for role, _ in entry.maps), "map"): entry.maps,
        f"ranked without {', '.join(match.missing)}": match.missing,
        "offline": not entry.online,
    }
    said = "; ".join(remark for remark, applies in remarks.items() if applies)
    return f"{match.path}  ({said})" if said else str(match.path)
