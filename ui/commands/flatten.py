"""The command that turns a slanted surface into a frontal swatch."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graindex
from graindex.ui.commands.options import (
    AspectOption,
    BoxOption,
    CornersOption,
    FocalLengthOption,
    JsonOption,
    OverlayOption,
    check_outputs,
    parse_aspect,
    parse_box,
    parse_corners,
    writable,
)
from graindex.ui.commands.output import print_json, say


def flatten(
    image: Annotated[Path, Argument(metavar="IMAGE")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", callback=writable, help="Save the swatch."),
    ] = None,
    box: BoxOption = None,
    corners: CornersOption = None,
    aspect: AspectOption = None,
    focal_length: FocalLengthOption = None,
    overlay: OverlayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a surface seen at an angle into a frontal swatch."""
    check_outputs(output, overlay, inputs=[image])
    flat = graindex.flatten(
        image,
        box=parse_box(box),
        corners=parse_corners(corners),
        aspect=parse_aspect(aspect),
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
