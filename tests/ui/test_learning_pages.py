"""The pages that learn from a few images: Inspect, and Paint regions."""

import csv
import io
import re
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import graindex
from graindex.data.demo import material_view
from tests.ui.driving import MARKUP, choose, choose_paint, click, download, drag, png, settle, sheet


def table(page, button):
    return list(csv.DictReader(download(page, button).decode("utf-8-sig").splitlines()))


def saved_model(page, folder):
    (folder / "model.npz").write_bytes(download(page, "Model"))
    return graindex.load_model(folder / "model.npz")


def test_a_batch_is_inspected_with_the_worst_first(page, visit, textures, tmp_path):
    fine, stained = (material_view("denim", seed=seed, side=160) for seed in (0, 1))
    stained[60:100, 30:70] = material_view("terrazzo", side=160)[:40, :40]
    files = [png("fine.png", fine), png("tiny.png", fine[:8, :8]), png("stained.png", stained)]
    files.append(sheet("broken.png", "not an image"))
    visit("/inspect")
    choose(page, "Good samples, by label", "denim")
    expect(page.get_by_text("Good samples: 8")).to_be_visible()
    page.locator(".st-key-batch-inspected input[type=file]").set_input_files(files)
    expect(page.get_by_text("1 of 2 defective")).to_be_visible()
    page.reload()
    expect(page.locator(".st-key-inspected-0")).to_contain_text("stained.png")
    expect(page.locator("[class*=st-key-problem-]")).to_contain_text(["broken.png", "tiny.png"])
    rows = table(page, "Table")
    assert [(row["path"], bool(row["error"])) for row in rows[-3:]] == [
        ("fine.png", False),
        ("tiny.png", True),
        ("broken.png", True),
    ]
    expected = graindex.learn_defects(textures / "denim").inspect(stained)
    assert float(rows[0]["score"]) == pytest.approx(expected.score, abs=1e-3)

    page.get_by_role("slider", name="Threshold").press("End")
    expect(page.get_by_text("0 of 2 defective")).to_be_visible()
    model = saved_model(page, tmp_path)
    assert (model.inspect(stained).defective, model.false_alarms) == (False, 1 / 9)
    maps = zipfile.ZipFile(io.BytesIO(download(page, "Heat maps")))
    assert maps.namelist() == ["stained-defects.jpg", "fine-defects.jpg"]

    opener = page.locator(".st-key-saved-defects input[type=file]")
    opener.set_input_files(sheet("notes.npz", "not a model"))
    expect(page.get_by_text(re.compile("^notes.npz: is not a model"))).to_be_visible()
    click(page, "Close")
    opener.set_input_files(tmp_path / "model.npz")
    expect(page.get_by_text(f"The model's threshold is {model.threshold:.2f}")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Model: model.npz")).to_be_visible()
    assert table(page, "Table")[0]["score"] == rows[0]["score"]


def test_regions_painted_on_one_image_are_measured_in_another(page, visit, tmp_path):
    first, second = (material_view("denim", seed=seed, side=128) for seed in (0, 1))
    first[:, 64:] = material_view("terrazzo", side=128)[:, 64:]
    second[:32] = material_view("terrazzo", seed=1, side=128)[:32]
    easel = page.locator("main.brush")
    visit("/regions")
    drop = page.locator(".st-key-batch-regions input[type=file]")
    drop.set_input_files([png("a.png", first), png("a.tif", second)])
    for label, left in (1, 0.05), (2, 0.6):
        choose_paint(page, f"■ {label}")
        drag(page, easel, (left, 0.1), (left + 0.35, 0.3), (left, 0.6), (left + 0.35, 0.9))
        expect(page.get_by_label(f"Name of class {label}")).to_be_visible()
    page.get_by_label("Name of class 2").fill(MARKUP)
    click(page, "Learn and apply")
    expect(page.locator(".st-key-shares")).to_contain_text(MARKUP)
    page.reload()
    page.get_by_role("textbox", name="Pixel size").fill("2um")
    click(page, "Measure the regions")
    last = table(page, "Measurements")[-1]
    assert (last["path"], last["class"], last["unit"]) == ("a.tif", MARKUP, "um")
    assert float(last["share"]) == pytest.approx(0.25, abs=0.08)
    maps = zipfile.ZipFile(io.BytesIO(download(page, "Label maps")))
    labels = np.asarray(Image.open(maps.open("a-2.png")))
    assert (labels == saved_model(page, tmp_path).segment(second).labels).all()
    assert float(last["area"]) == 4 * (labels == 2).sum()

    page.get_by_role("img", name="a.tif").click()
    expect(easel).to_have_attribute("aria-label", "a.tif")
    settle(page)
    easel.click()
    for name in ("Model", "Label maps", "Measurements"):
        expect(page.get_by_role("button", name=f"{name} (out of date)")).to_be_visible()

    page.locator(".st-key-saved-regions input[type=file]").set_input_files(tmp_path / "model.npz")
    expect(page.get_by_text("Model: model.npz")).to_be_visible()
    expect(page.get_by_role("button", name="Label maps (out of date)")).to_have_count(0)
    again = zipfile.ZipFile(io.BytesIO(download(page, "Label maps")))
    assert again.read("a-2.png") == maps.read("a-2.png")


def test_every_page_of_an_upload_is_inspected(page, app, tmp_path):
    fine, stained = (material_view("denim", seed=seed, side=160) for seed in (0, 1))
    stained[60:100, 30:70] = material_view("terrazzo", side=160)[:40, :40]
    roll = tmp_path / "roll.tif"
    Image.fromarray(fine).save(roll, save_all=True, append_images=[Image.fromarray(stained)])
    page.goto(app + "/inspect")
    choose(page, "Good samples, by label", "denim")
    expect(page.get_by_text("Good samples: 8")).to_be_visible()
    page.locator(".st-key-batch-inspected input[type=file]").set_input_files(roll)
    expect(page.get_by_text("1 of 2 defective")).to_be_visible()
    expect(page.locator(".st-key-inspected-0")).to_contain_text("roll, page 2.tif")
