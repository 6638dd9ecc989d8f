"""The Classify page: predicts a label for each uploaded image."""

from collections import Counter
from itertools import islice

import streamlit as st

from graindex import (
    Collection,
    GraindexError,
    Prediction,
    WordClassifier,
    predictions_csv,
    printable,
)
from graindex.ui.app import links
from graindex.ui.app.parts import grid, picker, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.query import descriptors, example
from graindex.ui.app.workspace import Subject, collection, info, remembered, workspace
from graindex.ui.wording import counted

_LONGEST_LABELS = 1000
_MOST_IMAGES, _PER_PAGE = 200, 10
"""The URL holds every image's token, and a longer one would be refused."""


def show() -> None:
    st.subheader("What material is this?")
    typed, labels = _typed_labels(), len(info(collection()).labels)
    if not typed and labels < 2:
        words.notice("Type some labels above, or label images of at least two different kinds.")
        st.button("Label some", on_click=lambda: links.go("browse", view="groups"))
        return
    if typed and (problem := _problem_with(typed)):
        words.notice(problem)
        return
    with st.container(key="wide-drop"):
        picker.uploader(_add, several=True)
    subjects = _subjects()
    if not subjects:
        choice = "these labels" if typed else f"your {labels:,} labels"
        words.aside(f"Add one image or many. Each gets one of {choice}, or “unknown”.")
        return
    found = _classified(subjects, typed)
    counts = Counter(_verdict(prediction) for _, prediction in found)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        titles = {"": f"All {counted(len(found), 'image')}"}
        titles |= {verdict: f"{printable(verdict)} ({n})" for verdict, n in counts.most_common()}
        only = links.menu(
            st.selectbox, "Show", "only", titles, label_visibility="collapsed", width=260
        )
        st.space("stretch")
        st.button("Clear", on_click=links.change, kwargs={"image": None, "only": None})
        table = predictions_csv((subject.name, prediction) for subject, prediction in found)
        st.download_button("Export", table, "predictions.csv", icon=":material/download:")
    shown = [pair for pair in found if only in ("", _verdict(pair[1]))]
    for place in range(len(shown))[grid.page_of(len(shown), _PER_PAGE)]:
        _show_one(place, *shown[place])
    grid.pager(len(shown), _PER_PAGE)


def _typed_labels() -> str:
    """Show the field for labels that have no examples, and return its text."""
    return links.control(
        st.text_input,
        "Choose by words alone",
        "labels",
        links.text("labels"),
        "",
        resets=["only"],
        placeholder="Labels with commas, such as wood, stone, fabric. Leave empty to use your own.",
        max_chars=_LONGEST_LABELS,
    ).strip()


def _problem_with(typed: str) -> str | None:
    """Why some labels cannot be used, if so. A visit to this page never starts a download."""
    if size := WordClassifier.download_bytes():
        return (
            f"Classifying by words needs a model of {size / 1e6:,.0f} MB. Adding the semantic "
            "descriptor on the Collection page downloads it."
        )
    try:
        WordClassifier(typed)
    except GraindexError as error:
        return str(error)
    return None


def _classified(subjects: list[Subject], typed: str) -> list[tuple[Subject, Prediction]]:
    """The images that can be classified, with their predictions. The others get a message."""
    bar, found, problems = st.empty(), [], []
    for done, subject in enumerate(subjects):
        bar.progress(done / len(subjects), "Classifying")
        try:
            found.append((subject, _predict(collection(), subject, typed)))
        except GraindexError as error:
            is_named = subject.name in str(error)
            problems.append(str(error) if is_named else f"{subject.name}: {error}")
    bar.empty()
    for problem in problems:
        words.problem(problem)
    return found


def _verdict(prediction: Prediction) -> str:
    return prediction.label or "Unknown"


def _subjects() -> list[Subject]:
    """The images that the URL names. A message is shown for any that are gone."""
    subjects, problems = [], set()
    for token in links.texts("image")[:_MOST_IMAGES]:
        try:
            subjects.append(workspace().subject(token))
        except GraindexError as error:
            problems.add(str(error))
    for problem in problems:
        words.problem(problem)
    return subjects


def _add(subjects: list[Subject]) -> None:
    tokens = list(dict.fromkeys([*(one.token for one in subjects), *links.texts("image")]))
    if len(tokens) > _MOST_IMAGES:
        words.tell(f"This page holds {_MOST_IMAGES} images. For more, index them and see Tidy up.")
    links.change(image=tokens[:_MOST_IMAGES])


def _show_one(place: int, subject: Subject, prediction: Prediction) -> None:
    picture, verdict, neighbours = st.container(border=True).columns([1, 2, 4.4], gap="medium")
    with picture:
        canvas(f"image-{place}", subject, height="170px")
    with verdict, st.container(gap="xsmall"):
        words.heading(_verdict(prediction))
        if prediction.is_unknown:
            words.aside(
                f"{subject.name} is unlike every label. The nearest is {prediction.best_guess}."
            )
        else:
            words.aside(subject.name)
            shares(f"shares-{place}", dict(islice(prediction.probabilities.items(), 3)))
    if tiles := list(map(grid.Tile.of, prediction.neighbours)):
        with neighbours:
            grid.grid(f"neighbours-{place}", tiles, layout="row")


@remembered(2 * _MOST_IMAGES)
def _predict(collection: Collection, subject: Subject, typed: str) -> Prediction:
    if not typed:
        return collection.classify(example(collection, subject))
    knows_words = any(one.language for one in descriptors(collection).values())
    image = example(collection, subject) if knows_words else subject.source
    return collection.classify(image, labels=typed)
