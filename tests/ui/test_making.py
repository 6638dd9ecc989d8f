"""Synthesis from the command line and from the app."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import graindex
from graindex.data.demo import material_view
from graindex.ui.app.workspace import Subject
from graindex.ui.cli import main


def test_the_commands_write_what_the_functions_give(tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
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
    }.items():
        remarks = "".join(f"{remark}\n" for remark in expected.remarks)
        assert run(f"{line} -o größer.png") == (0, "größer.png\n", remarks)
        np.testing.assert_array_equal(Image.open("größer.png"), expected.pixels, strict=True)

    _, out, err = run("synthesize knit.png -o a.tif --method gibbs --size 32 --sweeps 2 --json")
    assert f"sweep 2: histogram error {json.loads(out)['errors'][1]:.4f}" in err
    for line, cause in {
        "fill knit.png --mask hole.png -o hole.png": "is one of the inputs",
        "synthesize knit.png -o a.jpg": "would lose depth",
        "synthesize knit.png -o a.png --size large": "whole pixels",
    }.items():
        code, _, err = run(line)
        assert code != 0
        assert cause in err


def test_a_materials_folder_becomes_a_tile_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Oak").mkdir()
    colour = Image.fromarray(material_view("cork", side=128))
    colour.save("Oak/Oak_1K_Color.png")
    colour.convert("L").save("Oak/Oak_1K_Displacement.png")
    for folder, status in ("Oak", 0), (".", 1):
        with pytest.raises(SystemExit, match=str(status)):
            main(["synthesize", folder, "-o", "new/Floor_Color.png", "--size", "1Kx200"])
    made = {path.name: Image.open(path).size for path in (tmp_path / "new").iterdir()}
    assert made == {"Floor_Color.png": (1024, 200), "Floor_Displacement.png": (1024, 200)}


def test_a_result_leads_to_a_tile_a_mended_copy_and_the_descriptors_view(
    page, serving, library, switch_on
):
    def press(name):
        page.get_by_role("button", name=name).last.click()

    def made():
        page.wait_for_selector("[data-testid=stApp][data-test-script-state=notRunning]")
        page.get_by_role("button", name="Make", exact=True).click()
        with page.expect_download() as started:
            press("Download")
        return np.asarray(Image.open(io.BytesIO(started.value.path().read_bytes())))

    entry = library.entries()[0]
    with serving(library.folder) as url:
        page.goto(f"{url}/detail?image={Subject.of(entry).token}")
        press("Enlarge, tile or fill")
        switch_on("Tileable", "tileable")
        page.get_by_role("spinbutton", name="Width").fill("256")
        page.keyboard.press("Enter")
        page.wait_for_url("**width=256*")
        assert (made() == graindex.synthesize(entry, 256, tileable=True).pixels).all()
        switch_on("Flatten", "flatten")
        switch_on("Keep light", "keep-light")
        flat = graindex.synthesize(entry, 256, tileable=True, flatten=True, even_light=False)
        assert (made() == flat.pixels).all()
        expect(page.get_by_text(flat.remarks[0])).to_be_visible()

        page.get_by_text("Fill or extend").click()
        # Until the rerun ends, the last view's elements are still there and the canvas may move.
        page.wait_for_selector("[data-testid=stApp][data-test-script-state=notRunning] main.brush")
        page.locator("main.brush").click()
        expect(page.get_by_role("button", name="Undo")).to_be_enabled()
        changed = np.argwhere((made() != np.asarray(Image.open(entry.path))).any(axis=2))
        assert len(changed) > 50
        assert np.abs(changed - 80).max() < 12

        page.get_by_text("Paint a picture").click()
        page.locator("input[type=file]").set_input_files(library.entries()[-1].path)
        page.get_by_text("Strength").wait_for()
        assert (made() == graindex.transfer(library.entries()[-1], entry).pixels).all()

        page.get_by_text("What the descriptor sees").click()
        press("Draw")
        expect(page.get_by_text("Same principal components")).to_be_visible(timeout=90_000)
