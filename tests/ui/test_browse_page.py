import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from graindex import Collection, Filter
from graindex.data.demo import material_view
from tests.ui.driving import (
    choose,
    click,
    enter,
    expect_tiles,
    expect_told,
    move,
    open_page,
    press,
    token,
)


def test_browsing_and_labelling(page, visit, shown, textures):
    visit("/browse?order=-regularity")
    expect_tiles(page, shown.sorted_by("regularity", descending=False))
    choose(page, "Folder", textures.name)
    page.wait_for_url(re.compile("folder="))
    choose(page, "Folder", "denim")
    denim = list(shown.sorted_by("regularity", Filter(labels=["denim"]), descending=False))
    expect_tiles(page, denim)

    press(page, 1, "Select")
    page.locator(".picture").nth(2).click(modifiers=["Shift"])
    page.locator(".bar input").press_sequentially("marble")
    page.locator(".bar input").press("Enter")
    expect(page.get_by_text("Labelled 2 images as marble")).to_be_visible()
    assert [shown.entry(one.path).label for one in denim[:4]] == ["denim", *["marble"] * 2, "denim"]
    click(page, "Undo")
    expect_told(page, "Undone for 2 images")
    assert [shown.entry(one.path).label for one in denim[:4]] == ["denim"] * 4

    visit("/browse?view=map")
    expect(page.locator(".map .picture")).to_have_count(len(shown))
    page.get_by_role("radio", name="Groups").click()
    page.get_by_role("button").filter(has_text=re.compile("[0-9] image")).nth(1).click()
    expect_tiles(page, shown.groups()[1])


def test_copies_are_counted_a_selection_spans_pages_and_a_typo_is_corrected(
    page, serving, tmp_path
):
    (folder := tmp_path / "images").mkdir()
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(0, 255, (64, 16, 16, 3), "u1")
    ):
        Image.fromarray(pixels).save(folder / f"{number:02}.png")
    shutil.copy(folder / "00.png", folder / "copy.png")
    collection = Collection(tmp_path / "collection")
    collection.index(folder, "colour", workers=1)
    files = collection.shuffled().with_copies()
    with serving(collection.folder) as url:
        page.goto(f"{url}/browse?order=shuffled")
        expect(page.get_by_text("65 images.")).to_be_visible()
        expect_tiles(page, files[:60])
        press(page, 0, "Select")
        click(page, "Next page")
        expect_tiles(page, files[60:])
        click(page, "Select these 5")
        expect(page.get_by_text("6 selected, 1 not on this page")).to_be_visible()
        page.locator(".bar input").fill("kept")
        page.keyboard.press("Enter")
        expect_told(page, "Labelled 6 images as kept")
        assert set(collection.entries(Filter(labels=["kept"]))) == {files[0], *files[60:]}

        groups = collection.groups(4, Filter(labels=[None]))
        members = list(groups[0].with_copies())
        move(page, "/browse?view=groups&groups=4&label=&part=1")
        for label in "nosie", "noise":
            expect_tiles(page, members)
            enter(page, "Label for all", label)
            click(page, f"Label all {len(members)}")
            expect_told(page, f"images as {label}")
        assert collection.info().labels == {"kept": 6, "noise": len(members)}

        open_page(page, "Collection")
        page.get_by_text("Recent label edits").click()
        page.get_by_role("button", name="Undo").last.click()
        expect_told(page, "Undone for 6 images")
        assert collection.info().labels == {"noise": len(members)}


def test_a_wide_thumbnail_shows_the_part_that_matched(page, serving, tmp_path):
    parts = [material_view(one, side=512) for one in ("brick", "knit", "marble", "denim")]
    (folder := tmp_path / "images").mkdir()
    Image.fromarray(np.hstack(parts)).save(folder / "wide.png")
    Image.fromarray(parts[-1][100:400, 100:400]).save(folder / "part.png")
    collection = Collection(tmp_path / "collection")
    collection.index(folder, "texton,colour", workers=1)
    box = collection.search(folder / "part.png")[1].box
    assert box.x > 1280  # Beyond the middle square.
    with serving(collection.folder) as url:
        page.goto(f"{url}/?image={token(collection, 'part.png')}")
        tile = page.locator("figure:has(.outline)")
        frame, image = (tile.locator(one).bounding_box() for one in (".frame", "img"))
        outline = tile.locator(".outline path").evaluate("path => path.getBoundingClientRect()")
    assert frame["x"] - 1 <= outline["left"] < outline["right"] <= frame["x"] + frame["width"] + 1
    assert outline["left"] == pytest.approx(image["x"] + box.x / 2048 * image["width"], abs=1.5)
