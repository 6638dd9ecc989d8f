"""Puts the JSON API together, and serves it."""

from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

import graindex
from graindex.ui.http.describers import Describers
from graindex.ui.http.guard import Access, Guard
from graindex.ui.http.listening import listening
from graindex.ui.http.routes import REMARK, Routes, as_json
from graindex.ui.http.schemas import Problem

_USUAL_PORTS = range(8000, 8100)
_GRACE_SECONDS = 120
_STATUSES = {
    graindex.UnknownItemError: 404,
    graindex.CollectionError: 409,
    graindex.ImageError: 422,
    graindex.GraindexError: 400,
}
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request cannot be answered as it is"},
    503: {"model": Problem, "description": "The queue is full; see `Retry-After`"},
}


def serve(
    collection: Path | None,
    *,
    host: str,
    port: int | None,
    token: str | None,
    origins: Iterable[str],
    names: Iterable[str],
) -> int:
    """Serve a collection until Ctrl-C or SIGTERM, and return the exit status.

    The arguments after the first are those of `listening`.
    """
    with (
        graindex.Collection(collection, create=False) as library,
        listening(host, port, _USUAL_PORTS, token=token, origins=origins, names=names) as listener,
        closing(Describers(library.folder)) as describers,
    ):
        app = _application(Routes(library, describers, listener.access), listener.access)
        with suppress(graindex.GraindexError):  # Loads the index, unless the collection is empty.
            library.search(list(library.entries(limit=1)), 1)
        lines = [f"Graindex's API is at {listener.url}, described at /docs. Press Ctrl-C to stop."]
        if listener.access.token and not token:
            lines.append(f"Token: {listener.access.token}")
        print(*lines, sep="\n", flush=True)
        with threadpool_limits(1, "blas"):  # Requests run in parallel, one on each core.
            return listener.run(app, grace=_GRACE_SECONDS)


def _application(routes: Routes, access: Access) -> ASGIApp:
    app = FastAPIOffline(
        title="Graindex",
        summary="Search and classify textures by example.",
        version=version("graindex"),
        redoc_url=None,
        responses=_PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},  # It would send the schema's URL out.
    )
    routes.add_to(app)
    app.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_refuse, status))
    app.exception_handler(RequestValidationError)(_refuse_parameters)
    app.add_exception_handler(Exception, _apologise)
    if access.token:
        _declare_token(app)
    # Outermost, since a browser's preflight request carries no token.
    return CORSMiddleware(
        Guard(app, access),
        allow_origins=access.origins,
        allow_methods=("GET", "POST"),
        allow_headers=("authorization",),
        allow_private_network=True,
        expose_headers=("retry-after", REMARK),
    )


def _declare_token(app: FastAPI) -> None:
    """Say in the schema what the guard asks for."""
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]


async def _refuse(status: int, _: Request, error: Exception) -> Response:
    return as_json({"detail": str(error)}, status)


async def _refuse_parameters(_: Request, error: RequestValidationError) -> Response:
    causes = (
        f"{one['loc'][1]}: "
        + ("there is no such parameter" if one["type"] == "extra_forbidden" else one["msg"])
        for one in error.errors()
    )
    return as_json({"detail": "; ".join(causes)}, 422)


async def _apologise(_: Request, error: Exception) -> Response:
    """The traceback goes to the server's standard error alone."""
    cause = "Graindex failed; the cause is in the server's log"
    return as_json({"detail": cause}, HTTPStatus.INTERNAL_SERVER_ERROR)
