"""Decides who gets in: by the name that they use, the site that sends them, and a token."""

import hmac
from dataclasses import dataclass
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

THUMBNAILS = "/thumbnails/"

_HEADERS = {
    "content-security-policy": (
        "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
}
_SIGN_IN = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Graindex</title>
<form style="font: 16px/2 system-ui; max-width: 26em; margin: 20vh auto"><h1>Graindex</h1>
<p>Open the link that Graindex printed when it started, or enter its token.</p>
<label>Token <input name="token" type="password" required autofocus></label> <button>Open</button>
</form></html>"""


@dataclass(frozen=True, kw_only=True, repr=False)
class Access:
    """Who may use a server.

    Attributes:
        names: The host names that it answers to, in lower case, beside loopback addresses.
        is_shared: Other machines can connect, so it answers to any numeric address too.
        token: What every request must show, if anything.
        origins: The other sites whose pages are let in, each as a browser names it.
        cookie: The name under which a browser keeps its admission.
    """

    names: frozenset[str]
    is_shared: bool
    token: str | None
    origins: frozenset[str]
    cookie: str

    def key(self, purpose: str) -> str:
        """A secret for one purpose, from which the token cannot be worked out."""
        return hmac.new((self.token or "").encode(), purpose.encode(), "sha256").hexdigest()[:32]

    @property
    def thumbnail_url(self) -> str:
        """The template of a thumbnail's URL. Its key opens nothing else, so a page may show it."""
        return THUMBNAILS + "{image_id}" + (f"?token={self.key(THUMBNAILS)}" if self.token else "")


class Guard:
    """ASGI middleware that refuses a foreign Host (DNS rebinding), other sites, or a wrong token.

    It also adds a content security policy to every response. It must run before Streamlit, which
    reacts to a foreign origin by looking up the machine's public address.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        site, headers = _other_site(request), _HEADERS
        if site in self._access.origins:
            headers = headers | {"cross-origin-resource-policy": "cross-origin"}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        if (answer := self._own_answer(request, site)) is None:
            if "token" in request.query_params:
                scope = {**scope, "query_string": _query_without_token(request).encode()}
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await answer(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection, site: str | None) -> Response | None:
        """A refusal, or the redirection that ends a browser's sign-in; None to let a request in."""
        access = self._access
        if not self._is_own_name(request.headers.get("host", "")):
            return _refusal("unknown host name: use the address that Graindex printed")
        if site is not None and site not in access.origins:
            return _refusal("this site's pages are not let in")
        if access.token is None:
            return None
        in_link = request.query_params.get("token", "")
        if _is_navigation(request) and _same(in_link, access.token):
            return self._signed_in(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if (
            (scheme.lower() == "bearer" and _same(bearer.strip(), access.token))
            or _same(in_link, access.token)
            or _same(request.cookies.get(access.cookie, ""), access.key("cookie"))
            or (request["path"].startswith(THUMBNAILS) and _same(in_link, access.key(THUMBNAILS)))
        ):
            return None
        cause = "the token is missing or wrong: send `Authorization: Bearer TOKEN`"
        refusal = HTMLResponse(_SIGN_IN) if _is_navigation(request) else _refusal(cause)
        refusal.status_code, refusal.headers["www-authenticate"] = HTTPStatus.UNAUTHORIZED, "Bearer"
        return refusal

    def _is_own_name(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            access = self._access
            return name in access.names or ip_address(name).is_loopback or access.is_shared
        except ValueError:  # Neither one of our names nor a numeric address.
            return False

    def _signed_in(self, request: HTTPConnection) -> Response:
        """Set the cookie, and take the token out of the address bar."""
        path = "/" + quote(request["path"].lstrip("/"))  # Two slashes would name another host.
        query = _query_without_token(request)
        response = RedirectResponse(f"{path}?{query}" if query else path, HTTPStatus.SEE_OTHER)
        is_secure = request["scheme"] == "https"
        response.set_cookie(
            self._access.cookie, self._access.key("cookie"), httponly=True, secure=is_secure
        )
        return response


def _other_site(request: HTTPConnection) -> str | None:
    """The origin of the other site's page that sends a request: "null" if it hides its name.

    An image's request has no Origin header, only a Referer. Anyone may link to a page of ours.
    """
    headers = request.headers
    site = headers.get("origin")
    if site is None and not _is_navigation(request):
        if referer := headers.get("referer"):
            site = "/".join(referer.split("/")[:3])
        elif headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            site = "null"
    host = headers.get("host", "")
    return None if site in (f"http://{host}", f"https://{host}") else site


def _is_navigation(request: HTTPConnection) -> bool:
    """Whether a browser asks for a page to show. It names the mode only to secure addresses."""
    return (
        request.get("method") == "GET"
        and request.headers.get("accept", "").startswith("text/html,application/xhtml+xml")
        and request.headers.get("sec-fetch-mode", "navigate") == "navigate"
    )


def _query_without_token(request: HTTPConnection) -> str:
    return urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])


def _same(given: str, secret: str) -> bool:
    """Compare in a time that does not tell how much was right."""
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _refusal(cause: str) -> Response:
    return JSONResponse({"detail": cause}, HTTPStatus.FORBIDDEN)
