"""A widget that shows one image large, on which the user can click, drag shapes or paint."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from graindex import Box
from graindex.ui.app.parts.component import mount
from graindex.ui.app.previews import data_url, preview_url
from graindex.ui.app.workspace import Subject, collection

Point: TypeAlias = tuple[int, int]
"""(x, y) in pixels of the original."""


class Stroke(NamedTuple):
    """A painted line, `width` pixels of the original wide, in a CSS colour. A click is a point."""

    points: Sequence[Point]
    width: float
    colour: str


def canvas(
    key: str,
    subject: Subject,
    *,
    box: Box | None = None,
    on_box: Callable[[Box | None], None] | None = None,
    on_click: Callable[[Point], None] | None = None,
    corners: Sequence[Point] | None = None,
    on_corners: Callable[[list[Point]], None] | None = None,
    strokes: Sequence[Stroke] = (),
    brush: Stroke | None = None,
    on_stroke: Callable[[Stroke], None] | None = None,
    overlay: str | None = None,
    repeat: int = 1,
    height: str = "70vh",
) -> None:
    """Show an image: its thumbnail at once, and its large preview when that has loaded.

    Args:
        box: A box to outline.
        on_box: Lets the user drag a box, and is called with it. A click calls it with None.
        on_click: Is called with the point of a click, in place of `on_box`.
        corners: A polygon to outline.
        on_corners: Gives each corner a handle, and is called with them all when one is moved.
        strokes: Strokes to draw over the image.
        brush: Lets the user paint in its width and colour. Each stroke goes to `on_stroke`.
        overlay: The URL, or data URL, of an image to lay over this one.
        repeat: How many times the image is tiled, across and down.
        height: The greatest height, as a CSS length.
    """

    def handle(event: dict[str, Any]) -> None:
        if brush and on_stroke and "stroke" in event:
            on_stroke(brush._replace(points=_points(event["stroke"]["points"])))
        elif on_corners and "corners" in event:
            on_corners(_points(event["corners"]))
        elif on_click and "click" in event:
            on_click(*_points([event["click"]]))
        elif on_box and "box" in event:
            on_box(event["box"] and Box(*map(int, event["box"])))

    entry = subject.entry
    data = {
        "name": subject.name,
        "size": subject.size,
        "thumbnail": entry and data_url(collection().thumbnails([entry])[0]),
        "url": preview_url(subject),
        "tool": "brush" if brush else "box" if on_box else "click" if on_click else None,
        "takesClicks": bool(on_click),
        "box": box,
        "corners": corners,
        "hasHandles": bool(corners and on_corners),
        "brush": brush and brush._asdict(),
        "strokes": [stroke._asdict() for stroke in strokes],
        "overlay": overlay,
        "repeat": repeat,
        "height": height,
    }
    mount("canvas", key, data, handle)


def _points(sent: Sequence[Sequence[float]]) -> list[Point]:
    return [(int(x), int(y)) for x, y in sent]
