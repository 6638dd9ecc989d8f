import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import graindex
from graindex.data.demo import material_view
from graindex.data.planes import slanted_view
from tests.cameras import PHONE, camera_jpeg
from tests.ui.driving import MARKUP, choose, click, download, drag, parameters, png, settle


@pytest.fixture
def floor(tmp_path):
    texture = material_view("terrazzo", side=400) / np.float32(255)
    seen = slanted_view(texture, 50, 90, side=256)
    Image.fromarray(np.rint(seen * 255).astype(np.uint8)).save(tmp_path / "floor.png")
    return tmp_path / "floor.png"


def test_the_commands(floor, own_library, run, monkeypatch):
    def on_floor(command, *options):
        return run(command, floor.name, *options)

    monkeypatch.setenv("GRAINDEX_COLLECTION", str(own_library.folder))
    best, _ = json.loads(on_floor("find", "-k", "2", "--json", "--overlays", "heat").out)
    assert (best["label"], np.max(best["heat"])) == ("terrazzo", 1)
    assert sorted(path.name for path in Path("heat").iterdir()) == ["heat-01.jpg", "heat-02.jpg"]
    found = json.loads(on_floor("find", "-k", "2", "--json", "--heat-maps", "1").out)
    assert [one["heat"] is None for one in found] == [False, True]

    table = on_floor("name-materials", "-o", "labels.png", "--overlay", "named.jpg").out
    assert table.splitlines()[1].endswith("terrazzo")
    printed = json.loads(
        on_floor("flatten", "-o", "flat.png", "--overlay", "pins.jpg", "--json").out
    )
    plane = printed["plane"]
    assert (plane["slant"], plane["tilt"]) == pytest.approx((50, 90), abs=10)
    for name in ("labels.png", "named.jpg", "pins.jpg"):
        assert Image.open(name).size == (256, 256)
    corners = ",".join(str(number) for point in printed["corners"] for number in point)
    assert (
        "2.00" in on_floor("flatten", "-o", "wide.png", "--corners", corners, "--aspect", "2:1").out
    )
    assert np.divide(*Image.open("wide.png").size) == pytest.approx(2, abs=0.02)
    assert "four points" in on_floor("flatten", "--corners", "1,2,3").err
    assert "such as 3:2" in on_floor("flatten", "--corners", corners, "--aspect", "1:0").err
    assert "flattened from" in on_floor("search", "--flatten").err

    for command in ("name-materials", "flatten"):
        code, _, err = on_floor(command, "-o", "floor.png")
        assert (code, "one of the inputs" in err) == (1, True)

    def named(*options):
        return run("name-materials", "stripes.png", *options).out

    stripes = np.arange(256) // 3 % 2 * 255  # They fit no label.
    Image.fromarray(np.tile(stripes.astype(np.uint8), (256, 1))).save("stripes.png")
    assert json.loads(named("--json")) == [{"number": 0, "label": None, "share": 1}]
    assert named().splitlines()[1].split() == ["0", "100.0%", "(unknown)"]
    assert all(row["label"] for row in json.loads(named("--json", "--no-unknown")))


def test_a_click_selects_a_surface_whose_handles_lead_to_a_tile(page, visit, floor, tmp_path):
    room = np.vstack([material_view("brick", side=256)[:128], np.asarray(Image.open(floor))])
    (path := tmp_path / "room.jpg").write_bytes(camera_jpeg(room, PHONE))
    picture = page.locator("main.box")
    visit("/photographs")
    page.locator("input[type=file]").set_input_files(path)
    expect(page.get_by_role("button", name="Corner 1")).to_be_visible()
    drag(page, picture, (0.5, 0.8))
    expect(page.locator(".st-key-flattened figcaption").first).to_contain_text("terrazzo")
    page.wait_for_url("**at=*")
    expect(page.get_by_role("button", name="Make a tile")).to_be_enabled()
    settle(page)

    drag(page, page.get_by_role("button", name="Corner 1"), (0.5, 0.5), (1.5, 1))
    expect(page.get_by_text(re.compile("by its corners.* 26 mm equivalent"))).to_be_visible()
    corners = np.reshape(parameters(page)["corners"][0].split(","), (4, 2)).astype(int)
    assert corners[:, 1].min() > 100
    choose(page, "Focal length", "50 mm")
    expect(page.get_by_text("Focal length: 50 mm")).to_be_visible()
    options = {"corners": corners, "focal_length": "50mm"}
    swatch = Image.open(io.BytesIO(download(page, "Swatch")))
    assert (np.asarray(swatch) == graindex.flatten(path, **options).samples()).all()
    click(page, "Make a tile")
    tile = Image.open(io.BytesIO(download(page, "Download")))
    assert (np.asarray(tile) == graindex.synthesize(path, tileable=True, **options).pixels).all()

    page.go_back()
    expect(page.get_by_text("Focal length: 50 mm")).to_be_visible()
    click(page, "Another image")
    page.wait_for_url("**/photographs")


def test_finding_and_naming(page, visit, shown, floor, switch_on, request):
    [offline] = shown.entries(graindex.Filter(labels=[MARKUP]))
    edits = shown.relabel({offline: "knit"})  # Naming needs an online image of every label.
    request.addfinalizer(lambda: shown.undo(edits))
    visit("/photographs?view=find")
    swatch = png("knit.png", material_view("knit", seed=20, side=160))
    page.locator("input[type=file]").set_input_files(swatch)
    expect(page.locator("[data-testid=stImage] img")).to_have_count(8)
    expect(page.get_by_text("nothing is marked")).to_contain_text(MARKUP)

    visit("/photographs?view=name-materials")
    page.locator("input[type=file]").set_input_files(floor)
    expect(page.locator(".st-key-materials")).to_contain_text(re.compile(r"terrazzo[\d.]+%"))
    assert Image.open(io.BytesIO(download(page, "Picture"))).height > 256  # With its key.

    visit(f"/?image={parameters(page)['image'][0]}")
    switch_on("Flatten: seen at an angle", "flatten")
    best = shown.search(floor, 1, flatten=True)[0]
    expect(page.locator("figcaption").first).to_contain_text(f"{best.score:.2f}")
