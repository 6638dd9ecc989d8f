import re
import shutil

from PIL import Image
from playwright.sync_api import expect

from graindex import Collection, Filter
from graindex.ui.app.workspace import Subject
from tests.indexer.test_downloading import LATE
from tests.ui.driving import (
    SLOW_DESCRIPTOR,
    choose,
    click,
    download,
    expect_tiles,
    expect_told,
    open_page,
    settle,
    sheet,
    token,
)


def test_labels_come_and_go_as_csv(page, visit, shown, textures):
    def upload(text):
        page.locator(".st-key-label-sheet input[type=file]").set_input_files(
            sheet("mine.csv", text)
        )

    visit("/collection")
    upload("one,two\n")
    expect_told(page, re.compile("^mine.csv: needs"))
    upload("path,label\nknit/7.png,wool\nabsent.png,wool\n")
    expect(page.get_by_text("1 label changed, 0 already so, 0 overridden")).to_be_visible()
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text("absent.png")
    assert f"{textures / 'knit/7.png'},wool" in download(page, "Export labels").decode()
    upload("path,label\nknit/7.png,felt\nknit/6.png,felt\n")
    expect_told(page, "Imported labels for 2 images")
    page.locator(".st-key-undo-latest button").click()
    expect_told(page, "Undone for 2 images")
    expect(page.get_by_text("2 labels changed")).to_have_count(0)
    assert [shown.entry(textures / f"knit/{n}.png").label for n in (6, 7)] == ["knit", "wool"]
    upload("path,label\nknit/7.png,\n")
    expect(page.get_by_text("0 overridden by edits, 0 rows unmatched")).to_be_visible()
    assert shown.entry(textures / "knit/7.png").label == "knit"


def test_indexing_is_followed_and_stopped_while_other_tabs_search(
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
        bricks = collection.entries()[:3]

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
        expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_a_product_sheet_gives_items_and_filters(page, visit, shown):
    rows = [
        f"{one}-{n // 2},{one}/{n}.png,{10 * (n // 2) + 0.5},{'matt' if n < 6 else '<b>gloss'}"
        for one in ("marble", "terrazzo")
        for n in range(8)
    ]
    visit("/collection")
    upload = sheet("shop.csv", "\n".join(["sku,image,price,finish", *rows]))
    page.locator(".st-key-product-sheet input[type=file]").set_input_files(upload)
    choose(page, "One result for each", "sku")
    settle(page)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("3 fields of 8 items: 16 files added")).to_be_visible()

    visit(f"/detail?image={token(shown, 'marble/0.png')}")
    click(page, "Find similar items")
    expect_tiles(page, shown.search(item="marble-0", k=48), "results")
    visit("/?item=marble-0&field=price&field=finish&is.finish=matt")
    if not page.get_by_label("price from").is_visible():
        expect_tiles(
            page, shown.search(item="marble-0", k=48, where=Filter(fields="finish=matt")), "results"
        )
        page.get_by_text("Filters", exact=True).click()
    page.get_by_label("price from").fill("10.5")
    page.keyboard.press("Enter")
    found = shown.search(item="marble-0", where=Filter(fields=["finish=matt", "price>=10.5"]))
    expect_tiles(page, found, "results")
    assert {one.item for one in found} == {"marble-1", "marble-2", "terrazzo-1", "terrazzo-2"}
    expect(page.locator(".st-key-results .name")).to_have_text([one.item for one in found])
    page.get_by_text("Filters", exact=True).click()

    open_page(page, "Collection")
    page.locator("[class*=st-key-remove-][class*=shop-csv] button").click()
    click(page, "Remove it")
    expect_told(page, "Removed the values of shop.csv from 16 images")
    assert shown.fields() == {}


def test_a_folder_is_indexed_another_is_removed_and_semantic_is_added(
    page, serving, textures, tmp_path
):
    collection = Collection(tmp_path / "collection")
    collection.index([textures / "brick", textures / "denim"], "colour", workers=1)
    with serving(collection.folder) as url:
        page.set_viewport_size({"width": 1366, "height": 450})
        page.goto(f"{url}/collection")
        expect(page.get_by_text("What is stored")).to_be_visible()
        page.get_by_label("Folder of images").fill(str(textures / "denim"))
        page.mouse.move(100, 300)
        page.mouse.wheel(0, 300)
        page.wait_for_function("() => document.querySelector('.stMain').scrollTop > 300")
        click(page, "Index this folder")
        expect(page.get_by_text("Finished: 0 added")).to_be_in_viewport()

        settle(page)
        page.get_by_role("button", name="Remove", exact=True).first.click()
        expect(page.get_by_text(f"Remove {textures / 'brick'} and its 8 images")).to_be_visible()
        page.get_by_role("button", name="Remove it").dblclick()
        expect(page.get_by_role("button", name="Remove it")).to_have_count(0)
        settle(page)
        assert [root.path for root in collection.info().roots] == [textures / "denim"]

        expect(page.get_by_text(re.compile("missing from 8 images.* 813 MB"))).to_be_visible()
        click(page, "Add semantic")
        expect(page.get_by_role("button", name="Add semantic")).to_have_count(0)
        expect(page.get_by_text("Finished: 0 added")).to_be_visible()
    assert collection.info().descriptors == {"colour": 8, "semantic": 8}


def test_a_first_download_that_fails_is_reported_and_then_followed(
    page,
    serving,
    hub,
    textures,
    tmp_path,
):
    (tmp_path / "late.py").write_text(LATE)
    (tmp_path / "images").mkdir()
    collection = Collection(tmp_path / "collection")
    hub.status = 503
    collection.index(tmp_path / "images", ["colour", tmp_path / "late.py"], workers=1)
    with serving(collection.folder) as url:
        page.goto(url)
        expect(page.get_by_text("The first run downloads")).to_be_visible()
        page.get_by_label("Folder of images").fill(str(textures / "knit"))
        click(page, "Index this folder")
        expect(page.get_by_text(re.compile("8 added.*could not be downloaded"))).to_be_visible()
        expect(page.locator(".picture")).to_have_count(8)

        hub.status = 200
        hub.go_on.clear()
        open_page(page, "Collection")
        click(page, "Re-index")
        expect(page.get_by_text(re.compile(r"Downloading a vision model.* of 4"))).to_be_visible()
        hub.go_on.set()
        expect(page.get_by_text(re.compile(r"Finished: 0 added.*skipped\.$"))).to_be_visible()
    assert collection.info().descriptors == {"colour": 8, "late": 8}
