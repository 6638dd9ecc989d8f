"""The commands on one clip: its shots, its background and its moving foreground."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, BadParameter, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.destinations import make_folder, writable
from graindex.ui.commands.output import Step, note, print_json, print_table, progress_bar
from graindex.ui.wording import counted, mask_name

_Clip: TypeAlias = Annotated[Path, Argument(help="A video file.")]


def shots(
    clip: _Clip,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Save each key frame, as CLIP-shot-N.png."),
    ] = None,
    csv: options.Csv = None,
    as_json: options.Json = False,
) -> None:
    """List the shots between a clip's cuts and fades.

    Frames count from 0, and times are in seconds.
    """
    video = graindex.Video(clip)
    if output:
        make_folder(output)
    with progress_bar() as progress:
        found = _shots(video, progress)
        if output:
            for number, shot in enumerate(found, 1):
                file = output / f"{clip.stem}-shot-{number:03}.png"
                graindex.save_image(file, video.key_frame(shot))
                progress(("saving", number, len(found)))
    header = ("shot", *graindex.Shot._fields)
    rows = [(n, *one[:3], *(round(time, 3) for time in one[3:])) for n, one in enumerate(found, 1)]
    if csv:
        graindex.save_bytes(csv, graindex.csv_bytes([header, *rows]))
    if as_json:
        print_json(found)
    else:
        print_table(header, rows)


def background(
    clip: _Clip,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", callback=writable, help="Save it here.")
    ],
    shot: Annotated[
        int | None,
        Option(metavar="N", help="A number from `video shots`. By default the longest."),
    ] = None,
) -> None:
    """Save a still camera's view with nothing passing through it. No frame need be empty."""
    graindex.check_destination(output, inputs=[clip])
    video = graindex.Video(clip)
    with progress_bar() as progress:
        picture = video.background(_numbered(_shots(video, progress), shot), progress=progress)
    graindex.save_image(output, picture)
    note(f"saved in {output}")


def foreground(
    clip: _Clip,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Save the masks, as mask-FRAME.png.")
    ],
    shot: Annotated[
        int | None, Option(metavar="N", help="A number from `video shots`. By default all.")
    ] = None,
) -> None:
    """Save a mask for every frame, white where something moves. The camera may move too."""
    video = graindex.Video(clip)
    with progress_bar() as progress:
        chosen = _numbered(_shots(video, progress), shot)
        make_folder(output)
        first, saved = chosen.first if chosen else 0, 0
        for mask in video.foreground(chosen, progress=progress):
            graindex.save_image(output / mask_name(first + saved), 255 * mask.view("uint8"))
            saved += 1
    note(f"{counted(saved, 'mask')} saved in {output}")


def _shots(video: "graindex.Video", progress: Callable[[Step], None]) -> "list[graindex.Shot]":
    found = video.shots(progress=progress)
    if video.remark:
        note(video.remark)
    return found


def _numbered(found: "list[graindex.Shot]", number: int | None) -> "graindex.Shot | None":
    if number is not None and not 1 <= number <= len(found):
        raise BadParameter(f"the clip has {counted(len(found), 'shot')}", param_hint="--shot")
    return found[number - 1] if number else None
