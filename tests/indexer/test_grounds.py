"""The plain ground around a product shot."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from graindex import Collection, load
from graindex.data.demo import material_view
from graindex.data.product_shots import SHOTS, Shot
from graindex.data.views import as_jpeg
from graindex.indexer.decoding.grounds import inside_ground
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.descriptors.base.tiles import describe_tiles

MARBLE = material_view("marble", side=240)
PRODUCTS = {
    "marble": MARBLE,
    "brick": material_view("brick", side=240),
    "pale": (250 - (255 - MARBLE) // 6).astype(np.uint8),
    "plain": np.full((240, 240, 3), (90, 120, 140), np.uint8),
}


def saved(shot, texture):
    pixels = shot.of(texture)
    return pixels if shot.ground is None else as_jpeg(pixels, quality=80)


def under(box, shot, texture):
    """Whether each pixel of a box shows the product, and the product's area."""
    product = replace(shot, ground=None).of(texture)[..., 3] == 255
    return product[box.y : box.y + box.height, box.x : box.x + box.width], product.sum()


@pytest.mark.parametrize("shot", SHOTS.values(), ids=SHOTS)
@pytest.mark.parametrize("texture", PRODUCTS.values(), ids=PRODUCTS)
def test_only_the_product_is_described(shot, texture):
    picture = load(saved(shot, texture))
    inside, area = under(picture.unframed_box, shot, texture)
    assert inside.mean() > 0.97
    assert inside.size > 0.4 * area
    assert picture.unframed.size == picture.unframed_box[2:]


def test_a_caption_and_a_frame_within_the_ground_go_too():
    pixels = Shot().of(np.pad(MARBLE, [(14, 14), (14, 14), (0, 0)]))
    cv2.putText(pixels, "60x60", (160, 385), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0))
    assert load(pixels).unframed.grey.min() >= load(MARBLE).grey.min()


def drawn(ground, *discs):
    pixels = np.full((300, 300), ground, np.uint8)
    for x, y, radius in discs:
        disc = np.hypot(*(np.indices((300, 300)) - np.array([y, x])[:, None, None])) < radius
        pixels[disc] = np.random.default_rng(0).integers(80, 160, disc.sum())
    return pixels


def veined():
    pixels = np.full((300, 300), 255, np.uint8)
    for ends in (((0, 60), (299, 90)), ((0, 250), (299, 200)), ((100, 0), (180, 299))):
        cv2.line(pixels, *ends, 120, 2)
    return pixels


def striped(period):
    rows = (np.arange(300) + period // 4) % period < period // 2
    return np.where(rows[:, None], 255, np.random.default_rng(0).integers(60, 99, (300, 300)))


KEPT = {
    "white marble": veined(),
    "flat": drawn(255),
    "dots": drawn(255, *[(x, y, 14) for x in range(30, 300, 40) for y in range(30, 300, 40)]),
    "four motifs": drawn(255, *[(x, y, 55) for x in (75, 225) for y in (75, 225)]),
    "a spot": drawn(230, (150, 150, 25)),
    "a cell in the dark": drawn(5, (150, 150, 90)),
    "broad stripes": striped(100).astype(np.uint8),
    "fine stripes": striped(30).astype(np.uint8),
    "a sky": np.vstack([np.full((120, 240, 3), 240, np.uint8), MARBLE]),
    "a thin strip": Shot().of(MARBLE)[150:170],
}


@pytest.mark.parametrize("pixels", KEPT.values(), ids=KEPT)
def test_a_pattern_s_own_plain_parts_are_no_ground(pixels):
    assert inside_ground(load(pixels).pixels) is None


def test_a_box_a_mask_and_the_loaded_pixels_are_left_as_they_are():
    pixels = SHOTS["round"].of(MARBLE)
    np.testing.assert_array_equal(np.rint(255 * load(pixels).pixels), pixels)
    for part in ({"box": (0, 0, *pixels.shape[:2])}, {"mask": pixels.min(axis=2) < 255}):
        picture = load(pixels, **part)
        assert picture.unframed is picture


def test_tiles_lie_on_the_product_in_the_original_s_pixels():
    shot, texture = Shot(0.5), cv2.resize(MARBLE, (600, 600))
    picture = load(shot.of(texture), max_pixels=500 * 500)
    tiles = describe_tiles(picture, [find_descriptor("texton").tile_descriptor])
    assert len(tiles) == 25
    assert all(under(box, shot, texture)[0].all() for box in tiles)


def test_a_product_matches_its_like_and_not_its_ground(tmp_path):
    kinds, shots = ("terrazzo", "denim", "knit"), [SHOTS["round"], SHOTS["between black bars"]]
    for kind in kinds:
        (tmp_path / "shop" / kind).mkdir(parents=True)
        for seed, shot in enumerate(shots):
            pixels = shot.of(material_view(kind, seed=seed, side=200))
            Image.fromarray(pixels).save(tmp_path / "shop" / kind / f"{seed}.jpg")
    library = Collection(tmp_path / "library")
    library.index(tmp_path / "shop", "texton,colour", workers=1)
    for entry in library.entries():
        own, nearest = library.search(entry.path.read_bytes(), 2)
        assert (own.entry, nearest.label) == (entry, entry.label)
        assert own.box == (0, 0, entry.width, entry.height)


def test_a_smaller_copy_of_a_shot_is_a_duplicate_and_has_the_product_s_contrast(tmp_path):
    (shop := tmp_path / "shop").mkdir()
    shot = Image.fromarray(SHOTS["turned"].of(PRODUCTS["brick"]))
    shot.save(shop / "large.png")
    shot.reduce(2).save(shop / "small.jpg")
    library = Collection(tmp_path / "library")
    library.index(shop, "colour", workers=1)
    [copies] = library.duplicates()
    contrast = 2 * load(PRODUCTS["brick"]).grey.std()
    assert library.qualities(copies)[0].contrast == pytest.approx(contrast, rel=0.2)


def test_a_small_product_on_a_wide_ground_has_no_tiles_and_is_done(shelf):
    Image.fromarray(Shot(0.4).of(MARBLE)).save(shelf.root / "shot.png")
    library = Collection(shelf.catalogue.folder)
    library.index(shelf.root, "texton", workers=1)
    assert shelf.catalogue.crops().is_whole.tolist() == [True]
    revision = library.revision
    library.index(shelf.root, "texton", workers=1)
    assert library.revision == revision
