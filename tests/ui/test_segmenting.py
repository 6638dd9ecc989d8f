import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from graindex import segment
from graindex.data.demo import material_view
from tests.ui.driving import choose_paint, png, settle


@pytest.fixture
def photograph(tmp_path):
    halves = [material_view(label, seed=30, side=200) for label in ("denim", "terrazzo")]
    Image.fromarray(np.hstack(halves)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_the_command_writes_labels_and_overlay_but_never_over_its_input(photograph, run):
    code, out, _ = run("segment", "photo.png", "-o", "labels.png", "--regions", "2", "--json")
    assert code == 0
    assert [round(one["share"], 1) for one in json.loads(out)["regions"]] == [0.5, 0.5]
    assert (np.asarray(Image.open("labels.png")) == segment(photograph, regions=2).labels).all()
    assert Image.open("labels-overlay.jpg").size == (400, 200)

    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, message in [
        (["-o", "photo.png"], "one of the inputs"),
        (["-o", "labels.png", "--marks", "labels.png"], "one of the inputs"),
        (["-o", "a.png", "--overlay", "a.png"], "a name of its own"),
        (["-o", "a.jpg"], "must end in .png"),
    ]:
        code, _, err = run("segment", "photo.png", *arguments)
        assert (code, message in err) == (1, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_command_refuses_a_file_of_several_pages(photograph, run):
    image = Image.open(photograph)
    image.save("stack.tif", save_all=True, append_images=[image.rotate(180)])
    code, _, err = run("segment", "stack.tif", "-o", "labels.png")
    assert (code, "has 2 pages" in err, Path("labels.png").exists()) == (1, True, False)


def test_a_click_searches_with_a_segment_and_marks_redraw_it(page, visit, photograph):
    canvas = page.get_by_role("img", name="photo.png")

    def click(share):
        settle(page)
        frame = canvas.bounding_box()
        canvas.click(position={"x": share * frame["width"], "y": frame["height"] / 2})

    visit("/segment")
    page.locator("input[type=file]").set_input_files(photograph)
    expect(page.get_by_text("2 regions.")).to_be_visible()
    best = page.locator(".st-key-region-results figcaption").first
    for share, label in ((0.25, "denim"), (0.75, "terrazzo")):
        click(share)
        expect(best).to_contain_text(label)

    page.get_by_text("Paint marks").click()
    for number, (share, region) in enumerate([(0.25, "■ 3"), (0.75, "■ 5")], 1):
        choose_paint(page, region)
        click(share)
        expect(page.locator(".stroke")).to_have_count(number)
    page.get_by_text("Click to search").click()
    page.wait_for_url(lambda url: "tool=" not in url)
    page.reload()
    expect(page.get_by_text("Closest to region 5")).to_be_visible()

    visit("/segment?regions=3")
    page.locator("input[type=file]").set_input_files(png("flat.png", np.zeros((64, 64), np.uint8)))
    expect(page.get_by_text(re.compile(r"^flat\.png.* one flat"))).to_be_visible()
    expect(page.get_by_role("img", name="flat.png")).to_be_visible()
    expect(page.locator("main.click image")).to_have_count(0)
