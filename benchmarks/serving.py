"""`graindex serve`: the latency of each route, and the throughput under eight clients."""

import http.client
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

import psutil

from benchmarks.costs import timed
from benchmarks.harness import Bench, table
from benchmarks.inputs import copied, images, indexed, photographs, product_sheet, without_caches
from benchmarks.mixtures import large_collection
from graindex import Collection, Filter
from graindex.core.threads import in_threads

CLIENTS = 8

_COMMAND = sys.executable, "-c", "from graindex.ui.cli import main; main()"
_ROUNDS, _PARTS, _BATCH, _ASKED = 3, 5, 40, 10


class Call(NamedTuple):
    """A request: a GET, or with a body a POST."""

    url: str
    body: bytes | None = None


def speed(bench: Bench, requests: int = 10_000) -> str:
    shutil.rmtree(work := bench.work / "serving", ignore_errors=True)
    with _as_a_shop(indexed(bench, "fmd"), work) as (library, items):
        uploads = _uploads(bench)
        with _server(library.folder) as (port, process):
            idle = _idle(library, port, items[: requests // 70], uploads[: requests // 800 or 1])
            calls = list(islice(_mixture(library, items, uploads), requests))
            busy = _while_indexing(library, port, process, calls, images(bench, "uiuc"), work)
    return f"{idle}\n\n{busy}"


def routes(bench: Bench) -> str:
    """Each route's first answer from a new server, and the median of the later ones."""
    collections = [indexed(bench, "fmd"), large_collection(bench)]
    columns = [_latencies(bench, one) for one in collections]
    rows = ([f"`{route}`", *(column[route] for column in columns)] for route in columns[0])
    return table(["First / later, ms", *(f"{len(one):,} images" for one in collections)], rows)


def _latencies(bench: Bench, original: Collection) -> dict[str, str]:
    """One client asks, and never for the same thing twice."""
    with (
        TemporaryDirectory(dir=bench.work) as work,
        _as_a_shop(original, Path(work)) as (library, items),
        _server(library.folder) as (port, _),
    ):
        uploads, entries = _uploads(bench), library.entries(limit=_ASKED)
        calls: dict[str, Callable[[int], Call]] = {
            "GET /health": lambda _: Call("/health"),
            "GET /fields": lambda _: Call("/fields"),
            "GET /entries?where=": lambda n: Call(f"/entries?where=price%3C{40 + n}"),
            "GET /thumbnails/ID": lambda n: Call(f"/thumbnails/{entries[n].image_id}"),
            "GET /search?item=": lambda n: Call(f"/search?item={items[n]}"),
            "GET /search?item=&where=": lambda n: Call(f"/search?item=S9&where=price%3C{40 + n}"),
            "GET /search?text=": lambda n: Call(f"/search?text=dark+wood+{n}"),
            "POST /search": lambda n: Call("/search", uploads[n]),
            "POST /classify": lambda n: Call("/classify", uploads[-1 - n]),
        }
        found = {}
        for route, call in calls.items():
            seconds, statuses = zip(
                *(timed(_ask, port, [call(n)]) for n in range(_ASKED)), strict=True
            )
            if any(one.keys() != {200} for one in statuses):
                raise SystemExit(f"{route} was answered with {statuses}")
            found[route] = f"{1000 * seconds[0]:,.0f} / {1000 * median(seconds[1:]):,.0f}"
    return found


@contextmanager
def _as_a_shop(original: Collection, work: Path) -> Iterator[tuple[Collection, list[str]]]:
    """A copy of a collection with a product sheet imported, and the names of its items."""
    with Collection(without_caches(original, work / "collection")) as library:
        items = product_sheet(library, work / "catalog.csv")
        library.import_fields(work / "catalog.csv", item="sku")
        yield library, items


def _uploads(bench: Bench) -> list[bytes]:
    return [path.read_bytes() for path in sorted(photographs(bench).glob("*.jpg"))]


@contextmanager
def _server(collection: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [*_COMMAND, "serve", "-c", collection]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().partition(",")[0]
            yield int(address.rpartition(":")[2]), psutil.Process(server.pid)
        finally:
            server.terminate()


def _ask(port: int, calls: Sequence[Call]) -> Counter[int]:
    """Share out the calls among the clients, and count the answers by status."""
    waiting = iter(calls)

    def client(_: int) -> Counter[int]:
        statuses: Counter[int] = Counter()
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for url, body in waiting:
                connection.request("POST" if body else "GET", url, body)
                (response := connection.getresponse()).read()
                statuses[response.status] += 1
        return statuses

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(client, range(CLIENTS)), Counter())


def _idle(library: Collection, port: int, items: list[str], uploads: list[bytes]) -> str:
    cheap = Filter(fields=["price<40"])
    kinds: dict[str, tuple[Sequence, Callable, Callable]] = {
        "By item, with a filter": (
            items,
            lambda item: library.search(item=item, k=8, where=cheap),
            lambda item: Call(f"/search?item={item}&k=8&where=price%3C40"),
        ),
        "By an upload of 640×480": (
            uploads,
            lambda content: library.search(content, 8),
            lambda content: Call("/search?k=8", content),
        ),
    }
    rows = []
    for kind, (queries, search, call) in kinds.items():
        direct = served = 0.0
        for _ in range(_ROUNDS):  # The first also warms both up.
            for threads in (1, psutil.cpu_count()):
                start = time.perf_counter()
                in_threads(search, queries, threads=threads)
                direct = max(direct, len(queries) / (time.perf_counter() - start))
            start = time.perf_counter()
            statuses = _ask(port, [call(query) for query in queries])
            served = max(served, statuses[200] / (time.perf_counter() - start))
        rows.append((kind, direct, served, f"{served / direct:.0%}", "≥ 80%"))
    return table(("Searches a second, idle", "Python API", "`serve`", "Ratio", "Target"), rows)


def _mixture(library: Collection, items: list[str], uploads: list[bytes]) -> Iterator[Call]:
    """Of each 200 requests, 49 search by item and 147 fetch thumbnails; the others are one each."""
    entries, names = cycle(library.entries()), cycle(items)
    for number, upload in enumerate(cycle(uploads)):
        yield Call("/classify" if number % 4 == 0 else "/search", upload)
        yield Call(f"/search?text=dark+wood+{number}")
        yield from (Call("/health"), Call(f"/entries?offset={number}&where=price%3C40"))
        for turn in range(49):
            yield Call(f"/search?item={next(names)}&k=8" + "&where=price%3C40" * (turn % 2))
            yield from (Call(f"/thumbnails/{one.image_id}") for one in islice(entries, 3))


def _while_indexing(
    library: Collection,
    port: int,
    server: psutil.Process,
    calls: list[Call],
    new: list[Path],
    work: Path,
) -> str:
    before, done = len(library), Event()

    def keep_indexing() -> None:
        for start in range(0, len(new), _BATCH):
            if done.is_set():
                return
            folder = copied(new[start : start + _BATCH], work / "new" / str(start))
            command = [*_COMMAND, "index", folder, "-c", library.folder]
            subprocess.run(command, check=True, capture_output=True)
        raise RuntimeError("indexing ran out of images before the requests ended")

    statuses, megabytes = Counter[int](), []
    with ThreadPoolExecutor(1) as background:
        indexing, start = background.submit(keep_indexing), time.perf_counter()
        try:
            for part in range(_PARTS):
                share = slice(len(calls) * part // _PARTS, len(calls) * (part + 1) // _PARTS)
                statuses += _ask(port, calls[share])
                megabytes.append((_megabytes([server]), _megabytes(server.children())))
        finally:
            done.set()
        seconds, added = time.perf_counter() - start, len(library) - before
        indexing.result()
    own, workers = (", ".join(map(str, series)) for series in zip(*megabytes, strict=True))
    rows = {
        "Requests": f"{len(calls):,}",
        "Errors": len(calls) - statuses[200],
        "Requests a second": len(calls) / seconds,
        "Images indexed meanwhile": added,
        "The server's MB after each fifth": own,
        "Its workers' MB": workers,
    }
    return table(("While indexing", ""), rows.items())


def _megabytes(processes: list[psutil.Process]) -> int:
    """Resident memory less mapped files, such as the weights that all processes share."""
    return sum(one.rss - one.shared for one in map(psutil.Process.memory_info, processes)) // 10**6
