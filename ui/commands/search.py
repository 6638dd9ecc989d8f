"""The command that searches by example, by text or by item."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import graindex
from graindex.ui.commands.options import (
    BoxOption,
    ByOption,
    CollectionOption,
    CountOption,
    CsvOption,
    FocalLengthOption,
    FolderOption,
    JsonOption,
    LabelOption,
    MaskOption,
    MaxSideOption,
    MetricOption,
    MinSideOption,
    WhereOption,
    WordsOption,
    open_collection,
    parse_box,
    parse_filter,
    writable_as,
)
from graindex.ui.commands.output import (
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
        str | None, Option(metavar="NAME", help="Use this item's images, and leave it out.")
    ] = None,
    each: Annotated[bool, Option("--each", help="Every IMAGE is a query of its own.")] = False,
    k: CountOption = 10,
    min_score: Annotated[
        float, Option(metavar="0..1", help="Leave out weaker matches. From 0.5 up they are close.")
    ] = 0,
    by: ByOption = None,
    metric: MetricOption = None,
    box: BoxOption = None,
    mask: MaskOption = None,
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
    focal_length: FocalLengthOption = None,
    label: LabelOption = None,
    folder: FolderOption = None,
    where: WhereOption = None,
    words: WordsOption = None,
    min_side: MinSideOption = None,
    max_side: MaxSideOption = None,
    every_image: Annotated[
        bool, Option("--every-image", help="List each image of an item, and each page.")
    ] = False,
    paths: Annotated[bool, Option("--paths", help="Print only the paths.")] = False,
    null: Annotated[
        bool, Option("--null", "-0", help="Print only the paths, each ended by NUL, for xargs -0.")
    ] = False,
    csv: CsvOption = None,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE.png", callback=writable_as(".png"), help="Save a contact sheet."),
    ] = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the images most like an example, a text or an item."""
    images = images or []
    each = each or any(map(os.path.isdir, images))
    if as_json and (paths or null):
        raise graindex.GraindexError("choose either --json or --paths")
    if each and (sheet or paths or null or not images):
        raise graindex.GraindexError("many queries need images, and take no --sheet or --paths")
    if time is not None and (each or not images):
        raise graindex.GraindexError("--time applies to one query, whose first example is a clip")
    options: dict[str, Any] = {
        "by": by,
        "metric": metric,
        "box": parse_box(box),
        "text": text,
        "item": item,
        "mask": mask,
        "unlike": list(unlike or ()),
        "colour": colour,
        "direction": direction,
        "size": size,
        "where": parse_filter(label, folder, min_side, max_side, words=words, fields=where),
        "min_score": min_score,
        "every_image": every_image,
        "flatten": flatten,
        "focal_length": focal_length,
    }
    with open_collection(collection) as library:
        if each:
            with progress_bar() as progress:
                answers = library.search_all(images, k, progress=progress, **options)
            _report_each(answers, csv, as_json=as_json)
            return
        if sheet and sheet.exists():
            inputs = [one for one in (*images, *(unlike or ()), mask) if one and one.exists()]
            if library.entry(sheet) or any(map(sheet.samefile, inputs)):
                raise graindex.GraindexError(f"{sheet}: is one of your images; choose another name")
        examples: list[Any] = list(images)
        if time is not None:
            examples[0] = _shot_at(library, images[0], time)
        matches = library.search(examples, k, **options)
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
    answers: "Mapping[Path, graindex.Matches | graindex.ImageError]",
    csv: Path | None,
    *,
    as_json: bool,
) -> None:
    """Print the matches of many queries. If any could not be read, exit with status 1."""
    if csv:
        graindex.save_bytes(csv, graindex.matches_csv(answers))
    if as_json:
        print_json(graindex.query_records(answers))
    for query, found in answers.items():
        if isinstance(found, graindex.ImageError):
            note(f"error: {found}")
        elif not as_json:
            say(f"{query}  ({found.remark})" if found.remark else query)
            _print_matches(found)
            say()
    if any(isinstance(found, graindex.ImageError) for found in answers.values()):
        raise Exit(1)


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
        f"at {','.join(map(str, match.box))}": match.box != (0, 0, entry.width, entry.height),
        counted(sum(role != "preview" for role, _ in entry.maps), "map"): entry.maps,
        f"ranked without {', '.join(match.missing)}": match.missing,
        "offline": not entry.online,
    }
    said = "; ".join(remark for remark, applies in remarks.items() if applies)
    return f"{match.path}  ({said})" if said else str(match.path)
