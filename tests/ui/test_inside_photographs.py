import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from graindex.data.demo import material_view
from graindex.data.planes import slanted_view
from graindex.ui.cli import main


@pytest.fixture
def floor(tmp_path):
    texture = material_view("terrazzo", side=400) / np.float32(255)
    seen = slanted_view(texture, 50, 90, side=256)
    Image.fromarray(np.rint(seen * 255).astype(np.uint8)).save(tmp_path / "floor.png")
    return tmp_path / "floor.png"


def test_the_commands(floor, own_library, capsys, monkeypatch):
    def run(command, *options):
        with pytest.raises(SystemExit) as ending:
            main([command, "floor.png", *options])
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(floor.parent)
    monkeypatch.setenv("GRAINDEX_COLLECTION", str(own_library.folder))
    best, _ = json.loads(run("find", "-k", "2", "--json", "--overlays", "heat")[1])
    assert (best["label"], np.max(best["heat"])) == ("terrazzo", 1)
    assert sorted(path.name for path in Path("heat").iterdir()) == ["heat-01.jpg", "heat-02.jpg"]
    found = json.loads(run("find", "-k", "2", "--json", "--heat-maps", "1")[1])
    assert [one["heat"] is None for one in found] == [False, True]

    table = run("name-materials", "-o", "labels.png", "--overlay", "named.jpg")[1]
    assert table.splitlines()[1].endswith("terrazzo")
    printed = json.loads(run("flatten", "-o", "flat.png", "--overlay", "pins.jpg", "--json")[1])
    plane = printed["plane"]
    assert (plane["slant"], plane["tilt"]) == pytest.approx((50, 90), abs=10)
    for name in ("labels.png", "named.jpg", "pins.jpg"):
        assert Image.open(name).size == (256, 256)
    corners = ",".join(str(number) for point in printed["corners"] for number in point)
    assert "2.00" in run("flatten", "-o", "wide.png", "--corners", corners, "--aspect", "2:1")[1]
    assert np.divide(*Image.open("wide.png").size) == pytest.approx(2, abs=0.02)
    assert "four points" in run("flatten", "--corners", "1,2,3")[2]
    assert "such as 3:2" in run("flatten", "--corners", corners, "--aspect", "1:0")[2]
    assert "flattened from" in run("search", "--flatten")[2]

    for command in ("name-materials", "flatten"):
        code, _, err = run(command, "-o", "floor.png")
        assert (code, "one of the inputs" in err) == (1, True)


def test_the_command_tells_unknown_from_a_label(own_library, tmp_path, capsys):
    def run(*options):
        with pytest.raises(SystemExit):
            main(["name-materials", str(image), "--collection", str(own_library.folder), *options])
        return capsys.readouterr().out

    image, stripes = tmp_path / "stripes.png", np.arange(256) // 3 % 2 * 255
    Image.fromarray(np.tile(stripes.astype(np.uint8), (256, 1))).save(image)
    assert json.loads(run("--json")) == [{"number": 0, "label": None, "share": 1}]
    assert run().splitlines()[1].split() == ["0", "100.0%", "(unknown)"]
    assert all(row["label"] for row in json.loads(run("--json", "--no-unknown")))


def test_the_page(page, serving, own_library, floor, switch_on):
    with serving(own_library.folder) as url:
        page.goto(f"{url}/photographs")
        page.locator("input[type=file]").set_input_files(floor)
        expect(page.locator("[data-testid=stImage] img")).to_have_count(9)
        page.get_by_role("radio", name="Name materials").click()
        expect(page.locator(".st-key-materials")).to_contain_text("terrazzo")
        page.get_by_role("radio", name="Flatten").click()
        expect(page.get_by_text("Flattened from a slant")).to_be_visible()
        expect(page.locator(".st-key-flattened figcaption").first).to_contain_text("terrazzo")

        page.goto(page.url.replace("/photographs", "/"))
        switch_on("Flatten: seen at an angle", "flatten")
        best = own_library.search(floor, 1, flatten=True)[0]
        expect(page.locator("figcaption").first).to_contain_text(f"{best.score:.2f}")
