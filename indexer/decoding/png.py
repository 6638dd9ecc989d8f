"""Open PNG files with Pillow, whatever the size of their metadata."""

from contextlib import suppress
from typing import IO

from PIL import Image
from PIL.PngImagePlugin import PngImageFile


class _PngFile(PngImageFile):
    """A PNG whose chunks after the last pixel cannot fail its decoding by their size."""

    def load_end(self) -> None:
        with suppress(ValueError):
            super().load_end()


def open_png(file: IO[bytes]) -> Image.Image | None:
    """Open a file; None if text or a profile before its pixels is past Pillow's limit of 1 MB.

    That limit could only be raised for the whole process.
    """
    try:
        return _PngFile(file)
    except ValueError as error:
        if "MAX_TEXT" in str(error):
            return None
        raise
