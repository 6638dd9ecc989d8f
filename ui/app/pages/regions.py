"""The Paint regions page: learns regions from strokes on a few images, and labels the others."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

import graindex
from graindex import GraindexError, Progress
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import batch, files, grid, marks, models, tab, words
from graindex.ui.app.parts.canvas import Stroke, canvas
from graindex.ui.app.parts.layout import gallery, row
from graindex.ui.app.parts.legend import legend
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.previews import data_url, encoded
from graindex.ui.app.workspace import Subject, workspace
from graindex.ui.wording import distinct_names

_IMAGES, _PAGE_SIZE, _COLUMNS = 200, 9, 3
_PIXELS = 900 * 900


class _Labelled(NamedTuple):
    """An image's label map as a PNG file, its overlay as a URL, and each label's share of it."""

    subject: Subject
    labels: bytes
    overlay: str
    shares: dict[int, float]


class _Learnt(NamedTuple):
    """A model, what it made of each image by its token, and why any were left out."""

    model: "graindex.RegionModel"
    images: dict[str, _Labelled]
    problems: list[tuple[Subject, str]]


def show() -> None:
    controls, easel, others = st.columns([1, 2.1, 1.6], gap="medium")
    with controls:
        images = batch.gathered("regions", "Images", _IMAGES)
        saved = models.opened("regions")
    if not images:
        with easel:
            st.subheader("Paint regions on a few images, and the others follow")
            words.notice("Add images of one kind, such as micrographs of an alloy.")
        return
    subject = next((one for one in images if one.token == links.text("image")), images[0])
    strokes = {one.token: [] if saved else marks.strokes("regions", one) for one in images}
    painted = {token: tuple(some) for token, some in strokes.items() if some}
    labels = sorted({marks.PAINTS[one.colour] for some in painted.values() for one in some})
    with controls:
        hint = "If each image shows one object, such as a person, learn how its parts lie."
        toggle = partial(tab.control, st.toggle, "Parts of one object", "region-parts", False)
        method = "parts" if not saved and toggle(help=hint) else "pixels"
    task = Task("regions", _learnt, images, saved or painted, method)
    if saved:
        task.keep_current()
    with others:
        with row():
            if not saved and st.button("Learn and apply", type="primary", disabled=len(labels) < 2):
                task.start()
            is_shown = tab.control(st.toggle, "Show the result", "show-regions", True)
        if len(labels) < 2 and not saved:
            words.aside("Paint at least two classes, each with its own number.")
        learnt = task.show("Labelling" if saved else "Learning and labelling")
        if saved and learnt:
            labels = [one.label for one in learnt.model.classes]
        shown = learnt.images if learnt and is_shown else {}
        for left_out, problem in learnt.problems if learnt else ():
            words.problem(problem, [left_out])
        _show_images(images, strokes, shown)
    with controls:
        names = {label: _class_name(label) for label in labels}
    with easel:
        found = shown.get(subject.token)
        if saved:
            canvas("easel", subject, overlay=found.overlay if found else None, height="60vh")
        else:
            _easel(subject, strokes[subject.token], found)
        if found:
            shares = [(n, names.get(n, str(n)), share) for n, share in found.shares.items()]
            legend("shares", shares)
    if learnt and learnt.images:
        with controls:
            _exports(task, learnt, names)


def _class_name(label: int) -> str:
    title = f':color[■]{{foreground="{graindex.region_colour(label)}"}} Name of class {label}'
    name = tab.control(st.text_input, title, f"class-{label}", "", max_chars=100)
    return name.strip() or str(label)


def _easel(subject: Subject, strokes: list[Stroke], found: _Labelled | None) -> None:
    """Show the image that is being painted, with its tools."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        paint = marks.chosen_paint("regions", "Class")
        marks.undo_button(strokes)
    picture = st.container()
    brush = Stroke([], marks.brush_width("regions", subject, 2), paint)
    with picture:
        paint_on = partial(canvas, "easel", subject, strokes=strokes, height="60vh")
        paint_on(brush=brush, on_stroke=strokes.append, overlay=found.overlay if found else None)
        words.aside(subject.name)


