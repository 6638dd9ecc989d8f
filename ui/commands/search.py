"""The command that searches by example or by text."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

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
    WordsOption,
    open_collection,
    parse_box,
    parse_filter,
    writable_as,
)
from graindex.ui.commands.output import note, print_json, print_paths, print_table
from graindex.ui.wording import counted


def search(
    images: Annotated[list[Path] | None, Argument(metavar="IMAGE", help="Examples.")] = None,
    text: Annotated[
        str | None,
        Option(metavar="WORDS", help="What it looks like, or how it differs from the examples."),
    ] = None,
    k: CountOption = 10,
    min_score: Annotated[
        float, Option(metavar="0..1", help="Leave out weaker matches. From 0.5 up they are close.")
    ] = 0,
    by: ByOption = None,
    metric: MetricOption = None,
    box: BoxOption = None,
    mask: MaskOption = None,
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
    words: WordsOption = None,
    min_side: MinSideOption = None,
    max_side: MaxSideOption = None,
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
    """Find the images most like an example, or a text."""
    images = images or []
    if as_json and (paths or null):
        raise graindex.GraindexError("choose either --json or --paths")
    with open_collection(collection) as library:
        if sheet and sheet.exists():
            inputs = [one for one in (*images, *(unlike or ()), mask) if one and one.exists()]
            if library.entry(sheet) or any(map(sheet.samefile, inputs)):
                raise graindex.GraindexError(f"{sheet}: is one of your images; choose another name")
        matches = library.search(
            list(images),
            k,
            by,
            cast(Any, metric),  # The library checks it.
            parse_box(box),
            text=text,
            mask=mask,
            unlike=list(unlike or ()),
            colour=colour,
            direction=direction,
            size=size,
            where=parse_filter(label, folder, min_side, max_side, words=words),
            min_score=min_score,
            flatten=flatten,
            focal_length=focal_length,
        )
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
        rows = [
            (n, f"{m.score:.2f}", f"{m.distance:.4f}", m.label, _path_with_remarks(m))
            for n, m in enumerate(matches, 1)
        ]
        print_table(("rank", "score", "distance", "label", "path"), rows)
    else:
        note(f"no image scores {min_score:g}" if min_score else "no image passes the filters")


def _path_with_remarks(match: "graindex.Match") -> str:
    """A match's path, with its page, box, maps, missing descriptors or offline state, if any."""
    entry = match.entry
    remarks = {
        f"page {entry.page + 1}": entry.page,
        f"at {','.join(map(str, match.box))}": match.box != (0, 0, entry.width, entry.height),
        counted(sum(role != "preview" for role, _ in entry.maps), "map"): entry.maps,
        f"ranked without {', '.join(match.missing)}": match.missing,
        "offline": not entry.online,
    }
    said = "; ".join(remark for remark, applies in remarks.items() if applies)
    return f"{match.path}  ({said})" if said else str(match.path)
