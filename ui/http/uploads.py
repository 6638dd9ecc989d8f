"""Reads the image that a request carries, as its whole body or as the one file of a form."""

import asyncio
import re
from collections.abc import AsyncGenerator
from http import HTTPStatus

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

MOST_BYTES = 50 * 2**20
FORMATS = "JPEG, PNG, WebP, GIF, AVIF, HEIC, BMP or TIFF"

_SECONDS = 60
# What cameras, browsers and microscopes save. A stranger reaches no other decoder.
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8|....ftyp|BM|II[*+]\0|MM\0[*+]", re.DOTALL
)
_TOO_LARGE = HTTPStatus(413), f"an upload may have {MOST_BYTES // 2**20} MB at most"
_FORM = "send the image as the body, or as a form's only file, and any options in the URL"


async def read_image(request: Request) -> bytes:
    """The bytes of the uploaded file. Its name and stated type play no part."""
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise HTTPException(*_TOO_LARGE)
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    try:
        async with asyncio.timeout(_SECONDS):
            chunks = _bounded(request)
            if is_form:
                content = await _only_file(request, chunks)
            else:
                content = b"".join([chunk async for chunk in chunks])
    except (TimeoutError, ClientDisconnect):
        cause = f"the upload did not arrive within {_SECONDS} seconds"
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, cause) from None
    if not content:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the upload is empty: {_FORM}")
    if not _SIGNATURES.match(content):
        cause = f"the upload is not the content of a {FORMATS} file"
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, cause)
    return content


async def _bounded(request: Request) -> AsyncGenerator[bytes, None]:
    """The body's chunks, up to the limit. A chunked body states no length beforehand."""
    length = 0
    async for chunk in request.stream():
        if (length := length + len(chunk)) > MOST_BYTES:
            raise HTTPException(*_TOO_LARGE)
        yield chunk


async def _only_file(request: Request, chunks: AsyncGenerator[bytes, None]) -> bytes:
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=1, max_fields=0).parse()
    except (MultiPartException, ValueError):
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the form cannot be used: {_FORM}") from None
    try:
        return b"".join([await one.read() for one in form.values() if isinstance(one, UploadFile)])
    finally:
        await form.close()
