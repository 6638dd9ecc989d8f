"""The Hugging Face hub: its cache on this machine, and downloads that can be stopped and resumed.

The hub's client supplies the address, the proxy settings and the offline mode. Its own download
cannot be stopped from another thread, and starts again from the first byte after an interruption.
"""

import logging
import os
from http import HTTPStatus
from pathlib import Path
from threading import Event
from typing import Any

_CHECK_SECONDS = 5


def cache_folder(repository: str) -> Path:
    """The folder of a model, "owner/name", in the hub's cache."""
    return Path(_client().constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


def cached(repository: str, revision: str, file: str) -> Path | None:
    """A file of a commit or a branch in the hub's cache, if it is there."""
    found = _client().try_to_load_from_cache(repository, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def url(repository: str, revision: str, file: str) -> str:
    """The address of a file on the hub, or on the mirror that `HF_ENDPOINT` names."""
    return str(_client().hf_hub_url(repository, file, revision=revision))


def check(address: str) -> None:
    """Ask for a file's headers, once. Raises the client's error if there is no such answer."""
    _client().get_hf_file_metadata(address, token=False, timeout=_CHECK_SECONDS)


def fetch(address: str, part: Path, size: int, stop: Event) -> None:
    """Extend the file `part` to `size` bytes, connecting again for as long as that brings more.

    Raises:
        InterruptedError: `stop` was set.
        EOFError: The server has no more. Any error of the disk or the client is passed on too.
    """
    part.touch()
    while (held := part.stat().st_size) < size:
        if stop.is_set():
            raise InterruptedError
        try:
            _append(address, part, size, stop)
        except Exception:
            if part.stat().st_size <= held:
                raise
        if part.stat().st_size <= held:
            raise EOFError


def _append(address: str, part: Path, size: int, stop: Event) -> None:
    """Request the rest of a file, and append what arrives."""
    client = _client()
    headers = {"Range": f"bytes={part.stat().st_size}-", "Accept-Encoding": "identity"}
    timeout = client.constants.HF_HUB_DOWNLOAD_TIMEOUT
    with client.get_session().stream("GET", address, headers=headers, timeout=timeout) as response:
        response.raise_for_status()
        # A server that ignores the range sends the whole file.
        with part.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as out:
            for chunk in response.iter_bytes():
                out.write(chunk)
                if stop.is_set() or out.tell() > size:
                    return


def _client() -> Any:
    """The hub's client, which is slow to import, with its telemetry and its warnings off."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub.constants
    import huggingface_hub.utils

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return huggingface_hub
