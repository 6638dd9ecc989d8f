"""The synthesis commands: synthesize, fill, transfer and blend."""

import os
from pathlib import Path
from typing import Annotated, Any, TypeAlias, cast

from typer import Argument, BadParameter, Option

import graindex
from graindex.ui.commands.options import (
    AspectOption,
    BoxOption,
    CornersOption,
    FocalLengthOption,
    JsonOption,
    SeedOption,
    parse_aspect,
    parse_box,
    parse_corners,
    writable,
)
from graindex.ui.commands.output import note, print_json, print_paths, progress_bar


def _writable_or_in_new_folder(path: Path) -> Path | None:
    """Check as `writable` does, but allow a missing folder, which saving creates."""
    return writable(path) if os.path.lexists(path.parent) else path


OutputOption: TypeAlias = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=_writable_or_in_new_folder,
        help="A PNG, TIFF, EXR, TGA or JPEG.",
    ),
]
BlockOption: TypeAlias = Annotated[
    int | None, Option(metavar="PIXELS", help="The side of a quilting block. By default automatic.")
]
WindowOption: TypeAlias = Annotated[
    int | None, Option(metavar="PIXELS", help="The odd window size of --method pixels.")
]
StepsOption: TypeAlias = Annotated[
    int | None, Option(metavar="N", help="The steps of --method gram at full size.")
]
MapsOption: TypeAlias = Annotated[
    bool, Option(help="Make the same cuts in a PBR material's other maps, saved beside FILE.")
]
CopyOnlyOption: TypeAlias = Annotated[
    bool, Option("--copy-only", help="Only copy pixels, and compute no new values.")
]
OverwriteOption: TypeAlias = Annotated[
    bool, Option("--overwrite", help="Replace existing files that have the other maps' names.")
]


def synthesize(
    image: Annotated[Path, Argument(help="A sample of the texture, or a material's folder.")],
    output: OutputOption,
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="Or a side, such as 4096 or 4K. By default twice the sample."),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="quilt (blocks), pyramid (patches, coarse to fine), pixels, gibbs (histograms) or "
            "gram (a neural network). auto chooses between the first two.",
        ),
    ] = "auto",
    variation: Annotated[
        float | None,
        Option(
            metavar="0..1", help="Vary a picture. 0: keep its layout at any size. 1: a new one."
        ),
    ] = None,
    tileable: Annotated[
        bool, Option("--tileable", help="Wrap around. With no size, keep the sample itself.")
    ] = False,
    box: BoxOption = None,
    flatten: Annotated[
        bool, Option("--flatten", help="First undo the perspective of a photographed surface.")
    ] = False,
    corners: CornersOption = None,
    aspect: AspectOption = None,
    focal_length: FocalLengthOption = None,
    even_light: Annotated[
        bool | None,
        Option(
            "--even-light/--keep-light",
            help="Take out shading and colour casts. By default, unless the sample is a PBR map "
            "or tiles already.",
            show_default=False,
        ),
    ] = None,
    block: BlockOption = None,
    window: WindowOption = None,
    sweeps: Annotated[
        int | None, Option(metavar="N", help="The most sweeps of --method gibbs.")
    ] = None,
    steps: StepsOption = None,
    maps: MapsOption = True,
    copy_only: CopyOnlyOption = False,
    overwrite: OverwriteOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Make a texture larger, make it tile, or vary it, also from a photograph."""
    graindex.check_destination(output, inputs=[image])
    with progress_bar() as progress:
        made = graindex.synthesize(
            image,
            size,
            method=cast(Any, method),  # The library checks it.
            tileable=tileable,
            box=parse_box(box),
            flatten=flatten,
            corners=parse_corners(corners),
            aspect=parse_aspect(aspect),
            focal_length=focal_length,
            even_light=even_light,
            block=block,
            window=window,
            sweeps=sweeps,
            variation=variation,
            steps=steps,
            maps=maps,
            copy_only=copy_only,
            seed=seed,
            progress=progress,
        )
    _report(made, made.save(output, overwrite=overwrite), as_json)


def fill(
    image: Annotated[Path, Argument(help="The image to mend or extend.")],
    output: OutputOption,
    mask: Annotated[
        Path | None, Option(metavar="IMAGE", help="Fill where this image is not black.")
    ] = None,
    extend: Annotated[
        str, Option(metavar="N|L,T,R,B", help="Pixels to add on every side, or on each.")
    ] = "0",
    method: Annotated[
        str, Option(metavar="quilt|pixels", help="By blocks or by pixels.")
    ] = "quilt",
    block: BlockOption = None,
    window: WindowOption = None,
    maps: MapsOption = True,
    copy_only: CopyOnlyOption = False,
    overwrite: OverwriteOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Fill a hole in a texture, or extend it past its border."""
    graindex.check_destination(output, inputs=[image, mask])
    with progress_bar() as progress:
        made = graindex.fill(
            image,
            mask,
            extend=_whole_numbers(extend, "--extend", "one whole number, or four"),
            method=cast(Any, method),
            block=block,
            window=window,
            maps=maps,
            copy_only=copy_only,
            seed=seed,
            progress=progress,
        )
    _report(made, made.save(output, overwrite=overwrite), as_json)
    if output.suffix.lower() in (".jpg", ".jpeg"):
        note("JPEG alters every pixel a little; a PNG keeps the known ones exactly")


