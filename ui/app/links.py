"""Reads and writes the URL's query parameters, which hold each page's state.

Controls only change the URL and pages only read it, so Back, reload and bookmarks work. Whatever
one click changes becomes one entry in the browser's history.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlencode
from uuid import uuid4

import streamlit as st

from graindex import Box

Parameters: TypeAlias = dict[str, list[str]]
Option = TypeVar("Option")

_LARGEST_NUMBER = 10**9


def parameters() -> Parameters:
    """The URL's parameters, with the changes that this click has made so far."""
    if (changed := st.session_state.get("changed")) is not None:
        return dict(changed)
    return {name: st.query_params.get_all(name) for name in st.query_params}


def text(name: str) -> str:
    return (texts(name) or [""])[-1]


def texts(name: str) -> list[str]:
    return parameters().get(name, [])


def number(name: str, default: int = 0) -> int:
    """A parameter as a bounded, non-negative integer, or `default` if it is absent or malformed."""
    with suppress(ValueError):
        return min(max(0, int(text(name))), _LARGEST_NUMBER)
    return default


def box(name: str = "box") -> Box | None:
    """A parameter of the form X,Y,W,H, or None if it is absent or malformed."""
    with suppress(ValueError, TypeError):
        return Box(*map(int, text(name).split(",")))
    return None


def points(name: str, count: int) -> list[tuple[int, int]] | None:
    """A parameter of the form X,Y,X,Y with `count` points, or None if it is absent or malformed."""
    with suppress(ValueError):
        numbers = [min(max(0, int(one)), _LARGEST_NUMBER) for one in text(name).split(",")]
        if len(numbers) == 2 * count:
            return list(zip(numbers[::2], numbers[1::2], strict=True))
    return None


def of_points(points: Iterable[Sequence[int]]) -> str:
    """The value of a parameter for `points` to read."""
    return ",".join(f"{x},{y}" for x, y in points)


def choice(name: str, options: Iterable[Option], default: Option) -> Option:
    """The option that a parameter names, or `default` if it names none of them."""
    return next((one for one in options if _as_texts(one) == [text(name)]), default)


def change(**values: object) -> None:
    """Set some parameters and return to page 1. None, False or an empty list removes one."""
    st.session_state["changed"] = _as_parameters({**parameters(), "page": None, **values})


def go(page: str, /, **values: object) -> None:
    """From a callback, open a page with just these parameters."""
    st.session_state["move"] = {"id": uuid4().hex, "address": address(page, **values)}


def address(page: str, /, **values: object) -> str:
    """The path and parameters of a page's URL. Search is the home page."""
    query = urlencode(_as_parameters(values), doseq=True)
    return f"/{'' if page == 'search' else page}{'?' if query else ''}{query}"


def latest_move() -> dict[str, str] | None:
    """The address of the last `go`, with an id by which the browser follows it only once."""
    return st.session_state.get("move")


def arrive(page: str) -> None:
    """Write the waiting changes to the URL, unless they were made on a page that has been left."""
    changed = st.session_state.pop("changed", None)
    if changed is not None and st.session_state.get("page") == page:
        st.query_params.from_dict(changed)
    st.session_state["page"] = page


def control(
    widget: Callable[..., Any],
    label: str,
    name: str,
    value: Option,
    default: object = None,
    *,
    resets: Sequence[str] = (),
    **options: Any,
) -> Option:
    """Show a Streamlit widget that is bound to a URL parameter, and return `value`.

    Args:
        name: The parameter that the widget writes when the user changes it.
        value: What the widget shows, as the caller has read it from the URL.
        default: The value at which the parameter is left out of the URL.
        resets: Other parameters that a change removes.
        options: Passed on to the widget.
    """
    key = f"parameter-{name}"

    def write() -> None:
        chosen = st.session_state[key]
        change(**dict.fromkeys(resets) | {name: None if chosen == default else chosen})

    st.session_state[key] = value
    widget(label, key=key, on_change=write, **options)
    return value


def menu(
    widget: Callable[..., Any], label: str, name: str, titles: Mapping[Option, str], **options: Any
) -> Option:
    """A `control` that chooses among the keys of `titles`, by default the first."""
    default = next(iter(titles))
    value = choice(name, titles, default)
    options |= {"options": list(titles), "format_func": titles.get}
    return control(widget, label, name, value, default, **options)


def views(name: str, titles: Mapping[str, str], *, resets: Sequence[str] = ()) -> str:
    """Show a row of tabs and return the chosen key. Unlike `st.tabs`, only that view runs."""
    options = {"required": True, "label_visibility": "collapsed"}
    return menu(st.segmented_control, "View", name, titles, resets=resets, **options)


def _as_parameters(values: Mapping[str, object]) -> Parameters:
    return {name: strings for name, value in values.items() if (strings := _as_texts(value))}


def _as_texts(value: object) -> list[str]:
    """A value as the strings of a URL parameter; none at all for None and False."""
    if value is None or value is False:
        return []
    if isinstance(value, Box):
        return [",".join(map(str, value))]
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
