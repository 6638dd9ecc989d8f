"""The Evaluate page: scores descriptors and classifiers against the collection's labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from graindex import CLASSIFIERS, Classification, Collection, Evaluation, printable
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import charts, grid, tab, words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.query import descriptor_title
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import collection, label_counts
from graindex.ui.wording import counted

_EFFORTS = {"Quick": (3, 200), "Thorough": (10, 5000)}
"""The number of splits and of queries at each level of effort."""

_CLASSES_SHOWN = 24


def show() -> None:
    st.subheader("How well does it know your labels?")
    if len(label_counts(collection())) < 2:
        words.notice("Evaluating needs images with at least two different labels.")
        return
    task = _form()
    if not (evaluation := task.show("Scoring")):
        words.aside("Your labels are the right answers. Nothing in the collection is changed.")
        return
    with row():
        view = links.views("view", {"search": "Search", "classes": "Classification"})
        st.space("stretch")
        task.download(
            "Download the report",
            lambda: evaluation.html().encode(errors="replace"),
            "evaluation.html",
        )
    if evaluation.sampling:
        words.notice(evaluation.sampling)
    with st.container(gap=None):
        for note in evaluation.notes:
            words.aside(note)
    (_retrieval if view == "search" else _classification)(evaluation)
    with st.container(gap=None):
        for line in evaluation.summary():
            if line != evaluation.sampling:
                words.aside(line)


def _form() -> Task[Evaluation]:
    """Show the options and their button, and return the evaluation that they ask for."""
    metrics = collection().metrics
    # The earth mover's distance is slow, so descriptors that rank by it start unselected.
    quick = ["default", *(name for name, offered in metrics.items() if offered[0] != "emd")]
    by, models, efforts, start = st.columns([5, 3, 1.6, 1.3], vertical_alignment="bottom")
    offered = ["default", *metrics]
    rankings = tab.control(
        by.multiselect, "Descriptors", f"by-{offered}", quick, options=offered, format_func=_title
    )
    classifiers = tab.control(
        models.multiselect, "Classifiers", "models", list(CLASSIFIERS)[:1], options=CLASSIFIERS
    )
    effort = tab.control(efforts.selectbox, "Effort", "effort", "Quick", options=_EFFORTS)
    titled = {_title(ranking): ranking for ranking in rankings or ["default"]}
    task = Task("evaluation", _evaluated, collection(), titled, classifiers, effort)
    if start.button("Evaluate", type="primary", width="stretch"):
        task.start()
    return task


def _title(ranking: str) -> str:
    return "All descriptors" if ranking == "default" else descriptor_title(ranking)


def _evaluated(
    collection: Collection,
    rankings: Mapping[str, str],
    classifiers: Sequence[str],
    effort: str,
    progress: Report,
) -> Evaluation:
    splits, queries = _EFFORTS[effort]
    return collection.evaluate(
        by=rankings,
        classifier=classifiers or None,
        splits=splits,
        queries=queries,
        curve=False,
        progress=progress,
    )


def _retrieval(evaluation: Evaluation) -> None:
    scores, curves = st.columns([2, 3], gap="large")
    results = evaluation.retrieval
    with scores:
        st.markdown("**The first result has the right label**")
        charts.shares("first", {one.name: one.nearest_neighbour for one in results}, "{:.1%}")
        st.markdown("**Mean average precision**")
        charts.shares("average", {one.name: one.mean_ap for one in results}, "{:.1%}")
    with curves:
        lines = {one.name: (one.recall, one.precision) for one in results}
        charts.curves(lines, "Recall: the share of right answers found", "Precision")


def _classification(evaluation: Evaluation) -> None:
    results = evaluation.classification
    matrix, beside = st.columns([1, 1], gap="large")
    with beside:
        st.markdown("**Accuracy on images that were left out of training**")
        charts.shares("accuracy", {one.name: one.accuracy for one in results}, "{:.1%}")
    with matrix:
        titles = {place: one.name for place, one in enumerate(results)}
        result = results[links.menu(st.selectbox, "Confusion matrix of", "of", titles)]
        _confusion(result, evaluation.classes)
    true, given = links.text("true"), links.text("given")
    with beside:
        if not {true, given} <= set(evaluation.classes):
            words.aside(
                "Rows are your labels, and columns the answers. Click a cell for its images."
            )
            return
        entries = result.cell(true, given)
        verdict = "and recognised" if true == given else f"but taken for {given}"
        words.strong(f"{counted(len(entries), 'image')} labelled {true} {verdict}")
        tiles = list(map(grid.Tile, entries[grid.page_of(len(entries))]))
        grid.grid("confused", tiles, labels=evaluation.classes, layout="small")
        grid.pager(len(entries))


def _confusion(result: Classification, classes: tuple[str, ...]) -> None:
    """Show the confusion matrix of the most confused classes. A click selects a cell."""
    counts = _images_by_cell(result, len(classes))
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:_CLASSES_SHOWN])
    charts.matrix(
        "confusion",
        [printable(classes[place]) for place in shown],
        counts[np.ix_(shown, shown)].tolist(),
        lambda row, column: links.change(true=classes[shown[row]], given=classes[shown[column]]),
    )
    splits = counted(len(result.accuracies), "split")
    words.aside(f"A cell counts the images that got its answer in any of {splits}.")
    if len(shown) < len(classes):
        words.aside(f"These are the {len(shown)} most confused of {len(classes):,} labels.")


def _images_by_cell(result: Classification, classes: int) -> NDArray[np.intp]:
    """The confusion matrix in distinct images. `result.confusion` counts each once per split."""
    predicted = result.predicted[-1]
    splits, images = np.nonzero(predicted >= 0)
    images, given = np.divmod(np.unique(images * classes + predicted[splits, images]), classes)
    counts = np.zeros((classes, classes), np.intp)
    np.add.at(counts, (result.sample.targets[images], given), 1)
    return counts