def _show_images(
    images: Sequence[Subject], strokes: Mapping[str, list[Stroke]], found: Mapping[str, _Labelled]
) -> None:
    words.aside("Click an image to open it.")
    shown = images[grid.page_of(len(images), _PAGE_SIZE)]
    for place, subject, column in gallery(shown, _COLUMNS, gap="xsmall"):
        with column:
            canvas(
                f"other-{place}",
                subject,
                on_click=partial(_open, subject),
                strokes=strokes[subject.token],
                overlay=found[subject.token].overlay if subject.token in found else None,
                height="170px",
            )
    grid.pager(len(images), _PAGE_SIZE)


def _open(subject: Subject, _: object) -> None:
    links.change(image=subject.token, page=links.number("page") or None)


def _exports(task: Task[_Learnt], learnt: _Learnt, names: Mapping[int, str]) -> None:
    found = list(learnt.images.values())
    with st.container(horizontal=True, gap="xsmall"):
        is_allowed = all(workspace().may_download(one.subject) for one in found)
        models.download(task, learnt.model, "regions.npz", is_allowed=is_allowed)
        titles = distinct_names([one.subject.stem for one in found], ".png")
        maps = list(zip(titles, (one.labels for one in found), strict=True))
        task.download("Label maps", partial(files.zipped, maps), "label-maps.zip")
    hint = "By default a TIFF file's own, and otherwise lengths are in pixels."
    size = tab.control(
        st.text_input, "Pixel size", "pixel-size", "", placeholder="Such as 0.25um", help=hint
    )
    measuring = Task("measurements", _measured, task, size.strip())
    if st.button("Measure the regions", disabled=not task.is_current):
        measuring.start()
    if rows := measuring.show("Measuring"):
        measuring.download("Measurements", partial(_table, rows, names), "measurements.csv")


def _table(rows: Sequence[Mapping[str, Any]], names: Mapping[int, str]) -> bytes:
    """The CSV file that `graindex measure` writes, with the classes' names in a last column."""
    named = ([*row.values(), names.get(row["region"], row["region"])] for row in rows)
    return graindex.csv_bytes([[*graindex.Measurements.columns, "class"], *named])


def _learnt(
    images: Sequence[Subject],
    source: Mapping[str, Sequence[Stroke]] | models.Saved,
    method: str,
    progress: Report,
) -> _Learnt:
    if isinstance(source, models.Saved):
        model = source.load()
    else:
        examples = [one for one in images if one.token in source]
        maps = [graindex.encode_image(marks.label_map(source[e.token], e.size)) for e in examples]
        model = graindex.learn_regions(
            list(map(batch.as_source, examples)), maps, method=method, progress=progress
        )
    learnt = _Learnt(model, {}, [])
    for done, subject in enumerate(images):
        progress(Progress("segmenting", done, len(images)))
        try:
            found = model.segment(batch.as_source(subject))
        except GraindexError as error:
            learnt.problems.append((subject, str(error)))
            continue
        learnt.images[subject.token] = _Labelled(
            subject,
            graindex.encode_image(found.labels),
            data_url(encoded(found.overlay(max_pixels=_PIXELS))),
            {region.label: region.share for region in found.regions},
        )
    return learnt


def _measured(learnt: _Learnt, pixel_size: str, progress: Report) -> list[dict[str, Any]]:
    rows = []
    for done, (subject, labels, _, _) in enumerate(learnt.images.values()):
        progress(Progress("measuring", done, len(learnt.images)))
        page = subject.entry.page if subject.entry else 0
        measured = graindex.measure(
            batch.as_source(subject), labels=labels, pixel_size=pixel_size or None
        )
        # The labels are those of one page, whatever else the file holds.
        own = (row for row in measured.rows if not row["page"])
        rows += [row | {"path": subject.title, "page": page} for row in own]
    return rows
