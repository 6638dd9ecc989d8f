"""A user's descriptor has its title and its drawing in "Why this match"."""

import pytest
from playwright.sync_api import expect

from graindex import Collection
from graindex.ui.app.workspace import Subject

TITLES = {"colour": "Colour", "tint": "My tint"}
DRAWN = """
import numpy as np
from graindex import *

def mean(picture):
    return picture.rgb.mean(axis=(0, 1))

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


@pytest.fixture(scope="module")
def shown(textures, tmp_path_factory):
    home = tmp_path_factory.mktemp("why")
    (home / "tint.py").write_text(DRAWN)
    collection = Collection(home / "collection")
    collection.index(textures / "knit", ["colour", home / "tint.py"], workers=1)
    return collection


@pytest.fixture(scope="module")
def app(serving, shown):
    with serving(shown.folder) as url:
        yield url


def test_a_users_descriptor_gets_a_tab_with_every_kind_of_panel(page, visit, shown):
    query, result = (Subject.of(entry).token for entry in shown.entries()[:2])
    visit(f"/why?image={query}&result={result}")
    parts = next(m for m in shown.search(shown.entries()[0]) if m.entry == shown.entries()[1])
    largest_first = sorted(TITLES, key=parts.contributions.get, reverse=True)
    expect(page.get_by_role("radio")).to_have_text([TITLES[name] for name in largest_first])
    expect(page.get_by_role("radio").first).to_be_checked()
    page.get_by_role("radio", name="My tint").click()
    expect(page.get_by_text("Mean colours.")).to_be_visible()
    images = page.locator("[data-testid=stImage] img")
    expect(images).to_have_count(6)
    images.evaluate_all("images => Promise.all(images.map(image => image.decode()))")
