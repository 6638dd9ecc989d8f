"""What a user does, as steps for the tests: starting a server, and using the app."""

import io
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from graindex.ui.app.workspace import Subject

MARKUP = "<img src=x onerror=f()> **a** [b](c) :smile: $d$"
SCRIPT = [sys.executable, "-P", "-c", "from graindex.ui.cli import main; main()"]
IDLE = "[data-testid=stApp][data-test-script-state=notRunning]"
NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive"}
"""Idle threads of a server would otherwise take the processor from the browser."""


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


@contextmanager
def started(home, *arguments, **environment):
    """Gives the URL and the process of a command that serves. Its errors go to `home/log`."""
    with (home / "log").open("w") as log:
        pipes = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        process = subprocess.Popen(
            [*SCRIPT, *arguments], cwd=home, env=os.environ | NO_SPINNING | environment, **pipes
        )
    with process:
        try:
            port = re.search(r"http://\S+:(\d+)", process.stdout.readline())
            assert port, (home / "log").read_text()
            yield f"http://127.0.0.1:{port[1]}", process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()  # One that hangs fails its test, and does not hold up the others.
        with (home / "log").open("a") as log:
            log.write(process.stdout.read())


def move(page, path):
    """Go to another address of the app that is open, by the history, which spares loading it."""
    settle(page)
    is_elsewhere = not page.url.endswith(f":{urlsplit(page.url).port}{path}")
    noted = "graindexHistory.memory.addresses[location.pathname]"  # The menu sets it.
    page.evaluate("path => history.pushState(null, '', path)", path)
    page.evaluate(f"delete {noted}; dispatchEvent(new PopStateEvent('popstate'))")
    if is_elsewhere:  # Until then the last page is still there, and would take a click or a file.
        page.wait_for_function(f"() => {noted}")
    settle(page)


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
    settle(page)


def press(page, place, title):
    tile = page.locator("figure:has(figcaption)").nth(place)
    tile.hover()
    tile.get_by_label(title, exact=True).click()


def click(page, name):
    page.get_by_role("button", name=name).click()


def open_page(page, *titles):
    """Follow the menu: a job, and then perhaps one of its pages."""
    for title in titles:
        page.get_by_role("link", name=title, exact=True).last.click()


def settle(page):
    """Wait until the page that the URL names has been drawn."""
    page.wait_for_selector(IDLE)


def scrolled(page):
    return page.locator(".stMain").evaluate("main => main.scrollTop")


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


def choose_paint(page, name):
    page.get_by_role("radio", name=name).click()
    expect(page.get_by_role("radio", name=name)).to_be_checked()
    settle(page)


def drag(page, element, *shares):
    """Move the pressed mouse through points that are given in shares of an element's size."""
    frame = element.bounding_box()
    for step, (x, y) in enumerate(shares):
        page.mouse.move(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"])
        if not step:
            page.mouse.down()
    page.mouse.up()


def enter(page, label, text):
    settle(page)
    page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.keyboard.press("Enter")


def expect_told(page, text):
    """Wait for the floating message, which must be in view however the page is scrolled."""
    expect(page.locator(".st-key-message").get_by_text(text)).to_be_in_viewport()
    settle(page)


def sheet(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
