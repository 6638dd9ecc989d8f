"""How long the app takes from a click until the new pictures are painted, timed in Chromium."""

import multiprocessing
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, sync_playwright

from benchmarks import inputs
from benchmarks.harness import Bench, table
from benchmarks.mixtures import large_collection
from graindex import Collection
from graindex.search.classification import labeller
from graindex.ui.app.workspace import Subject

_WARM_UPS = 2
_IDLE = "[data-testid=stApp][data-test-script-state=notRunning]"

# `watched` names an element: it lies in the grid's shadow root, or else in the document.
_TIME_CLICK = """async (target, watched) => {
  const hosts = () => [...document.querySelectorAll("[class*=st-key-] *")].map((e) => e.shadowRoot);
  const root = hosts().find((one) => one?.querySelector(watched)) ?? document;
  const before = root.querySelector(watched).textContent;
  const frame = () => new Promise(requestAnimationFrame);
  const start = performance.now();
  target.click();
  while ((root.querySelector(watched)?.textContent ?? before) === before) {
    if (performance.now() - start > 60000) throw new Error("the page did not change");
    await frame();
  }
  await Promise.all([...root.querySelectorAll(".picture img")].map((image) => image.decode()));
  await frame();
  return performance.now() - start;
}"""

_OPEN = """(path) => new Promise((finished) => {
  const app = document.querySelector("[data-testid=stApp]");
  const watcher = new MutationObserver(() => {
    if (app.dataset.testScriptState !== "notRunning") return;
    watcher.disconnect();
    requestAnimationFrame(finished);
  });
  watcher.observe(app, { attributeFilter: ["data-test-script-state"] });
  history.pushState(null, "", path);
  dispatchEvent(new PopStateEvent("popstate"));
})"""
# No background job is showing its bar, and the run that draws its result has ended.
_IS_DONE = f"""() => document.querySelector("{_IDLE}")
  && !document.querySelector("[data-testid=stProgress], .st-key-which-tab")"""
_PAGES = {
    "Search": "/?image={image}",
    "Why this match": "/why?image={image}&result={result}",
    "Browse, grid": "/browse",
    "Browse, by a quality": "/browse?order=regularity",
    "Browse, map": "/browse?view=map",
    "Browse, groups": "/browse?view=groups",
    "Details": "/detail?image={image}",
    "Classify": "/classify?image={image}",
    "Tidy up, suggested labels": "/tidy",
    "Tidy up, likely mislabels": "/tidy?view=mislabels",
    "Tidy up, duplicates": "/tidy?view=copies",
    "Segment": "/segment?image={image}",
    "Photographs, find": "/photographs?image={image}&view=find",
    "Photographs, name": "/photographs?image={image}&view=name-materials",
    "Paint regions": "/regions",
    "Inspect": "/inspect",
    "Synthesize": "/synthesize?image={image}",
    "Evaluate": "/evaluate",
    "Collection": "/collection",
}


def speed(bench: Bench) -> str:
    times = app_latencies(large_collection(bench).folder)
    bare = times.pop("bare rerun")
    rows = [[name.capitalize(), ms, bare, ms - bare, "≤ 300"] for name, ms in times.items()]
    return table(("Click", "ms", "Bare Streamlit rerun, ms", "Added, ms", "Target"), rows)


def pages(bench: Bench) -> str:
    collections = [inputs.indexed(bench, "fmd"), large_collection(bench)]
    columns = [_first_views(one) for one in collections]
    rows = ([title, *(column[title] for column in columns)] for title in _PAGES)
    return table(["Page, seconds", *(f"{len(one):,} images" for one in collections)], rows)


