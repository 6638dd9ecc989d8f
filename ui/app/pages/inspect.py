"""The Inspect page: learns from good samples, and shows a batch with its worst images first."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import streamlit as st
from numpy.typing import NDArray

import graindex
from graindex import ImageError, Progress
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import batch, files, grid, models, tab, words
from graindex.ui.app.parts.layout import gallery, row
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.previews import as_image, encoded
from graindex.ui.app.workspace import Subject, remembered, workspace
from graindex.ui.wording import counted, distinct_names

_GOOD, _BATCH = 200, 300
_PAGE_SIZE, _PIXELS = 12, 800 * 800
_STEP = 0.01


class _Inspected(NamedTuple):
    """A batch: the inspections, worst first, and the images that could not be read."""

    model: "graindex.DefectModel"
    may_save: bool
    found: list[tuple[Subject, "graindex.Inspection"]]
    failed: list[tuple[Subject, str]]


def show() -> None:
    controls, results = st.columns([1, 3], gap="large")
    with controls:
        samples = st.container()
        saved = models.opened("defects")
        with samples:
            good = [] if saved else batch.gathered("good", "Good samples", _GOOD)
        images = batch.gathered("inspected", "Batch", _BATCH)
    with results:
        st.subheader("Find what is unlike your good samples")
        if not (good or saved):
            words.notice(
                "Add images of the material with nothing wrong, and then the batch to inspect. "
                "Take both with the same camera, from the same distance."
            )
            return
        learning = Task("defect-model", _learnt, saved or good)
        learning.keep_current()
        learning.show("Opening the model" if saved else "Learning the good samples", mark=False)
        if not images:
            words.notice("Now add the batch to inspect.")
            return
        may_save = all(map(workspace().may_download, good))
        task = Task("inspections", _inspected, learning, images, may_save)
        task.keep_current()
        if inspected := task.show("Inspecting"):
            _show_results(task, inspected)


def _show_results(task: Task[_Inspected], inspected: _Inspected) -> None:
    threshold = _threshold(inspected)
    found = [(subject, replace(one, threshold=threshold)) for subject, one in inspected.found]
    failed = [(one, ImageError(words.plainly(why, [one]))) for one, why in inspected.failed]
    with row():
        words.heading(f"{sum(one.defective for _, one in found):,} of {len(found):,} defective")
        every: list[tuple[Subject, graindex.Inspection | ImageError]] = [*found, *failed]
        rows = [(subject.title, one) for subject, one in every]
        rows += batch.refused("inspected").items()
        task.download("Table", partial(graindex.inspections_csv, rows), "defects.csv")
        task.download("Heat maps", partial(_heat_maps, found), "heat-maps.zip")
        model = inspected.model
        model = model if threshold == model.threshold else model.with_threshold(threshold)
        models.download(task, model, "defects.npz", is_allowed=inspected.may_save)
    for _, error in failed:
        words.problem(error)
    if found:
        words.aside(
            "The worst come first. Amber is unusual, red is a defect, and blue is left out."
        )
        _show_heat_maps(found[grid.page_of(len(found), _PAGE_SIZE)])
        grid.pager(len(found), _PAGE_SIZE)


def _threshold(inspected: _Inspected) -> float:
    """Show a slider that starts at the model's own threshold, and return its value."""
    model = inspected.model
    highest = max([model.threshold, *(one.score for _, one in inspected.found)])
    name = f"threshold-{model.threshold}"
    highest = math.ceil(max(highest, *tab.kept(name, [model.threshold])) * 10 + 0.5) / 10
    options = {"min_value": _STEP, "max_value": highest, "step": _STEP}
    threshold = tab.control(st.slider, "Threshold", name, model.threshold, **options)
    failing = sum(score > threshold for score in model.good_scores.values())
    words.aside(
        f"The model's threshold is {model.threshold:.2f}. At {threshold:.2f}, {failing} of your "
        f"{counted(len(model.good_scores), 'good sample')} would be called defective. "
        f"The most unusual is {max(model.good_scores, key=model.good_scores.__getitem__)}."
    )
    return threshold


def _show_heat_maps(found: Sequence[tuple[Subject, "graindex.Inspection"]]) -> None:
    widest = max(subject.size[0] / subject.size[1] for subject, _ in found)
    across = 1 if widest > 5 else 2 if widest > 2 else 4
    for place, (subject, one), column in gallery(found, across):
        with column, st.container(key=f"inspected-{place}", gap="xxsmall"):
            st.image(_heat_map(subject, one.threshold, one.score, one), width="stretch")
            with row(gap="xsmall"):
                verdict = counted(len(one.regions), "defect") if one.defective else "Good"
                st.badge(f"{verdict} · {one.score:.2f}", color="red" if one.defective else "green")
                words.aside(subject.name)


@remembered(4 * _PAGE_SIZE)
def _heat_map(
    subject: Subject, threshold: float, score: float, _found: "graindex.Inspection"
) -> bytes:
    """Streamlit does not hash `_found`, so the other arguments stand for it in the cache key."""
    return graindex.encode_image(_found.overlay(), ".jpg")


def _heat_maps(found: Sequence[tuple[Subject, "graindex.Inspection"]]) -> bytes:
    names = distinct_names([subject.stem for subject, _ in found], "-defects.jpg")
    pictures = (graindex.encode_image(one.overlay(), ".jpg") for _, one in found)
    return files.zipped(zip(names, pictures, strict=True))


def _learnt(good: Sequence[Subject] | models.Saved, progress: Report) -> "graindex.DefectModel":
    if isinstance(good, models.Saved):
        return cast("graindex.DefectModel", good.load())
    model = graindex.learn_defects(list(map(_source, good)), progress=progress)
    titles = {str(subject.path): subject.title for subject in good}

    def titled(name: str) -> str:
        file, *page = name.partition(" (page ")
        return titles.get(name) or titles.get(file, file) + "".join(page)

    scores = {titled(name): score for name, score in model.good_scores.items()}
    return replace(model, good_scores=scores) if len(scores) == len(model.good_scores) else model


def _inspected(
    model: "graindex.DefectModel", images: Sequence[Subject], may_save: bool, progress: Report
) -> _Inspected:
    result = _Inspected(model, may_save, [], [])
    for done, subject in enumerate(images):
        progress(Progress("inspecting", done, len(images)))
        try:
            found = model.inspect(_source(subject))
            result.found.extend(_shown(subject, page) for page in found.pages)
            result.failed.extend((subject, str(error)) for error in found.errors)
        except graindex.GraindexError as error:
            result.failed.append((subject, str(error)))
    result.found.sort(key=lambda pair: -pair[1].score)
    return result


def _source(subject: Subject) -> Path | NDArray[np.floating]:
    """An upload with all its pages, or the one page of its file that an entry stands for."""
    if subject.entry and graindex.probe(subject.path).pages > 1:
        return subject.picture(max_pixels=math.prod(subject.size)).pixels
    return batch.as_source(subject)


def _shown(subject: Subject, found: "graindex.Inspection") -> tuple[Subject, "graindex.Inspection"]:
    """A page's inspection, on a small copy on which heat maps follow the threshold at once."""
    if found.page is None:
        picture = subject.picture(max_pixels=_PIXELS)
    else:
        picture = graindex.load(subject.path, page=found.page, max_pixels=_PIXELS)
        name = f"{subject.stem}, page {found.page + 1}{Path(subject.name).suffix}"
        subject = replace(subject, name=name, size=found.size)
    return subject, replace(found, image=encoded(as_image(picture).convert("L")), page=None)
