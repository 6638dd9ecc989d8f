"""What the API takes and gives. FastAPI checks requests against it, and publishes it as OpenAPI.

No parameter is a path or a URL.
"""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

import graindex

MOST_RESULTS = 1000
LARGEST_ID = 2**53 - 1

_Text: TypeAlias = Annotated[str, Field(max_length=500)]
_Side: TypeAlias = Annotated[int, Field(ge=0, le=2**31 - 1)]
_Value: TypeAlias = str | int | float


class _Parameters(BaseModel):
    """A misspelt name is refused, since ignoring a filter would give wrong results."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Filtering(_Parameters):
    where: list[Annotated[str, Field(max_length=10_000)]] = Field(
        [], max_length=64, description="Conditions on fields, such as `price<40`. All must hold."
    )
    label: list[_Text] = Field([], max_length=200, description="Only images with one of these.")
    words: _Text | None = Field(None, description="Only if each is in the label or file name.")
    min_side: _Side | None = Field(None, description="The least shorter side, in pixels.")
    max_side: _Side | None = Field(None, description="The greatest longer side, in pixels.")

    def filter(self, item: str | None = None) -> graindex.Filter | None:
        where = graindex.Filter(
            fields=self.where,
            labels=self.label or None,
            words=self.words,
            min_side=self.min_side,
            max_side=self.max_side,
            item=item,
        )
        return None if where == graindex.Filter() else where


class Listing(Filtering):
    item: _Text | None = Field(None, description="Only the images of this item.")
    offset: int = Field(0, ge=0, le=LARGEST_ID)
    limit: int = Field(100, ge=1, le=MOST_RESULTS)


class _Choosing(_Parameters):
    by: _Text | None = Field(None, description="Indexed descriptors, joined by commas.")


class _Boxed(_Parameters):
    box: str | None = Field(
        None,
        pattern=r"^[0-9]{1,6}(, ?[0-9]{1,6}){3}$",
        description="The part of the upload to use: `X,Y,WIDTH,HEIGHT` in pixels.",
    )

    def part(self) -> graindex.Box | None:
        return graindex.Box(*map(int, self.box.split(","))) if self.box else None


class Searching(Filtering, _Choosing):
    text: _Text | None = Field(
        None, description="What it looks like, or how it differs from the example."
    )
    k: int = Field(10, ge=1, le=MOST_RESULTS, description="How many results.")
    min_score: float = Field(0, ge=0, le=1, description="Leave out weaker matches.")
    colour: float | None = Field(
        None,
        ge=0,
        le=1,
        description="0: this pattern in any colour. 1: its colours in any pattern.",
    )
    direction: bool = Field(False, description="Grain must run the same way.")
    size: bool = Field(False, description="Grain must be as coarse, in pixels.")
    every_image: bool = Field(False, description="Each image of an item is a result of its own.")


class StoredSearch(Searching):
    item: _Text | None = Field(None, description="Search by its images, and leave it out.")
    image_id: int | None = Field(
        None, ge=1, le=LARGEST_ID, description="Search by an indexed image."
    )


class UploadSearch(Searching, _Boxed):
    pass


class Classifying(_Choosing, _Boxed):
    labels: str | None = Field(
        None,
        max_length=2000,
        pattern=r"^[^,]*(,[^,]*){0,49}$",
        description="Up to 50 words, joined by commas, to choose from instead of the labels.",
    )


class Problem(BaseModel):
    detail: str = Field(description="The cause.")


class Entry(BaseModel):
    """An indexed image."""

    image_id: int = Field(description="Names its thumbnail. Identical files share one.")
    path: str
    page: int
    time: float | None = Field(description="For a shot of a clip, the second of its key frame.")
    shot: list[float] | None = Field(description="When that shot starts and ends, in seconds.")
    label: str | None
    width: int
    height: int
    online: bool
    material: str | None
    item: str | None
    fields: dict[str, _Value]


class Entries(BaseModel):
    total: int = Field(description="How many pass the filters, on all pages.")
    entries: list[Entry]


class Map(BaseModel):
    role: str
    path: str


class Match(Entry):
    """A result, as `graindex search --json` prints it."""

    rank: int
    distance: float
    score: float = Field(description="From 0 to 1. From about 0.5 up a match is close.")
    box: list[int] = Field(description="The part that matched: x, y, width and height.")
    contributions: dict[str, float]
    missing: list[str]
    maps: list[Map]
    other_variants: list[dict[str, _Value]]


class Prediction(BaseModel):
    """As `graindex classify --json` prints it."""

    path: str
    label: str | None = Field(description="Null if the image belongs to no known class.")
    best_guess: str
    confidence: float
    is_unknown: bool
    entropy: float
    familiarity: float
    probabilities: dict[str, float]
    neighbours: list[Match]


class KnownField(BaseModel):
    """A field that `where` can name."""

    name: str
    kind: Literal["number", "text"]
    files: int
    distinct: int
    values: list[_Value] = Field(description="The most frequent ones.")
    lowest: _Value | None
    highest: _Value | None


class Health(BaseModel):
    status: Literal["ok"]
    entries: int
    waiting: int = Field(description="Files that an indexing run has found, and not read yet.")
    revision: int = Field(description="Grows with every change to the collection.")
    descriptors: list[str]
    thumbnail_url: str = Field(description="Its key opens thumbnails only, so a page may show it.")
