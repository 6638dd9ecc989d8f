"""The command line. To add a command, write it in `commands/`, and list it here and in `help`."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Exit, Option, Typer

import graindex
from graindex.ui.commands import (
    app,
    classify,
    defects,
    evaluate,
    exports,
    fields,
    label,
    library,
    making,
    measure,
    photographs,
    regions,
    search,
    video,
)
from graindex.ui.commands.help import Command, Menu
from graindex.ui.commands.output import note, say, set_encodings

cli = Typer(
    cls=Menu,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _add(*commands: Callable[..., None]) -> None:
    for command in commands:
        cli.command(cls=Command)(command)


def _add_group(name: str, purpose: str, commands: dict[str, Callable[..., None]]) -> None:
    cli.add_typer(group := Typer(help=purpose, no_args_is_help=True), name=name)
    for word, command in commands.items():
        group.command(word, cls=Command)(command)


_add(app.demo, app.ui, app.serve, search.search, classify.classify, classify.concepts)
_add(library.index, library.info, library.duplicates, library.tune, library.forget)
_add(exports.neighbours, exports.export, evaluate.evaluate)
_add(photographs.find, photographs.name_materials, photographs.flatten)
_add(regions.segment, measure.measure, defects.inspect)
_add(making.synthesize, making.fill, making.transfer, making.blend)
_add_group(
    "label",
    "Set, import and export labels.",
    {
        "set": label.set_label,
        "import": label.import_labels,
        "export": label.export_labels,
        "orphans": label.list_orphans,
    },
)
_add_group(
    "fields",
    "Import a product sheet, to filter and group by its columns.",
    {"import": fields.import_fields, "list": fields.list_fields, "clear": fields.clear_fields},
)
_add_group(
    "learn",
    "Learn a model for `inspect` or `segment` from examples.",
    {"defects": defects.learn_defects, "regions": regions.learn_regions},
)
_add_group(
    "video",
    "Find a clip's shots, its background, or what moves in it.",
    {"shots": video.shots, "background": video.background, "foreground": video.foreground},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"graindex {version('graindex')}")
        raise Exit


@cli.callback()
def _start(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Search, classify and browse textures by example or by words.

    To look around, run `graindex demo`. For your own images, run `graindex index FOLDER` and then
    `graindex ui` or `graindex search IMAGE`. Every command has a --help.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A `GraindexError` becomes one line of text and exit status 1.

    Typer itself ends quietly on Ctrl-C and on a closed pipe.
    """
    # Imports create many objects but no garbage, so collecting during them only costs time.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    set_encodings()
    try:
        cli(arguments, prog_name="graindex")
    except graindex.GraindexError as error:
        note(f"error: {error}")
        sys.exit(1)


def _skip_final_collection() -> None:
    """Skip the garbage collection at exit, which would noticeably delay every command.

    It must still run if OpenImageIO is loaded, whose bindings would otherwise report leaks.
    """
    if "OpenImageIO" not in sys.modules:
        gc.freeze()
