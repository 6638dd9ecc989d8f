"""Lays out `--help` as plain text. Typer's own panels would make it import Rich, which is slow."""

from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

HEADINGS = {
    "Search, classify and browse": "demo index search classify ui",
    "Keep a collection": "info label fields duplicates tune forget",
    "Build on it": "serve neighbours export concepts evaluate",
    "Analyse images and clips": "find name-materials segment flatten measure inspect learn video",
    "Make textures": "synthesize fill transfer blend",
}

_SECTIONS = {
    "search": {
        "Ranking": "--by --metric --colour --direction --size --flatten --focal-length",
        "Filters": "--label --folder --where --words --min-side --max-side --min-score",
        "Output": "--every-image --paths --null --csv --sheet --json",
    },
    "evaluate": {
        "Protocol": "--protocol --train --splits --seed --groups --images --queries --false-alarms",
        "Indexing a FOLDER": "--descriptors --work --workers",
        "Output": "--curve --per-class --halves --report --json",
    },
    "synthesize": {
        "From a photograph": "--box --flatten --corners --aspect --focal-length --even-light",
        "Method": "--method --block --window --sweeps --steps --copy-only --seed",
    },
}
"""For the commands that have many options, the headings under which the less common ones stand."""


class Command(TyperCommand):
    """A command whose help shows no Python types, and divides a long list of options."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        return ["[OPTIONS]", *map(_usage, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headed = _SECTIONS.get(str(self.name), {})
        titles = {name: title for title, names in headed.items() for name in names.split()}
        sections: dict[str, list[Any]] = {one: [] for one in ("Arguments", "Options", *headed)}
        parameters: Sequence[Any] = self.get_params(ctx)
        for one in parameters:
            if isinstance(one, TyperArgument):
                sections["Arguments"].append((_name(one), one.help))
            else:
                row = one.get_help_record(ctx)[0], one.help + _default(one)
                sections[titles.get(one.opts[0], "Options")].append(row)
        _write(formatter, sections)


class Menu(TyperGroup):
    """The list of all commands, under `HEADINGS`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        def row(name: str) -> tuple[str, str]:
            return f"{name:{widest}}", self.commands[name].get_short_help_str(200)

        widest = max(map(len, self.commands))
        _write(formatter, {one: list(map(row, names.split())) for one, names in HEADINGS.items()})


def _name(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()


def _usage(argument: TyperArgument) -> str:
    name = _name(argument) + ("" if argument.nargs == 1 else "...")
    return name if argument.required else f"[{name}]"


def _default(option: Any) -> str:
    """A sentence on what an option is if it is left out, unless that is nothing or off."""
    if option.required:
        return " Required."
    if option.secondary_opts and option.default:
        return " On by default."
    return f" By default {option.default}." if option.default else ""


def _write(formatter: Any, sections: Mapping[str, Sequence[tuple[str, str]]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
