"""Synthesis from the command line and from the app."""

import base64
import io
import json
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import graindex
from graindex.data.demo import material_view
from graindex.ui.app.workspace import Subject
from tests.ui.driving import IDLE, click, open_page, parameters, settle


def test_the_commands_write_what_the_functions_give(run, monkeypatch):
    monkeypatch.setattr("graindex.synthesis.gibbs._ROUNDS", (5,))
    sample = material_view("knit", side=64)[..., 0].astype(np.uint16) * 255
    hole = np.pad(np.ones((16, 16), bool), 24)
    Image.fromarray(sample).save("knit.png")
    Image.fromarray(hole).save("hole.png")
    for line, expected in {
        "synthesize knit.png --size 90x50 --tileable --seed 3": graindex.synthesize(
            sample, (90, 50), tileable=True, seed=3
        ),
        "synthesize knit.png --corners 9,5,55,5,62,60,2,60 --keep-light": graindex.synthesize(
            sample, corners=[(9, 5), (55, 5), (62, 60), (2, 60)], even_light=False
        ),
        "fill knit.png --mask hole.png --extend 0,4,8,0": graindex.fill(
            sample, hole, extend=(0, 4, 8, 0)
        ),
        "transfer hole.png knit.png --strength 0.9": graindex.transfer(hole, sample, strength=0.9),
        "synthesize knit.png --variation 0.4 --size 90x50": graindex.synthesize(
            sample, (90, 50), variation=0.4
        ),
        "blend knit.png hole.png --box 20,20,30,30 --at 5,9 --strength 0.3": graindex.blend(
            sample, hole, (5, 9), box=(20, 20, 30, 30), strength=0.3
        ),
    }.items():
        remarks = "".join(f"{remark}\n" for remark in expected.remarks)
        assert run(*line.split(), "-o", "größer.png") == (0, "größer.png\n", remarks)
        np.testing.assert_array_equal(Image.open("größer.png"), expected.pixels, strict=True)

    line = "synthesize knit.png -o a.tif --method gibbs --size 32 --sweeps 2 --json"
    _, out, err = run(*line.split())
    assert f"sweep 2: histogram error {json.loads(out)['errors'][1]:.4f}" in err
    for line, cause in {
        "fill knit.png --mask hole.png -o hole.png": "is one of the inputs",
        "synthesize knit.png -o a.jpg": "would lose depth",
        "synthesize knit.png -o a.png --size large": "whole pixels",
        "blend knit.png hole.png -o a.png --at 5": "as X,Y",
        "transfer knit.png knit.png -o a.png --method gram --steps 0": "steps must be",
    }.items():
        code, _, err = run(*line.split())
        assert code != 0
        assert cause in err


def test_a_materials_folder_becomes_a_tile_in_a_new_folder(tmp_path, run):
    (tmp_path / "Oak").mkdir()
    colour = Image.fromarray(material_view("cork", side=128))
    colour.save("Oak/Oak_1K_Color.png")
    colour.convert("L").save("Oak/Oak_1K_Displacement.png")
    for folder, status in ("Oak", 0), (".", 1):
        done = run("synthesize", folder, "-o", "new/Floor_Color.png", "--size", "1Kx200")
        assert done.code == status
    made = {path.name: Image.open(path).size for path in (tmp_path / "new").iterdir()}
    assert made == {"Floor_Color.png": (1024, 200), "Floor_Displacement.png": (1024, 200)}


def made(page):
    """Press Make, and download the result once it is current."""
    settle(page)
    page.get_by_role("button", name="Make", exact=True).click()
    return downloaded(page)


def downloaded(page):
    with page.expect_download() as started:
        page.get_by_role("button", name=re.compile("Download$")).click()
    return np.asarray(Image.open(io.BytesIO(started.value.path().read_bytes())))


def enter(page, label, value):
    settle(page)
    page.get_by_role("spinbutton", name=label).fill(value)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda _: parameters(page).get(label.lower(), [""]) == [value])


