"""The Synthesize page: makes, mends or paints with a texture, or inverts a descriptor."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

import graindex
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import marks, picker, textures, words
from graindex.ui.app.parts.canvas import Point, Stroke, canvas
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import Subject, workspace

_VIEWS = {
    "enlarge": "Enlarge or tile",
    "vary": "Vary or reshape",
    "fill": "Fill or extend",
    "blend": "Blend in a piece",
    "paint": "Paint a picture",
    "sees": "What the descriptor sees",
}
_METHODS = {
    "auto": "Automatic",
    "quilt": "Quilting",
    "pyramid": "Patch pyramid",
    "pixels": "Pixel by pixel",
    "gibbs": "From histograms",
    "gram": "Neural (slow)",
}
_MAX_SIDE = 32768
_CANVAS = "38vh"
_HOLE = "#ff2d78"


def show() -> None:
    if not (subject := picker.chosen_image("Which texture will you use?", "Use")):
        return
    with row():
        view = links.views("view", _VIEWS)
        words.aside(f"{subject.name} · {subject.size[0]:,} × {subject.size[1]:,} pixels")
        st.button("Another image", on_click=picker.choose, args=[None], type="tertiary")
    subject.require_file()
    shown = {
        "enlarge": _enlarge,
        "vary": _vary,
        "fill": _fill,
        "blend": _blend,
        "paint": _paint,
        "sees": _sees,
    }
    shown[view](subject)


def _enlarge(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    with controls:
        corners = links.points("corners", 4)
        box = _sample(subject, corners)
        with st.container(horizontal=True):
            resets = ["width", "height"]
            method = links.menu(
                st.selectbox, "Method", "method", _METHODS, resets=resets, width=275
            )
            block = _count("Block") if method in ("auto", "quilt") else None
            steps = _count("Steps") if method == "gram" else None
        with st.container(horizontal=True):
            sides, seed = [side for side in map(_count, ("Width", "Height")) if side], _seed()
        with row():
            pressed = st.button("Make", type="primary")
            tileable = _switch("Tileable", "tileable")
            flatten = bool(corners) or _switch(
                "Flatten", "flatten", "Undo the perspective of a photograph."
            )
            keep_light = _switch("Keep light", "keep-light", "Leave shading and colour casts in.")
        if len(sides) == 1:
            words.aside("With one side given, the result is square.")
        elif method in ("auto", "quilt") and not sides:
            words.aside(
                "With no size, the sample is kept, cut to whole repeats, and its edges are joined."
                if tileable
                else "With no size, the result is twice as wide and high."
            )
    with result:
        textures.offer(
            _enlarged,
            subject,
            "tile" if tileable else "enlarged",
            pressed,
            size=sides or None,
            method=method,
            tileable=tileable,
            box=box,
            corners=corners,
            flatten=flatten,
            focal_length=(flatten and links.text("lens")) or None,
            even_light=False if keep_light else None,
            block=block,
            steps=steps,
            seed=seed,
        )


def _vary(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    with controls:
        box = _sample(subject)
        variation = _share("Variation", 50, "At 0% the layout stays, and only fits the new size.")
        with st.container(horizontal=True):
            own = box[2:] if box else subject.size
            size = [
                _count(label) or side for label, side in zip(("Width", "Height"), own, strict=True)
            ]
            seed = _seed()
        pressed = st.button("Make", type="primary")
    with result:
        options = {"size": size, "variation": variation, "box": box, "seed": seed}
        textures.offer(_enlarged, subject, "varied", pressed, **options)


def _blend(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    with controls:
        words.aside("Take a piece of this image, or add another to take it from.")
        piece = _second_image("piece", cut=None) or subject
        left, right = st.columns(2)
        with left:
            box = _sample(piece, parameter="box" if piece is subject else "cut")
        width, height = box[2:] if box else piece.size
        middle = links.points("at", 1)
        at = middle and (middle[0][0] - width // 2, middle[0][1] - height // 2)
        with right:
            canvas(
                "place",
                subject,
                box=graindex.Box(*at, width, height) if at else None,
                on_click=lambda point: links.change(at=links.of_points([point])),
                height=_CANVAS,
            )
            words.aside("Click where it should go.")
        strength = _share("Strength", 60, "How much of the piece's own colour and detail stays.")
        seed, pressed = _seed(), st.button("Make", type="primary", disabled=not at)
    with result:
        options = {"piece": piece, "at": at, "box": box, "strength": strength, "seed": seed}
        textures.offer(_blended, subject, "blended", pressed, **options)


def _fill(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    strokes = marks.strokes("holes", subject)
    with controls:
        brush = Stroke([], marks.brush_width("holes", subject, 8), _HOLE)
        canvas(
            "holes", subject, strokes=strokes, brush=brush, on_stroke=strokes.append, height=_CANVAS
        )
        words.aside("Paint over what should go. Every other pixel stays as it is.")
        with st.container(horizontal=True):
            extend, seed = _number("Extend", 4096, "Pixels on every side."), _seed()
        with st.container(horizontal=True):
            pressed = st.button("Make", type="primary", disabled=not (strokes or extend))
            marks.undo_button(strokes)
    with result:
        options = {"strokes": tuple(strokes), "extend": extend, "seed": seed}
        textures.offer(_filled, subject, "filled", pressed, **options)


def _paint(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    with controls:
        words.aside("Add a picture to repaint with this texture.")
        picture = _second_image("picture")
        left, right = st.columns(2)
        with left:
            box = _sample(subject)
        if picture is None:
            return
        with right:
            canvas("picture", picture, height=_CANVAS)
        strength = _share("Strength", 60, "How like the picture the result is.")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            methods = {name: _METHODS[name] for name in ("quilt", "gram")}
            method, seed = links.menu(st.selectbox, "Method", "by", methods, width=200), _seed()
            steps = _count("Steps") if method == "gram" else None
        pressed = st.button("Make", type="primary")
    with result:
        options = {"picture": picture, "box": box, "strength": strength, "seed": seed}
        textures.offer(_painted, subject, "painted", pressed, method=method, steps=steps, **options)


def _enlarged(subject: Subject, **options: Any) -> "graindex.Texture":
    return graindex.synthesize(subject.source, **options)


def _filled(subject: Subject, strokes: Sequence[Stroke], **options: Any) -> "graindex.Texture":
    mask = marks.label_map(strokes, subject.size, {_HOLE: 1}) > 0 if strokes else None
    return graindex.fill(subject.source, mask, **options)


def _painted(subject: Subject, picture: Subject, **options: Any) -> "graindex.Texture":
    return graindex.transfer(picture.source, subject.source, **options)


def _blended(subject: Subject, piece: Subject, **options: Any) -> "graindex.Texture":
    return graindex.blend(subject.source, piece.source, **options)


def _seen(
    subject: Subject, box: "graindex.Box | None", seed: int, progress: Report
) -> "graindex.DescriptorView":
    return graindex.descriptor_view(subject.source, box=box, seed=seed, progress=progress)


def _sees(subject: Subject) -> None:
    """Show images that were synthesized to have the same descriptor as the subject."""
    words.aside(
        "A description stands for every image that fits it. Drawing one of those at random shows "
        "what the description keeps of a texture, and what it leaves open."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        task = Task("sees", _seen, subject, links.box(), _seed()).only_for(subject.token)
        if st.button("Draw", type="primary"):
            task.start()
    if not (view := task.show("Drawing")):
        return
    panels = {
        "The sample": (view.sample, "Its middle, in grey, as it is described."),
        "Same spectral histograms": (
            view.spectral,
            "Noise, changed until its filters respond alike.",
        ),
        "Rebuilt from principal components": (
            view.reconstruction,
            "The smoothest image that fits.",
        ),
        "Same principal components": (view.lookalike, "A typical image that fits."),
    }
    for column, (title, (grey, remark)) in zip(st.columns(4), panels.items(), strict=True):
        with column, st.container(gap="xsmall"):
            enlarged = np.kron(np.rint(grey * 255), np.ones((4, 4))).astype(np.uint8)
            st.image(enlarged, width="stretch", output_format="PNG")
            words.strong(title)
            words.aside(remark)
    textures.show_errors(view.errors)


def _sample(
    subject: Subject, corners: Sequence[Point] | None = None, parameter: str = "box"
) -> "graindex.Box | None":
    """Show an image with a box to drag, or else with its corners, and return the box."""
    box = None if corners else links.box(parameter)
    canvas(
        "sample",
        subject,
        box=box,
        on_box=lambda new: links.change(**{parameter: new}, corners=None),
        corners=corners,
        on_corners=lambda new: links.change(corners=links.of_points(new)),
        height=_CANVAS,
    )
    words.aside(
        "The surface between the handles is flattened first."
        if corners
        else "Drag a box to use only part of it."
    )
    return box


def _second_image(parameter: str, **resets: None) -> Subject | None:
    """Offer to upload an image, and give the one that a URL parameter names.

    It shows through in the result, so a shared app takes none from its collection.
    """
    picker.uploader(lambda subjects: links.change(**{parameter: subjects[0].token}, **resets))
    image = workspace().subject(token) if (token := links.text(parameter)) else None
    return image if image and workspace().may_download(image) else None


def _share(label: str, default: int, hint: str) -> float:
    """Show a slider in percent, bound to the URL parameter named as its label; from 0 to 1."""
    value = min(links.number(label.lower(), default), 100)
    options: dict[str, Any] = {"max_value": 100, "format": "%d%%", "help": hint}
    return links.control(st.slider, label, label.lower(), value, default, **options) / 100


def _switch(label: str, parameter: str, hint: str | None = None) -> bool:
    """Show a toggle that is off by default, bound to a URL parameter."""
    return links.control(st.toggle, label, parameter, bool(links.text(parameter)), False, help=hint)


def _number(label: str, most: int, hint: str) -> int:
    """Show a number input from 0 to `most`, bound to the URL parameter named as its label."""
    value = min(links.number(label.lower()), most)
    options: dict[str, Any] = {"min_value": 0, "max_value": most, "help": hint, "width": 130}
    return links.control(st.number_input, label, label.lower(), value, 0, **options)


def _count(label: str) -> int | None:
    """Show an input for pixels or steps. Left empty it gives None, which means automatic."""
    options: dict[str, Any] = {
        "min_value": 1,
        "max_value": _MAX_SIDE,
        "placeholder": "Auto",
        "width": 130,
    }
    value = min(links.number(label.lower()), _MAX_SIDE) or None
    # An input can be emptied only if it starts so. Otherwise it falls back to its least value.
    return links.control(
        partial(st.number_input, value=None), label, label.lower(), value, **options
    )


def _seed() -> int:
    return _number("Seed", 10**9, "Another seed gives another result.")
