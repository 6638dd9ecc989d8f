from playwright.sync_api import expect

from tests.ui.driving import click, download


def test_evaluating(page, visit):
    visit("/evaluate")
    click(page, "Evaluate")
    expect(page.locator("[data-testid=stVegaLiteChart] :is(canvas, svg)").first).to_be_visible()
    assert b"<html" in download(page, "Download the report")
    page.get_by_role("radio", name="Classification").click()
    click(page, "planks taken for planks")
    expect(page.locator(".note").first).to_have_text("planks")
