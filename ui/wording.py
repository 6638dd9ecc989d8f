"""Messages and file names that the command line and the app share."""

from collections.abc import Collection, Iterable, Mapping

import graindex

FIRST_DOWNLOAD = "The first run downloads two vision models, 902 MB in all."
_TUNING_LAPSED = "search is untuned, as its descriptors or region changed: tune it again"


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 image" or "1,200 images"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def index_counts(report: "graindex.IndexReport") -> str:
    return (
        f"{report.added:,} added, {report.unchanged:,} unchanged, {report.removed:,} removed, "
        f"{len(report.skipped):,} skipped"
    )


def index_warnings(report: "graindex.IndexReport", switch: str = "--videos") -> list[str]:
    """Lines on what a run left out or passed over, on offline folders and on orphaned labels.

    Args:
        switch: What the user would turn on to have clips indexed.
    """
    by_cause: dict[str, list[str]] = {}
    for name, cause in report.left_out.items():
        by_cause.setdefault(cause, []).append(name)
    return [
        *(f"left out {' and '.join(names)}: {cause}" for cause, names in by_cause.items()),
        *(f"offline, but still searchable: {root}" for root in report.offline),
        *orphan_warnings(report.orphaned),
        *_without_region(report),
        *([_TUNING_LAPSED] if report.tuning_lapsed else []),
        *(
            line + _clips_hint(report.unread_clips, switch)
            for line in passed_over(report.other_files)
        ),
    ]


def _clips_hint(clips: int, switch: str) -> str:
    return f"; {switch} indexes the shots of {counted(clips, 'clip')}" if clips else ""


def _without_region(report: "graindex.IndexReport") -> list[str]:
    return [
        f"described {counted(len(report.without_region), 'file')} whole, as no {report.region} was "
        f"found, such as {path}; `graindex info` lists them"
        for path in report.without_region[:1]
    ]


def indexed_by(region: str) -> str:
    return f"Each image is described by its {region} alone."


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


def field_counts(report: "graindex.FieldReport") -> str:
    items = f" of {counted(report.items, 'item')}" if report.items else ""
    return (
        f"{counted(len(report.fields), 'field')}{items}: {counted(report.added, 'file')} added, "
        f"{report.changed:,} changed, {report.unchanged:,} unchanged, {report.removed:,} removed; "
        f"{len(report.unmatched):,} unmatched"
    )


def import_warnings(report: "graindex.LabelReport") -> list[tuple[int, str, str]]:
    """(line, path, cause) for each row of an import that had no visible effect, in line order."""
    hidden = [
        (row.line, row.path, f"keeps its edited label {row.edit!r}") for row in report.overridden
    ]
    return sorted([*report.unmatched, *hidden])


def passed_over(other_files: Mapping[str, int]) -> list[str]:
    """A line that counts the files of kinds that Graindex does not read, if there are any."""
    return [f"not read as images: {graindex.kinds_of_files(other_files)}"] if other_files else []


def still_waiting(files: int) -> str:
    return f"Indexing is unfinished, with {counted(files, 'file')} still to be read."


def still_lacking(descriptor: str, images: int, download_bytes: int) -> str:
    """The offer to add a descriptor of `Info.lacking`: what it is for, and its download."""
    return (
        f"The {descriptor} descriptor is missing from {counted(images, 'image')}. It tells kinds "
        f"of material apart and lets you search by words, with a model of "
        f"{download_bytes / 1e6:,.0f} MB that is downloaded once."
    )


def tuning_outcome(report: "graindex.TuneReport") -> str:
    scores = f"mAP among held-out images: {report.before:.2%} untuned, {report.after:.2%} tuned."
    verdict = "The tuning is kept." if report.kept else "That is no clear gain: search is untuned."
    return f"{scores} {verdict}"


def distinct_names(stems: Iterable[str], ending: str, taken: Iterable[str] = ()) -> list[str]:
    """Each stem with `ending`, numbered where a file system that ignores case would see a clash."""
    names, used = [], {name.casefold() for name in taken}
    for stem in stems:
        name, number = stem + ending, 1
        while name.casefold() in used:
            name = f"{stem}-{(number := number + 1)}{ending}"
        names.append(name)
        used.add(name.casefold())
    return names


def mask_name(frame: int) -> str:
    return f"mask-{frame:06}.png"
