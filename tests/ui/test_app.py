import csv
import http.client
import io
import json
import re
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from graindex import Collection, Filter, GraindexError
from graindex.data.demo import material_view
from graindex.ui.app.workspace import Subject, Workspace

MARKUP = "<img src=x onerror=f()> **a** [b](c) :smile: $d$"
IDLE = "[data-testid=stApp][data-test-script-state=notRunning]"

SLOW_DESCRIPTOR = """
import time
from pathlib import Path
from graindex import Descriptor, Vector

def compute(picture):
    if Path(__file__).with_name("slowly").exists():
        time.sleep(1)
    return picture.rgb.mean(axis=(0, 1))

DESCRIPTOR = Descriptor("slow", compute, Vector(3))
"""


@pytest.fixture(scope="module")
def shown(library, textures, tmp_path_factory):
    """`library`, with a material, a turned copy, a broken file and a folder that is offline."""
    base = tmp_path_factory.mktemp("app").resolve()
    collection = Collection(shutil.copytree(library.folder, base / "collection"))
    for name in ("extra", "drive"):
        (base / name).mkdir()
    Image.open(textures / "brick/0.png").rotate(90).save(base / "extra/turned.jpg", quality=90)
    wall = Image.fromarray(material_view("brick", seed=20, side=160))
    wall.save(base / "extra/Wall_Color.png")
    wall.convert("L").save(base / "extra/Wall_Roughness.png")
    (base / "extra/broken.png").write_text("not an image")
    Image.fromarray(material_view("knit", seed=20, side=160)).save(base / f"drive/{MARKUP}.png")
    collection.index([base / "extra", base / "drive"], workers=1)
    collection.set_label([base / "extra/turned.jpg", base / "extra/Wall_Color.png"], "brick")
    collection.set_label(base / f"drive/{MARKUP}.png", MARKUP)
    shutil.rmtree(base / "drive")
    return collection


@pytest.fixture(scope="module")
def app(serving, shown):
    with serving(shown.folder) as url:
        yield url


def token(collection, ending):
    [entry] = [one for one in collection.entries() if one.path.as_posix().endswith(ending)]
    return Subject.of(entry).token


def parameters(page):
    return parse_qs(urlsplit(page.url).query)


def expect_tiles(page, found, key=None):
    """Wait until a grid shows exactly these files, in this order."""
    paths = [str(one.path) for one in found]
    names = (page.locator(f".st-key-{key}") if key else page).locator(".name")
    for _ in range(600):
        if (seen := names.evaluate_all("names => names.map((name) => name.title)")) == paths:
            break
        page.wait_for_timeout(100)
    assert seen == paths
    page.wait_for_selector(IDLE)


def press(page, place, title):
    tile = page.locator("figure:has(figcaption)").nth(place)
    tile.hover()
    tile.get_by_label(title, exact=True).click()


def click(page, name):
    page.get_by_role("button", name=name).click()


def open_page(page, title):
    page.get_by_role("link", name=title, exact=True).click()


def choose(page, label, option):
    """A rerun that is still under way can close the menu, so it is opened again as a user would."""
    for _ in range(10):
        page.get_by_role("combobox", name=label, exact=True).click()
        with suppress(PlaywrightTimeoutError):
            return page.get_by_role("option", name=option).click(timeout=4000)
    pytest.fail(f"{label} offers no {option}")


def download(page, name):
    with page.expect_download() as started:
        click(page, name)
    return Path(started.value.path()).read_bytes()


