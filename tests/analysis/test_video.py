"""Decoding clips, finding their shots, and separating foreground from background."""

import json
import os
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

from graindex import GraindexError, ImageError, Video
from graindex.data.demo import material_view
from graindex.indexer.decoding import shots
from graindex.indexer.decoding.video import Clip
from graindex.ui.cli import main

WIDTH, HEIGHT = 160, 120
LABELS = ("pebbles", "brick", "terrazzo", "parquet")


@pytest.fixture(scope="module")
def scenes():
    return [material_view(label, side=512).astype(np.float32) for label in LABELS]


def filmed(path, frames, codec="mp4v"):
    height, width = frames[0].shape[:2]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (width, height))
    for frame in frames:
        writer.write(cv2.convertScaleAbs(frame[..., ::-1]))
    writer.release()
    return path


def panned(scene, lefts, top=100):
    return [scene[top : top + HEIGHT, left : left + WIDTH].copy() for left in map(int, lefts)]


def walked_over(frames, lefts, top=30, shadow=False):
    """Paint a checked, red figure on each frame, and give its masks."""
    rows, columns = np.indices((HEIGHT, WIDTH))
    masks = []
    for frame, left in zip(frames, lefts, strict=True):
        if shadow:
            cast = (abs(rows - top - 62) < 12) & (abs(columns - left - 20) < 24)
            frame *= 1 - 0.35 * cv2.GaussianBlur(cast.astype("f4"), (0, 0), 2)[..., None]
        masks.append(((rows - top - 24) / 24) ** 2 + ((columns - left - 16) / 16) ** 2 < 1)
        checks = (rows // 5 + (columns - int(left)) // 5) % 2
        frame[masks[-1]] = np.float32([(220, 20, 40), (90, 0, 120)])[checks][masks[-1]]
    return np.array(masks)


def f_measure(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def patched(path, box, offset, content):
    """Overwrite bytes at an offset from the name of one of an MP4 file's boxes."""
    data = bytearray(path.read_bytes())
    start = data.rindex(box) + offset
    data[start : start + len(content)] = content
    path.write_bytes(data)


def test_cuts_fades_and_dissolves_divide_but_flashes_and_pans_do_not(scenes, tmp_path, monkeypatch):
    whip = 340 / (1 + np.exp((20 - np.arange(40)) / 3))
    one, two, three, four = (panned(scenes[0], whip), *(panned(s, range(50)) for s in scenes[1:]))
    two[15], two[16] = np.minimum(4 * two[15] + 60, 255), np.minimum(2 * two[16], 255)
    ramp = np.linspace(1, 0, 10)[:, None, None, None]
    frames = [
        *(ramp[::-1] * one[0]),
        *one,
        *two[:40],
        *(ramp * two[40:]),
        *(ramp[::-1] * three[:10]),
        *three[10:40],
        *(ramp * three[40:] + ramp[::-1] * four[:10]),
        *four[10:40],
        *(ramp * four[40:]),
    ]
    path = filmed(tmp_path / "edit.mp4", frames)
    found = Video(path).shots()
    assert [shot.first for shot in found] == [
        0,
        50,
        pytest.approx(100, abs=2),
        pytest.approx(145, abs=2),
    ]
    assert [shot.last + 1 for shot in found] == [*(shot.first for shot in found[1:]), len(frames)]
    assert (found[1].start, found[-1].end) == pytest.approx((2, len(frames) / 25))
    assert found[1].key not in (65, 66, *range(93, 100))
    monkeypatch.setattr("graindex.indexer.decoding.video._LEAST_SECTION", 1)
    for block, cores in (49, 1), (50, 1), (145, 1), (512, 2), (30, 3), (512, 4):
        monkeypatch.setattr(shots, "_BLOCK", block)
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        assert Video(path).shots() == found


def test_the_key_frame_is_the_sharpest_of_the_typical_ones(scenes, tmp_path):
    frames = [cv2.blur(one, (5, 1)) for one in panned(scenes[0], [0] * 30)]
    frames[20] = panned(scenes[0], [0])[0]
    frames[5][30:90, 40:120] = 255 * (np.indices((60, 80)).sum(axis=0) // 2 % 2)[..., None]
    video = Video(filmed(tmp_path / "a.avi", frames, "FFV1"))
    (shot,) = video.shots()
    assert shot.key == 20
    assert np.array_equal(video.key_frame(shot), frames[20])


def test_a_turned_clip_is_upright(scenes, tmp_path):
    path = filmed(tmp_path / "a.mp4", panned(scenes[1], range(3)))
    stored = next(Video(path).frames())
    patched(path, b"tkhd", 44, struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0))
    video = Video(path)
    assert (video.width, video.height) == (HEIGHT, WIDTH)
    assert np.array_equal(next(video.frames()), np.rot90(stored, -1))
    assert next(video.foreground()).shape == (WIDTH, HEIGHT)


def test_a_variable_frame_rate_gives_true_times_and_seeks_to_the_right_frame(scenes, tmp_path):
    frames = [*panned(scenes[0], range(60)), *panned(scenes[1], range(60))]
    path = filmed(tmp_path / "a.mp4", frames)
    data = bytearray(path.read_bytes())
    tick = struct.unpack_from(">I", data, data.rindex(b"stts") + 16)[0]
    # The table of durations gets a second row, so it and the boxes around it grow by eight bytes.
    table = data.rindex(b"stts") + 8
    data[table : table + 12] = struct.pack(">5I", 2, 60, tick // 4, 60, tick * 7 // 4)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):
        size = data.rindex(box) - 4
        struct.pack_into(">I", data, size, struct.unpack_from(">I", data, size)[0] + 8)
    path.write_bytes(data)
    assert [(one.first, one.start) for one in Video(path).shots()] == [
        (0, 0),
        (60, pytest.approx(0.6)),
    ]
    for frame in Clip(path).frames(step=17):
        assert np.array_equal(Clip(path).frame_at(frame.time), frame.bgr[..., ::-1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "not a video"),
        (b"ffconcat version 1.0\nfile whole.mp4\n", "not a video"),
        (slice(2000), "damaged"),
    ],
)
def test_a_bad_clip_is_refused_by_name(scenes, tmp_path, capfd, content, cause):
    whole = filmed(tmp_path / "whole.mp4", panned(scenes[0], range(5))).read_bytes()
    if content is not None:
        (tmp_path / "bad.mp4").write_bytes(
            whole[content] if isinstance(content, slice) else content
        )
    with pytest.raises(ImageError, match=rf"bad\.mp4: .*{cause}"):
        Video(tmp_path / "bad.mp4")
    assert "WARN" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "name", ["100%d é.mp4", os.fsdecode(b"\xff.mp4")], ids=["percent", "bytes"]
)
@pytest.mark.parametrize("count", [1, 2])
def test_any_name_and_the_shortest_clips_work(scenes, tmp_path, name, count):
    path = filmed(tmp_path / "a.mp4", panned(scenes[0], [0] * count)).rename(tmp_path / name)
    video = Video(path)
    assert [shot[:2] for shot in video.shots()] == [(0, count - 1)]
    assert video.background().shape == (HEIGHT, WIDTH, 3)
    assert [mask.any() for mask in video.foreground()] == [False] * count


def test_memory_does_not_grow_with_length(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(shots, "_BLOCK", 64)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # So that the peak does not depend on timing.
    peaks, frame = [], panned(scenes[0], [0])[0][:32, :32]
    for count in (300, 3000):
        video = Video(filmed(tmp_path / f"{count}.mp4", [frame] * count))
        tracemalloc.start()
        video.shots()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("shake", [0, 3])
def test_a_still_camera_loses_a_loiterer_and_masks_no_shadow(scenes, tmp_path, shake):
    times = np.arange(72)
    lefts = 100 + np.round(shake * np.sin((times - 36) / 3))
    frames = panned(scenes[2], lefts)
    # One figure stands for two thirds of the time, so that the median would keep it.
    loiterer = walked_over(frames, 120 - lefts + 3 * np.maximum(times - 47, 0), top=4)
    walker = walked_over(frames, 130 - 2 * times, top=44, shadow=True)
    video = Video(filmed(tmp_path / "a.avi", frames, "FFV1"))
    errors = min(
        np.abs(video.background() - np.array(panned(scenes[2], range(97, 104)))),
        key=np.mean,
    )
    assert np.quantile(errors[4:-4, 8:-8], 0.995) < 15
    assert f_measure(np.array(list(video.foreground())), loiterer | walker) > 0.9


def test_swaying_leaves_are_background(scenes, tmp_path):
    frames, random = panned(scenes[1], [0] * 60), np.random.default_rng(0)
    for frame in frames:
        frame[:50] = panned(scenes[0], [random.integers(6)], top=random.integers(6))[0][:50]
    walker = walked_over(frames, range(0, 120, 2), top=60)
    found = np.array(list(Video(filmed(tmp_path / "a.avi", frames, "FFV1")).foreground()))
    assert found[:, :50].mean() < 0.01
    assert f_measure(found, walker) > 0.9


def test_a_moving_camera_masks_what_it_follows_and_has_no_background(
    scenes, tmp_path, learned, monkeypatch
):
    monkeypatch.setattr("graindex.analysis.motion.objects._PATCHES", 120)
    followed, empty = panned(scenes[0], range(0, 112, 7)), panned(scenes[2], range(0, 112, 7))
    figure = walked_over(followed, range(50, 66))
    video = Video(filmed(tmp_path / "a.mp4", followed + empty))
    found = np.array(list(video.foreground()))
    assert f_measure(found[:16], figure) > 0.85
    assert not found[16:].any()
    with pytest.raises(GraindexError, match=r"a\.mp4: the camera moves in shot 1 of 2"):
        video.background()


def test_a_slow_pan_that_follows_a_figure_is_no_still_camera(
    scenes, tmp_path, learned, monkeypatch
):
    monkeypatch.setattr("graindex.analysis.motion.objects._PATCHES", 120)
    frames = panned(scenes[0], range(12))
    figure = walked_over(frames, [60] * 12)
    video = Video(filmed(tmp_path / "a.avi", frames, "FFV1"))
    assert f_measure(np.array(list(video.foreground())), figure) > 0.85


def test_the_commands(scenes, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["video", *map(str, arguments)])
        return ending.value.code, *capsys.readouterr()

    frames = panned(scenes[0], [0] * 10) + panned(scenes[1], [0] * 20)
    walker = walked_over(frames[10:], range(0, 120, 6))
    clip, out = filmed(tmp_path / "a.mp4", frames), tmp_path / "out"
    listed = json.loads(run("shots", clip, "--json", "-o", out)[1])
    assert [(one["first"], one["last"]) for one in listed] == [(0, 9), (10, 29)]
    assert run("background", clip, "-o", out / "clean.png")[0] == 0
    assert np.abs(np.asarray(Image.open(out / "clean.png")) - panned(scenes[1], [0])[0]).mean() < 6
    assert run("foreground", clip, "--shot", 2, "-o", out)[0] == 0
    assert f_measure(np.asarray(Image.open(out / "mask-000020.png")) == 255, walker[10]) > 0.9
    assert len(list(out.glob("mask-*"))) == 20
    assert len(list(out.glob("a-shot-*"))) == 2
    assert "the clip has 2 shots" in run("background", clip, "--shot", 3, "-o", out / "b.png")[2]


def test_a_clip_that_breaks_off_says_so(scenes, tmp_path):
    path = filmed(tmp_path / "a.avi", panned(scenes[0], range(100)), "MJPG")
    assert Video(path).remark is None
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "a.avi: its pictures end after 2." in Video(path).remark


def test_a_clip_is_divided_into_no_more_sections_than_it_has_intra_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("graindex.indexer.decoding.video._LEAST_SECTION", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    for count, sections in (10, 1), (20, 2), (100, 4):  # The encoder makes every 12th one.
        clip = Clip(filmed(tmp_path / f"{count}.mp4", np.full((count, 32, 32, 3), 99)))
        assert len(clip.sections()) == sections
