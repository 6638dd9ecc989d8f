"""The commands that analyse photographs: find and name-materials."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, Option

import graindex
from graindex.ui.commands.options import (
    BoxOption,
    CollectionOption,
    CountOption,
    FolderOption,
    JsonOption,
    LabelOption,
    MaskOption,
    MaxSideOption,
    MinSideOption,
    OverlayOption,
    WhereOption,
    check_outputs,
    label_map_file,
    make_folder,
    open_collection,
    parse_box,
    parse_filter,
)
from graindex.ui.commands.output import box_text, note, print_json, print_table
from graindex.ui.wording import counted

_Image: TypeAlias = Annotated[Path, Argument(metavar="IMAGE")]
_LABEL_MAP = Option(
    "--output",
    "-o",
    metavar="LABELS.png",
    callback=label_map_file,
    help="Save the label map: a grey value for each material.",
)


def find(
    swatch: Annotated[Path, Argument(metavar="SWATCH", help="The texture to look for.")],
    k: CountOption = 10,
    box: BoxOption = None,
    mask: MaskOption = None,
    label: LabelOption = None,
    folder: FolderOption = None,
    where: WhereOption = None,
    min_side: MinSideOption = None,
    max_side: MaxSideOption = None,
    heat_maps: Annotated[
        int | None, Option(min=0, metavar="N", help="How many of the best results get a heat map.")
    ] = None,
    overlays: Annotated[
        Path | None, Option(metavar="DIR", help="Save heat maps in this folder, as heat-RANK.jpg.")
    ] = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the images that show a texture anywhere, and where."""
    passing = parse_filter(label, folder, min_side, max_side, fields=where)
    given = {} if heat_maps is None else {"heat_maps": heat_maps}
    with open_collection(collection) as library:
        found = library.find(swatch, k, box=parse_box(box), mask=mask, where=passing, **given)
    if overlays:
        _save_overlays(overlays, found, [swatch, mask, *(one.path for one in found)])
    if as_json:
        heats = (
            None if one.heat is None else one.heat.astype(float).round(2).tolist() for one in found
        )
        records = zip(graindex.match_records(found), heats, strict=True)
        print_json([{**record, "heat": heat} for record, heat in records])
    elif found:
        rows = [
            (
                rank,
                f"{one.score:.2f}",
                f"{one.distance:.4g}",
                box_text(one.box),
                one.label,
                f"{one.path} at {one.entry.clock_time}" if one.entry.shot else one.path,
            )
            for rank, one in enumerate(found, 1)
        ]
        print_table(("rank", "score", "distance", "box", "label", "path"), rows)
    else:
        note("no image passes the filters")


def name_materials(
    image: _Image,
    output: Annotated[Path | None, _LABEL_MAP] = None,
    overlay: OverlayOption = None,
    method: Annotated[str, Option(metavar="NAME", help="cells or regions.")] = "cells",
    relax: Annotated[bool, Option(help="Whether neighbours influence a part's label.")] = True,
    unknown: Annotated[
        bool, Option(help="Whether a part that fits no label is left without one.")
    ] = True,
    tags: Annotated[
        Path | None,
        Option(
            metavar="FILE.csv",
            help="Learn from rows of a path and its materials, not from the collection's labels.",
        ),
    ] = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Name the material of every part of an image, at the scale at which the examples match."""
    check_outputs(output, overlay, inputs=[image])
    if tags:
        found = graindex.learn_materials(tags, method=method).name_materials(
            image, relax=relax, unknown=unknown
        )
    else:
        with open_collection(collection) as library:
            found = library.name_materials(image, method=method, relax=relax, unknown=unknown)
    if output:
        graindex.save_image(output, found.labels)
    if overlay:
        graindex.save_image(overlay, found.overlay())
    rows: list[tuple[int, str | None, float]]
    rows = [(number, *item) for number, item in enumerate(found.shares.items(), 1)]
    if found.unknown:
        rows.append((0, None, found.unknown))
    if as_json:
        print_json([{"number": n, "label": label, "share": share} for n, label, share in rows])
    else:
        lines = [(n, f"{share:.1%}", label or "(unknown)") for n, label, share in rows]
        print_table(("number", "share", "label"), lines)
        if found.cell_size:
            note(f"named in sections: the examples match at cells of {found.cell_size:.0f} pixels")


def _save_overlays(folder: Path, found: list["graindex.Find"], inputs: list[Path | None]) -> None:
    make_folder(folder)
    saved = 0
    for rank, one in enumerate(found, 1):
        if (overlay := one.overlay()) is not None:
            graindex.save_image(folder / f"heat-{rank:02}.jpg", overlay, inputs=inputs)
            saved += 1
    note(f"{counted(saved, 'heat map')} saved in {folder}")
