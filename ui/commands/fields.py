"""Commands that import, list and clear fields."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graindex
from graindex.ui import wording
from graindex.ui.commands import options
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say
from graindex.ui.wording import counted

_MOST_UNMATCHED = 20
_SHOWN_VALUES, _SHOWN_LETTERS = 5, 24


def import_fields(
    sheet: Annotated[Path, Argument(help="A CSV file, with images named in some columns.")],
    item: Annotated[
        str | None, Option(metavar="COLUMN", help="Images with one value here make one result.")
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="Use this as the label.")] = None,
    images: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="This column names images. By default that is detected."),
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark, if the numbers leave a doubt.")
    ] = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Give images the values of their rows. Run it again whenever the sheet changes.

    \b
      graindex fields import catalog.csv --item sku
      graindex search --item TILE-042 --where "price<40"
    """
    with options.open_collection(collection) as library, progress_bar("importing"):
        report = library.import_fields(
            sheet, item=item, label=label, images=images or (), decimal=decimal
        )
    for line, name, cause in report.unmatched[:_MOST_UNMATCHED]:
        note(": ".join(filter(None, (f"{sheet}, line {line}", name, cause))))
    if (more := len(report.unmatched) - _MOST_UNMATCHED) > 0:
        note(f"and {more:,} more; --json lists them all")
    for remark in report.remarks:
        note(f"{sheet}: {remark}")
    if as_json:
        print_json(report)
    else:
        say(wording.field_counts(report))


def list_fields(collection: options.Collection = None, as_json: options.Json = False) -> None:
    """List the fields with their values, and the sheets that they came from."""
    with options.open_collection(collection) as library:
        fields, sheets = list(library.fields().values()), library.sheets()
    if as_json:
        print_json({"fields": fields, "sheets": sheets})
    elif sheets:
        rows = [(f.name, f.kind, f"{f.files:,}", f"{f.distinct:,}", _values(f)) for f in fields]
        print_table(("field", "kind", "files", "distinct", "values"), rows)
        say()
        print_table(("item", "label", "sheet"), [(s.item, s.label, s.path) for s in sheets])
    else:
        say("No fields yet; `graindex fields import` reads them from a CSV file.")


def clear_fields(
    sheet: Annotated[Path | None, Argument(help="An imported sheet. By default all.")] = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Take back the fields, items and labels of a sheet."""
    with options.open_collection(collection) as library:
        cleared = library.clear_fields(sheet)
    if as_json:
        print_json({"cleared": cleared})
    else:
        say(f"cleared the fields of {counted(cleared, 'file')}")


def _values(field: "graindex.Field") -> str:
    """A field's range, or its first few values."""
    if field.lowest is not None:
        return f"{field.lowest} to {field.highest}"
    shown = [str(value) for value in field.values[:_SHOWN_VALUES]]
    cut = [one if len(one) <= _SHOWN_LETTERS else f"{one[:_SHOWN_LETTERS]}…" for one in shown]
    return ", ".join(cut + ["…"] * (field.distinct > len(shown)))