def png(name, pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return {"name": name, "mimeType": "image/png", "buffer": file.getvalue()}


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


def test_browsing_and_labelling(page, visit, shown, textures):
    visit("/browse?order=-regularity")
    expect_tiles(page, shown.sorted_by("regularity", descending=False))
    choose(page, "Folder", textures.name)
    page.wait_for_url(re.compile("folder="))
    choose(page, "Folder", "denim")
    denim = list(shown.sorted_by("regularity", Filter(labels=["denim"]), descending=False))
    expect_tiles(page, denim)

    press(page, 1, "Select")
    page.locator(".picture").nth(2).click(modifiers=["Shift"])
    page.locator(".bar input").press_sequentially("marble")
    page.locator(".bar input").press("Enter")
    expect(page.get_by_text("Labelled 2 images as marble")).to_be_visible()
    assert [shown.entry(one.path).label for one in denim[:4]] == ["denim", *["marble"] * 2, "denim"]
    shown.set_label(denim[2].path, None)

    open_page(page, "Tidy up")
    page.get_by_role("radio", name="Likely mislabels").click()
    doubted = page.locator("figure", has_text="marble → denim")
    doubted.hover()
    doubted.get_by_label("Accept suggestion").click()
    expect(page.get_by_text("Labelled 1 image")).to_be_visible()
    assert shown.entry(denim[1].path).label == "denim"
    page.get_by_role("radio", name="Duplicates").click()
    expect_tiles(page, shown.duplicates()[0])

    visit("/browse?view=map")
    expect(page.locator(".map .picture")).to_have_count(len(shown))
    page.get_by_role("radio", name="Groups").click()
    page.get_by_role("button").filter(has_text=re.compile("[0-9] image")).nth(1).click()
    expect_tiles(page, shown.groups()[1])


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


def test_labels_come_and_go_as_csv(page, visit, shown, textures):
    def upload(text):
        sheet = {"name": "mine.csv", "mimeType": "text/csv", "buffer": text.encode()}
        page.locator(".st-key-label-sheet input[type=file]").set_input_files(sheet)

    visit("/collection")
    upload("one,two\n")
    expect(page.get_by_text("mine.csv: needs")).to_be_visible()
    upload("path,label\nknit/7.png,wool\nabsent.png,wool\n")
    expect(page.get_by_text("1 label changed, 0 already so, 0 overridden")).to_be_visible()
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text("absent.png")
    assert f"{textures / 'knit/7.png'},wool" in download(page, "Export labels").decode()
    upload("path,label\nknit/7.png,\n")
    expect(page.get_by_text("0 overridden by edits, 0 rows unmatched")).to_be_visible()
    assert shown.entry(textures / "knit/7.png").label == "knit"


def test_classifying_and_evaluating(page, visit):
    visit("/classify")
    expect(page.get_by_text("Add one image or many")).to_be_visible()
    labels = ["terrazzo", "denim"]
    files = [png(f"{n}.png", material_view(one, seed=31, side=160)) for n, one in enumerate(labels)]
    page.locator("input[type=file]").set_input_files(files)
    expect(page.locator("[class*=st-key-heading-]")).to_have_text(labels)
    assert download(page, "Export").decode("utf-8-sig").splitlines()[1].startswith("0.png,terrazzo")
    choose(page, "Show", "denim (1)")
    expect(page.locator("[class*=st-key-heading-]")).to_have_text(["denim"])
    for labels, shown in (("wood", "two different labels"), ("wood, stone", "All 2 images")):
        page.get_by_label("Choose by words alone").fill(labels)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown).or_(page.locator(f"[value='{shown}']"))).to_be_visible()
    rows = download(page, "Export").decode("utf-8-sig").splitlines()[1:]
    assert {row.split(",")[2] for row in rows} <= {"wood", "stone"}

    open_page(page, "Evaluate")
    click(page, "Evaluate")
    expect(page.locator("[data-testid=stVegaLiteChart] :is(canvas, svg)").first).to_be_visible()
    assert b"<html" in download(page, "Download the report")
    page.get_by_role("radio", name="Classification").click()
    click(page, "planks taken for planks")
    expect(page.locator(".note").first).to_have_text("planks")


def test_one_image_that_cannot_be_classified_stops_no_others(page, serving, tmp_path):
    (tmp_path / "mean.py").write_text(
        SLOW_DESCRIPTOR.replace("(0, 1))", "(0, 1)) + (0 if picture.rgb.any() else float('nan'))")
    )
    views = {label: material_view(label, side=64) for label in ("brick", "denim")}
    for label, pixels in views.items():
        (tmp_path / "images" / label).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "images" / label / "only.png")
    collection = Collection(tmp_path / "collection")
    collection.index(tmp_path / "images", str(tmp_path / "mean.py"), workers=1)
    files = [png(f"{label}.png", pixels) for label, pixels in views.items()]
    with serving(collection.folder) as url:
        page.goto(f"{url.rstrip('/')}/classify")
        expect(page.get_by_text("Add one image or many")).to_be_visible()
        page.locator("input[type=file]").set_input_files(
            [png("black.png", 0 * views["brick"]), *files]
        )
        expect(page.locator("[class*=st-key-heading-]")).to_have_text(list(views))
        expect(page.get_by_text("black.png: descriptor slow gave values")).to_be_visible()


