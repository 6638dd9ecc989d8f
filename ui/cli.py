"""The command line. To add a command, write it in `commands/` and list it here, with a heading."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

import graindex
from graindex.ui.commands import (
    app,
    classify,
    defects,
    evaluate,
    fields,
    flatten,
    label,
    library,
    making,
    measure,
    neighbours,
    photographs,
    regions,
    search,
    upkeep,
    video,
)
from graindex.ui.commands.output import note, say, set_encodings

_HEADINGS = {
    "Search, classify and browse": "demo index search classify ui",
    "Keep a collection": "info label fields duplicates tune forget",
    "Build on it": "serve neighbours export concepts evaluate",
    "Analyse images and clips": "find name-materials segment flatten measure inspect learn video",
    "Make textures": "synthesize fill transfer blend",
}


class _Headed(TyperGroup):
    """Lists the commands under `_HEADINGS`. Typer's own panels would have `--help` import Rich."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in _HEADINGS.items():
            rows = [(f"{n:14}", self.commands[n].get_short_help_str(200)) for n in names.split()]
            with formatter.section(heading):
                formatter.write_dl(rows)


cli = Typer(
    cls=_Headed,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
cli.command()(app.demo)
cli.command()(library.index)
cli.command()(search.search)
cli.command()(neighbours.neighbours)
cli.command()(classify.classify)
cli.command()(classify.concepts)
cli.command()(evaluate.evaluate)
cli.command()(photographs.find)
cli.command()(regions.segment)
cli.command()(photographs.name_materials)
cli.command()(defects.inspect)
cli.command()(flatten.flatten)
cli.command()(measure.measure)
cli.command()(making.synthesize)
cli.command()(making.fill)
cli.command()(making.transfer)
cli.command()(making.blend)
cli.command()(app.ui)
cli.command()(app.serve)
cli.command()(library.info)
cli.command()(library.forget)
cli.command()(upkeep.duplicates)
cli.command()(upkeep.tune)
cli.command()(upkeep.export)
cli.add_typer(label.app, name="label")
cli.add_typer(fields.app, name="fields")
cli.add_typer(video.app, name="video")

learn = Typer(help="Learn a model from example images, and save it.", no_args_is_help=True)
learn.command("regions")(regions.learn)
learn.command("defects")(defects.learn_defects)
cli.add_typer(learn, name="learn")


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
    """Search, classify and browse textures by example."""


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
