"""Blocks requests from other web sites, and stops the app's pages from contacting other hosts."""

import socket
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HEADERS = {
    "content-security-policy": (
        "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
}


class Guard:
    """ASGI middleware that refuses a foreign Host header (DNS rebinding) or a foreign Origin.

    It also adds a content security policy to every response. It must run before Streamlit, which
    reacts to a foreign origin by looking up the machine's public address.
    """

    def __init__(self, app: ASGIApp, *, host: str, is_shared: bool) -> None:
        self._app, self._is_shared = app, is_shared
        self._names = {"localhost", host.lower()}
        if is_shared:
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or self._admits(Headers(scope=scope)):
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = PlainTextResponse("Open Graindex at the address that it printed.", 403)
            await refusal(scope, receive, send)

    def _admits(self, headers: Headers) -> bool:
        """Whether a request is same-origin, and addressed to one of our names or addresses."""
        host = headers.get("host", "")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return False
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ip_address(name).is_loopback or self._is_shared
        except ValueError:  # Neither one of our names nor a numeric address.
            return False
