"""The Evaluate page: scores descriptors and classifiers against the collection's labels."""

from typing import NamedTuple

import numpy as np
import streamlit as st

from graindex import CLASSIFIERS, Classification, Collection, Evaluation, Progress, printable
from graindex.ui.app import links
from graindex.ui.app.parts import charts, grid, words
from graindex.ui.app.parts.query import descriptor_title
from graindex.ui.app.workspace import collection, info, remembered
from graindex.ui.wording import counted

_EFFORTS = {"Quick": (3, 200), "Thorough": (10, 5000)}
"""The number of splits and of queries at each level of effort."""

_CLASSES_SHOWN = 24


class Options(NamedTuple):
    rankings: list[str]
    classifiers: list[str]
    effort: str


def show() -> None:
    st.subheader("How well does it know your labels?")
    if len(info(collection()).labels) < 2:
        words.notice("Evaluating needs images with at least two different labels.")
        return
    if options := _form():
        st.session_state["evaluation"] = collection().folder, _evaluated(options)
    folder, evaluation = st.session_state.get("evaluation", (None, None))
    if folder != collection().folder:
        words.aside("Your labels are the right answers. Nothing in the collection is changed.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        view = links.views("view", {"search": "Search", "classes": "Classification"})
        st.space("stretch")
        st.download_button(
            "Download the report",
            lambda: evaluation.html().encode(errors="replace"),
            "evaluation.html",
            on_click="ignore",
            icon=":material/download:",
        )
    (_retrieval if view == "search" else _classification)(evaluation)
    with st.container(gap=None):
        for line in [*evaluation.summary(), *evaluation.notes]:
            words.aside(line)


def _form() -> Options | None:
    """Show the form, and return its options if it was just submitted."""
    metrics = collection().metrics
    rankings = ["default", *metrics]
    # The earth mover's distance is slow, so descriptors that rank by it start unselected.
    quick = ["default", *(name for name, offered in metrics.items() if offered[0] != "emd")]
    with st.form("evaluate", border=False):
        by, classifiers, effort, start = st.columns([5, 3, 1.6, 1.3], vertical_alignment="bottom")
        options = Options(
            by.multiselect("Descriptors", rankings, quick, format_func=_title, key="rankings"),
            classifiers.multiselect(
                "Classifiers", CLASSIFIERS, list(CLASSIFIERS)[:1], key="models"
            ),
            effort.selectbox("Effort", _EFFORTS, key="effort"),
        )
        asked = start.form_submit_button("Evaluate", type="primary", width="stretch")
    return options if asked else None


def _title(ranking: str) -> str:
    return "All descriptors" if ranking == "default" else descriptor_title(ranking)


def _evaluated(options: Options) -> Evaluation:
    """Evaluate with a progress bar, unless these options already have a cached result."""
    library = collection()
    done = _result_slot(library, options)
    if not done:
        bar = st.progress(0.0, "Getting ready")

        def report(step: Progress) -> None:
            bar.progress(step.done / (step.total or step.done or 1), "Scoring")

        splits, queries = _EFFORTS[options.effort]
        done.append(
            library.evaluate(
                by={_title(ranking): ranking for ranking in options.rankings or ["default"]},
                classifier=options.classifiers or None,
                splits=splits,
                queries=queries,
                curve=False,
                progress=report,
            )
        )
        bar.empty()
    return done[0]


@remembered(4)
def _result_slot(collection: Collection, options: Options) -> list[Evaluation]:
    """A cached list for `_evaluated` to fill, since a cached function cannot show progress."""
    return []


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
    counts = result.confusion
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:_CLASSES_SHOWN])
    charts.matrix(
        "confusion",
        [printable(classes[place]) for place in shown],
        counts[np.ix_(shown, shown)].tolist(),
        lambda row, column: links.change(true=classes[shown[row]], given=classes[shown[column]]),
    )
    if len(shown) < len(classes):
        words.aside(f"These are the {len(shown)} most confused of {len(classes):,} labels.")
