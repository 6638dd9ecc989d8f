"""Commands that start a server: the app, or the JSON API."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Exit, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.output import print_json, progress_bar, say
from graindex.ui.wording import counted

_Port: TypeAlias = Annotated[
    int | None, Option(min=1, max=65535, metavar="N", help="The port. By default a free one.")
]
_Host: TypeAlias = Annotated[
    str,
    Option(
        metavar="ADDRESS", help="Where to listen: 0.0.0.0 lets other machines read, with a token."
    ),
]
_Token: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="SECRET",
        envvar="GRAINDEX_TOKEN",
        help="What clients must show; also $GRAINDEX_TOKEN. By default one is made, if other "
        "machines can connect.",
    ),
]
_Browser: TypeAlias = Annotated[bool, Option(help="Open a browser.")]


def ui(
    port: _Port = None,
    host: _Host = "127.0.0.1",
    token: _Token = None,
    browser: _Browser = True,
    collection: options.Collection = None,
) -> None:
    """Search, classify and browse in your web browser."""
    _open_app(collection, port, host, token, browser)


def demo(
    port: _Port = None,
    host: _Host = "127.0.0.1",
    token: _Token = None,
    browser: _Browser = True,
    app: Annotated[bool, Option(help="Start the app once the demo is built.")] = True,
    as_json: options.Json = False,
) -> None:
    """Try Graindex on sample materials. Nothing is downloaded."""
    with progress_bar("drawing materials") as progress, graindex.demo_collection(progress) as built:
        if as_json:
            print_json(built.info())
        else:
            say(f"The demo has {counted(len(built), 'image')} in {built.folder}")
    if app:
        _open_app(built.folder, port, host, token, browser)


def serve(
    port: _Port = None,
    host: _Host = "127.0.0.1",
    token: _Token = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may call the API. May be repeated."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further name of this server, as behind a proxy."),
    ] = None,
    collection: options.Collection = None,
) -> None:
    """Answer searches over HTTP, as a read-only JSON API.

    Its page /docs describes every route.
    """
    from graindex.ui.http import server

    origins, names = allow_origin or (), allow_host or ()
    raise Exit(
        server.serve(collection, host=host, port=port, token=token, origins=origins, names=names)
    )


def _open_app(
    collection: Path | None, port: int | None, host: str, token: str | None, browser: bool
) -> None:
    from graindex.ui.launch import serve as serve_app

    raise Exit(serve_app(collection, port=port, host=host, token=token, open_browser=browser))
