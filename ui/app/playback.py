"""Serves clips to the player: the file itself, or frames that are decoded here.

A URL names an entry and never a path. Nothing is held in memory but one frame.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Generator
from contextlib import closing, suppress
from http import HTTPStatus

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from graindex import Entry, GraindexError
from graindex.ui.app.previews import encoded
from graindex.ui.app.workspace import Workspace

_SIDE = 1024
_STREAMS = asyncio.Semaphore(4)
"""Each holds a decoder, which takes a core for a large clip."""
_BOUNDARY = b"--frame\r\n"
_HEADERS = {"cache-control": "no-cache", "x-content-type-options": "nosniff"}


def file_response(workspace: Workspace, request: Request) -> Response:
    """A shot's whole clip, in the ranges that the browser asks for. Visitors get no originals."""
    entry = _shot(workspace, request)
    if entry is None or workspace.is_shared:
        return Response(status_code=HTTPStatus.NOT_FOUND)
    # Browsers tell the container by its content, once they know that it is a video.
    return FileResponse(entry.path, headers=_HEADERS, media_type="video/mp4")


def frames_response(workspace: Workspace, request: Request) -> Response:
    """Motion JPEG, which any browser shows: from a key frame on, or with `?shot` of its shot."""
    entry = _shot(workspace, request)
    if not (entry and entry.shot):
        return Response(status_code=HTTPStatus.NOT_FOUND)
    if _STREAMS.locked():
        return Response(status_code=HTTPStatus.SERVICE_UNAVAILABLE)
    span = entry.shot if "shot" in request.query_params else (entry.time or 0, math.inf)
    kind = "multipart/x-mixed-replace; boundary=frame"
    return StreamingResponse(_paced(entry.frames(*span)), headers=_HEADERS, media_type=kind)


def _shot(workspace: Workspace, request: Request) -> Entry | None:
    """The shot that a request names, if its file is there."""
    with suppress(GraindexError):
        entry = workspace.subject(request.path_params["token"]).entry
        if entry and entry.shot and entry.path.is_file():
            return entry
    return None


async def _paced(
    frames: Generator[tuple[float, NDArray[np.uint8]], None, None],
) -> AsyncIterator[bytes]:
    """Each frame as a part of the stream, at its time or as soon after that as it is decoded."""
    async with _STREAMS:
        with closing(frames), suppress(GraindexError):
            yield _BOUNDARY
            origin = None
            while frame := await run_in_threadpool(next, frames, None):
                part = await run_in_threadpool(_part, frame[1])
                origin = origin or time.monotonic() - frame[0]
                await asyncio.sleep(origin + frame[0] - time.monotonic())
                yield part


def _part(pixels: NDArray[np.uint8]) -> bytes:
    """A frame as a part of the stream. A browser shows it only on seeing the boundary after it."""
    image = Image.fromarray(pixels)
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=1)
    jpeg = encoded(image, "jpeg", quality=85)
    return b"content-type: image/jpeg\r\n\r\n%b\r\n%b" % (jpeg, _BOUNDARY)
