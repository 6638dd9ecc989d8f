import matplotlib
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from graindex import load
from graindex.analysis.overlays import named_overlay
from graindex.core import lettering
from graindex.core.lettering import TextLine


@pytest.fixture
def fonts(monkeypatch, tmp_path):
    """The folder of the only installed fonts. It starts empty."""
    monkeypatch.setattr(
        font_manager, "findSystemFonts", lambda: list(map(str, tmp_path.glob("*.ttf")))
    )
    caches = lettering._glyph, lettering._installed_fonts
    for cache in caches:
        cache.cache_clear()
    yield tmp_path
    for cache in caches:
        cache.cache_clear()


def make_font(path, characters, height):
    """A font that draws each character as a bar, one em wide and `height` thousandths high."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (0, height), (1000, height), (1000, 0):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "bar"])
    font.setupCharacterMap(dict.fromkeys(map(ord, characters), "bar"))
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "bar": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "bar": (1000, 0)})
    font.setupHorizontalHeader(ascent=1000, descent=0)
    font.setupNameTable({"familyName": path.stem, "styleName": "Regular"})
    font.save(path)


def drawn(text, **options):
    image = Image.new("L", (400, 40))
    TextLine(text, 20, **options).draw(ImageDraw.Draw(image), 0, 30, "white")
    return np.asarray(image)


def in_dejavu(text):
    image = Image.new("L", (400, 40))
    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 20)
    ImageDraw.Draw(image).text((0, 30), text, "white", font, "ls")
    return np.asarray(image)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Łódź Берёза", "Łódź Берёза"),
        ("cafe\u0301", "café"),
        ("a木目", r"a\u6728\u76ee"),
        ("a\nb\udcff", r"a\nb\udcff"),
    ],
)
def test_without_installed_fonts_nothing_is_a_box(fonts, text, shown):
    assert np.array_equal(drawn(text), in_dejavu(shown))


def test_a_missing_glyph_comes_from_an_installed_font_that_really_has_it(fonts):
    (fonts / "a damaged.ttf").write_bytes(b"not a font")
    make_font(fonts / "a last resort.ttf", "木\u0378", height=900)
    make_font(fonts / "another script.ttf", "대", height=700)
    make_font(fonts / "日本語.ttf", "木Ł", height=500)
    pixels = drawn("木Ł")
    assert pixels[20:30, :20].min() == 255
    assert not pixels[:20, :19].any()
    assert np.array_equal(pixels[:, 20:], in_dejavu("Ł")[:, :-20])


def test_a_long_line_is_cut_to_its_width(fonts):
    assert np.array_equal(drawn("m" * 5000, max_width=100), in_dejavu("mmmm…"))


def test_an_overlay_tells_names_apart_in_any_script(fonts):
    picture, labels = load(np.zeros((300, 300), np.uint8)), np.ones((300, 300), int)
    names = "Ł", "ź", "Ж", "Я", "木", "目"
    assert len({named_overlay(picture, labels, [name]).tobytes() for name in names}) == len(names)
