"""Serves the Streamlit app with uvicorn.

Streamlit's own launchers are avoided because they look up the machine's public address, ask for an
e-mail address and put the script's folder on `sys.path`.
"""

import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from starlette.routing import Route
from streamlit.web.bootstrap import load_config_options

from graindex import GraindexError
from graindex.ui.app import main
from graindex.ui.app.guard import Guard
from graindex.ui.app.previews import preview_response
from graindex.ui.app.workspace import Workspace

_USUAL_PORTS = range(8501, 8600)
_UPLOAD_MEGABYTES, _VISITOR_UPLOAD_MEGABYTES = 1024, 100

SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,  # Controls take their value from the URL.
    "logger.level": "warning",
    "runner.postScriptGC": False,  # A full collection after every click is slower than the search.
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    # Greys without a tint, so that they do not shift the look of a material.
    "theme.baseFontSize": 15,
    "theme.light.backgroundColor": "#fcfcfc",
    "theme.light.primaryColor": "#b4491f",
    "theme.light.secondaryBackgroundColor": "#efefef",
    "theme.light.textColor": "#222222",
    "theme.dark.backgroundColor": "#171717",
    "theme.dark.primaryColor": "#cf6234",
    "theme.dark.secondaryBackgroundColor": "#282828",
    "theme.dark.textColor": "#ececec",
}


def serve(
    collection: Path | None, *, port: int | None, host: str = "127.0.0.1", open_browser: bool
) -> int:
    """Serve the app for a collection until Ctrl-C, and return the exit status.

    Args:
        collection: Its folder, or None for the user's default collection.
        port: None takes a free one.
        host: On any address but loopback, the app is read-only.
    """
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        is_shared = not ip_address(address).is_loopback
        workspace = Workspace(collection, is_shared=is_shared)
        upload_limit = _VISITOR_UPLOAD_MEGABYTES if is_shared else _UPLOAD_MEGABYTES
        load_config_options(SETTINGS | {"server.maxUploadSize": upload_limit, "server.port": port})

        def script() -> None:
            main.run(workspace)

        app = st.App(
            script,
            routes=[Route("/preview/{token}", partial(preview_response, workspace))],
            middleware=[Middleware(Guard, host=host, is_shared=is_shared)],
            on_script_error=main.apologise,
        )
        name = socket.gethostname() if ip_address(address).is_unspecified else host
        url = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
        mode = ", read-only and open to other machines" if is_shared else ""
        print(f"Graindex is at {url}{mode}. Press Ctrl-C to stop.", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(
            app, log_level="warning", ws_per_message_deflate=False, timeout_graceful_shutdown=2
        )
        server = uvicorn.Server(config)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that uploads are removed.
        with suppress(KeyboardInterrupt):
            server.run([listener])
        workspace.tabs.cancel_all()
    return 0 if server.started else 1


def _listening(host: str, port: int | None) -> socket.socket:
    """Open a listening socket on `port`, or else on the first free usual port, or on any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for usual in _USUAL_PORTS if port is None else ():
        with suppress(OSError):
            return socket.create_server((host, usual), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise GraindexError(f"cannot listen on {host}, port {port or 'any'}: {cause}") from error
