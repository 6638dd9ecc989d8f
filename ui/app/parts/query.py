"""A search as the URL states it, shared by the pages that show and explain its results."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, get_args

from graindex import (
    DEFAULT_COLOUR,
    Box,
    Collection,
    Described,
    Descriptor,
    Entry,
    Filter,
    GraindexError,
    Matches,
    Metric,
)
from graindex.ui.app import links
from graindex.ui.app.parts import filters
from graindex.ui.app.workspace import Subject, collection, remembered, workspace

COLOUR_STEPS = {
    0.0: "Pattern only",
    DEFAULT_COLOUR: "Mostly pattern",
    0.2: "Both",
    0.6: "Mostly colour",
    1.0: "Colour only",
}
STEP, MOST_RESULTS = 48, 960


@dataclass(frozen=True)
class Search:
    """The arguments of `Collection.search`, with images as the app knows them."""

    subject: Subject | None
    text: str | None
    item: str | None
    box: Box | None
    like: tuple[Subject, ...]
    unlike: tuple[Subject, ...]
    colour: float
    direction: bool
    size: bool
    flatten: bool
    where: Filter | None
    by: str | None
    metric: Metric | None
    count: int

    @classmethod
    def in_url(cls, side: str = "") -> "Search":
        """Read the search from the page's URL. `side` is "2" for the second of two rankings."""
        subject = workspace().subject
        query = subject(links.text("image")) if links.text("image") else None
        return cls(
            subject=query,
            item=links.text("item") or None,
            text=links.text("text").strip() or None,
            box=links.box(),
            like=tuple(map(subject, links.texts("like"))),
            unlike=tuple(map(subject, links.texts("unlike"))),
            colour=links.choice("colour", COLOUR_STEPS, DEFAULT_COLOUR),
            direction=bool(links.text("direction")),
            size=bool(links.text("size")),
            flatten=bool(links.text("flatten") and query and query.path.exists()),
            where=filters.current(),
            # Only a descriptor that is held: any other name could be that of a file to run.
            by=links.choice(f"by{side}", collection().metrics, None),
            metric=links.choice(f"metric{side}", get_args(Metric), None),
            count=min(links.number("count") or STEP, MOST_RESULTS),
        )

    @property
    def has_example(self) -> bool:
        return bool(self.subject or self.item)

    def idle_controls(self) -> dict[str, str]:
        """The options that do not apply to this search, each with the reason. They are ignored."""
        with suppress(GraindexError):  # The search itself will fail too, and say why.
            if self.has_example:
                return _idle_controls(collection(), repr(self), self)
        return {}

    def matches(self) -> Matches:
        """Run the search, or give its remembered result."""
        return _matches(collection(), repr(self), self)


@remembered(2)
def descriptors(collection: Collection) -> dict[str, Descriptor]:
    """The descriptors that a collection holds, by name."""
    return collection.descriptors


def knows_words() -> bool:
    """Whether the open collection can be searched by text."""
    return any(one.language for one in descriptors(collection()).values())


def descriptor_title(name: str) -> str:
    """The title that a descriptor of the open collection declares, or else its name."""
    descriptor = descriptors(collection()).get(name)
    return descriptor.title if descriptor and descriptor.title else name


def example(collection: Collection, subject: Subject, box: Box | None = None) -> Described | Entry:
    """A subject as a query: its entry, or else its descriptors, which are cached for all tabs."""
    if subject.entry and box is None:
        return subject.entry
    subject.require_file()
    return _described(collection, (*collection.metrics, collection.region), subject, box)


@remembered(8)
def images_of(collection: Collection, item: str) -> list[Entry]:
    return collection.entries(Filter(item=item))


@lru_cache(256)
def _described(
    collection: Collection, descriptors: object, subject: Subject, box: Box | None
) -> Described:
    return collection.example(subject.source, box=box, name=subject.name)


@remembered(64)
def _idle_controls(collection: Collection, key: str, _search: Search) -> dict[str, str]:
    examples: list[Any] = [example(collection, one) for one in _search.like]
    if _search.subject:
        examples.append(example(collection, _search.subject, _search.box))
    if _search.item:
        examples += images_of(collection, _search.item)
    return collection.idle_controls(examples, _search.by, _search.metric)


@remembered(64)
def _matches(collection: Collection, key: str, _search: Search) -> Matches:
    """Run a search. `key` stands for it in the cache, which ignores arguments that start with _."""
    described = partial(example, collection)
    subject, box, flatten = _search.subject, _search.box, _search.flatten
    like: list[Any] = list(map(described, _search.like))
    options: dict[str, Any] = {
        "text": _search.text,
        "item": _search.item,
        "unlike": list(map(described, _search.unlike)),
        "where": _search.where,
    }
    if _search.has_example:
        controls = {"colour", "direction", "size"} - set(_search.idle_controls())
        options |= {name: getattr(_search, name) for name in ("by", "metric", *controls)}
    if subject and flatten:  # It needs the pixels, not just their description.
        return collection.search(
            [subject.source, *like], _search.count, box=box, flatten=True, **options
        )
    first = [described(subject, box)] if subject else []
    return collection.search([*first, *like], _search.count, **options)
