from playwright.sync_api import expect

from tests.ui.driving import click, expect_tiles, expect_told, settle


def test_doubts_are_accepted_or_dismissed_in_place_and_spare_later_edits(
    page, visit, shown, textures
):
    def decide(path, title):
        tile = page.locator("figure", has=page.get_by_title(str(path), exact=True))
        tile.hover()
        tile.get_by_label(title, exact=True).click()

    def places():
        return [tile.bounding_box() for tile in page.locator("figure").all()]

    paths = accepted, stale, kept = [
        textures / f"{one}/5.png" for one in ("denim", "planks", "marble")
    ]
    shown.set_label(paths, "terrazzo")
    visit("/tidy?view=mislabels")
    for path in paths:
        expect(page.get_by_text(f"→ {path.parent.name}")).to_have_count(1)
    settle(page)
    before = places()

    shown.set_label(stale, "brick")
    decide(stale, "Accept suggestion")
    expect_told(page, "Left alone: 1 image that changed meanwhile")
    decide(accepted, "Accept suggestion")
    expect_told(page, "Labelled 1 image as denim")
    decide(kept, "Keep the label")
    expect_told(page, "Kept 1 label")
    assert [shown.entry(path).label for path in paths] == ["denim", "brick", "terrazzo"]
    assert places() == before
    expect(page.get_by_text("Out of date")).to_be_visible()

    click(page, "Look again")
    expect(page.get_by_text("Out of date")).to_have_count(0)
    expect(page.get_by_title(str(kept), exact=True)).to_have_count(0)
    expect(page.get_by_title(str(stale), exact=True)).to_have_count(1)
    shown.set_label(paths, None)

    page.get_by_role("radio", name="Duplicates").click()
    expect_tiles(page, copies := shown.duplicates()[0])
    expect(page.locator(".detail")).to_have_text([str(one.path.parent) for one in copies])
