import re

from playwright.sync_api import expect

from graindex import Filter
from tests.ui.driving import choose, expect_tiles, open_page, press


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
    shown.set_label(denim[2].path, None)

    open_page(page, "Collection", "Tidy up")
    page.get_by_role("radio", name="Likely mislabels").click()
    doubted = page.locator("figure", has_text="marble → denim")
    doubted.hover()
    doubted.get_by_label("Accept suggestion").click()
    expect(page.get_by_text("Labelled 1 image")).to_be_visible()
    assert shown.entry(denim[1].path).label == "denim"
    page.get_by_role("radio", name="Duplicates").click()
    expect_tiles(page, shown.duplicates()[0])

    visit("/browse?view=map")
    expect(page.locator(".map .picture")).to_have_count(len(shown))
    page.get_by_role("radio", name="Groups").click()
    page.get_by_role("button").filter(has_text=re.compile("[0-9] image")).nth(1).click()
    expect_tiles(page, shown.groups()[1])
