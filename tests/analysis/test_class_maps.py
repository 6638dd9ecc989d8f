"""Naming an image that shows far more than one example does."""

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, learn_materials
from graindex.analysis.grid import Cutting
from graindex.analysis.naming import by_sections, scale
from graindex.analysis.naming.review import segments_of
from graindex.analysis.naming.step_edges import StepEdges
from graindex.data.demo import material_view
from graindex.indexer.decoding.picture import Picture

NAMES, FRAME = ("knit", "planks", "terrazzo"), 160


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    root = tmp_path_factory.mktemp("examples")
    for name in NAMES:
        (root / name).mkdir()
        for seed in range(4):
            Image.fromarray(material_view(name, seed=seed, side=FRAME)).save(
                root / name / f"{seed}.png"
            )
    return root


@pytest.fixture(scope="module")
def few(examples, tmp_path_factory, learned):
    library = Collection(tmp_path_factory.mktemp("few") / "collection")
    library.index(examples, "learned", workers=1)
    return library


@pytest.fixture(scope="module")
def scan():
    """Five by six frames that are no examples, less a margin; and each pixel's name."""
    classes = np.add.outer(2 * np.arange(5), np.arange(6)) % 3
    views = [material_view(name, seed=20, side=FRAME) for name in NAMES]
    pixels = np.vstack([np.hstack([views[one] for one in row]) for row in classes])
    truth = np.array(NAMES)[classes].repeat(FRAME, axis=0).repeat(FRAME, axis=1)
    return pixels[23:, 37:], truth[23:, 37:]


def names_of(found):
    return np.array(["", *found.shares])[found.labels]


def test_the_scale_follows_the_magnification(few, scan):
    pixels, truth = scan
    found = few.name_materials(pixels)
    assert np.mean(names_of(found) == truth) > 0.9
    for name in NAMES:
        assert found.shares[name] == pytest.approx(np.mean(names_of(found) == name))
    assert found.overlay().shape[0] > len(pixels)  # The key is below the map.

    enlarged = few.name_materials(pixels.repeat(3, axis=0).repeat(3, axis=1))
    assert enlarged.cell_size == pytest.approx(3 * found.cell_size, rel=0.25)
    assert np.mean(names_of(enlarged)[::3, ::3] == truth) > 0.9


def test_an_image_like_one_example_is_named_whole(few):
    assert few.name_materials(material_view("knit", seed=20, side=FRAME)).cell_size is None


def test_sections_read_from_the_file_join_up(few, scan, tmp_path, monkeypatch):
    monkeypatch.setattr(scale, "_HELD_PIXELS", 400 * 400)
    monkeypatch.setattr(by_sections, "_SECTIONS", Cutting(48, 6))
    monkeypatch.setattr(by_sections, "_MOST_SCORES", 3000)
    pixels, truth = np.dstack([scan[0], np.full(scan[1].shape, 255, np.uint8)]), scan[1].copy()
    pixels[:137, :283, 3], truth[:137, :283] = 0, ""
    stripes = np.s_[457:, 443:763]
    pixels[stripes][..., :3], truth[stripes] = np.indices((320, 320, 1))[1] // 4 % 2 * 40, ""
    Image.fromarray(pixels).save(tmp_path / "scan.png")
    found = few.name_materials(tmp_path / "scan.png")
    assert np.mean(names_of(found) == truth) > 0.9
    assert not found.labels[:130, :275].any()
    assert np.mean(found.labels[stripes] == 0) > 0.8
    assert found.unknown == pytest.approx(0.15, abs=0.04)
    assert found.scores.size <= 3000
    guesses = np.array(found.classes)[found.scores.argmax(axis=2)]
    rows, columns = (
        ((np.arange(cells) + 0.5) * side / cells).astype(int)
        for cells, side in zip(guesses.shape, truth.shape, strict=True)
    )
    assert np.mean(guesses == truth[np.ix_(rows, columns)]) > 0.65


def test_a_model_of_tags_needs_no_collection(examples, scan, learned):
    model = learn_materials({path: [path.parent.name] for path in examples.glob("*/*.png")})
    assert np.mean(names_of(model.name_materials(scan[0])) == scan[1]) > 0.9


def edges_of(grey):
    noisy = grey + np.random.default_rng(0).normal(0, 0.005, grey.shape)
    grid = grey.shape[0] // 14, grey.shape[1] // 14
    return StepEdges.of(Picture(noisy.astype(np.float32), grey.shape[::-1]), grid)


@pytest.mark.parametrize("border", [64, 70, 76])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_border_moves_onto_the_very_pixel_of_a_step(border, turn):
    truth = np.tile(np.arange(140) >= border, (84, 1))
    cells = np.tile(np.arange(10) >= 5, (6, 1)).astype(np.uint16)
    snapped = edges_of(turn(0.3 + 0.3 * truth)).snapped(np.ascontiguousarray(turn(cells)))
    np.testing.assert_array_equal(snapped, turn(truth))


def test_a_step_with_a_gap_divides_segments_and_a_thin_line_does_not():
    grey, classes = np.full((196, 392), 0.4), np.zeros((14, 28), int)
    grey[:, 194:198] = 0.8
    assert segments_of(classes, edges_of(grey).links()).max() == 1
    grey[:, 194:] = 0.4 + 0.2 * (abs(np.arange(196) - 98) > 21)[:, None]
    grey[:, 230:] = 0.6
    segments = segments_of(classes, edges_of(grey).links())
    assert segments[7, 3] != segments[7, 24]