def _first_views(collection: Collection) -> dict[str, float]:
    """Seconds until each page has run for the first time, in one tab of a new app."""
    for fitted in (labeller.FILE_NAME, "naming-cells.npz"):
        (collection.folder / fitted).unlink(missing_ok=True)
    token, times = Subject.of(collection.entries(limit=1)[0]).token, {}
    second = Subject.of(collection.search(collection.entries(limit=1)[0], 2)[1].entry).token
    with _tab() as page, _graindex(collection.folder) as url:
        page.goto(f"{url}/collection")
        page.get_by_text("Size of the index").wait_for()
        for title, path in _PAGES.items():
            page.wait_for_selector(_IDLE)
            start = time.perf_counter()
            page.evaluate(_OPEN, path.format(image=token, result=second))
            page.wait_for_function(_IS_DONE)
            times[title] = time.perf_counter() - start
            if page.locator("[class*=st-key-problem]").count():
                raise SystemExit(f"{title}: {page.locator('[class*=st-key-problem]').inner_text()}")
    return times


@contextmanager
def _tab() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def app_latencies(collection: Path, *, clicks: int = 15) -> dict[str, float]:
    """Median milliseconds. Every click asks for something new, so no cached result answers it.

    The bare rerun is of an app with one button and one line, under the same server. The collection
    needs more than a page of images.
    """
    with _tab() as page:
        rounds, times = range(_WARM_UPS + clicks), {}
        with _bare_app() as url:
            page.goto(url)
            button = page.get_by_role("button", name="Rerun")
            times["bare rerun"] = [_timed(page, button, "[data-testid=stText]") for _ in rounds]
        with _graindex(collection) as url:
            for name, query in ("page of the grid", ""), ("sorted page", "?order=regularity"):
                page.goto(f"{url}/browse{query}")
                onward, times[name] = page.get_by_role("button", name="Next page"), []
                while len(times[name]) < len(rounds) and onward.is_enabled():
                    times[name].append(_timed(page, onward, ".tiles"))
            page.goto(f"{url}/browse")
            times["label an image"] = list(_labellings(page, len(rounds)))
            page.goto(url)
            page.locator(".picture").first.click()
            page.get_by_text("Closest matches").wait_for()
            times["search from a result"] = list(_searches(page, len(rounds)))
    return {name: statistics.median(all_[_WARM_UPS:] or all_) for name, all_ in times.items()}


def _labellings(page: Page, count: int) -> Iterator[float]:
    """Each label is undone again, which leaves the collection as it was."""
    for _ in range(count):
        page.locator(".picture").first.click(modifiers=["Control"])
        page.locator(".bar input").fill("timed")
        yield _timed(page, page.get_by_role("button", name="Set label", exact=True), ".tiles")
        page.wait_for_selector(_IDLE)
        page.get_by_role("button", name="Undo").click()
        page.get_by_text("Undone").wait_for()


def _searches(page: Page, count: int) -> Iterator[float]:
    asked = set()
    for _ in range(count):
        paths = page.locator(".name").evaluate_all("names => names.map((name) => name.title)")
        place = max(place for place, path in enumerate(paths) if path not in asked)
        asked.add(paths[place])
        yield _timed(page, page.locator(".picture").nth(place), ".tiles")


def _timed(page: Page, target: Locator, watched: str) -> float:
    page.wait_for_selector(watched)
    page.wait_for_selector(_IDLE)
    page.wait_for_timeout(300)  # As a person would pause, and the last preview can arrive.
    return float(target.evaluate(_TIME_CLICK, watched))


@contextmanager
def _graindex(collection: Path) -> Iterator[str]:
    main = "from graindex.ui.cli import main; main()"
    command = [sys.executable, "-c", main, "ui", "--no-browser", "-c", collection]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[3].rstrip(".")
        finally:
            server.terminate()


@contextmanager
def _bare_app() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("spawn").Process(target=_serve_bare, args=[listener])
        server.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.terminate()
            server.join()


def _serve_bare(listener: socket.socket) -> None:
    import streamlit as st
    import uvicorn
    from streamlit.web.bootstrap import load_config_options

    from graindex.ui.launch import SETTINGS

    def script() -> None:
        st.session_state["runs"] = st.session_state.get("runs", 0) + 1
        st.button("Rerun")
        st.text(st.session_state["runs"])

    load_config_options(SETTINGS)
    uvicorn.Server(uvicorn.Config(st.App(script), log_level="warning")).run([listener])
