from playwright.sync_api import expect

from tests.ui.driving import choose, click, download, expect_told, press, settle


def test_an_evaluation_outlives_a_reload_and_says_when_it_is_out_of_date(page, visit, app, shown):
    chart = page.locator("[data-testid=stVegaLiteChart] :is(canvas, svg)").first
    stale = page.get_by_text("Out of date:")
    visit("/evaluate")
    choose(page, "Effort", "Thorough")
    click(page, "Evaluate")
    expect(page.get_by_role("button", name="Cancel").or_(chart).first).to_be_visible()
    page.reload()
    expect(chart).to_be_visible()
    expect(page.get_by_role("combobox", name="Effort")).to_have_value("Thorough")
    expect(page.get_by_text("splits: 10")).to_be_visible()
    expect(stale).to_have_count(0)
    assert b"<html" in download(page, "Download the report")
    for effort, badges in ("Quick", 1), ("Thorough", 0), ("Quick", 1):
        choose(page, "Effort", effort)
        expect(stale).to_have_count(badges)

    page.get_by_role("radio", name="Classification").click()
    cell = page.get_by_role("button", name="planks taken for planks")
    count = int(cell.text_content())
    cell.click()
    expect(page.locator(".st-key-confused .note")).to_have_text(["planks"] * count)

    click(page, "Evaluate")
    press(page, 0, "Select")
    click(page, "Reset label")
    expect_told(page, "Reset the label of 1 image")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    settle(page)
    expect(page.get_by_role("button", name="Undo")).to_be_visible()  # The job's end leaves it.
    click(page, "Evaluate")
    expect(stale).to_have_count(0)

    with page.expect_popup() as opened:  # As a duplicated tab does, this copies the storage.
        page.evaluate("url => void open(url)", f"{app}/evaluate")
    expect(opened.value.get_by_text("Your labels are the right answers")).to_be_visible()
    opened.value.close()

    planks = next(entry.path for entry in shown.entries() if entry.label == "planks")
    shown.set_label(planks, "brick")
    shown.set_label(planks, None)
    page.reload()
    expect(page.get_by_role("button", name="Download the report (out of date)")).to_be_visible()
