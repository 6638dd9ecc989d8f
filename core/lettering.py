"""Draw a line of text in any script on a Pillow image, with font fallback.

Each character is set in DejaVu Sans, which comes with matplotlib, or else in an installed font that
has it. One that no font has is written as its escape, such as `\\u6728`, and never as an empty box.
"""

import math
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from PIL import ImageDraw, ImageFont

from graindex.core.text import printable

_MOST_CHARACTERS = 80
_UNASSIGNED = 0x0378  # Only a "last resort" font, whose glyphs are all boxes, claims to have it.
_FONT_ERRORS = OSError, RuntimeError  # From a font file that is damaged, or holds only bitmaps.


class TextLine:
    """A line of text, laid out as runs of characters that share a font.

    Args:
        size: The font size, in pixels.
        max_width: In pixels. A longer line is cut, and ends in an ellipsis.

    Attributes:
        runs: The (text, font) of each run, from left to right.
    """

    def __init__(self, text: str, size: float, max_width: float = math.inf) -> None:
        # macOS stores an accent in a file name apart from its letter.
        text = printable(unicodedata.normalize("NFC", text))
        for kept in range(min(len(text), _MOST_CHARACTERS), -1, -1):
            self.runs = _runs(text if kept == len(text) else text[:kept] + "…", size)
            if self.width <= max_width:
                break

    @property
    def width(self) -> float:
        """The length of the line, in pixels."""
        return sum(font.getlength(text) for text, font in self.runs)

    def draw(
        self, pen: ImageDraw.ImageDraw, x: float, y: float, colour: str, *, outline: int = 0
    ) -> None:
        """Draw the line with the left end of its baseline at (x, y).

        Args:
            outline: The width of a black outline, in pixels.
        """
        for text, font in self.runs:
            # Otherwise a Hebrew or Arabic name would move its rank and extension around it.
            direction = "ltr" if font.layout_engine == ImageFont.Layout.RAQM else None
            pen.text(
                (x, y),
                text,
                colour,
                font,
                anchor="ls",
                direction=direction,
                stroke_width=outline,
                stroke_fill="black",
            )
            x += font.getlength(text)


def _runs(text: str, size: float) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """Split text where its font changes."""
    return [
        ("".join(shown for shown, _ in run), _font(file, size))
        for file, run in groupby(map(_glyph, text), itemgetter(1))
    ]


@cache
def _glyph(character: str) -> tuple[str, Path]:
    """The character and the first font file that has it, or else its escape and the default."""
    import matplotlib  # Slow to import, and most searches draw nothing.

    default = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    if _has_glyph(default, character):
        return character, default
    for file in _installed_fonts():
        if _has_glyph(file, character):
            return character, file
    return ascii(character)[1:-1], default


def _has_glyph(file: Path, character: str) -> bool:
    from matplotlib.ft2font import FT2Font

    with suppress(*_FONT_ERRORS):
        return bool(FT2Font(str(file)).get_char_index(ord(character)))
    return False


@cache
def _installed_fonts() -> list[Path]:
    """The system's outline fonts: regular before bold, sans before serif, and then large first."""
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    ranked = []
    for file in findSystemFonts():
        with suppress(*_FONT_ERRORS):
            face = FT2Font(file)
            # Colour emoji are bitmaps, which come in fixed sizes.
            is_outline = face.scalable and "Emoji" not in face.family_name
            if is_outline and not face.get_char_index(_UNASSIGNED):
                is_styled = face.style_name not in ("Regular", "Book", "Normal")
                ranked.append((is_styled, "Serif" in face.family_name, -face.num_glyphs, file))
    return [Path(file) for *_, file in sorted(ranked)]


@lru_cache(maxsize=16)
def _font(file: Path, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
