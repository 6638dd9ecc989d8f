import re

from playwright.sync_api import expect

from tests.ui.driving import MARKUP, click, open_page, press, token


def test_details_show_maps_and_duplicates(page, visit, shown):
    visit(f"/detail?image={token(shown, 'brick/0.png')}")
    expect(page.locator("main[role=img]")).to_have_css("background-image", re.compile("/preview/"))
    expect(page.locator(".name")).to_have_text(["turned.jpg"])
    visit(f"/detail?image={token(shown, 'Wall_Color.png')}")
    expect(page.get_by_text("Wall_Roughness.png")).to_be_visible()
    expect(page.locator("img.map").last).to_have_js_property("naturalWidth", 160)


def test_an_offline_file_with_markup_in_its_name_shows_as_typed(page, visit, shown):
    visit(f"/detail?image={token(shown, MARKUP + '.png')}")
    expect(page.get_by_text(f"{MARKUP}.png", exact=True)).to_be_visible()
    expect(page.get_by_text(f"{MARKUP} · 160 × 160")).to_be_visible()
    expect(page.get_by_text("The file is offline")).to_be_visible()
    click(page, "Find similar")
    expect(page.locator(".name").first).to_have_text(f"{MARKUP}.png")
    expect(page.locator(".note").first).to_have_text(MARKUP)
    press(page, 1, "Why this match")
    expect(page.get_by_text(f"{MARKUP}.png is offline")).to_be_visible()
    open_page(page, "Collection")
    expect(page.get_by_text("Offline", exact=True).first).to_be_visible()
    expect(page.get_by_test_id("stDataFrame")).to_contain_text("broken.png")
