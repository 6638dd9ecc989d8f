import re
import shutil

from PIL import Image
from playwright.sync_api import expect

from graindex import Collection
from graindex.ui.app.workspace import Subject
from tests.ui.driving import SLOW_DESCRIPTOR, click, download, open_page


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
