"""Shots in the app: the switch that indexes them, and the player."""

import io
import zipfile

import pytest
from playwright.sync_api import expect
from starlette.requests import Request

from graindex import Collection
from graindex.ui.app import playback
from graindex.ui.app.workspace import Subject, Workspace
from tests.edited_clips import SIDE, write_clip
from tests.indexer.conftest import Shelf
from tests.ui.driving import click, download, move


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """A collection of one clip that Chromium plays and one that it does not, not indexed yet."""
    base = tmp_path_factory.mktemp("footage").resolve()
    write_clip(base / "clips/native.webm", ["brick", "knit", "marble"], "VP80")
    write_clip(base / "clips/other.avi", ["brick", "knit"])
    library = Collection(base / "collection")
    library.index(base / "clips", Shelf.cheap)
    return library


def test_a_shot_plays_whatever_the_codec_and_gives_masks_and_a_background(page, serving, footage):
    with serving(footage.folder) as url:
        page.goto(url)
        page.get_by_text("Index the shots of clips").click()
        expect(page.get_by_text("2 added")).to_be_visible()
        _, native, _, _, other = footage.entries()

        move(page, f"/detail?image={Subject.of(native).token}")
        video = page.locator("video")
        expect(video).to_have_js_property("videoWidth", SIDE)
        assert video.evaluate("v => v.currentTime") == pytest.approx(native.time, abs=0.01)
        click(page, "Play from")
        expect(video).to_have_js_property("ended", True)

        move(page, f"/detail?image={Subject.of(other).token}")
        expect(page.get_by_text("lacks its codec")).to_be_visible()
        with page.expect_request("**/frames/*") as asked:
            click(page, "Play the shot")
        assert page.request.get(asked.value.url).body().count(b"image/jpeg") == 15

        page.get_by_role("radio", name="What moves").click()
        masks = zipfile.ZipFile(io.BytesIO(download(page, "15 masks")))
        assert masks.namelist() == [f"mask-{frame:06}.png" for frame in range(15, 30)]
        expect(page.get_by_alt_text("What moves")).to_have_js_property("naturalWidth", SIDE)
        page.get_by_role("radio", name="Background").click()
        expect(page.get_by_alt_text("The background")).to_have_js_property("naturalWidth", SIDE)
        click(page, "Search with it")
        expect(page.locator(".name").first).to_contain_text(other.clock_time)


def test_visitors_get_frames_but_no_file_and_a_url_names_only_shots(footage):
    footage.index(videos=True, workers=2)
    shot = footage.entries()[0]

    def status(answer, token, *, is_shared):
        request = Request({"type": "http", "path_params": {"token": token}, "query_string": b""})
        return answer(Workspace(footage.folder, is_shared=is_shared), request).status_code

    token = Subject.of(shot).token
    assert status(playback.file_response, token, is_shared=False) == 200
    assert status(playback.file_response, token, is_shared=True) == 404
    assert status(playback.frames_response, token, is_shared=True) == 200
    assert status(playback.file_response, str(shot.path), is_shared=False) == 404