def transfer(
    picture: Annotated[Path, Argument(help="The picture to repaint.")],
    texture: Annotated[Path, Argument(help="The texture to paint it with.")],
    output: OutputOption,
    method: Annotated[
        str, Option(metavar="quilt|gram", help="By blocks, or by neural style transfer.")
    ] = "quilt",
    strength: Annotated[
        float, Option(metavar="0..1", help="0: only the texture. 1: most like the picture.")
    ] = 0.6,
    box: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Use only this part of the texture.")
    ] = None,
    block: BlockOption = None,
    steps: StepsOption = None,
    maps: MapsOption = True,
    copy_only: CopyOnlyOption = False,
    overwrite: OverwriteOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Repaint a picture with a texture."""
    graindex.check_destination(output, inputs=[picture, texture])
    with progress_bar() as progress:
        made = graindex.transfer(
            picture,
            texture,
            method=cast(Any, method),
            strength=strength,
            box=parse_box(box),
            block=block,
            steps=steps,
            maps=maps,
            copy_only=copy_only,
            seed=seed,
            progress=progress,
        )
    _report(made, made.save(output, overwrite=overwrite), as_json)


def blend(
    picture: Annotated[Path, Argument(help="The picture to paste into.")],
    piece: Annotated[Path, Argument(help="What to paste. Its alpha, if any, is its shape.")],
    output: OutputOption,
    at: Annotated[str, Option(metavar="X,Y", help="Where the piece's top left corner goes.")],
    strength: Annotated[
        float,
        Option(metavar="0..1", help="0: only the picture's own texture. 1: most like the piece."),
    ] = 0.6,
    box: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Use only this part of the piece.")
    ] = None,
    maps: MapsOption = True,
    copy_only: CopyOnlyOption = False,
    overwrite: OverwriteOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Paste a piece into a picture, and blend it in."""
    graindex.check_destination(output, inputs=[picture, piece])
    with progress_bar() as progress:
        made = graindex.blend(
            picture,
            piece,
            _whole_numbers(at, "--at", "two whole numbers"),
            strength=strength,
            box=parse_box(box),
            maps=maps,
            copy_only=copy_only,
            seed=seed,
            progress=progress,
        )
    _report(made, made.save(output, overwrite=overwrite), as_json)


def _whole_numbers(text: str, option: str, wanted: str) -> Any:
    """Parse an option into whole numbers. The library checks how many there are."""
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise BadParameter(f"give {wanted}", param_hint=option) from None


def _report(made: "graindex.Texture", paths: list[Path], as_json: bool) -> None:
    for remark in made.remarks:
        note(remark)
    for sweep, error in enumerate(made.errors, 1):
        note(f"sweep {sweep}: histogram error {error:.4f}")
    if as_json:
        width, height = made.size
        print_json(
            {
                "paths": paths,
                "width": width,
                "height": height,
                "errors": made.errors,
                "losses": made.losses,
                "repeat": made.repeat and made.repeat._asdict(),
                "remarks": made.remarks,
            }
        )
    else:
        print_paths(paths, null=False)
