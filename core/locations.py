"""The default folders of the collection and the demo."""

import os
from pathlib import Path

from platformdirs import user_data_path


def default_collection() -> Path:
    """The folder in `GRAINDEX_COLLECTION`, or else one in the user's data directory."""
    return Path(os.environ.get("GRAINDEX_COLLECTION") or user_data_path("graindex") / "collection")


def demo_folder() -> Path:
    """The folder that holds the demo's images and collection."""
    return user_data_path("graindex") / "demo"
