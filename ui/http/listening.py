"""Opens a port, settles who may use it, and serves an application there with uvicorn."""

import re
import secrets
import signal
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from graindex import GraindexError
from graindex.ui.http.guard import Access
from graindex.ui.http.heap import return_freed_memory

_TOKEN = re.compile(r"[!-~]+")
_NAME = r"[a-z0-9_.-]+|\[[0-9a-f:]+\]"
_ORIGIN = re.compile(rf"(https?)://({_NAME})(?::(\d+))?/?")
_DEFAULT_PORTS = {"http": "80", "https": "443"}


@dataclass(frozen=True)
class Listener:
    """An open port.

    Attributes:
        url: Where it is reached, without the token.
    """

    socket: socket.socket
    url: str
    access: Access

    @property
    def port(self) -> int:
        return int(self.socket.getsockname()[1])

    def link(self, path: str = "/") -> str:
        """The URL of a page, with the token if one is needed."""
        token = self.access.token
        return self.url + path + (f"?token={quote(token, safe='')}" if token else "")

    def run(self, app: ASGIApp, *, grace: int) -> int:
        """Serve until Ctrl-C or SIGTERM, and return the exit status.

        Args:
            grace: The seconds that requests then get to finish.
        """
        return_freed_memory()
        config = uvicorn.Config(
            app,
            http="h11",  # Unlike httptools, it limits the size of a request's head.
            log_level="warning",
            access_log=False,  # A URL may hold the token.
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=grace,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would skip the clean-up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            server.run([self.socket])
        return 0 if server.started else 1


@contextmanager
def listening(
    host: str,
    port: int | None,
    usual_ports: range,
    *,
    token: str | None,
    origins: Iterable[str] = (),
    names: Iterable[str] = (),
) -> Iterator[Listener]:
    """Listen on `port`, or else on the first free usual port, or on any.

    Args:
        token: If there is none, one is made where other machines can connect: on any address but
            loopback, or through a proxy, which is what `names` are for.
        origins: The other sites whose pages are let in, such as "https://shop.example".
        names: Further host names to answer to.
    """
    if token and not _TOKEN.fullmatch(token):
        raise GraindexError("a token consists of ASCII letters, digits and signs, with no spaces")
    sites, proxied = frozenset(map(_origin, origins)), set(map(_host_name, names))
    with _opened(host, port, usual_ports) as listener:
        # Connections inherit it. Without it, Nagle's algorithm delays each body by 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port = listener.getsockname()[:2]
        address, machine = ip_address(bound), socket.gethostname().lower()
        is_shared = not address.is_loopback
        own = {"localhost", host.lower(), *([machine, f"{machine}.local"] if is_shared else [])}
        access = Access(
            names=frozenset(own | proxied),
            is_shared=is_shared,
            token=token or (secrets.token_urlsafe(24) if is_shared or proxied else None),
            origins=sites,
            cookie=f"graindex-{port}",  # A browser keeps one set of cookies for all ports.
        )
        name = machine if address.is_unspecified else f"[{host}]" if ":" in host else host
        yield Listener(listener, f"http://{name}:{port}", access)


def _opened(host: str, port: int | None, usual_ports: range) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for usual in usual_ports if port is None else ():
        with suppress(OSError):
            return socket.create_server((host, usual), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise GraindexError(f"cannot listen on {host}, port {port or 'any'}: {cause}") from error


def _origin(site: str) -> str:
    """A site as a browser writes it in the Origin header."""
    if not (parts := _ORIGIN.fullmatch(site.lower())):
        raise GraindexError(f"{site!r} is no origin: name one site, as in https://shop.example")
    scheme, name, port = parts.groups()
    return f"{scheme}://{name}" + ("" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}")


def _host_name(name: str) -> str:
    if not re.fullmatch(_NAME, name.lower()):
        raise GraindexError(f"{name!r} is no host name: give one such as search.shop.example")
    return name.lower().strip("[]")
