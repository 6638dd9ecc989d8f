"""The command that measures images, regions or windows."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.batches import note_omissions
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say
from graindex.ui.wording import counted

_SHOWN = ("grain_size", "period", "unit", "direction", "direction_strength", "contrast", "path")


def measure(
    images: options.Images,
    labels: Annotated[
        Path | None,
        Option(
            metavar="MAP|DIR",
            help="A row per region of this label map, or of maps named as the images.",
        ),
    ] = None,
    window: Annotated[
        str | None, Option(metavar="SIZE", help="A row per window, such as 128, 128x64 or 50um.")
    ] = None,
    pixel_size: Annotated[
        str | None,
        Option(metavar="LENGTH", help="Such as 0.25um or 600dpi. By default a TIFF file's own."),
    ] = None,
    unit: Annotated[
        str | None, Option(metavar="NAME", help="Give all lengths in this, such as nm, mm or px.")
    ] = None,
    bit_depth: Annotated[
        int | None,
        Option(metavar="BITS", min=1, max=16, help="Those in use in 16-bit files, such as 12."),
    ] = None,
    csv: options.Csv = None,
    as_json: options.Json = False,
) -> None:
    """Measure grain size, direction, period and more.

    There is a row for each image, region or window. --csv and --json give every column.
    """
    with progress_bar() as progress:
        found = graindex.measure(
            images,
            labels=labels,
            window=window,
            pixel_size=pixel_size,
            unit=unit,
            bit_depth=bit_depth,
            progress=progress,
        )
    note_omissions(images, found.errors)
    in_pixels = {row["path"] for row in found.rows if row["unit"] == "px"}
    if in_pixels and any(row["unit"] != "px" for row in found.rows):
        note(
            f"the units are mixed: lengths are in px for {counted(len(in_pixels), 'file')} "
            f"without a pixel size, such as {min(in_pixels)}"
        )
    if csv and found.rows:
        graindex.save_bytes(csv, found.csv())
    if as_json:
        print_json(found.rows)
    elif csv and found.rows:
        say(f"wrote {counted(len(found.rows), 'row')} to {csv}")
    elif found.rows:
        header = [
            *(["page"] if any(row["page"] for row in found.rows) else []),
            *(["x", "y"] if window else []),
            *(["region", "area", "share", "intercept"] if labels else []),
            *_SHOWN,
        ]
        print_table(header, ([_short(row[name]) for name in header] for row in found.rows))
    if found.errors:
        raise Exit(1)


def _short(value: object) -> object:
    """A float with four significant digits, and anything else as it is."""
    return f"{float(f'{value:.4g}'):.12g}" if isinstance(value, float) else value
