"""Published model weights: found on this machine or downloaded, and checked against their hash."""

import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError

Tensors: TypeAlias = Mapping[str, Floats]
"""A model's arrays, by the names that its checkpoint gives them."""

WEIGHTS_VARIABLE = "GRAINDEX_WEIGHTS"
"""Names a folder that holds the model's `model.safetensors`, in place of the download."""

_HUB_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Weights:
    """The `model.safetensors` of one commit of a repository on the Hugging Face hub.

    Attributes:
        repository: "owner/name".
        revision: the commit to download.
        sha256: of the file. Any other file is refused, since its values would not be comparable
            with those that collections have stored.
    """

    repository: str
    revision: str
    sha256: str
    file: str = "model.safetensors"

    def load(self, *, download: bool) -> Tensors:
        """The tensors in the file that `find` gives."""
        import safetensors.numpy

        return safetensors.numpy.load_file(self.find(download=download))

    def find(self, *, download: bool) -> Path:
        """The file, from `GRAINDEX_WEIGHTS`, the hub's cache or, with `download`, the hub.

        Raises:
            DescriptorError: The file is not to be had, or has another hash.
            OSError: The file cannot be read.
        """
        if folder := os.environ.get(WEIGHTS_VARIABLE):
            file = Path(folder).expanduser() / self.file
        else:
            file = self._from_hub(download=download)
        if not self._has_hash(file):
            raise DescriptorError(
                f"{file}: these are not the published weights of {self.repository}"
            )
        return file

    def _from_hub(self, *, download: bool) -> Path:
        """An intact copy in the hub's cache, downloaded if there is none."""
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        import huggingface_hub as hub

        # Other programs fetch "main", which may be another commit with the same weights.
        pinned, latest = (
            hub.try_to_load_from_cache(self.repository, self.file, revision=revision)
            for revision in (self.revision, "main")
        )
        for cached in (pinned, latest):
            if isinstance(cached, str) and self._has_hash(Path(cached)):
                return Path(cached)
        if not download:
            raise DescriptorError(
                f"the weights of {self.repository} are not on this machine; run `index` again"
            )
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            # The download retries for minutes. This request fails at once if there is no network.
            url = hub.hf_hub_url(self.repository, self.file, revision=self.revision)
            hub.get_hf_file_metadata(url, token=False, timeout=_HUB_TIMEOUT_SECONDS)
            downloaded = hub.hf_hub_download(
                self.repository,
                self.file,
                revision=self.revision,
                token=False,
                force_download=isinstance(pinned, str),  # The cached copy is damaged.
            )
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            raise DescriptorError(
                f"{self.repository} could not be downloaded ({type(error).__name__}); "
                f"index again when online, or set {WEIGHTS_VARIABLE} to a folder with {self.file}"
            ) from error
        return Path(downloaded)

    def _has_hash(self, file: Path) -> bool:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256
