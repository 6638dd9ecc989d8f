"""The synthesis commands: synthesize, fill, transfer and blend."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias, cast

from typer import Argument, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.destinations import writable
from graindex.ui.commands.output import note, print_json, print_paths, progress_bar


def _writable_or_in_new_folder(path: Path) -> Path | None:
    """Check as `writable` does, but allow a missing folder, which saving creates."""
    return writable(path) if os.path.lexists(path.parent) else path


_Output: TypeAlias = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=_writable_or_in_new_folder,
        help="Save it here, as PNG, TIFF, EXR, TGA or JPEG.",
    ),
]
_Block: TypeAlias = Annotated[
    int | None, Option(metavar="PIXELS", help="The side of a quilting block. By default automatic.")
]
_Window: TypeAlias = Annotated[
    int | None, Option(metavar="PIXELS", help="The odd window size of --method pixels.")
]
_Steps: TypeAlias = Annotated[
    int | None, Option(metavar="N", help="The steps of --method gram at full size.")
]
_Maps: TypeAlias = Annotated[
    bool, Option(help="Make the same cuts in a PBR material's other maps, saved beside FILE.")
]
_CopyOnly: TypeAlias = Annotated[
    bool, Option("--copy-only", help="Only copy pixels, and compute no new values.")
]
_Overwrite: TypeAlias = Annotated[
    bool, Option("--overwrite", help="Replace existing files that have the other maps' names.")
]


def synthesize(
    image: Annotated[Path, Argument(help="A sample of the texture, or a material's folder.")],
    output: _Output,
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="The size, or a side such as 4K. By default twice the sample."),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="quilt (blocks), pyramid (patches), auto (one of those two, or copies of a "
            "seamless pattern), pixels, gibbs (histograms) or gram (a neural network).",
        ),
    ] = "auto",
    variation: Annotated[
        float | None,
        Option(
            metavar="0..1", help="Vary a picture. 0: keep its layout at any size. 1: a new one."
        ),
    ] = None,
    tileable: Annotated[
        bool,
        Option("--tileable", help="Make it seamless. With no size, mend the sample's own edges."),
    ] = False,
    box: options.Box = None,
    flatten: Annotated[
        bool, Option("--flatten", help="First undo the perspective of a photographed surface.")
    ] = False,
    corners: options.Corners = None,
    aspect: options.Aspect = None,
    focal_length: options.FocalLength = None,
    even_light: Annotated[
        bool | None,
        Option(
            "--even-light/--keep-light",
            help="Take out shading and colour casts. By default, unless the sample is a PBR map "
            "or tiles already.",
        ),
    ] = None,
    block: _Block = None,
    window: _Window = None,
    sweeps: Annotated[
        int | None, Option(metavar="N", help="The most sweeps of --method gibbs.")
    ] = None,
    steps: _Steps = None,
    maps: _Maps = True,
    copy_only: _CopyOnly = False,
    overwrite: _Overwrite = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Enlarge a texture, make it tile, or vary it.

    \b
      graindex synthesize oak.png -o large.png --size 4K --tileable
      graindex synthesize room.jpg -o floor.png --box 200,300,160,160 --flatten
    """
    make = partial(
        graindex.synthesize,
        image,
        size,
        method=cast(Any, method),
        tileable=tileable,
        box=options.parse_box(box),
        flatten=flatten,
        corners=options.parse_corners(corners),
        aspect=options.parse_aspect(aspect),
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
    )
    _make(make, output, [image], overwrite=overwrite, as_json=as_json)


def fill(
    image: Annotated[Path, Argument(help="The image to mend or extend.")],
    output: _Output,
    mask: Annotated[
        Path | None, Option(metavar="IMAGE", help="Fill where this image is not black.")
    ] = None,
    extend: Annotated[
        str | None, Option(metavar="N|L,T,R,B", help="Pixels to add on every side, or on each.")
    ] = None,
    method: Annotated[
        str, Option(metavar="quilt|pixels", help="By blocks or by pixels.")
    ] = "quilt",
    block: _Block = None,
    window: _Window = None,
    maps: _Maps = True,
    copy_only: _CopyOnly = False,
    overwrite: _Overwrite = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Fill a hole in a texture, or extend it past its border."""
    make = partial(
        graindex.fill,
        image,
        mask,
        extend=options.parse_integers(extend, "--extend", "N or L,T,R,B") if extend else 0,
        method=cast(Any, method),
        block=block,
        window=window,
        maps=maps,
        copy_only=copy_only,
        seed=seed,
    )
    _make(make, output, [image, mask], overwrite=overwrite, as_json=as_json)
    if output.suffix.lower() in (".jpg", ".jpeg"):
        note("JPEG alters every pixel a little; a PNG keeps the known ones exactly")


def transfer(
    picture: Annotated[Path, Argument(help="The picture to repaint.")],
    texture: Annotated[Path, Argument(help="The texture to paint it with.")],
    output: _Output,
    method: Annotated[
        str, Option(metavar="quilt|gram", help="By blocks, or by neural style transfer.")
    ] = "quilt",
    strength: Annotated[
        float, Option(metavar="0..1", help="0: only the texture. 1: most like the picture.")
    ] = 0.6,
    box: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Use only this part of the texture.")
    ] = None,
    block: _Block = None,
    steps: _Steps = None,
    maps: _Maps = True,
    copy_only: _CopyOnly = False,
    overwrite: _Overwrite = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Repaint a picture with a texture."""
    make = partial(
        graindex.transfer,
        picture,
        texture,
        method=cast(Any, method),
        strength=strength,
        box=options.parse_box(box),
        block=block,
        steps=steps,
        maps=maps,
        copy_only=copy_only,
        seed=seed,
    )
    _make(make, output, [picture, texture], overwrite=overwrite, as_json=as_json)


def blend(
    picture: Annotated[Path, Argument(help="The picture to paste into.")],
    piece: Annotated[Path, Argument(help="What to paste. Its alpha, if any, is its shape.")],
    output: _Output,
    at: Annotated[str, Option(metavar="X,Y", help="Where the piece's top left corner goes.")],
    strength: Annotated[
        float,
        Option(metavar="0..1", help="0: only the picture's own texture. 1: most like the piece."),
    ] = 0.6,
    box: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Use only this part of the piece.")
    ] = None,
    maps: _Maps = True,
    copy_only: _CopyOnly = False,
    overwrite: _Overwrite = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Paste a piece into a picture, and blend it in."""
    make = partial(
        graindex.blend,
        picture,
        piece,
        options.parse_integers(at, "--at", "X,Y"),
        strength=strength,
        box=options.parse_box(box),
        maps=maps,
        copy_only=copy_only,
        seed=seed,
    )
    _make(make, output, [picture, piece], overwrite=overwrite, as_json=as_json)


def _make(
    make: Callable[..., "graindex.Texture"],
    output: Path,
    inputs: list[Path | None],
    *,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Call `make` with a progress bar, save its texture, and print the files that were written."""
    graindex.check_destination(output, inputs=inputs)
    with progress_bar() as progress:
        made = make(progress=progress)
    paths = made.save(output, overwrite=overwrite)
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