def test_indexing_is_followed_and_stopped_while_eight_tabs_search(
    page, serving, textures, tmp_path
):
    (tmp_path / "slow.py").write_text(SLOW_DESCRIPTOR)
    (tmp_path / "nothing").mkdir()
    collection = Collection(tmp_path / "collection")
    collection.index(tmp_path / "nothing", ["colour", str(tmp_path / "slow.py")])
    folder = shutil.copytree(textures / "brick", tmp_path / "images")
    with serving(collection.folder) as url:
        page.goto(url)
        expect(page.get_by_role("button", name="Open the demo")).to_be_visible()
        for path, answer in (folder / "typo", "There is no folder"), (folder, "Finished: 8 added"):
            page.get_by_label("Folder of images").fill(str(path))
            click(page, "Index this folder")
            expect(page.get_by_text(answer)).to_be_visible()
        bricks = collection.entries()

        (tmp_path / "slowly").touch()
        for number in range(3000):
            Image.new("RGB", (8, 8), (number % 60, 200 + number // 60, 255)).save(
                folder / f"z{number}.png"
            )
        open_page(page, "Collection")
        click(page, "Re-index")
        page.reload()
        expect(
            page.get_by_text(re.compile(r"Reading images: \d+ of 3,000, .* left"))
        ).to_be_visible()

        tabs = [page.context.new_page() for _ in bricks]
        for tab, brick in zip(tabs, bricks, strict=True):
            tab.goto(f"{url}/?by=colour&image={Subject.of(brick).token}", wait_until="commit")
        for tab, brick in zip(tabs, bricks, strict=True):
            expected = [match.path.name for match in collection.search(brick, 8, "colour")]
            expect(tab.locator("figure:nth-child(-n+8) .name")).to_have_text(expected)
            tab.close()

        click(page, "Stop")
        expect(page.get_by_text("Stopped. What was done is kept.")).to_be_visible()
        assert 8 < len(collection) < 3008
        waiting = f"with {3008 - len(collection):,} files still to be read"
        expect(page.get_by_text(waiting)).to_be_visible()
        expect(page.get_by_role("button", name="Finish indexing")).to_be_visible()


def test_an_older_collection_gains_semantic_by_a_button(page, serving, textures, tmp_path):
    collection = Collection(tmp_path / "collection")
    collection.index(textures / "brick", "colour")
    with serving(collection.folder) as url:
        page.goto(url)
        open_page(page, "Collection")
        expect(page.get_by_text(re.compile("missing from 8 images.* 813 MB"))).to_be_visible()
        click(page, "Add semantic")
        expect(page.get_by_text("Finished: 0 added")).to_be_visible()
        expect(page.get_by_role("button", name="Add semantic")).to_have_count(0)
    assert collection.info().descriptors == {"colour": 8, "semantic": 8}


def status(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_only_its_own_names_and_pages_are_answered(app):
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    for path, headers, welcome in ("/", {}, 200), ("/_stcore/stream", upgrade, 101):
        assert status(app, path, **headers, Origin=app) == welcome
        assert status(app, path, **headers, Host="localhost") == welcome
        assert status(app, path, **headers, Host="other.test") == 403
        assert status(app, path, **headers, Origin="http://localhost:1") == 403


def test_by_default_it_listens_on_loopback_alone(app):
    with socket.socket() as probe:
        probe.settimeout(2)
        # On Linux this address is also the machine's own, and a wildcard listener would answer.
        assert probe.connect_ex(("127.0.0.2", urlsplit(app).port)) != 0


def test_visitors_get_a_read_only_app(page, serving, library, tmp_path):
    with serving(library.folder, "--host", "0.0.0.0") as url:
        assert status(url, "/", Host="other.test") == 403
        page.goto(f"{url}/collection")
        expect(page.get_by_text("read-only")).to_be_visible()
        expect(page.get_by_role("button", name=re.compile("index|Remove", re.I))).to_have_count(0)
        open_page(page, "Browse")
        press(page, 0, "Select")
        expect(page.get_by_text("1 selected")).to_be_visible()
        expect(page.get_by_text("Set label")).to_have_count(0)

        image, (script, ran) = token(library, "knit/0.png"), (tmp_path / n for n in ("a.py", "ran"))
        script.write_text(f"open({str(ran)!r}, 'w').close()")
        page.goto(f"{url}/?image={image}&by={script}")
        expect(page.get_by_text("Closest matches")).to_be_visible()
        assert not ran.exists()
        page.goto(f"{url}/synthesize?image={image}")
        expect(page.get_by_text("only from images that you upload")).to_be_visible()


def test_a_read_only_workspace_refuses_changes_and_paths(own_library, textures):
    workspace, before = Workspace(own_library.folder, is_shared=True), own_library.revision
    for change in (
        lambda: workspace.index(textures),
        lambda: workspace.forget(textures),
        lambda: workspace.set_label(own_library.entries(), "changed"),
        workspace.open_demo,
        workspace.leave_demo,
    ):
        with pytest.raises(GraindexError, match="read-only"):
            change()
    with pytest.raises(GraindexError):
        workspace.subject(str(textures / "brick/0.png"))
    assert (workspace.run, own_library.revision) == (None, before)
