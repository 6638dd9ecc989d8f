"""`graindex serve`, through a real client on loopback."""

import http.client
import io
import json
import shutil
import signal
import socket
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from PIL import Image
from playwright.sync_api import expect
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from graindex import Collection, Filter, GraindexError, match_records
from graindex.data.demo import material_view
from graindex.ui.http import schemas
from graindex.ui.http.listening import listening
from tests.ui.driving import started

TOKEN = "s3cret+of/the&tests"
BEARER = {"authorization": f"Bearer {TOKEN}"}

FICKLE = """
import os, pathlib, time, graindex

def compute(picture):
    here = pathlib.Path(__file__).parent
    if picture.size == (13, 13):
        os._exit(1)
    if picture.size == (14, 14):
        raise ZeroDivisionError("a secret")
    while picture.size == (15, 15) and not (here / "go").exists():
        (here / "held").touch()
        time.sleep(0.02)
    return picture.rgb.mean(axis=(0, 1))

DESCRIPTOR = graindex.Descriptor("fickle", compute, graindex.Vector(3))
"""
"""A descriptor that crashes, fails or waits, by the size of the image."""


@contextmanager
def served(library, *options, **environment):
    home = library.folder.parent
    with (
        started(home, "serve", "-c", library.folder, *options, **environment) as (url, process),
        httpx.Client(base_url=url, headers=BEARER, timeout=90, trust_env=False) as client,
    ):
        yield SimpleNamespace(url=url, client=client, process=process, port=client.base_url.port)
    assert TOKEN not in (home / "log").read_text()


def png(side=None, label="marble"):
    image = Image.fromarray(material_view(label, seed=30, side=128))
    image.resize((side or 128,) * 2).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def sent(server, content, length=None):
    """A connection on which an upload has been started, and not yet answered."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=90)
    connection.request(
        "POST", "/search", content, BEARER | {"content-length": length or len(content)}
    )
    return closing(connection)


@pytest.fixture(scope="module")
def shop(library, tmp_path_factory):
    """`library`, in which each two images of a label are an item, priced by their numbers."""
    base = tmp_path_factory.mktemp("shop")
    collection = Collection(shutil.copytree(library.folder, base / "collection"))
    rows = [
        f"{one.label}-{int(one.path.stem) // 2},{int(one.path.stem) // 2 * 20},{one.path}"
        for one in collection.entries()
    ]
    (base / "catalog.csv").write_text("\n".join(["sku,price,image", *rows]))
    collection.import_fields(base / "catalog.csv", item="sku")
    return collection


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The port of another site, whose page is blank."""
    (folder := tmp_path_factory.mktemp("site")).joinpath("index.html").write_text("<body>")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def server(shop, site):
    options = "--allow-origin", f"http://LOCALHOST:{site}/", "--allow-host", "search.test"
    with served(shop, *options, GRAINDEX_TOKEN=TOKEN) as running:
        yield running
    assert "Traceback" not in shop.folder.with_name("log").read_text()


@pytest.fixture
def client(server):
    return server.client


def test_a_search_by_item_gives_what_the_command_prints(client, shop, run):
    found = client.get("/search?item=brick-0&k=8&where=price<40").json()
    arguments = ["search", "--item=brick-0", "-k8", "--where=price<40", "--json", "-c"]
    printed = json.loads(run(*arguments, shop.folder).out)
    assert [one["path"] for one in found] == [one["path"] for one in printed]
    assert [one["score"] for one in found] == pytest.approx([m["score"] for m in printed], abs=1e-4)
    assert (len(found), found[0]["item"]) == (8, "brick-1")
    assert set(found[0]) == set(printed[0]) == set(schemas.Match.model_fields)


def test_texts_uploads_and_indexed_images_search_as_in_python(client, shop):
    entry, headers = shop.entries()[9], {"content-type": "application/x-www-form-urlencoded"}
    named = {"any": ("../../x.py", png(), "text/plain")}
    for response, matches in (
        (client.get("/search?text=dark oak"), shop.search(text="dark oak")),
        (client.get(f"/search?image_id={entry.image_id}&k=3"), shop.search(entry, 3)),
        (client.post("/search", content=png(), headers=headers), shop.search(png())),
        (client.post("/search?by=texton", files=named), shop.search(png(), by="texton")),
        (
            client.post("/search?box=0,0,90,80&label=knit", content=iter([png()])),
            shop.search(png(), box=(0, 0, 90, 80), where=Filter(labels=["knit"])),
        ),
    ):
        assert [one["path"] for one in response.json()] == [
            one["path"] for one in match_records(matches)
        ]
        assert response.headers.get("graindex-remark") == matches.remark


