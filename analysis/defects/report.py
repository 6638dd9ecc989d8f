"""Renders an evaluation of defect detection as one HTML file, with nothing to fetch."""

from pathlib import Path

from graindex.analysis.defects.evaluation import MISTAKES_SHOWN, DefectEvaluation
from graindex.indexer.decoding.saving import encode_image
from graindex.search.evaluation.plots import roc_plot
from graindex.search.evaluation.report import data_url, render

_OVERLAY_PIXELS = 600_000


def defects_report(evaluation: DefectEvaluation) -> str:
    """The scores, the ROC curve, and the worst mistakes with their heat maps."""
    mistakes = evaluation.mistakes()[:MISTAKES_SHOWN]
    overlays = (trial.inspection.overlay(_OVERLAY_PIXELS) for _, trial in mistakes)
    pictures = [data_url("image/jpeg", encode_image(overlay, ".jpg")) for overlay in overlays]
    return render(
        Path(__file__).with_name("report.html"),
        evaluation=evaluation,
        roc=roc_plot(*evaluation.roc()),
        mistakes=list(zip(mistakes, pictures, strict=True)),
    )
