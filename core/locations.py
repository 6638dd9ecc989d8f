"""Where collections lie unless the user names another place."""

import os
from pathlib import Path

from platformdirs import user_data_path


def default_collection() -> Path:
    """`GRAINDEX_COLLECTION`, or else a folder among the user's data."""
    return Path(os.environ.get("GRAINDEX_COLLECTION") or user_data_path("graindex") / "collection")


def demo_folder() -> Path:
    """Where the demo's images and collection lie."""
    return user_data_path("graindex") / "demo"
