import http.client
import re
import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from graindex import GraindexError
from graindex.data.demo import material_view
from graindex.ui.app.parts import words
from graindex.ui.app.workspace import Edit, Workspace
from tests.ui.driving import choose, move, open_page, png, press, token

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def status(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_only_its_own_names_and_pages_are_answered(app):
    for path, headers, welcome in ("/", {}, 200), ("/_stcore/stream", UPGRADE, 101):
        assert status(app, path, **headers, Origin=app) == welcome
        assert status(app, path, **headers, Host="localhost") == welcome
        assert status(app, path, **headers, Host="other.test") == 403
        assert status(app, path, **headers, Origin="http://localhost:1") == 403


def test_by_default_it_listens_on_loopback_alone(app):
    with socket.socket() as probe:
        probe.settimeout(2)
        # On Linux this address is also the machine's own, and a wildcard listener would answer.
        assert probe.connect_ex(("127.0.0.2", urlsplit(app).port)) != 0


def test_visitors_get_a_read_only_app(page, serving, library, tmp_path):
    with serving(library.folder, "--host", "0.0.0.0", "--token", "secret") as url:
        assert status(url, "/", Host="other.test") == 403
        for path in ("/", "/?token=wrong", f"/preview/{token(library, 'knit/0.png')}"):
            assert status(url, path) == 401
        assert status(url, "/_stcore/stream", **UPGRADE) == 403
        assert status(url, "/_stcore/stream", **UPGRADE, Authorization="Bearer secret") == 101
        page.goto(f"{url}/collection?token=secret")
        assert "token" not in page.url
        expect(page.get_by_text("read-only")).to_be_visible()
        expect(page.get_by_role("button", name=re.compile("index|Remove", re.I))).to_have_count(0)
        open_page(page, "Browse")
        press(page, 0, "Select")
        expect(page.get_by_text("1 selected")).to_be_visible()
        expect(page.get_by_text("Set label")).to_have_count(0)
        open_page(page, "Collection")
        expect(page.get_by_text("read-only")).to_be_visible()
        expect(page.locator("input[type=file]")).to_have_count(0)

        image, (script, ran) = token(library, "knit/0.png"), (tmp_path / n for n in ("a.py", "ran"))
        script.write_text(f"open({str(ran)!r}, 'w').close()")
        move(page, f"/?image={image}&by={script}")
        expect(page.get_by_text("Closest matches")).to_be_visible()
        assert not ran.exists()
        move(page, f"/synthesize?image={image}")
        expect(page.get_by_text("only from images that you upload")).to_be_visible()

        open_page(page, "Analyse", "Inspect")
        choose(page, "Good samples, by label", "knit")
        upload = png("mine.png", material_view("knit", side=160))
        page.locator(".st-key-batch-inspected input[type=file]").set_input_files(upload)
        expect(page.get_by_role("button", name="Model").first).to_be_disabled()
        expect(page.get_by_text("Open a saved model")).to_have_count(0)


def test_a_read_only_workspace_refuses_changes_and_paths(own_library, textures):
    workspace, before = Workspace(own_library.folder, is_shared=True), own_library.revision
    for change in (
        lambda: workspace.index(textures),
        lambda: workspace.forget(textures),
        lambda: workspace.relabel({own_library.entries()[0]: "changed"}, if_unchanged=False),
        lambda: workspace.undo(Edit([])),
        lambda: workspace.confirm_labels(own_library.entries(), confirmed=True),
        lambda: workspace.import_labels("a.csv", b"path,label"),
        lambda: workspace.import_fields("a.csv", b"image,price"),
        lambda: workspace.clear_fields(textures),
        lambda: workspace.tune(print),
        workspace.open_demo,
        workspace.leave_demo,
    ):
        with pytest.raises(GraindexError, match="read-only"):
            change()
    with pytest.raises(GraindexError):
        workspace.subject(str(textures / "brick/0.png"))
    assert (workspace.run, own_library.revision) == (None, before)


def test_messages_name_uploads_and_actions_as_the_user_knows_them(library, monkeypatch):
    workspace = Workspace(library.folder, is_shared=False)
    monkeypatch.setattr(words, "workspace", lambda: workspace)
    flat = np.zeros((64, 64), np.uint8)
    upload = workspace.upload("flat one.png", png("", flat)["buffer"])
    for image, message in (
        (flat, "The image is one flat"),
        (upload.path, "flat one.png: is one flat"),
    ):
        with pytest.raises(GraindexError) as refusal:
            library.find(image)
        assert words.plainly(refusal.value).startswith(message)
    indexed = workspace.subject(token(library, "knit/0.png"))
    for name in ("image", indexed.path):
        assert words.plainly(f"{name}: too small", [indexed]) == "0.png: too small"
    assert words.plainly("the query has no spin descriptor yet; run `index` again") == (
        "The query has no spin descriptor yet; choose Re-index on the Collection page"
    )
