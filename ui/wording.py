"""Messages that both the command line and the app show."""

from collections.abc import Collection

import graindex


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 image" or "1,200 images"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def index_counts(report: "graindex.IndexReport") -> str:
    return (
        f"{report.added:,} added, {report.unchanged:,} unchanged, {report.removed:,} removed, "
        f"{len(report.skipped):,} skipped"
    )


def index_warnings(report: "graindex.IndexReport") -> list[str]:
    """A line for each descriptor that indexing left out, each offline folder, and orphans."""
    return [
        *(f"left out {name}: {cause}" for name, cause in report.left_out.items()),
        *(f"offline, but still searchable: {root}" for root in report.offline),
        *orphan_warnings(report.orphaned),
    ]


def orphan_warnings(orphaned: "Collection[graindex.OrphanedLabel]") -> list[str]:
    """One line about labels that have just lost their pictures, or none if there are none."""
    if not orphaned:
        return []
    path, label = min(orphaned)
    return [
        f"kept {counted(len(orphaned), 'label')} of deleted, replaced or forgotten images, such as "
        f"{label!r} of {path}; `graindex label orphans` lists them"
    ]


def import_counts(report: "graindex.LabelReport") -> str:
    return (
        f"{counted(report.changed, 'label')} changed, {report.unchanged:,} already so, "
        f"{len(report.overridden):,} overridden by edits, "
        f"{counted(len(report.unmatched), 'row')} unmatched"
    )


def import_warnings(report: "graindex.LabelReport") -> list[tuple[int, str, str]]:
    """(line, path, cause) for each row of an import that had no visible effect, in line order."""
    hidden = [
        (row.line, row.path, f"keeps its edited label {row.edit!r}") for row in report.overridden
    ]
    return sorted([*report.unmatched, *hidden])


def tuning_outcome(report: "graindex.TuneReport") -> str:
    scores = f"mAP among held-out images: {report.before:.2%} untuned, {report.after:.2%} tuned."
    verdict = "The tuning is kept." if report.kept else "That is no clear gain: search is untuned."
    return f"{scores} {verdict}"
