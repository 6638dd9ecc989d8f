import csv
import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from graindex import Filter
from graindex.data.demo import material_view
from tests.ui.driving import (
    IDLE,
    MARKUP,
    choose,
    click,
    download,
    expect_tiles,
    open_page,
    parameters,
    png,
    press,
    token,
)


def test_a_search_is_refined_restored_and_exported(page, visit, shown, textures, switch_on):
    visit(f"/?image={token(shown, 'marble/0.png')}")
    first = shown.search(textures / "marble/0.png", 48)
    expect_tiles(page, first)
    page.locator(".picture").nth(20).click()
    query = first[20].entry
    expect_tiles(page, shown.search(query, 48))
    page.go_back()
    expect_tiles(page, first)
    page.go_forward()
    expect_tiles(page, shown.search(query, 48))

    frame = page.locator("main.box").bounding_box()
    page.mouse.move(frame["x"] + frame["width"] * 0.75, frame["y"] + frame["height"] * 0.25)
    page.mouse.down()
    page.mouse.move(frame["x"] + frame["width"] * 0.25, frame["y"] + frame["height"] + 30, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile("box="))
    box = tuple(map(int, parameters(page)["box"][0].split(",")))
    assert box == pytest.approx((40, 40, 80, 120), abs=1)
    expect_tiles(page, found := shown.search(query, 48, box=box))

    press(page, 12, "More like this")
    liked = [query, found[12]]
    expect_tiles(page, found := shown.search(liked, 48, box=box))
    press(page, 9, "Less like this")
    options = {"box": box, "unlike": found[9]}
    expect_tiles(page, shown.search(liked, 48, **options))
    switch_on("Same direction", "direction")
    expect_tiles(page, shown.search(liked, 48, direction=True, **options))
    page.get_by_role("slider").press("ArrowRight")
    expect_tiles(page, found := shown.search(liked, 48, direction=True, colour=0.2, **options))

    page.reload()
    expect_tiles(page, found)
    open_page(page, "Browse")
    expect_tiles(page, shown.entries())
    open_page(page, "Search")
    expect_tiles(page, found)

    press(page, 2, "Copy path")
    assert page.evaluate("navigator.clipboard.readText()") == str(found[2].path)
    click(page, "Export")
    paths = [str(match.path) for match in found]
    rows = csv.DictReader(io.StringIO(download(page, "CSV").decode("utf-8-sig")))
    assert [row["path"] for row in rows] == paths
    assert [one["path"] for one in json.loads(download(page, "JSON"))] == paths
    assert Image.open(io.BytesIO(download(page, "Contact sheet"))).format == "PNG"


def test_words_search_alone_and_steer_an_example(page, visit, shown):
    def enter(label, text):
        page.wait_for_selector(IDLE)
        page.get_by_role("textbox", name=label).fill(text)
        page.keyboard.press("Enter")

    visit("/")
    enter("Find textures by describing them", "red brick")
    expect_tiles(page, found := shown.search(text="red brick", k=48))
    expect(page.locator("figcaption").first).to_contain_text(f"{found[0].score:.2f}")
    page.locator(".picture").first.click()
    expect_tiles(page, shown.search(found[0], 48))
    enter("Like this, but", "blue")
    expect_tiles(page, shown.search(found[0], 48, text="blue"))
    page.get_by_text("Filters", exact=True).click()
    enter("Name or label", "KNIT")
    expect_tiles(page, shown.search(found[0], 48, text="blue", where=Filter(labels=["knit"])))
    page.get_by_text("Filters", exact=True).click()

    visit("/?from=knit")
    expect_tiles(page, shown.shuffled(Filter(labels=["knit"])))
    page.locator("input[type=file]").set_input_files(png("red.png", np.uint8([[[255, 0, 0]]])))
    expect(page.get_by_text("holds no texture")).to_be_visible()


def test_an_upload_is_ranked_two_ways_and_explained(page, visit, shown, switch_on):
    visit("/?from=planks")
    expect_tiles(page, shown.shuffled(Filter(labels=["planks"])))
    bad = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": b"no pixels"}
    page.locator("input[type=file]").set_input_files(bad)
    expect(page.get_by_text(f"{MARKUP}.png: ")).to_be_visible()
    pixels = material_view("planks", seed=30, side=160)
    page.locator("input[type=file]").set_input_files(png("mine.png", pixels))
    expect_tiles(page, shown.search(pixels, 48))

    page.get_by_text("Descriptor and metric").click()
    switch_on("Compare", "compare")
    choose(page, "Second descriptor", "Textons")
    expect_tiles(page, shown.search(pixels, 48, "texton"), "results2")
    choose(page, "Second metric", "Chi-squared")
    expect_tiles(page, shown.search(pixels, 48, "texton", "chi2"), "results2")
    expect_tiles(page, shown.search(pixels, 48), "results")

    press(page, 1, "Why this match")
    expect(page.get_by_text("Number 2, at a distance of")).to_be_visible()
    views = {"Spectral histograms": 4, "Spin images": 10, "Colour": 1, "Textons": 3}
    for view, pictures in views.items():
        page.get_by_role("radio", name=view).click()
        expect(page.locator("[data-testid=stImage] img")).to_have_count(pictures)
