"""The commands that analyse photographs: find, segment and name-materials."""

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
    check_outputs,
    open_collection,
    parse_box,
    parse_filter,
    writable,
)
from graindex.ui.commands.output import note, print_json, print_table
from graindex.ui.wording import counted


def _label_map_file(path: Path | None) -> Path | None:
    if writable(path) and path and path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise graindex.GraindexError(f"{path}: save a label map as .png or .tif")
    return path


_Image: TypeAlias = Annotated[Path, Argument(metavar="IMAGE")]
_LABEL_MAP = Option(
    "--output",
    "-o",
    metavar="LABELS.png",
    callback=_label_map_file,
    help="Save the label map: a grey value for each region or material.",
)


def find(
    swatch: Annotated[Path, Argument(metavar="SWATCH", help="The texture to look for.")],
    k: CountOption = 10,
    box: BoxOption = None,
    mask: MaskOption = None,
    label: LabelOption = None,
    folder: FolderOption = None,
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
    where = parse_filter(label, folder, min_side, max_side)
    given = {} if heat_maps is None else {"heat_maps": heat_maps}
    with open_collection(collection) as library:
        found = library.find(swatch, k, box=parse_box(box), mask=mask, where=where, **given)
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
                _box_text(one.box),
                one.label,
                one.path,
            )
            for rank, one in enumerate(found, 1)
        ]
        print_table(("rank", "score", "distance", "box", "label", "path"), rows)
    else:
        note("no image passes the filters")


def segment(
    image: _Image,
    output: Annotated[Path, _LABEL_MAP],
    regions: Annotated[
        int | None, Option(metavar="K", help="How many regions. By default it is estimated.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="merge (the default), ncut, kmeans or meanshift.")
    ] = None,
    marks: Annotated[
        Path | None,
        Option(metavar="MARKS.png", help="Strokes of one value in each region, and 0 elsewhere."),
    ] = None,
    overlay: OverlayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Divide an image into regions of one texture each.

    The overlay is always saved, by default as LABELS-overlay.jpg.
    """
    overlay = overlay or output.with_name(f"{output.stem}-overlay.jpg")
    check_outputs(output, overlay, inputs=[image, marks])
    found = graindex.segment(image, regions=regions, method=method, marks=marks)
    graindex.save_image(overlay, found.overlay())
    graindex.save_image(output, found.labels)
    if as_json:
        files = {"labels": output, "overlay": overlay}
        print_json({**files, "method": found.method, "regions": found.regions})
        return
    rows = [(one.label, f"{one.share:.1%}", _box_text(one.box)) for one in found.regions]
    print_table(("label", "share", "box"), rows)
    note(f"{counted(len(rows), 'region')} saved in {output}, and drawn in {overlay}")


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
    """Name the material of every part of an image."""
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


def _box_text(box: "graindex.Box") -> str:
    """A box as X,Y,W,H, which `--box` accepts."""
    return ",".join(map(str, box))


def _save_overlays(folder: Path, found: list["graindex.Find"], inputs: list[Path | None]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise graindex.GraindexError(f"{folder}: {error.strerror}") from error
    saved = 0
    for rank, one in enumerate(found, 1):
        if (overlay := one.overlay()) is not None:
            graindex.save_image(folder / f"heat-{rank:02}.jpg", overlay, inputs=inputs)
            saved += 1
    note(f"{counted(saved, 'heat map')} saved in {folder}")
