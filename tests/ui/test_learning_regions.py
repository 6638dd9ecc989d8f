"""`learn regions` and `segment --model`, from example folders to label maps."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.analysis import test_regions
from tests.analysis.test_regions import IMAGES, NUMBERS, TRUTHS, UNSEEN, UNSEEN_TRUTH, least_iou

MODEL = str(Path(test_regions.__file__).with_name("regions-filters-1.npz"))


@pytest.fixture(autouse=True)
def _new_images(tmp_path):
    (tmp_path / "new/b").mkdir(parents=True)
    Image.fromarray(UNSEEN).save(tmp_path / "new/a.png")
    Image.fromarray(IMAGES[0]).save(tmp_path / "new/b/a.png")


def test_colour_maps_are_learnt_without_the_weights(run, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAINDEX_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path))
    colours = np.array([(0, 0, 255), (0, 255, 0), (255, 0, 0)], np.uint8)
    for folder, images in {"examples": IMAGES, "labels": [colours[t] for t in TRUTHS]}.items():
        Path(folder).mkdir()
        for index, pixels in enumerate(images):
            Image.fromarray(pixels).save(f"{folder}/{index}.png")
    code, out, err = run("learn", "regions", "examples", "labels", "-o", "m.npz")
    assert (code, "filter banks alone" in err) == (0, True)
    assert out.splitlines()[3].split()[:2] == ["3", "#ff0000"]
    assert run("segment", "new/a.png", "--model", "m.npz", "-o", "a.png", "--masks")[0] == 0
    labels = np.asarray(Image.open("a.png"))
    assert least_iou(labels, UNSEEN_TRUTH + 1) > 0.8
    assert np.array_equal(Image.open("a-mask-2.png"), 255 * (labels == 2))


def test_a_folder_is_segmented_past_a_broken_file_and_earlier_results(run):
    Path("new/broken.png").write_text("no image")
    command = ("segment", "new", "--model", MODEL, "-o", "new/out")
    code, out, err = run(*command, "--csv", "shares.csv")
    assert (code, "broken.png: it is not an image" in err) == (1, True)
    assert out.split()[:7] == ["label", "3", "label", "7", "label", "300", "image"]
    assert least_iou(np.asarray(Image.open("new/out/a.png")), NUMBERS[UNSEEN_TRUTH]) > 0.85
    assert Image.open("new/out/b/a-overlay.jpg").size == (160, 128)
    assert len(Path("shares.csv").read_text("utf-8").splitlines()) == 1 + 2 * 3
    Path("new/broken.png").unlink()
    code, out, _ = run(*command, "--json")
    assert code == 0
    assert [Path(one["image"]) for one in json.loads(out)] == [
        Path("new/a.png"),
        Path("new/b/a.png"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new", "-o", "new"], "holds the images"),
        (["new/a.png", "-o", "new"], "holds the images"),
        (["new", "-o", "labels.png"], "name a folder"),
        (["new/a.png", "new/b/a.png", "-o", "out"], "would both be"),
        (["new/a.png", "-o", "a.png", "--regions", "2"], "--model sets the regions"),
        (["new", "-o", "out", "--overlay", "a.jpg"], "take one image"),
        (["new", "-o", "new/a.png/out"], "Not a directory"),
    ],
)
def test_bad_options_write_nothing(run, arguments, message):
    before = sorted(Path().rglob("*"))
    code, _, err = run("segment", "--model", MODEL, *arguments)
    assert (code, message in err) == (1, True)
    assert sorted(Path().rglob("*")) == before
