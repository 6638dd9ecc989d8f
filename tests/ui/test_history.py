"""Back, reload and the menu give every page as it was left."""

import re

from playwright.sync_api import expect

from graindex import Collection
from graindex.data.demo import material_view
from graindex.ui.app.main import PAGES
from tests.ui.driving import click, expect_tiles, open_page, png, press, scrolled, settle, token


def entries(page):
    """The addresses in the tab's history, up to the current one."""
    listed = page.context.new_cdp_session(page).send("Page.getNavigationHistory")
    return [entry["url"] for entry in listed["entries"][: listed["currentIndex"] + 1]]


def expect_scrolled(page, position):
    expect(page.locator(".stMain")).to_have_js_property("scrollTop", position)


def test_a_search_comes_back_from_details_why_and_a_reload(page, visit, shown, textures):
    visit(f"/?image={token(shown, 'marble/0.png')}")
    expect_tiles(page, found := shown.search(textures / "marble/0.png", 48))
    search = page.url
    for button, sign in ("Details", "pixels"), *[("Why this match", "Number 41")] * 2:
        page.locator("figure").nth(40).hover()
        position = scrolled(page)
        press(page, 40, button)
        expect(page.get_by_text(sign).first).to_be_visible()
        assert entries(page)[-2:] == [search, page.url]
        expect_scrolled(page, 0)
        page.go_back()
        expect_tiles(page, found)
        expect_scrolled(page, position)
    assert position > 200

    page.go_forward()
    click(page, "Details of the result")
    expect(page).to_have_url(re.compile("/detail"))
    page.reload()
    open_page(page, "← Search")
    expect_tiles(page, found)
    expect_scrolled(page, position)

    page.locator(".picture").nth(40).click()
    expect_tiles(page, shown.search(found[40], 48))
    assert entries(page)[-2:] == [search, page.url]
    assert scrolled(page) < 100
    page.go_back()
    expect_tiles(page, found)
    expect_scrolled(page, position)


def test_each_page_is_one_step_from_the_details_and_the_menu_returns_to_it(page, visit, shown):
    image = token(shown, "knit/0.png")
    visit(f"/detail?image={image}")
    expect(page.get_by_role("navigation", name="Menu").get_by_role("link")).to_have_text(
        ["Search", "Classify", "Browse", "Analyse", "Synthesize", "Collection"]
    )
    details, left = page.url, {}
    for one in (one for one in PAGES if one.action):
        page.get_by_role("button", name=re.compile(f"{one.action}$")).click()
        expect(page).to_have_title(f"{one.title} · Graindex")
        assert entries(page)[-2:] == [details, page.url]
        assert image in page.url
        left[one] = page.url
        expect(page.locator("a[aria-current]").last).to_have_text(one.title)
        page.go_back()
        expect(page.get_by_role("navigation", name="Way back")).to_be_visible()
        settle(page)
    open_page(page, "Analyse", "Segment")
    expect(page).to_have_title("Segment · Graindex")
    settle(page)
    assert entries(page)[-3:] == [
        details,
        *(url for one, url in left.items() if one.name in ("photographs", "segment")),
    ]


def test_classify_keeps_its_batch(page, visit):
    visit("/classify")
    expect(page.get_by_text("Add one image or many")).to_be_visible()
    labels = ["denim", "marble"]
    files = [png(f"{one}.png", material_view(one, seed=32, side=160)) for one in labels]
    page.locator("input[type=file]").set_input_files(files)
    verdicts = page.locator("[class*=st-key-heading-]")
    expect(verdicts).to_have_text(labels)
    for come_back in page.go_back, lambda: open_page(page, "← Classify"):
        page.locator(".picture").first.click()
        expect(page.get_by_text("160 × 160 pixels")).to_be_visible()
        come_back()
        expect(verdicts).to_have_text(labels)


def test_a_label_that_is_set_while_the_app_restarts_is_kept(page, serving, textures, tmp_path):
    collection = Collection(tmp_path / "collection")
    collection.index(textures / "knit", "colour", workers=1)
    app = page.get_by_test_id("stApp")
    port = "--port", "8499"  # Below those that other tests' servers take while this one is down.
    with serving(collection.folder, *port) as url:
        page.goto(f"{url}/browse")
        expect_tiles(page, collection.entries())
        press(page, 0, "Select")
        page.locator(".bar input").fill("wool")
    expect(app).not_to_have_attribute("data-test-connection-state", "CONNECTED")
    page.locator(".bar").evaluate("bar => bar.requestSubmit()")
    with serving(collection.folder, *port):
        expect(page.get_by_text("Labelled 1 image as wool")).to_be_visible()
        for place in (1, 2, 3):
            press(page, place, "Select")
            page.locator(".bar input").press("Enter")
        expect(page.locator(".note", has_text="wool")).to_have_count(4)
    assert collection.label_counts()["wool"] == 4
