import csv
import io

import numpy as np
from playwright.sync_api import expect

from graindex import Filter
from graindex.data.demo import material_view
from tests.ui.driving import choose, download, png, settle


def test_classifying(page, visit):
    visit("/classify")
    expect(page.get_by_text("Add one image or many")).to_be_visible()
    labels = ["terrazzo", "denim"]
    files = [png(f"{n}.png", material_view(one, seed=31, side=160)) for n, one in enumerate(labels)]
    files += [files[0] | {"name": "copy.png"}, files[0] | {"name": "bad.png", "buffer": b"text"}]
    page.locator("input[type=file]").set_input_files(files)
    expect(page.locator("[class*=st-key-heading-]")).to_have_text([*labels, "terrazzo"])
    expect(page.get_by_text("bad.png: ")).to_be_visible()
    rows = list(csv.DictReader(io.StringIO(download(page, "Export").decode("utf-8-sig"))))
    assert [(row["path"], row["label"], bool(row["error"])) for row in rows] == [
        ("0.png", "terrazzo", False),
        ("1.png", "denim", False),
        ("copy.png", "terrazzo", False),
        ("bad.png", "", True),
    ]
    choose(page, "Show", "denim (1)")
    expect(page.locator("[class*=st-key-heading-]")).to_have_text(["denim"])
    for labels, shown in (("wood", "two different labels"), ("wood, stone", "All 3 images")):
        page.get_by_label("Choose by words alone").fill(labels)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown).or_(page.locator(f"[value='{shown}']"))).to_be_visible()
    expect(page.locator(".picture")).to_have_count(0)  # Words have no neighbours to show.
    settle(page)
    rows = download(page, "Export").decode("utf-8-sig").splitlines()[1:-1]
    assert {row.split(",")[2] for row in rows} <= {"wood", "stone"}


def test_a_label_named_unknown_is_not_counted_with_the_unknowns(page, visit, shown):
    denim = [entry.path for entry in shown.entries(Filter(labels=["denim"]))]
    shown.set_label(denim, "Unknown")
    visit("/classify")
    expect(page.get_by_text("Add one image or many")).to_be_visible()
    spots = np.kron(
        np.indices((4, 4)).sum(axis=0)[..., None] % 2, np.full((40, 40, 3), [0, 255, 0])
    )
    files = [png("a.png", material_view("denim", seed=35, side=160)), png("b.png", np.uint8(spots))]
    page.locator("input[type=file]").set_input_files(files)
    verdicts = page.locator("[class*=st-key-heading-]")
    expect(verdicts).to_have_text(["Unknown", "Unknown: no label fits"])
    choose(page, "Show", "Unknown (1)")
    expect(verdicts).to_have_text(["Unknown"])
    shown.set_label(denim, None)
