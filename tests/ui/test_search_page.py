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
from graindex.ui.app.workspace import Subject
from tests.ui.driving import (
    MARKUP,
    choose,
    click,
    download,
    enter,
    expect_tiles,
    open_page,
    parameters,
    png,
    press,
    settle,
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


HAND_OVER = """([kind, name, bytes]) => {
  const files = new DataTransfer();
  files.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
  const options = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
  const Kind = kind === "paste" ? ClipboardEvent : DragEvent;
  document.activeElement.dispatchEvent(new Kind(kind, options));
}"""


def test_one_box_takes_words_a_pasted_or_dropped_image_or_both(page, visit, shown):
    def hand_over(kind, pixels):
        page.evaluate(HAND_OVER, [kind, "mine.png", list(png("", pixels)["buffer"])])

    visit("/?from=knit")
    expect_tiles(page, shown.shuffled(Filter(labels=["knit"])))
    enter(page, "Search", "red brick")
    expect_tiles(page, found := shown.search(text="red brick", k=48))
    expect(page.locator("figcaption").first).to_contain_text(f"{found[0].score:.2f}")

    settle(page)  # A run that is still under way would reset the field.
    page.get_by_role("textbox", name="Search").fill("blue")
    hand_over("paste", pixels := material_view("marble", seed=33, side=96))
    expect_tiles(page, shown.search(pixels, 48, text="blue"))
    click(page, "Remove the image")
    expect_tiles(page, found := shown.search(text="blue", k=48))
    enter(page, "Name or label", "KNIT")
    expect_tiles(page, found := shown.search(text="blue", k=48, where=Filter(words="knit")))
    page.locator(".picture").first.click()
    expect_tiles(page, shown.search(found[0], 48, where=Filter(words="knit")))
    page.get_by_text("Filters", exact=True).click()

    settle(page)
    hand_over("drop", np.uint8([[[255, 0, 0]]]))
    expect(page.get_by_text("holds no texture")).to_be_visible()


def test_a_control_that_does_not_apply_is_off_and_says_why(page, visit, shown):
    entry = shown.entries(Filter(labels=["knit"]))[0]
    visit(f"/?image={Subject.of(entry).token}&by=spin&direction=True")
    expect_tiles(page, shown.search(entry, 48, "spin"))
    expect(page.get_by_role("switch", name="Same direction")).to_be_disabled()
    expect(page.get_by_text("cannot be adjusted")).to_be_visible()

    visit("/?from=knit")
    expect_tiles(page, shown.shuffled(Filter(labels=["knit"])))
    grey = material_view("knit", seed=34, side=96)[..., 1]
    page.locator("input[type=file]").set_input_files(png("grey.png", grey))
    expect(page.get_by_text("The image is grey")).to_be_visible()
    expect(page.get_by_role("slider")).to_be_disabled()
    expect(page.get_by_role("switch", name="Same direction")).to_be_enabled()


def test_an_upload_is_ranked_two_ways_and_explained(page, visit, shown, switch_on):
    visit("/?from=planks")
    expect_tiles(page, shown.shuffled(Filter(labels=["planks"])))
    bad = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": b"no pixels"}
    page.locator("input[type=file]").set_input_files(bad)
    expect(page.get_by_text(f"{MARKUP}.png: ")).to_be_visible()
    pixels = material_view("planks", seed=30, side=160)
    page.locator("input[type=file]").set_input_files(png("mine.png", pixels))
    expect_tiles(page, shown.search(pixels, 48))

    if not page.get_by_text("Compare", exact=True).is_visible():
        page.get_by_text("Descriptor and metric").click()
    switch_on("Compare", "compare")
    choose(page, "Second descriptor", "Textons")
    expect_tiles(page, shown.search(pixels, 48, "texton"), "results2")
    choose(page, "Second metric", "Chi-squared")
    expect_tiles(page, shown.search(pixels, 48, "texton", "chi2"), "results2")
    expect_tiles(page, shown.search(pixels, 48), "results")

    press(page, 1, "Why this match")
    expect(
        page.get_by_text(f"Number 2, with a score of {shown.search(pixels, 48)[1].score:.2f}")
    ).to_be_visible()
    views = {"Spectral histograms": 4, "Spin images": 10, "Colour": 1, "Textons": 3}
    for view, pictures in views.items():
        page.get_by_role("radio", name=view).click()
        expect(page.locator("[data-testid=stImage] img")).to_have_count(pictures)