def test_a_texture_stays_until_the_next_and_says_when_it_is_out_of_date(
    page, visit, library, switch_on
):
    entry = library.entries()[0]
    stale = page.get_by_role("button", name="Download (out of date)")
    visit(f"/detail?image={Subject.of(entry).token}")
    click(page, "Enlarge, tile or fill")
    switch_on("Tileable", "tileable")
    enter(page, "Width", "256")
    tile = graindex.synthesize(entry, 256, tileable=True).pixels
    assert (made(page) == tile).all()
    page.get_by_role("radio", name="1:1").click()
    style = page.get_by_label("At its actual size").get_attribute("style")
    shown = Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^)]+)", style)[1])))
    assert (np.asarray(shown) == np.roll(tile, 128, (0, 1))).all()
    address = page.url
    page.get_by_test_id("stNumberInput").filter(has_text="Seed").locator("button").last.click()
    page.wait_for_url("**seed=1*")
    expect(stale).to_be_visible()
    page.go_back()
    expect(stale).to_have_count(0)

    other = page.context.new_page()
    other.goto(address.replace("width=256", "width=64"))
    assert made(other).shape == (64, 64, 3)
    other.close()

    enter(page, "Width", "")
    expect(page.get_by_text("With no size")).to_be_visible()
    with page.expect_download() as started:
        stale.click()
    assert started.value.suggested_filename == "0-tile-out-of-date.png"

    visit(f"/synthesize?image={Subject.of(entry).token}&method=gibbs&width=512")  # Takes minutes.
    expect(page.get_by_text("With one side given")).to_be_visible()
    page.get_by_role("button", name="Make", exact=True).click()
    expect(page.get_by_text("Making the texture")).to_be_visible()
    open_page(page, "Browse")
    page.wait_for_url("**/browse*")
    page.go_back()
    page.reload()
    expect(stale).to_be_visible()
    click(page, "Cancel")
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_have_count(0)
    visit(address[address.index("/synthesize") :])
    assert (downloaded(page) == tile).all()


def test_another_image_does_not_show_the_last_ones_result(page, visit, library):
    first, second = (Subject.of(entry).token for entry in library.entries()[:2])
    for view, button, result in ("enlarge", "Make", "Download"), ("sees", "Draw", "Same spectral"):
        visit(f"/synthesize?image={first}&view={view}")
        settle(page)
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.get_by_text(result).first).to_be_visible(timeout=90_000)
        visit(f"/synthesize?image={second}&view={view}")
        expect(page.get_by_role("button", name=button, exact=True)).to_be_visible()
        settle(page)
        expect(page.get_by_text(result)).to_have_count(0)


def test_mending_painting_and_the_descriptors_view(page, visit, library):
    entry, picture = library.entries()[0], library.entries()[-1]
    visit(f"/synthesize?image={Subject.of(entry).token}&view=fill")
    page.wait_for_selector(f"{IDLE} main.brush")
    page.locator("main.brush").click()
    expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    changed = np.argwhere((made(page) != np.asarray(Image.open(entry.path))).any(axis=2))
    assert len(changed) > 50
    assert np.abs(changed - 80).max() < 12
    for x in (20, 40, 60):  # Faster than the app answers.
        page.locator("main.brush").click(position={"x": x, "y": 20})
    expect(page.get_by_role("button", name="Download (out of date)")).to_be_visible()
    settle(page)
    page.reload()
    expect(page.locator(".stroke")).to_have_count(4)

    page.get_by_text("Paint a picture").click()
    page.locator("input[type=file]").set_input_files(picture.path)
    page.get_by_text("Strength").wait_for()
    assert (made(page) == graindex.transfer(picture, entry).pixels).all()

    page.get_by_text("Vary or reshape").click()
    enter(page, "Width", "240")
    assert (made(page) == graindex.synthesize(entry, (240, 160), variation=0.5).pixels).all()

    visit(f"/synthesize?image={Subject.of(entry).token}&view=blend&box=0,0,40,40")
    page.wait_for_selector(f"{IDLE} main.click")
    page.locator("main.click").click()
    page.wait_for_url(lambda _: "at" in parameters(page))
    at = tuple(int(middle) - 20 for middle in parameters(page)["at"][0].split(","))
    assert (made(page) == graindex.blend(entry, entry, at, box=(0, 0, 40, 40)).pixels).all()

    page.get_by_text("What the descriptor sees").click()
    click(page, "Draw")
    expect(page.get_by_text("Same principal components")).to_be_visible(timeout=90_000)
