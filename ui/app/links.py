"""The URL is a page's state: controls only change it, and a page only reads it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import streamlit as st

from graindex import Box

Parameters: TypeAlias = dict[str, list[str]]
Option = TypeVar("Option")

_LARGEST_NUMBER = 10**9


def parameters() -> Parameters:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def text(name: str) -> str:
    return st.query_params.get(name, "")


def texts(name: str) -> list[str]:
    return st.query_params.get_all(name)


def number(name: str, default: int = 0) -> int:
    with suppress(ValueError):
        return min(max(0, int(text(name))), _LARGEST_NUMBER)
    return default


def box(name: str = "box") -> Box | None:
    with suppress(ValueError, TypeError):
        return Box(*map(int, text(name).split(",")))
    return None


def choice(name: str, options: Iterable[Option], default: Option) -> Option:
    return next((one for one in options if _spelt(one) == [text(name)]), default)


def change(**values: object) -> None:
    """Change some parameters; None, False and an empty list remove one. Paging starts again."""
    st.query_params.from_dict(_merged({**parameters(), "page": None, **values}))


def go(page: str, /, **values: object) -> None:
    """From a callback, open a page with just these parameters."""
    st.session_state["destination"] = page, _merged(values)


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
    """Show a Streamlit widget at `value`, and have it write to the parameter `name`."""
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
    """A row of tabs, of which only the chosen one is computed."""
    options = {"required": True, "label_visibility": "collapsed"}
    return menu(st.segmented_control, "View", name, titles, resets=resets, **options)


def _merged(values: Mapping[str, object]) -> Parameters:
    return {name: spelt for name, value in values.items() if (spelt := _spelt(value))}


def _spelt(value: object) -> list[str]:
    if value is None or value is False:
        return []
    if isinstance(value, Box):
        return [",".join(map(str, value))]
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