def test_classifying(client):
    prediction = client.post("/classify", files={"image": png(label="knit")}).json()
    assert prediction["best_guess"] == prediction["neighbours"][0]["label"] == "knit"
    assert set(prediction) == set(schemas.Prediction.model_fields)
    by_words = client.post("/classify?labels=wood,stone", content=png()).json()
    assert set(by_words["probabilities"]) == {"wood", "stone"}


def test_entries_fields_and_thumbnails(client, shop):
    page = client.get("/entries?where=price>=40&offset=1&limit=2").json()
    wanted = shop.entries(Filter(fields=["price>=40"]))
    assert page["total"] == len(wanted) == 24
    assert [one["path"] for one in page["entries"]] == [str(one.path) for one in wanted[1:3]]
    assert [f["highest"] for f in client.get("/fields").json() if f["name"] == "price"] == [60]
    thumbnail = client.get(url := "/thumbnails/{image_id}".format(**page["entries"][0]))
    assert [thumbnail.content] == shop.thumbnails(wanted[1:2])
    assert client.get(url, headers={"if-none-match": thumbnail.headers["etag"]}).status_code == 304


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        ("/search", 400, "give an item"),
        ("/search?item=nothing", 404, "nothing"),
        ("/search?item=brick-0&where=weight<3", 400, "price"),
        ("/search?item=brick-0&wher=price<3", 422, "wher: there is no such"),
        ("/search?item=brick-0&k=0", 422, "k: "),
        ("/search?item=brick-0&k=1001", 422, "1000"),
        ("/search?item=brick-0&colour=nan", 422, "colour: "),
        ("/search?text=" + "oak " * 200, 422, "500"),
        ("/search?text=...", 400, "no words"),
        ("/search?image_id=99999", 404, "99999"),
        ("/thumbnails/" + "9" * 30, 422, "image_id: "),
        ("/entries?offset=-1", 422, "offset: "),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_its_cause(client, url, status, cause):
    response = client.get(url)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)


