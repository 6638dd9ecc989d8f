"""A search as the URL states it, shared by the pages that show and explain its results."""

from dataclasses import dataclass
from functools import partial
from typing import get_args

from graindex import (
    DEFAULT_COLOUR,
    Box,
    Collection,
    Described,
    Descriptor,
    Entry,
    Filter,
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
        return cls(
            subject=subject(links.text("image")) if links.text("image") else None,
            text=links.text("text").strip() or None,
            box=links.box(),
            like=tuple(map(subject, links.texts("like"))),
            unlike=tuple(map(subject, links.texts("unlike"))),
            colour=links.choice("colour", COLOUR_STEPS, DEFAULT_COLOUR),
            direction=bool(links.text("direction")),
            size=bool(links.text("size")),
            flatten=bool(links.text("flatten")),
            where=filters.current(),
            # Only a descriptor that is held: any other name could be that of a file to run.
            by=links.choice(f"by{side}", collection().metrics, None),
            metric=links.choice(f"metric{side}", get_args(Metric), None),
            count=min(links.number("count") or STEP, MOST_RESULTS),
        )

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
    """What to pass to the collection for a subject. Pixels are described only once."""
    if subject.entry and box is None:
        return subject.entry
    subject.require_file()
    return _described(collection, collection.folder, list(collection.metrics), subject, box)


@remembered(256)
def _described(
    _collection: Collection, folder: object, descriptors: object, subject: Subject, box: Box | None
) -> Described:
    return _collection.example(subject.source, box=box, name=subject.name)


@remembered(64)
def _matches(collection: Collection, key: str, _search: Search) -> Matches:
    """Run a search. `key` stands for it in the cache, which ignores arguments that start with _."""
    described = partial(example, collection)
    subject, box, flatten = _search.subject, _search.box, _search.flatten
    like, unlike = (list(map(described, some)) for some in (_search.like, _search.unlike))
    if subject is None:
        return collection.search(
            list(like), _search.count, text=_search.text, unlike=list(unlike), where=_search.where
        )
    if flatten:  # It needs the pixels, not just their description.
        subject.require_file()
    return collection.search(
        [subject.source if flatten else described(subject, box), *like],
        _search.count,
        _search.by,
        _search.metric,
        box if flatten else None,
        text=_search.text,
        flatten=flatten,
        unlike=list(unlike),
        colour=_search.colour,
        direction=_search.direction,
        size=_search.size,
        where=_search.where,
    )
