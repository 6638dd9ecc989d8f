"""Commands that start a server: the app, or the JSON API."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Exit, Option

import graindex
from graindex.ui.commands.options import CollectionOption, JsonOption
from graindex.ui.commands.output import print_json, progress_bar, say
from graindex.ui.wording import counted

PortOption: TypeAlias = Annotated[
    int | None, Option(min=1, max=65535, metavar="N", help="By default a free one.")
]
HostOption: TypeAlias = Annotated[
    str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")
]
TokenOption: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="SECRET",
        envvar="GRAINDEX_TOKEN",
        help="What clients must show. By default one is made, if other machines can connect.",
    ),
]
BrowserOption: TypeAlias = Annotated[bool, Option(help="Whether to open a browser.")]


def ui(
    port: PortOption = None,
    host: HostOption = "127.0.0.1",
    token: TokenOption = None,
    browser: BrowserOption = True,
    collection: CollectionOption = None,
) -> None:
    """Open a collection in the browser."""
    _open_app(collection, port, host, token, browser)


def demo(
    port: PortOption = None,
    host: HostOption = "127.0.0.1",
    token: TokenOption = None,
    browser: BrowserOption = True,
    app: Annotated[bool, Option(help="Whether to start the app once the demo is built.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Try Graindex on a collection of sample materials. Nothing is downloaded."""
    with progress_bar("drawing materials") as progress, graindex.demo_collection(progress) as built:
        if as_json:
            print_json(built.info())
        else:
            say(f"The demo has {counted(len(built), 'image')} in {built.folder}")
    if app:
        _open_app(built.folder, port, host, token, browser)


def serve(
    port: PortOption = None,
    host: HostOption = "127.0.0.1",
    token: TokenOption = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may call the API. May be repeated."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further name of this server, as behind a proxy."),
    ] = None,
    collection: CollectionOption = None,
) -> None:
    """Answer searches over HTTP, as a read-only JSON API."""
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
