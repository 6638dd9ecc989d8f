"""Messages that both the command line and the app show."""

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
    """A line for each descriptor that indexing left out, and for each offline folder."""
    return [
        *(f"left out {name}: {cause}" for name, cause in report.left_out.items()),
        *(f"offline, but still searchable: {root}" for root in report.offline),
    ]


def tuning_outcome(report: "graindex.TuneReport") -> str:
    scores = f"mAP among held-out images: {report.before:.2%} untuned, {report.after:.2%} tuned."
    verdict = "The tuning is kept." if report.kept else "That is no clear gain: search is untuned."
    return f"{scores} {verdict}"
