"""The first download, from a mock hub on loopback, and the later pass that waits for it."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub.constants
import numpy as np
import pytest

from graindex import Collection, GraindexError, WordClassifier
from graindex.indexer.descriptors import semantic
from graindex.indexer.descriptors.base import registry
from graindex.indexer.networks.weights import Weights
from graindex.indexer.pipeline import intake
from graindex.search.index.cache import FILE_NAME

CONTENT = np.random.default_rng(0).bytes(4_000_000)
HALF = len(CONTENT) // 2
WEIGHTS = Weights("tests/model", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))
SCRIPT = [sys.executable, "-c", "from graindex.ui.cli import main; main()"]
LATE = f"""
from graindex import Descriptor, Vector
from graindex.indexer.networks.weights import Weights

WEIGHTS = {WEIGHTS!r}
DESCRIPTOR = Descriptor(
    "late", lambda picture: picture.grey[1, :8], Vector(8),
    is_ready=lambda: not WEIGHTS.needs_download(), downloads=[WEIGHTS], later=True,
)
"""


class Hub(ThreadingHTTPServer):
    """Serves `content` for any file. It pauses half way until `go_on` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.content, self.go_on, self.starts = CONTENT, threading.Event(), []
        self.status, self.drops_at, self.has_ranges = 200, None, True
        self.go_on.set()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", WEIGHTS.revision)
        self.send_header("ETag", WEIGHTS.sha256)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        hub = self.server
        start = int(self.headers["Range"].strip("bytes=-")) * hub.has_ranges
        hub.starts.append(start)
        self.send_response(206 if hub.has_ranges else 200)
        self.send_header("Content-Length", str(len(hub.content) - start))
        self.end_headers()
        self.wfile.write(hub.content[start:HALF])
        hub.go_on.wait()
        self.wfile.write(hub.content[max(start, HALF) : hub.drops_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub of this process and of those that it starts, with an empty cache."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.delenv("GRAINDEX_WEIGHTS", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: server.address)
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def late(shelf):
    """The file of a descriptor that has a later pass, and needs `WEIGHTS`."""
    (path := shelf.base / "late.py").write_text(LATE)
    return str(path)


def counts(shelf):
    return Collection(shelf.catalogue.folder).info().descriptors


def test_a_download_lands_where_the_hubs_client_finds_it(hub):
    WEIGHTS.download()
    WEIGHTS.download()
    found = huggingface_hub.try_to_load_from_cache("tests/model", WEIGHTS.file, revision="a" * 40)
    assert (str(WEIGHTS.find()), hub.starts) == (found, [0])
    assert WEIGHTS.find().read_bytes() == CONTENT
    assert huggingface_hub.scan_cache_dir(os.environ["HF_HUB_CACHE"]).warnings == []


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_download_that_broke_off_is_continued(hub, has_ranges):
    hub.drops_at, hub.has_ranges = 3_000_000, has_ranges
    with pytest.raises(GraindexError, match="could not be downloaded"):
        WEIGHTS.download()
    hub.drops_at = None
    WEIGHTS.download()
    assert WEIGHTS.find().read_bytes() == CONTENT
    assert hub.starts[-1] == 3_000_000 * has_ranges


@pytest.mark.parametrize("content", [bytes(len(CONTENT)), CONTENT * 2], ids=["other", "longer"])
def test_other_content_is_discarded(hub, content):
    hub.content = content
    with pytest.raises(GraindexError, match="arrived damaged"):
        WEIGHTS.download()
    assert (WEIGHTS.needs_download(), WEIGHTS.downloaded_bytes()) == (True, 0)


def test_a_damaged_copy_in_the_hubs_cache_is_replaced(hub):
    WEIGHTS.download()
    WEIGHTS.find().write_bytes(CONTENT[1:])
    assert WEIGHTS.downloaded_bytes() == 0
    WEIGHTS.download()
    assert WEIGHTS.find().read_bytes() == CONTENT


def test_fetching_reports_progress_and_stops_when_the_callback_raises(hub):
    def cancel(step):
        if step == ("downloading", 2, 4):
            raise KeyboardInterrupt

    hub.go_on.clear()
    with pytest.raises(KeyboardInterrupt):
        WEIGHTS.fetch(cancel)
    hub.go_on.set()
    assert WEIGHTS.fetch().read_bytes() == CONTENT
    assert hub.starts.count(0) == 1


def test_images_are_searchable_while_the_download_goes_on(hub, shelf, late):
    query, steps = shelf.add("a.png", "b.png", "c.png"), []
    hub.go_on.clear()

    def watch(step):
        steps.append(step)
        if step == ("downloading", 2, 4) and not hub.go_on.is_set():
            assert counts(shelf) == {"cheap": 3}
            assert Collection(shelf.catalogue.folder).search(query)[0].path == query
            hub.go_on.set()

    report = shelf.index(descriptors=[shelf.cheap, late], progress=watch)
    assert steps[0] == ("downloading", 0, 4)
    assert (report.described, report.left_out, counts(shelf)) == (3, {}, {"cheap": 3, "late": 3})
    steps.clear()
    shelf.index(descriptors=None, progress=steps.append)
    assert {step.stage for step in steps} <= {"scanning"}


def test_a_failed_download_leaves_the_descriptor_to_the_next_run(hub, shelf, late):
    shelf.add("a.png", "b.png")
    hub.drops_at = HALF
    report = shelf.index(descriptors=[shelf.cheap, late])
    assert "could not be downloaded" in report.left_out[late]
    assert (report.added, report.skipped, counts(shelf)) == (2, [], {"cheap": 2})
    hub.drops_at, steps = None, []
    assert shelf.index(descriptors=None, progress=steps.append).left_out == {}
    assert (steps[0], counts(shelf)) == (("downloading", 2, 4), {"cheap": 2, "late": 2})


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_the_size_comes_first_and_ctrl_c_ends_a_stalled_download(hub, shelf, monkeypatch):
    monkeypatch.setenv("GRAINDEX_CACHE", str(shelf.base / "networks"))
    shelf.add("a.png")
    hub.go_on.clear()
    options = ["-c", shelf.catalogue.folder, "--descriptors", "colour,semantic"]
    # A suite that runs as a shell's background job would pass on that it ignores the signal.
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    command = [*SCRIPT[:-1], listening + SCRIPT[-1], "index", shelf.root, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("downloading 813 MB")
            while not shelf.catalogue.count():
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.1)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.read().strip() == ""


def test_without_the_hub_two_models_are_one_line(hub, shelf, monkeypatch):
    monkeypatch.setenv("GRAINDEX_CACHE", str(shelf.base / "networks"))
    shelf.add("a.png")
    hub.status = 403
    command = [*SCRIPT, "index", shelf.root, "-c", shelf.catalogue.folder]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    [line] = done.stderr.splitlines()
    assert line.startswith("left out learned and semantic: the weights could not be downloaded")
    assert list(counts(shelf)) == ["texton", "spectral", "spin", "colour"]


@pytest.mark.parametrize("is_slow", [False, True])
def test_only_a_file_that_is_slow_to_decode_skips_the_later_pass(shelf, monkeypatch, is_slow):
    monkeypatch.setattr(intake, "_SPOOLED_PIXELS", 1 if is_slow else 10**6)
    shelf.add("a.png")
    steps = []
    shelf.index(descriptors=["colour", "semantic"], progress=steps.append)
    assert ("completing" in {step.stage for step in steps}) != is_slow
    assert counts(shelf) == {"colour": 1, "semantic": 1}


def test_a_search_during_the_later_pass_does_not_spoil_those_after_it(shelf, late, monkeypatch):
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(shelf.base))  # So that nothing needs a download.
    query, library = shelf.add(*(f"{n}.png" for n in range(12))), Collection(shelf.catalogue.folder)

    def stop(step):
        if step.stage == "completing" and step.done >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.index(shelf.root, [shelf.cheap, late], workers=1, progress=stop)
    assert 0 < counts(shelf)["late"] < 9
    library.search(query)
    library.index(workers=1)
    found = [(match.path, match.distance) for match in library.search(query)]
    (library.folder / FILE_NAME).unlink()
    assert found == [(one.path, one.distance) for one in Collection(library.folder).search(query)]


def test_an_existing_collection_gains_semantic_only_on_request(shelf):
    shelf.add("a.png")
    library = Collection(shelf.catalogue.folder)
    library.index(shelf.root, "colour")
    library.index()
    assert library.info().lacking == [("semantic", 1, 813_470_650)]
    shelf.add("b.png")
    library.index(add="semantic")
    assert (counts(shelf), library.info().lacking) == ({"colour": 2, "semantic": 2}, [])


def test_a_users_file_keeps_the_name_semantic(shelf):
    (own := shelf.base / "own.py").write_text(
        "from graindex import Descriptor, Vector\n"
        "DESCRIPTOR = Descriptor('semantic', lambda picture: picture.grey[1, :8], Vector(8))"
    )
    query, library = shelf.add("a.png", "b.png"), Collection(shelf.catalogue.folder)
    library.index(shelf.root, ["colour", str(own)])
    for request in ({"add": "semantic"}, {"descriptors": "semantic"}):
        with pytest.raises(GraindexError, match=r"own\.py has that name"):
            library.index(**request)
    assert (library.index().left_out, library.info().lacking) == ({}, [])
    assert library.describe(query)["semantic"].shape == (8,)
    assert library.search(query, by="semantic")[0].path == query


def test_an_entry_point_keeps_the_name_semantic(tmp_path, monkeypatch):
    (tmp_path / "own_semantic.py").write_text(
        "from graindex import Descriptor, Vector\nOWN = Descriptor('semantic', len, Vector(8))"
    )
    (metadata := tmp_path / "own-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: own\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[graindex.descriptors]\nsemantic=own_semantic:OWN")
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.find_descriptor("semantic").form.length == 8
    assert "semantic" not in [one.name for one in registry.default_descriptors()]


def test_classifying_by_words_reports_its_download_first(hub, monkeypatch):
    def is_ready():
        return not WEIGHTS.needs_download()

    descriptor = replace(semantic.DESCRIPTOR, downloads=[WEIGHTS], is_ready=is_ready)
    monkeypatch.setattr(semantic, "DESCRIPTOR", descriptor)
    assert WordClassifier.download_bytes() == len(CONTENT)
    steps = []
    WordClassifier("wood,stone", progress=lambda step: steps.append((*step, len(hub.starts))))
    assert (steps[0], WordClassifier.download_bytes()) == (("downloading", 0, 4, 0), 0)