def test_a_client_s_string_names_no_file_and_no_code(client, shop, textures, tmp_path):
    (script := tmp_path / "a.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    image, before = str(textures / "brick/0.png"), shop.revision
    for response, status in (
        (client.get("/search", params={"item": "brick-0", "by": f"texton,{script}"}), 400),
        (client.post("/classify", params={"by": str(script)}, content=png()), 400),
        (client.get("/search", params={"item": image}), 404),
        (client.get("/search", params={"image": image}), 422),
        (client.post("/search", content=image), 415),
        (client.post("/search", files={"image": (None, image)}), 400),
        (client.delete("/entries"), 405),
    ):
        assert response.status_code == status, response.text
    assert (shop.revision, (tmp_path / "ran").exists()) == (before, False)


def test_bad_uploads_are_refused(server, client):
    Image.new("1", (12000, 12000)).save(bomb := io.BytesIO(), "PNG", compress_level=1)
    torn = {"content-type": "multipart/form-data; boundary=x"}
    for response, status, cause in (
        (client.post("/search"), 400, "empty"),
        (client.post("/search", content=b"<svg/>"), 415, "JPEG"),
        (client.post("/search", content=png()[:500]), 422, "upload: "),
        (client.post("/search", content=bomb.getvalue()), 422, "12000×12000 is too large"),
        (client.post("/search?box=100,0,50,50", content=png()), 422, "outside"),
        (client.post("/search", content=png(), headers=torn), 400, "form"),
        (client.post("/search", content=(bytes(2**20) for _ in range(51))), 413, "50 MB"),
    ):
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    with sent(server, b"", length=10**9) as connection:
        assert connection.getresponse().status == 413


def test_a_full_queue_refuses_at_once_and_spares_other_requests(server, client):
    waiting = [sent(server, b"\x89PNG", length=99) for _ in range(16)]
    while (response := client.post("/search", content=b"?")).status_code == 415:
        pass
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert client.get("/search?item=knit-0").status_code == 200
    for one in waiting:
        one.thing.close()
    while (response := client.post("/search", content=b"?")).status_code == 503:
        pass
    assert response.status_code == 415


def test_the_token_and_the_host_are_checked(server, client):
    def status(path, **headers):
        return httpx.get(server.url + path, headers=headers, trust_env=False).status_code

    for path in ("/health", "/docs", "/openapi.json", "/thumbnails/1", "/search?item=knit-0"):
        assert status(path) == status(path, authorization="Bearer wrong") == 401
    assert status("/health?token=é") == 401
    assert status("/health?" + str(httpx.QueryParams(token=TOKEN))) == 200
    assert status("/health", host="search.test", **BEARER) == 200
    assert status("/health", host="other.test", **BEARER) == 403
    assert status("/health", origin="http://other.test", **BEARER) == 403
    public = client.get("/health").json()["thumbnail_url"].format(image_id=1)
    assert (status(public), status("/entries?" + public.partition("?")[2])) == (200, 401)


def test_only_a_named_site_s_pages_get_answers_and_thumbnails(server, client, site, browser):
    script = """async ([url, thumbnail, headers]) => {
        const image = Object.assign(new Image(), {src: url + thumbnail});
        const answer = fetch(url + "/search?item=knit-0&k=2", {headers}).then(one => one.json());
        return [await image.decode().then(() => image.width, () => 0),
                await answer.then(matches => matches.length, () => 0)];
    }"""
    thumbnail = client.get("/health").json()["thumbnail_url"].format(image_id=1)
    for name, wanted in (("localhost", [160, 2]), ("127.0.0.1", [0, 0])):
        with browser.new_page() as tab:
            tab.goto(f"http://{name}:{site}")
            assert tab.evaluate(script, [server.url, thumbnail, BEARER]) == wanted


def test_the_docs_page_signs_in_and_works_with_no_other_host(server, page):
    page.goto(server.url)
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Open").click()
    page.locator("#operations-default-health").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"entries": 48')
    assert "token" not in page.url


def test_answers_keep_to_the_schema(server, client):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    rules = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    answer = client.get("/search?item=knit-0")
    schema["/search"]["GET"].validate_response(answer)
    schema["/classify"]["POST"].validate_response(client.post("/classify", content=png()))

    @settings(max_examples=70, deadline=None, derandomize=True, suppress_health_check=HealthCheck)
    @given(schema.as_strategy())
    def check(case):
        case.call_and_validate(base_url=server.url, headers=BEARER, checks=rules, timeout=90)

    check()


def test_from_an_empty_collection_through_faults_to_sigterm(tmp_path):
    library, folder = Collection(tmp_path / "collection"), tmp_path / "images"
    with served(library) as server:
        client = server.client
        del client.headers["authorization"]
        assert client.get("/health").json()["entries"] == 0
        empty = client.get("/search?text=oak")
        assert (empty.status_code, "no images yet" in empty.text) == (409, True)

        folder.mkdir()
        (tmp_path / "fickle.py").write_text(FICKLE)
        for label in ("brick", "denim", "planks"):
            (folder / f"{label}.png").write_bytes(png(label=label))
        for label in ("knit", "marble"):
            (folder / f"{label}.png").write_bytes(png(label=label))
            library.index(folder, str(tmp_path / "fickle.py"), workers=1)
            [best] = client.post("/search?k=1", content=png(label=label)).json()
            assert best["path"].endswith(f"{label}.png")
        assert client.post("/classify?labels=wood,stone", content=png()).status_code == 409

        crash = client.post("/search", content=png(13))
        assert (crash.status_code, crash.json()["detail"]) == (422, "upload: its decoder crashed")
        failure = client.post("/search", content=png(14))
        assert (failure.status_code, "secret" in failure.text) == (422, False)

        with sent(server, png(15)) as connection:
            while not (tmp_path / "held").exists():
                time.sleep(0.02)
            for process in (*psutil.Process(server.process.pid).children(), server.process):
                process.send_signal(signal.SIGTERM)  # A service manager signals them all.
            while is_open(server.port):
                time.sleep(0.02)
            (tmp_path / "go").touch()
            assert len(json.load(connection.getresponse())) == 5
        assert server.process.wait(60) == 0


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_token_is_made_wherever_other_machines_can_connect():
    def token(host, **options):
        with listening(host, None, range(0), **{"token": None} | options) as listener:
            return listener.access.token

    assert token("127.0.0.1") is None
    assert len({token("0.0.0.0"), token("0.0.0.0", token=""), None}) == 3
    assert len(token("127.0.0.1", names=["search.test"])) == 32
    for options in ({"origins": ["*"]}, {"origins": ["null"]}, {"names": ["*"]}, {"token": "a b"}):
        with pytest.raises(GraindexError):
            token("127.0.0.1", **options)
