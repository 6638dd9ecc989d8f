"""Strokes that a user paints on an image: their controls, and the label map that they make."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import streamlit as st
from numpy.typing import NDArray

from graindex import region_colour
from graindex.ui.app.parts import tab
from graindex.ui.app.parts.canvas import Stroke
from graindex.ui.app.workspace import Subject

PAINTS = {region_colour(label): label for label in range(1, 9)}
"""The label that each colour of paint stands for."""

_THICKEST = 32767  # OpenCV's limit.


def strokes(purpose: str, subject: Subject) -> list[Stroke]:
    """This tab's strokes on an image, to be changed in place."""
    return tab.kept(f"strokes-{purpose}-{subject.token}", [])


def brush_width(purpose: str, subject: Subject, percent: int) -> float:
    """Show a slider that starts at `percent` of the longer side, and return it in pixels."""
    options = {"min_value": 1, "max_value": 30, "format": "%d%%"}
    percent = tab.control(st.slider, "Brush", f"brush-{purpose}", percent, **options)
    return max(1, max(subject.size) * percent / 100)


def chosen_paint(purpose: str, label: str) -> str:
    """Show the numbered paints, and return the colour of the chosen one."""

    def title(colour: str) -> str:
        return f':color[■]{{foreground="{colour}"}} {PAINTS[colour]}'

    options = {"options": list(PAINTS), "format_func": title, "required": True}
    return tab.control(st.segmented_control, label, f"paint-{purpose}", region_colour(1), **options)


def undo_button(painted: list[Stroke]) -> None:
    st.button("Undo", on_click=painted.__delitem__, args=[slice(-1, None)], disabled=not painted)


def label_map(
    painted: Sequence[Stroke], size: tuple[int, int], labels: Mapping[str, int] = PAINTS
) -> NDArray[np.uint8]:
    """Draw strokes on zeros of this (width, height), each with the label of its colour."""
    marks = np.zeros(size[::-1], np.uint8)
    for points, width, colour in painted:
        line = np.array([points[0], *points], np.int32)  # A click is a line of no length.
        cv2.polylines(marks, [line], False, labels[colour], min(round(width), _THICKEST))
    return marks
