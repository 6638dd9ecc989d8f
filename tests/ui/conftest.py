"""A real server and a real Chromium, for the tests of the app."""

import os
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect, sync_playwright

from graindex import Collection
from graindex.data.demo import material_view
from graindex.ui.cli import main
from tests.indexer.test_downloading import hub as hub
from tests.ui.driving import MARKUP, move, settle, started

PATIENCE = 60_000


class Done(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        paths = [*map(shutil.which, ["chromium", "chromium-browser"])]
        found = [p for p in [*paths, playwright.chromium.executable_path] if p and Path(p).exists()]
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium")
        expect.set_options(timeout=PATIENCE)
        launched = playwright.chromium.launch(executable_path=found[0], args=["--process-per-site"])
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def window(browser):
    """Its first tab stays open on `app`, which spares each test loading Streamlit's scripts."""
    permissions = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(viewport={"width": 1366, "height": 900}, permissions=permissions)
    context.set_default_timeout(PATIENCE)
    context.new_page()
    return context


@pytest.fixture
def page(window, request):
    """The first tab for a test that uses `visit`, and else a new one.

    The test fails if any tab hits a script error or turns to another host.
    """
    faults = []

    def on_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob") and address.hostname != "127.0.0.1":
            faults.append(request.url)

    def on_console(message):
        if "Content Security Policy" in message.text:  # An attempt that the browser stopped.
            faults.append(message.text)

    listeners = {
        "request": on_request,
        "console": on_console,
        "weberror": lambda e: faults.append(e.error),
    }
    for event, listener in listeners.items():
        window.on(event, listener)
    yield window.pages[0] if "visit" in request.fixturenames else window.new_page()
    for tab in window.pages[1:]:
        tab.close()
    for event, listener in listeners.items():
        window.remove_listener(event, listener)
    assert faults == []


@pytest.fixture
def visit(page, app):
    """Goes to a path of `app`. The menu forgets how earlier tests left each page."""
    if page.url.startswith(app):
        settle(page)
        page.evaluate("Object.assign(graindexHistory.memory, {addresses: {}, scrolls: {}})")
    return lambda path: move(page, path) if page.url.startswith(app) else page.goto(app + path)


@pytest.fixture
def switch_on(page):
    """Switches a toggle. A rerun that is under way can undo a click, so one may take several."""

    def switch(label, parameter):
        for _ in range(10):
            settle(page)
            if f"{parameter}=" in page.url:
                return
            page.get_by_text(label, exact=True).click()
            with suppress(PlaywrightTimeoutError):
                page.wait_for_url(re.compile(f"{parameter}="), timeout=5000)
        pytest.fail(f"{label} stays off")

    return switch


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    """Gives the URL of `graindex ui`, run from a folder whose modules must not be imported."""

    @contextmanager
    def serve(collection, *options):
        home = tmp_path_factory.mktemp("working")
        for name in ("search", "main", "streamlit"):
            (home / f"{name}.py").write_text("raise SystemExit('a module of the user was run')")
        with started(home, "ui", "--no-browser", "-c", collection, *options) as (url, _):
            yield url
        assert "Traceback" not in (text := (home / "log").read_text()), text

    return serve


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def app(serving, shown):
    with serving(shown.folder) as url:
        yield url


@pytest.fixture
def run(capsysbinary, monkeypatch, library, tmp_path):
    """Runs a command on `library`, unless it is given another collection."""
    monkeypatch.setenv("GRAINDEX_COLLECTION", str(library.folder))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        out, err = (os.fsdecode(stream) for stream in capsysbinary.readouterr())
        return Done(ending.value.code, out, err)

    return run
