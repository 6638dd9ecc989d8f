"""Indexing through a real `dask scheduler` and `dask worker` processes, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

from graindex import Collection, GraindexError, load
from graindex.core.threads import one_blas_thread
from graindex.indexer.pipeline import cluster
from graindex.indexer.pipeline.cluster import ClusterPool
from graindex.indexer.pipeline.workers import Call
from tests.edited_clips import write_clip

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Only the workers have ON_WORKER set, which lets a descriptor differ there.
DESCRIPTOR = """
import os, time
from graindex import Descriptor, Vector
from graindex.core.errors import DescriptorError

REMOTE = "ON_WORKER" in os.environ

def compute(picture):
    time.sleep(0.02)
    return picture.grey[0, :8]

def weights():
    if REMOTE:
        raise DescriptorError("no weights here")

DESCRIPTOR = Descriptor("own", compute, Vector(8), {options})
"""


class Cluster:
    def __init__(self, folder, workers, **environment):
        self.folder, self.processes = folder, []
        self.environment = {"ON_WORKER": "1", "DASK_TEMPORARY_DIRECTORY": str(folder)} | environment
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        options = ["--scheduler-file", file, "--nthreads", "1", "--no-nanny"]
        self.workers = [self._start("worker", *options) for _ in range(workers)]
        try:
            with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
                if workers:
                    client.wait_for_workers(workers, timeout=60)
        except BaseException:
            self.stop()
            raise
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
            cwd=self.folder,
            env=os.environ | self.environment,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Shared, so the tests that kill a part of it come last."""
    running = Cluster(tmp_path_factory.mktemp("dask"), workers=2)
    yield running
    running.stop()


def own_descriptor(shelf, options=""):
    path = shelf.base / "own.py"
    path.write_text(DESCRIPTOR.format(options=options))
    return str(path)


def content(folder):
    library = Collection(folder)
    entries = library.entries()
    values = [
        {name: value.tobytes() for name, value in library.describe(entry).items()}
        for entry in entries
    ]
    places = [(entry.path, entry.label, entry.width, entry.height) for entry in entries]
    return places, values, library.thumbnails(entries), library.info().skipped


def test_a_cluster_gives_the_collection_of_a_local_run(dask, shelf):
    shelf.add(*(f"{label}/{n}.png" for label in "ab" for n in range(5)))
    shelf.add("a/copy.png", "b/copy.png", seed=1)
    shelf.add("b/tiled.png", size=(520, 512))
    (shelf.root / "a" / "broken.png").write_bytes(b"not an image")
    write_clip(shelf.root / "a" / "clip.avi", ["brick", "knit"])
    descriptors = ["texton", shelf.cheap, "semantic"]
    local, remote = Collection(shelf.base / "local"), Collection(shelf.catalogue.folder)
    report = remote.index(shelf.root, descriptors, videos=True, scheduler=dask.address)
    assert report == local.index(shelf.root, descriptors, videos=True)
    assert sum(bool(entry.shot) for entry in remote.entries()) == 2
    assert content(remote.folder) == content(local.folder)
    assert (~shelf.catalogue.crops().is_whole).sum() == 25


def test_a_worker_gives_siglips_own_vectors_once_it_has_the_model(shelf, tmp_path, real_siglip):
    paths = [shelf.add(f"{n}.png", size=(96, 64)) for n in range(2)]
    library, cache = Collection(shelf.catalogue.folder), tmp_path / "cache"
    cache.mkdir()
    bare = Cluster(tmp_path, workers=1, GRAINDEX_CACHE=str(cache), GRAINDEX_WEIGHTS=str(cache))
    try:
        with pytest.raises(GraindexError, match=r"a worker on .*siglip.*No such file"):
            library.index(shelf.root, "texton,semantic", scheduler=bare.address)
        assert (library.info().descriptors, library.info().skipped) == ({"texton": 2}, [])
        shutil.rmtree(cache)
        cache.symlink_to(real_siglip[0].folder.parent)
        assert library.index(scheduler=bare.address).described == 2
    finally:
        bare.stop()
    with one_blas_thread():
        vectors = real_siglip[0].embed_pictures(list(map(load, paths)))
    form = library.descriptors["semantic"].form
    for path, vector in zip(paths, vectors, strict=True):
        assert np.array_equal(library.describe(path)["semantic"], form.decode(form.encode(vector)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{'remote': REMOTE}", "a worker on .* not the one"),
        ("prepare=weights", "a worker on .*: no weights here"),
        ("{'x': 1 / (not REMOTE)}", "a worker on .*own.py: ZeroDivisionError"),
    ],
    ids=["other fingerprint", "no weights", "cannot be loaded"],
)
def test_a_worker_without_the_descriptor_ends_the_run(dask, shelf, options, message):
    shelf.add("a.png", "b.png")
    library = Collection(shelf.catalogue.folder)
    with pytest.raises(GraindexError, match=message):
        library.index(shelf.root, own_descriptor(shelf, options), scheduler=dask.address)
    assert library.info().skipped == []
    assert library.index().added == 2


def test_workers_that_cannot_see_the_files_cost_no_file(dask, shelf, monkeypatch):
    shelf.add("kept.png", "changed.png")
    shelf.index()
    shelf.add("changed.png", "new.png")
    # Paths that are relative lead here from this process, and nowhere from the workers.
    monkeypatch.chdir(shelf.base)
    monkeypatch.setattr(
        "graindex.indexer.catalogue.writing.backlog.as_path",
        lambda stored: Path(os.fsdecode(stored)).relative_to(shelf.base),
    )
    library = Collection(shelf.catalogue.folder)
    with pytest.raises(GraindexError, match=r"\.png: a worker on .* cannot read it"):
        library.index(scheduler=dask.address)
    monkeypatch.undo()
    assert (set(shelf.labels()), library.info().skipped) == ({"kept.png", "changed.png"}, [])
    assert library.index(scheduler=dask.address).added == 2


def test_killing_a_worker_midway_changes_nothing(dask, shelf):
    shelf.add(*(f"{n}.png" for n in range(40)))
    descriptor, victim = own_descriptor(shelf), dask.workers[0]

    def kill_midway(progress):
        if progress.stage == "describing" and progress.done >= 10:
            victim.kill()

    Collection(shelf.catalogue.folder).index(
        shelf.root, descriptor, scheduler=dask.address, progress=kill_midway
    )
    assert victim.poll() is not None
    Collection(shelf.base / "local").index(shelf.root, descriptor)
    assert content(shelf.catalogue.folder) == content(shelf.base / "local")


def test_a_scheduler_without_workers_is_not_waited_on_for_ever(dask, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_WAIT_SECONDS", 0.5)
    for worker in dask.workers:
        worker.kill()
    with ClusterPool(dask.address) as pool, pytest.raises(GraindexError, match="has no workers"):
        pool.submit(Call(os.getpid)).result(timeout=30)


def test_losing_the_scheduler_is_one_line(dask, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with ClusterPool(dask.address) as pool:
        future = pool.submit(Call(time.time))
        for process in dask.processes:
            process.kill()
        with pytest.raises(GraindexError, match="lost the scheduler"):
            future.result(timeout=30)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}"])
def test_an_unreachable_scheduler_is_one_line(shelf, monkeypatch, form):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = form.format(unused.getsockname()[1])
        with pytest.raises(GraindexError, match=f"^{address}: cannot reach a Dask scheduler.*\\Z"):
            Collection(shelf.catalogue.folder).index(shelf.root, scheduler=address)


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(GraindexError, match=r"\[cluster\]"):
        ClusterPool("tcp://127.0.0.1:1")
