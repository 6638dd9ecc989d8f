"""The Classify page: predicts a label for each uploaded image."""

from collections import Counter
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeAlias
from uuid import uuid4

import streamlit as st

from graindex import (
    Collection,
    GraindexError,
    ImageError,
    Prediction,
    Progress,
    WordClassifier,
    predictions_csv,
    printable,
)
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import grid, picker, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.query import example
from graindex.ui.app.parts.tab import kept
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import Subject, collection, label_counts, workspace
from graindex.ui.wording import counted

_Result: TypeAlias = Prediction | ImageError

_LONGEST_LABELS, _PER_PAGE = 1000, 10
_MOST_IMAGES = 200
"""The URL holds every image's token, and a longer one would be refused."""


def show() -> None:
    st.subheader("What material is this?")
    typed, labels = _typed_labels(), len(label_counts(collection()))
    if not typed and labels < 2:
        words.notice("Type some labels above, or label images of at least two different kinds.")
        st.button("Label some", on_click=lambda: links.go("browse", view="groups"))
        return
    if typed and (problem := _problem_with(typed)):
        words.notice(problem)
        return
    refused = kept("refused", dict[str, tuple[str, ImageError]]())
    with st.container(key="wide-drop"):
        picker.uploader(
            lambda subjects: _add([one.token for one in subjects]),
            several=True,
            on_refusal=partial(_add_refused, refused),
        )
    tokens = links.texts("image")[:_MOST_IMAGES]
    subjects = _subjects([token for token in tokens if token not in refused])
    unreadable = [refused[token] for token in tokens if token in refused]
    if not (subjects or unreadable):
        choice = "these labels" if typed else f"your {labels:,} labels"
        words.aside(f"Add one image or many. Each gets one of {choice}, or “unknown”.")
        return
    # While indexing goes on, the revision never rests, and the work would start again for ever.
    revision = None if workspace().is_indexing else collection().revision
    task = Task("classify", partial(_classified, collection()), subjects, typed, revision)
    task.keep_current()
    if (results := task.show("Classifying")) is not None:
        _show_batch(task, results, unreadable)


def _show_batch(
    task: Task[Any],
    results: list[tuple[Subject, _Result]],
    unreadable: list[tuple[str, ImageError]],
) -> None:
    rows = [*((subject.name, result) for subject, result in results), *unreadable]
    found = [(subject, result) for subject, result in results if isinstance(result, Prediction)]
    for name, error in rows:
        if isinstance(error, ImageError):
            words.problem(error if name in str(error) else f"{name}: {error}")
    counts = Counter(prediction.label for _, prediction in found)
    with row(gap="xsmall"):
        titles = {"": f"All {counted(len(found), 'image')}"}
        titles |= {_key(label): f"{_title(label)} ({n})" for label, n in counts.most_common()}
        only = links.menu(
            st.selectbox, "Show", "only", titles, label_visibility="collapsed", width=260
        )
        st.space("stretch")
        st.button("Clear", on_click=links.change, kwargs={"image": None, "only": None})
        plain = [
            (name, ImageError(words.plainly(one)) if isinstance(one, ImageError) else one)
            for name, one in rows
        ]
        task.download("Export", lambda: predictions_csv(plain), "predictions.csv")
    shown = [pair for pair in found if only in ("", _key(pair[1].label))]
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
    """Why typed labels cannot be used, or None. A visit to this page never starts a download."""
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


def _key(label: str | None) -> str:
    """What stands for a verdict in the URL. A label may be spelt "unknown" too."""
    return "unknown" if label is None else f"label:{label}"


def _title(label: str | None) -> str:
    return "Unknown: no label fits" if label is None else printable(label)


def _subjects(tokens: list[str]) -> list[Subject]:
    """The images that some tokens name. A message is shown for any that are gone."""
    subjects, problems = [], set()
    for token in tokens:
        try:
            subjects.append(workspace().subject(token))
        except GraindexError as error:
            problems.add(str(error))
    for problem in problems:
        words.problem(problem)
    return subjects


def _add(added: list[str]) -> None:
    tokens = list(dict.fromkeys([*added, *links.texts("image")]))
    if len(tokens) > _MOST_IMAGES:
        words.tell(f"This page holds {_MOST_IMAGES} images. For more, index them and see Tidy up.")
    links.change(image=tokens[:_MOST_IMAGES])


def _add_refused(
    refused: dict[str, tuple[str, ImageError]], name: str, error: GraindexError
) -> None:
    """Add an unreadable file to the batch, so that the export has a row for it."""
    refused[token := f"refused-{uuid4().hex[:12]}"] = printable(name), ImageError(str(error))
    if len(refused) > _MOST_IMAGES:
        del refused[next(iter(refused))]
    _add([token])


def _show_one(place: int, subject: Subject, prediction: Prediction) -> None:
    picture, verdict, neighbours = st.container(border=True).columns([1, 2, 4.4], gap="medium")
    with picture:
        canvas(f"image-{place}", subject, height="170px")
    with verdict, st.container(gap="xsmall"):
        words.heading(_title(prediction.label))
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


def _classified(
    collection: Collection, subjects: list[Subject], typed: str, revision: object, progress: Report
) -> list[tuple[Subject, _Result]]:
    results: list[tuple[Subject, _Result]] = []
    for done, subject in enumerate(subjects):
        progress(Progress("classifying", done, len(subjects)))
        try:
            results.append((subject, _predict(collection, collection.revision, subject, typed)))
        except GraindexError as error:
            results.append((subject, ImageError(str(error))))
    return results


@lru_cache(2 * _MOST_IMAGES)
def _predict(collection: Collection, revision: int, subject: Subject, typed: str) -> Prediction:
    if not typed:
        return collection.classify(example(collection, subject))
    knows_words = any(one.language for one in collection.descriptors.values())
    image = example(collection, subject) if knows_words else subject.source
    return collection.classify(image, labels=typed)
