"""Serves the Streamlit app with uvicorn.

Streamlit's own launchers are avoided because they look up the machine's public address, ask for an
e-mail address and put the script's folder on `sys.path`.
"""

import os
import threading
import webbrowser
from functools import partial
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Route
from streamlit.web.bootstrap import load_config_options

from graindex.ui.app import main, playback
from graindex.ui.app.previews import preview_response
from graindex.ui.app.workspace import Workspace
from graindex.ui.http.guard import Guard
from graindex.ui.http.listening import listening

_USUAL_PORTS = range(8501, 8600)
_UPLOAD_MEGABYTES, _VISITOR_UPLOAD_MEGABYTES = 1024, 100
_ROUTES = {
    "/preview/{token}": preview_response,
    "/clip/{token}": playback.file_response,
    "/frames/{token}": playback.frames_response,
}

SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,  # Controls take their value from the URL.
    # The browser may drop a cached message just as a quick Back needs it, and then hangs up.
    "global.minCachedMessageSize": 2**40,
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
    collection: Path | None, *, port: int | None, host: str, token: str | None, open_browser: bool
) -> int:
    """Serve the app for a collection until Ctrl-C, and return the exit status.

    Args:
        collection: Its folder, or None for the user's default collection.
        port: None takes a free one.
        host: On any address but loopback, the app is read-only.
        token: What a visitor must show. On any address but loopback, one is made if it is None.
    """
    with listening(host, port, _USUAL_PORTS, token=token) as listener:
        port, is_shared = listener.port, listener.access.is_shared
        workspace = Workspace(collection, is_shared=is_shared)
        upload_limit = _VISITOR_UPLOAD_MEGABYTES if is_shared else _UPLOAD_MEGABYTES
        load_config_options(SETTINGS | {"server.maxUploadSize": upload_limit, "server.port": port})

        def script() -> None:
            main.run(workspace)

        app = st.App(
            script,
            routes=[Route(path, partial(answer, workspace)) for path, answer in _ROUTES.items()],
            middleware=[Middleware(Guard, listener.access)],
            on_script_error=main.apologise,
        )
        # A token that was given is known already, and stays out of logs.
        url = listener.url if token or not is_shared else listener.link()
        mode = "It is read-only, and open to other machines with the token. " if is_shared else ""
        print(f"Graindex is at {url}\n{mode}Press Ctrl-C to stop.", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[listener.link()], daemon=True).start()
        status = listener.run(app, grace=2)
    if not workspace.tabs.cancel_all(seconds=1):
        # OpenBLAS's exit handler can wait for ever if another thread is still computing.
        workspace.uploads.close()
        os._exit(status)
    return status
