"""The API's routes. Each checks what a client may ask, and calls the collection in a lane."""

import hashlib
import json
import os
from dataclasses import asdict
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import FastAPI, Path, Query
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

import graindex
from graindex.ui.http import schemas, uploads
from graindex.ui.http.describers import NAME, Describers
from graindex.ui.http.guard import THUMBNAILS, Access
from graindex.ui.http.lanes import Lane

REMARK = "graindex-remark"

_CORES = min(os.cpu_count() or 1, 4)
_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": _BINARY}, "required": ["image"]}
_UPLOAD = {
    "requestBody": {
        "description": f"A {uploads.FORMATS} file.",
        "required": True,
        "content": {
            "multipart/form-data": {"schema": _FORM},
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}
_WEBP: dict[int | str, dict[str, Any]] = {
    200: {"content": {"image/webp": {"schema": _BINARY}}},
    304: {"description": "The client's copy is current"},
}


class Routes:
    """The requests that a collection answers. The docstrings are published in the schema."""

    def __init__(
        self, library: graindex.Collection, describers: Describers, access: Access
    ) -> None:
        self._library, self._describers, self._access = library, describers, access
        self._lookups = Lane("lookups", threads=2, places=1024)
        self._searches = Lane("searches", threads=_CORES, places=128)
        self._texts = Lane("searches by text", threads=_CORES, places=32)
        self._uploads = Lane("uploads", threads=_CORES, places=16)

    def add_to(self, app: FastAPI) -> None:
        matches = list[schemas.Match]
        app.get("/search", response_model=matches)(self.search)
        app.post("/search", response_model=matches, openapi_extra=_UPLOAD)(self.search_by_upload)
        app.post("/classify", response_model=schemas.Prediction, openapi_extra=_UPLOAD)(
            self.classify
        )
        app.get("/entries", response_model=schemas.Entries)(self.entries)
        app.get("/fields", response_model=list[schemas.KnownField])(self.fields)
        app.get(THUMBNAILS + "{image_id}", response_class=Response, responses=_WEBP)(self.thumbnail)
        app.get("/health", response_model=schemas.Health)(self.health)

    async def search(self, query: Annotated[schemas.StoredSearch, Query()]) -> Response:
        """The best matches of an `item`, an `image_id` or a `text`. A text may steer the others."""
        if query.item is None and query.image_id is None and query.text is None:
            raise graindex.GraindexError("give an item, an image_id or a text, or POST an image")

        def answer() -> Response:
            examples = [self._entry(query.image_id)] if query.image_id else []
            return self._matches(query, examples, query.item)

        return await (self._searches if query.text is None else self._texts).run(answer)

    async def search_by_upload(
        self, request: Request, query: Annotated[schemas.UploadSearch, Query()]
    ) -> Response:
        """The best matches of an uploaded image."""
        with self._uploads.place():
            content = await uploads.read_image(request)
            return await self._uploads.in_thread(
                lambda: self._matches(query, [self._describers.describe(content, query.part())])
            )

    async def classify(
        self, request: Request, query: Annotated[schemas.Classifying, Query()]
    ) -> Response:
        """Which of the collection's labels an uploaded image has, or which of some `labels`."""

        def answer() -> Response:
            by = self._indexed(query.by)
            if query.labels is not None:
                self._require_words()
            example = self._describers.describe(content, query.part())
            prediction = self._library.classify(example, labels=query.labels, by=by)
            return as_json(graindex.prediction_record(NAME, prediction))

        with self._uploads.place():
            content = await uploads.read_image(request)
            return await self._uploads.in_thread(answer)

    async def entries(self, query: Annotated[schemas.Listing, Query()]) -> Response:
        """A page of the indexed images, in order of path."""

        def answer() -> Response:
            where = query.filter(query.item)
            found = self._library.entries(where, offset=query.offset, limit=query.limit)
            names = schemas.Entry.model_fields
            records = [{name: getattr(entry, name) for name in names} for entry in found]
            return as_json({"total": self._library.count(where), "entries": records})

        return await self._searches.run(answer)

    async def fields(self) -> Response:
        """The imported fields, with their values and ranges."""
        fields = await self._lookups.run(self._library.fields)
        return as_json([asdict(field) for field in fields.values()])

    async def thumbnail(
        self, request: Request, image_id: Annotated[int, Path(ge=1, le=schemas.LARGEST_ID)]
    ) -> Response:
        """The thumbnail of a match or an entry, at most 208 pixels a side."""
        [content] = await self._lookups.run(
            lambda: self._library.thumbnails([self._entry(image_id)])
        )
        tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
        headers = {"etag": tag, "cache-control": "private, max-age=300"}
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=HTTPStatus.NOT_MODIFIED, headers=headers)
        return Response(content, headers=headers, media_type="image/webp")

    async def health(self) -> Response:
        """Whether the collection can be read, and what it holds."""

        def answer() -> Response:
            library = self._library
            health = schemas.Health(
                status="ok",
                entries=len(library),
                waiting=library.waiting,
                revision=library.revision,
                descriptors=list(library.descriptors),
                thumbnail_url=self._access.thumbnail_url,
            )
            return as_json(dict(health))

        return await self._lookups.run(answer)

    def _matches(
        self, query: schemas.Searching, examples: list[Any], item: str | None = None
    ) -> Response:
        matches = self._library.search(
            examples,
            query.k,
            self._indexed(query.by),
            text=query.text,
            item=item,
            colour=query.colour,
            direction=query.direction,
            size=query.size,
            where=query.filter(),
            min_score=query.min_score,
            every_image=query.every_image,
        )
        response = as_json(graindex.match_records(matches))
        if matches.remark:
            response.headers[REMARK] = matches.remark.encode("ascii", "replace").decode()
        return response

    def _entry(self, image_id: int) -> graindex.Entry:
        for entry in self._library.copies(image_id):
            return entry
        raise HTTPException(HTTPStatus.NOT_FOUND, f"no indexed image has the id {image_id}")

    def _indexed(self, by: str | None) -> list[str] | None:
        """Parse `by`, and allow only indexed descriptors: the collection would run a .py file."""
        if not by:
            return None
        names = [name.strip() for name in by.split(",")]
        held = [name for name in self._library.descriptors if not name.endswith(".py")]
        if not set(names) <= set(held):
            raise graindex.GraindexError(f"by: choose among the indexed {', '.join(held)}")
        return names

    def _require_words(self) -> None:
        """Refuse to classify by words where that would download a model."""
        if not any(one.language and one.is_ready() for one in self._library.descriptors.values()):
            raise graindex.CollectionError(
                "labels need the semantic descriptor: run `graindex index --add semantic`"
            )


def as_json(value: object, status: int = HTTPStatus.OK) -> Response:
    """ASCII JSON, as the commands print it: that can hold a file name which is not Unicode."""
    text = json.dumps(value, separators=(",", ":"), default=os.fspath)
    return Response(text, status, media_type="application/json")
