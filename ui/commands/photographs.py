"""The commands that analyse photographs: find, name-materials and flatten."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.destinations import (
    LOSSLESS,
    check_outputs,
    make_folder,
    writable,
    writable_as,
)
from graindex.ui.commands.output import box_text, note, print_json, print_table, progress_bar, say
from graindex.ui.wording import counted

_Photograph: TypeAlias = Annotated[Path, Argument(help="A photograph.")]


def find(
    swatch: Annotated[Path, Argument(help="The texture to look for.")],
    k: options.Count = 10,
    box: options.Box = None,
    mask: options.Mask = None,
    label: options.Label = None,
    folder: options.Folder = None,
    where: options.Where = None,
    min_side: options.MinSide = None,
    max_side: options.MaxSide = None,
    heat_maps: Annotated[
        int | None, Option(min=0, metavar="N", help="How many of the best results get a heat map.")
    ] = None,
    overlays: Annotated[
        Path | None, Option(metavar="DIR", help="Save heat maps in this folder, as heat-RANK.jpg.")
    ] = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Locate a texture inside the collection's images."""
    passing = options.parse_filter(label, folder, min_side, max_side, fields=where)
    given = {} if heat_maps is None else {"heat_maps": heat_maps}
    with options.open_collection(collection) as library, progress_bar("finding"):
        found = library.find(
            swatch, k, box=options.parse_box(box), mask=mask, where=passing, **given
        )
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
    image: _Photograph,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="LABELS.png",
            callback=writable_as(*LOSSLESS),
            help="Save the label map: a grey value for each material.",
        ),
    ] = None,
    overlay: options.Overlay = None,
    method: Annotated[
        str, Option(metavar="NAME", help="cells (a grid) or regions (affine patches).")
    ] = "cells",
    relax: Annotated[bool, Option(help="Let neighbours influence a part's label.")] = True,
    unknown: Annotated[bool, Option(help="Leave a part that fits no label without one.")] = True,
    tags: Annotated[
        Path | None,
        Option(
            metavar="FILE.csv",
            help="Learn from rows of a path and its materials, not from the collection's labels.",
        ),
    ] = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Name the materials in a photograph, by your labels."""
    check_outputs(output, overlay, inputs=[image])
    with progress_bar("naming"):
        if tags:
            model = graindex.learn_materials(tags, method=method)
            found = model.name_materials(image, relax=relax, unknown=unknown)
        else:
            with options.open_collection(collection) as library:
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


def flatten(
    image: _Photograph,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", callback=writable, help="Save the swatch."),
    ] = None,
    box: options.Box = None,
    corners: options.Corners = None,
    aspect: options.Aspect = None,
    focal_length: options.FocalLength = None,
    overlay: options.Overlay = None,
    as_json: options.Json = False,
) -> None:
    """Turn a surface seen at an angle into a frontal swatch."""
    check_outputs(output, overlay, inputs=[image])
    flat = graindex.flatten(
        image,
        box=options.parse_box(box),
        corners=options.parse_corners(corners),
        aspect=options.parse_aspect(aspect),
        focal_length=focal_length,
    )
    if output:
        graindex.save_image(output, flat.samples())
    if overlay:
        graindex.save_image(overlay, flat.overlay())
    if as_json:
        plane = flat.plane and {**flat.plane._asdict(), "normal": flat.plane.normal.tolist()}
        print_json(
            {
                "plane": plane,
                "focal_length": flat.focal_length,
                "homography": flat.homography.tolist(),
                "corners": flat.corners.tolist(),
                "remark": flat.remark,
            }
        )
    else:
        say(flat.remark)


def _save_overlays(folder: Path, found: list["graindex.Find"], inputs: list[Path | None]) -> None:
    make_folder(folder)
    saved = 0
    for rank, one in enumerate(found, 1):
        if (overlay := one.overlay()) is not None:
            graindex.save_image(folder / f"heat-{rank:02}.jpg", overlay, inputs=inputs)
            saved += 1
    note(f"{counted(saved, 'heat map')} saved in {folder}")
