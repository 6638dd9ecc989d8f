"""A user's descriptor in the app: its drawing in "Why this match", and its failures."""

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from graindex import Collection
from graindex.data.demo import material_view
from graindex.ui.app.workspace import Subject
from tests.ui.driving import png

VIEWS = {label: material_view(label, side=64) for label in ("brick", "denim")}
TITLES = {"colour": "Colour", "tint": "My tint"}
DRAWN = """
import numpy as np
from graindex import *

def mean(picture):
    return picture.rgb.mean(axis=(0, 1)) + (0 if picture.rgb.any() else np.nan)

def draw(query, result):
    triangle = np.array([[[0.1, 0.1], [0.9, 0.1], [0.5, 0.9]]])
    flow = Flow.between(*(Signature(np.ones(3), mean(one)[:, None]) for one in (query, result)))
    pictures = [PixelMap(query.grey, "Luma"), Outlines(result, triangle)]
    ours, theirs = mean(query), mean(result)
    charts = [Bars(ours, theirs, "<R & B>"), Curves({"<": (ours, -theirs)})]
    named = Bars(ours, theirs, labels=["<red>", "green", "blue"])
    return Drawing("Mean colours.", [pictures, charts, [Ribbons(flow), named]])

DESCRIPTOR = Descriptor("tint", mean, Vector(3), title="My tint", explainer=Explainer(draw))
"""


def indexed(tmp_path, *beside):
    for label, pixels in VIEWS.items():
        (tmp_path / "images" / label).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "images" / label / "only.png")
    (tmp_path / "tint.py").write_text(DRAWN)
    shown = Collection(tmp_path / "collection")
    shown.index(tmp_path / "images", [*beside, tmp_path / "tint.py"], workers=1)
    return shown


def test_it_draws_every_kind_of_panel(page, serving, tmp_path):
    shown = indexed(tmp_path, "colour")
    query, result = (Subject.of(entry).token for entry in shown.entries()[:2])
    with serving(shown.folder) as url:
        page.goto(f"{url}/why?image={query}&result={result}")
        parts = next(m for m in shown.search(shown.entries()[0]) if m.entry == shown.entries()[1])
        largest_first = sorted(TITLES, key=parts.contributions.get, reverse=True)
        expect(page.get_by_role("radio")).to_have_text([TITLES[name] for name in largest_first])
        expect(page.get_by_role("radio").first).to_be_checked()
        page.get_by_role("radio", name="My tint").click()
        expect(page.get_by_text("Mean colours.")).to_be_visible()
        images = page.locator("[data-testid=stImage] img")
        expect(images).to_have_count(6)
        images.evaluate_all("images => Promise.all(images.map(image => image.decode()))")


def test_an_image_on_which_the_only_descriptor_fails_stops_no_batch(page, serving, tmp_path):
    with serving(indexed(tmp_path).folder) as url:
        page.goto(f"{url}/classify")
        expect(page.get_by_text("Add one image or many")).to_be_visible()
        batch = {"black": np.zeros((64, 64, 3), np.uint8), **VIEWS}
        files = [png(f"{name}.png", pixels) for name, pixels in batch.items()]
        page.locator("input[type=file]").set_input_files(files)
        expect(page.locator("[class*=st-key-heading-]")).to_have_text(list(VIEWS))
        expect(page.get_by_text("black.png: descriptor tint gave values")).to_be_visible()
