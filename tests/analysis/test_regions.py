"""Learning regions from examples, on generated images whose true labels are known."""

import itertools
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import graindex
from graindex import GraindexError, learn_regions, load_model
from graindex.analysis.regions import cues, energy, tiles, training_tiles
from graindex.analysis.regions.examples import read_examples

NUMBERS = np.array([3, 7, 300], np.uint16)


def scene(seed, height=128, width=160):
    """Stripes and noise of one mean grey, with dark dots smaller than a cell; and its classes."""
    rng = np.random.default_rng(seed)
    truth = (cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), 14) > 0).astype(np.uint8)
    for x, y in rng.integers(0, (width, height), (height * width // 1500, 2)).tolist():
        cv2.circle(truth, (x, y), 3, 2, cv2.FILLED)
    stripes = 0.55 + 0.15 * np.sin(np.arange(width) * 1.3)
    grey = np.choose(truth, [stripes, rng.normal(0.55, 0.1, truth.shape), 0.1])
    return (255 * (grey + rng.normal(0, 0.02, truth.shape)).clip(0, 1)).astype(np.uint8), truth


def least_iou(labels, truth):
    return min(
        ((labels == n) & (truth == n)).sum() / ((labels == n) | (truth == n)).sum()
        for n in np.unique(truth)
    )


IMAGES, TRUTHS = zip(*map(scene, range(4)), strict=True)
MAPS = [NUMBERS[truth] for truth in TRUTHS]
UNSEEN, UNSEEN_TRUTH = scene(9)


@pytest.fixture(scope="module")
def model():
    return learn_regions(IMAGES, MAPS, scale=8, network=False)


def test_it_finds_textures_and_small_things_under_the_examples_own_numbers(model):
    found = model.segment(UNSEEN)
    assert least_iou(found.labels, NUMBERS[UNSEEN_TRUTH]) > 0.85
    assert [one.label for one in found.regions] == [one.label for one in model.classes]
    assert all(0.8 < one.iou < 1 for one in model.classes)


def test_tokens_learn_from_strokes_in_one_image(learned):
    strokes = MAPS[0] * (np.arange(128) % 16 < 2)[:, None]
    model = learn_regions(IMAGES[0], strokes)
    assert model.features == "tokens"
    assert len(model.fragments.mean) < 3 * 384  # Plain textures need no late tokens.
    assert (model.segment(UNSEEN).labels == NUMBERS[UNSEEN_TRUTH]).mean() > 0.88


def test_each_class_may_have_an_example_of_its_own():
    stripes, noise = (
        np.tile([90, 90, 190, 190], (64, 16)),
        np.random.default_rng(0).random((64, 64)),
    )
    images = [stripes.astype(np.uint8), (90 + 100 * noise).astype(np.uint8)]
    model = learn_regions(images, [np.full((64, 64), n) for n in (1, 2)], network=False)
    assert (model.segment(np.hstack(images)).labels == np.repeat([1, 2], 64)).mean() > 0.9


def test_a_large_image_is_segmented_in_tiles_without_seams(model, monkeypatch):
    image, truth = scene(5, 300, 900)
    monkeypatch.setattr(tiles, "_PREVIEW_PIXELS", 100**2)  # So that bands are decoded.
    monkeypatch.setattr("graindex.analysis.regions.model.each_in_threads", map)
    model.segment(UNSEEN)
    tracemalloc.start()
    labels = model.segment(image).labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert least_iou(labels, NUMBERS[truth]) > 0.85
    assert peak < 4 * image.size * (cues.FILTER_CUES + 3 * cues.CUES_PER_CLASS)


@pytest.mark.parametrize("size", [(1, 1), (513, 511), (5000, 3), (7, 90_000), (1999, 1333)])
def test_tiles_decide_every_pixel_once(size):
    for scale in (14, 45.5):
        decided = np.zeros(size[::-1], int)
        for tile in tiles.tiling(size, scale):
            x, y, width, height = tile.box
            decided[y : y + height, x : x + width][tile.core] += 1
            assert decided[tile.place].all()
        assert (decided == 1).all()
    assert len(tiles.tiling(size, tiles.framing_scale(size))) == 1


def test_more_of_the_same_is_told_from_the_same_in_more_pixels(learned):
    model = learn_regions(IMAGES[:2], MAPS[:2])
    wider, truth = scene(5, 192, 240)
    assert (model.segment(wider).labels == NUMBERS[truth]).mean() > 0.9
    scale_for = lambda image: model._scale_for(tiles.open_image(image, None))  # noqa: E731
    assert scale_for(wider) == model.scale.pixels
    enlarged = cv2.resize(UNSEEN, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert scale_for(enlarged) == pytest.approx(3 * model.scale.pixels)


def test_a_rare_class_is_among_the_tiles_learnt_from():
    counts = np.tile([500, 500, 0], (1000, 1))
    counts[::2], counts[777] = 0, (0, 0, 3)
    chosen = training_tiles._most_informative(counts)
    assert 777 in chosen
    assert len(set(chosen)) == training_tiles.MAX_TILES
    assert counts[chosen].any(axis=1).all()


def test_transparent_pixels_get_no_label(model):
    visible = np.arange(160) < 100
    labels = model.segment(
        np.dstack([UNSEEN * visible, np.tile(visible, (128, 1)) * 255]).astype("u1")
    ).labels
    assert ((labels > 0) == visible).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (40, 40, 3)])
def test_any_image_gets_labels_of_its_size(model, shape):
    labels = model.segment(np.zeros(shape, np.uint8)).labels
    assert labels.shape == shape[:2]
    assert np.isin(labels, NUMBERS).all()


def test_the_cut_moves_an_unsure_border_onto_the_edge():
    x = np.tile(np.arange(40), (20, 1))
    logits = np.stack([(17 - x) / 40, 0 * x])
    colours = np.dstack([50.0 * (x >= 20), 0 * x, 0 * x]).astype(np.float32)
    assert (energy.minimise(logits, colours, 0) == (x > 17)).all()
    assert (energy.minimise(logits, colours, 1) == (x >= 20)).all()


def test_the_balance_follows_the_examples():
    rng, flat = np.random.default_rng(0), np.zeros((48, 48, 3), np.float32)

    def learnt(truth, noise):
        evidence = 2.0 * truth - 1 + rng.normal(0, noise, truth.shape)
        patch = energy.Patch(np.stack([0 * evidence, evidence]), flat, truth + 1)
        return energy.best_smoothness([patch])

    assert learnt(np.indices((48, 48))[0] // 24, 1.5) >= 1
    assert learnt((rng.random((48, 48)) < 0.05).astype(int), 0.1) == 0


def test_the_bilateral_filter_follows_its_formula():
    rng = np.random.default_rng(0)
    lab, shares = rng.uniform(0, 20, (3, 9, 11)), rng.dirichlet([1, 1], (9, 11)).transpose(2, 0, 1)
    found = cues._joint_bilateral(*(np.ascontiguousarray(a, "f4") for a in (shares, lab)), 2)
    for y, x in itertools.product(range(9), range(11)):
        down, across = np.indices((9, 11)) - np.reshape([y, x], (2, 1, 1))
        taps = (down % 2 == 0) & (across % 2 == 0) & (abs(down) <= 6) & (abs(across) <= 6)
        weights = taps / (1 + np.square(lab - lab[:, y, x, None, None]).sum(axis=0) / 14**2) ** 4
        assert found[0, y, x] == pytest.approx(np.average(shares[0], weights=weights), abs=1e-4)


def test_a_saved_model_segments_alike(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert (loaded.classes, loaded.scale) == (model.classes, model.scale)
    assert np.array_equal(loaded.segment(UNSEEN).labels, model.segment(UNSEEN).labels)
    replace(model, classes=model.classes[:2]).save(tmp_path / "model.npz")
    with pytest.raises(GraindexError, match="damaged"):
        load_model(tmp_path / "model.npz")


@pytest.mark.parametrize("features", ["filters", "tokens"])
def test_a_model_of_format_1_still_works(features, request):
    """Never write these files again: users have models like them."""
    if features == "tokens":
        request.getfixturevalue("learned")
    model = load_model(Path(__file__).with_name(f"regions-{features}-1.npz"))
    assert model.features == features
    assert least_iou(model.segment(UNSEEN).labels, NUMBERS[UNSEEN_TRUTH]) > 0.965


def test_outlines_do_not_hide_small_regions_of_a_large_image(model):
    labels = np.ones((40, 4000), np.uint8)
    labels[17:23, 17:23] = 2
    assert replace(model.segment(UNSEEN), labels=labels).overlay()[20, 20].min() < 255


def test_a_region_is_a_mask(model):
    found = model.segment(UNSEEN)
    label, *_ = region = found.regions[1]
    expected = graindex.load(UNSEEN, mask=found.labels == label)
    assert np.array_equal(graindex.load(UNSEEN, mask=region).pixels, expected.pixels)


STRIPES = np.tile(np.arange(3, dtype=np.uint8), (4, 2))
RED, BLUE, BLACK = [255, 0, 0], [0, 0, 255], [0, 0, 0]


def paletted(indices, palette, **info):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(palette).tolist())
    image.info.update(info)
    return image


def coloured(*colours):
    return Image.fromarray(np.array(colours, np.uint8)[STRIPES])


def read(folder, maps, suffix=".png", **options):
    """Save label maps beside blank images, and give the label that is read for each stripe."""
    (folder / "labels").mkdir()
    for index, labels in enumerate(maps):
        Image.new("L", (6, 4)).save(folder / f"{index}.jpg")
        labels.save(folder / "labels" / f"{index}{suffix}")
    Image.new("L", (6, 4)).save(folder / "unlabelled.jpg")
    found = read_examples(folder, folder / "labels", **{"background": False} | options)
    return [[[None, *found.numbers][n] for n in one.labels()[0, :3]] for one in found.images]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("maps", "expected"),
    [
        ([Image.fromarray(STRIPES * 100)], [[None, 100, 200]]),
        ([Image.fromarray(STRIPES * np.uint16(1000))], [[None, 1000, 2000]]),
        ([paletted(STRIPES * 2, [BLACK, BLACK, RED, BLACK, BLUE])], [[None, 2, 4]]),
        ([paletted(STRIPES, [[255] * 3, BLACK, RED])], [[None, 1, 2]]),
        ([coloured(BLACK, RED, BLUE), coloured(RED, RED, BLACK)], [[None, 2, 1], [2, 2, None]]),
        ([coloured([*RED, 0], [*RED, 255], [*BLUE, 99])], [[None, 2, 1]]),
        (
            [paletted(STRIPES, [BLACK, RED, BLUE]), paletted(STRIPES, [BLUE, BLACK, RED])],
            [[None, 2, 1], [1, None, 2]],
        ),
    ],
)
def test_label_maps_as_people_save_them(tmp_path, maps, expected, suffix):
    assert read(tmp_path, maps, suffix) == expected


def test_a_transparent_palette_entry_is_unlabelled(tmp_path):
    labels = paletted(STRIPES + 1, [BLACK, RED, BLUE, [0, 9, 0]], transparency=3)
    assert read(tmp_path, [labels]) == [[1, 2, None]]


def test_a_black_and_white_mask_needs_background(tmp_path):
    assert read(tmp_path, [Image.fromarray(STRIPES > 0)], background=True) == [[0, 255, 255]]
    with pytest.raises(GraindexError, match=r"labels: only the label 255 .* `background`"):
        learn_regions(tmp_path, tmp_path / "labels")


def test_files_pair_by_stem(tmp_path):
    read(tmp_path, [Image.fromarray(STRIPES), Image.fromarray(STRIPES * 2)])
    images, maps = sorted(tmp_path.glob("?.jpg")), sorted(tmp_path.glob("labels/*"))
    paired = read_examples(images, maps[::-1], background=False).images
    assert [(one.image.name, one.labels().max()) for one in paired] == [("1.jpg", 3), ("0.jpg", 2)]
    Image.new("L", (6, 4)).save(tmp_path / "1.png")
    with pytest.raises(GraindexError, match=r"could belong to .*1\.jpg or to .*1\.png"):
        learn_regions(tmp_path, tmp_path / "labels")
    images[0].unlink()
    with pytest.raises(GraindexError, match=r"0\.png: no example image is named 0"):
        learn_regions(tmp_path, tmp_path / "labels")


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (MAPS[0].T, {}, "label map 1: the labels are 128×160 but the image is 160×128"),
        (MAPS[0] * 0, {}, "nothing is marked"),
        (TRUTHS[0] / 4, {}, "whole numbers"),
        (TRUTHS[0].astype(int) - 1, {}, "whole numbers"),
        (IMAGES[0] // 4, {}, "past the limit of 32 classes"),
        (MAPS[:2], {}, "not 1 and 2"),
        ([], {}, "holds no images"),
        ("missing", {}, "missing: no such file or folder"),
        (MAPS[0], {"scale": 0}, "at least 4 pixels"),
    ],
)
def test_bad_examples_are_named(labels, options, message):
    with pytest.raises(GraindexError, match=message):
        learn_regions(IMAGES[0], labels, **options)
