"""Finding, naming and flattening, through a collection."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, Filter, GraindexError, flatten, learn_materials
from graindex.analysis.locating.detector import Parts, detect
from graindex.analysis.naming import by_segments, cache, models, training_images
from graindex.core.arrays import unit_length
from graindex.core.errors import DescriptorError
from graindex.data.demo import material_view
from graindex.data.planes import slanted_view
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base.registry import default_descriptors, find_descriptor
from graindex.search.classification.labeller import Labeller
from graindex.search.classification.predictions import Prediction

FLAT = np.full((64, 64), 90, np.uint8)


def pair(left, right, *, seed=30, side=256):
    """Two materials side by side."""
    halves = [material_view(label, seed=seed, side=side)[:, : side // 2] for label in (left, right)]
    return np.hstack(halves)


def halves_right(found, left, right):
    names = np.array(["", *found.shares])[found.labels]
    return np.mean(
        [half == name for half, name in zip(np.hsplit(names, 2), (left, right), strict=True)]
    )


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Knit is on the right of one large image and on the left of one small one."""
    root = tmp_path_factory.mktemp("scenes").resolve()
    Image.fromarray(pair("planks", "knit", side=512)).save(root / "large.png")
    Image.fromarray(pair("knit", "terrazzo", side=512)[:256, 128:384]).save(root / "small.png")
    for labels in [("brick", "planks"), ("marble", "terrazzo"), ("planks", "marble")]:
        Image.fromarray(pair(*labels, seed=31, side=160)).save(root / f"{'-'.join(labels)}.png")
    return root


@pytest.mark.parametrize("descriptor", ["texton", "learned"])
def test_find_says_where(scenes, tmp_path, descriptor, request):
    if descriptor == "learned":
        request.getfixturevalue("learned")
    root = shutil.copytree(scenes, tmp_path / "scenes")
    library = Collection(tmp_path / "collection")
    library.index(root, descriptor, workers=1)
    swatch = material_view("knit", seed=34, side=200)
    found = library.find(swatch, 3)
    assert [one.distance for one in found] == sorted(one.distance for one in found)
    best = {one.path.stem: one for one in found[:2]}
    for name, side, half in [("large", 512, 1), ("small", 256, 0)]:
        truth = np.tile(np.arange(side) * 2 // side == half, (side, 1))
        mask = best[name].mask()
        assert (mask & truth).sum() / (mask | truth).sum() > 0.7
        assert abs(best[name].box.x - half * side / 2) < side / 8
        assert best[name].overlay().shape == (side, side, 3)

    shutil.rmtree(root)
    offline = Collection(library.folder)
    [large] = offline.find(swatch, where=Filter(min_side=512))
    assert (large.heat, large.mask(), large.overlay()) == (None, None, None)
    assert large.box.x >= 256
    assert offline.find(large, 1)[0].path == large.path


def test_find_on_a_library_of_swatches(library, textures):
    found = library.find(textures / "denim/3.png", 5, heat_maps=2)
    assert found[0].path == textures / "denim/3.png"
    assert {one.label for one in found} == {"denim"}
    assert [one.heat is not None for one in found] == [True, True, False, False, False]
    assert library.find(textures / "denim/3.png", where=Filter(labels=["none such"])) == []


def test_find_ranks_images_of_one_material_as_search_does(library):
    swatch = material_view("marble", seed=40, side=160)
    found, searched = library.find(swatch, 9, heat_maps=0), library.search(swatch, 9)
    assert [one.path for one in found] == [one.path for one in searched]
    assert [one.score for one in found] == pytest.approx([one.score for one in searched])
    assert found[0].contributions == pytest.approx(searched[0].contributions)


def test_find_shows_an_item_once_as_search_does(own_library, textures, tmp_path):
    rows = [f"{path},{path.parent.name}" for path in textures.glob("*/*.png")]
    (tmp_path / "sheet.csv").write_text("\n".join(["path,sku", *rows]))
    own_library.import_fields(tmp_path / "sheet.csv", item="sku")
    found = own_library.find(material_view("knit", seed=40, side=160), 3, heat_maps=0)
    assert found[0].item == "knit"
    assert len({one.item for one in found}) == 3


def test_heat_is_absolute(scenes, tmp_path, learned):
    library = Collection(tmp_path / "collection")
    library.index(scenes, "learned", workers=1)
    swatch = material_view("knit", seed=34, side=200)
    found = library.find(swatch)
    assert {one.path.stem for one in found if one.mask().any()} == {"large", "small"}
    without_knit = library.find(swatch, where=Filter(max_side=160))
    assert [one.mask().any() for one in without_knit] == [False] * 3


def test_a_texture_that_recurs_in_mixtures_is_ranked_by_its_parts():
    rng = np.random.default_rng(0)
    texture, *others = unit_length(rng.normal(size=(400, 64)))
    images = []
    for image_id in range(60):  # The last ten hold the texture, and the search put them last.
        parts = np.array(others[6 * image_id : 6 * image_id + 6])
        if image_id >= 50:
            parts[3] = unit_length(texture + 0.5 * parts[3])
        vectors = np.vstack([unit_length(parts.sum(axis=0)), parts])
        images.append(Parts(image_id, vectors, np.arange(7)))
    detection = detect(texture, images)
    assert detection.promotions[50:].min() > 0.5 > detection.promotions[:50].max()
    assert (detection.tile_ids[50:] == 4).all()
    wholes = [one._replace(vectors=one.vectors[4:5]) for one in images]
    assert not detect(texture, wholes).promotions.any()


def test_a_material_without_a_label_is_unknown_and_a_label_may_bear_that_name(textures, tmp_path):
    root = shutil.copytree(textures, tmp_path / "images")
    (root / "terrazzo").rename(root / "unknown")
    library = Collection(tmp_path / "library")
    library.index(root, ["texton", "colour"], workers=1)
    image = pair("knit", "terrazzo")
    image[:, :128] = (np.indices((256, 128, 1)).sum(axis=0) // 4 % 2) * 255  # Diagonal stripes.
    found = library.name_materials(image)
    assert halves_right(found, "", "unknown") > 0.8
    assert found.unknown == pytest.approx((found.labels == 0).mean(), abs=0.01)
    assert sum(found.shares.values()) + found.unknown == pytest.approx(1)
    forced = library.name_materials(image, unknown=False)
    assert (forced.unknown, forced.labels.all()) == (0, True)


def test_transparent_parts_are_not_unknown(own_library):
    image = np.dstack([pair("knit", "terrazzo"), np.full((256, 256), 255, np.uint8)])
    image[:, :128, 3] = 0
    found = own_library.name_materials(image)
    assert found.shares["terrazzo"] > 0.9
    assert not found.labels[:, :120].any()


def test_search_names_what_the_cells_find_unfamiliar(own_library, monkeypatch):
    train = cache.train
    monkeypatch.setattr(cache, "train", lambda *given: replace(train(*given), least_cosine=2))
    halves = [
        own_library.entries(where=Filter(labels=[name]))[0].load() for name in ("knit", "terrazzo")
    ]
    found = own_library.name_materials(np.hstack([half.rgb for half in halves]))
    assert {"knit", "terrazzo"} == set(found.shares)


def test_without_unknown_the_names_of_the_search_still_stand(own_library, monkeypatch):
    def misled(*given):
        model = train(*given)
        return replace(model, least_cosine=2, classes=model.classes[1:] + model.classes[:1])

    train = cache.train
    monkeypatch.setattr(cache, "train", misled)
    found = own_library.name_materials(pair("knit", "terrazzo", side=96), unknown=False)
    assert halves_right(found, "knit", "terrazzo") > 0.8


def test_the_classifier_can_veto_a_close_match(own_library, textures, monkeypatch):
    train = cache.train
    monkeypatch.setattr(cache, "train", lambda *given: replace(train(*given), least_cosine=2))
    monkeypatch.setattr(by_segments, "_FEWEST_SEGMENTS", 1)
    assert own_library.name_materials(textures / "knit/0.png").unknown == 0
    monkeypatch.setattr(Labeller, "classify", lambda *_, **__: Prediction({}, True, 0))
    assert own_library.name_materials(textures / "knit/0.png").unknown == 1


def test_materials_are_learnt_once_and_again_after_a_change(own_library, textures, monkeypatch):
    image = pair("knit", "terrazzo")
    found = own_library.name_materials(image)
    assert halves_right(found, "knit", "terrazzo") > 0.8
    assert sum(found.shares.values()) + found.unknown == pytest.approx(1)
    assert found.overlay().shape == image.shape

    monkeypatch.setattr(cache, "train", lambda *_: 1 / 0)
    own_library.set_label(textures / "knit/0.png", "knit")  # A change that teaches nothing new.
    for library in (own_library, Collection(own_library.folder)):
        np.testing.assert_array_equal(library.name_materials(image).labels, found.labels)
    own_library.set_label(textures / "knit/0.png", "wool")
    with pytest.raises(ZeroDivisionError):
        own_library.name_materials(image)


def test_a_shortlist_does_not_change_which_images_are_learnt_from(library, monkeypatch):
    monkeypatch.setattr(training_images, "_IMAGES_PER_MATERIAL", 2)
    catalogue = Catalogue(library.folder)
    assert len(training_images._shortlist(catalogue)) < len(library)
    chosen = training_images.labelled_images(catalogue, "cells")
    monkeypatch.setattr(training_images, "_shortlist", lambda _: None)
    assert chosen == training_images.labelled_images(catalogue, "cells")


@pytest.mark.parametrize("spoil", [Path.mkdir, Path.touch], ids=["unwritable", "damaged"])
def test_naming_needs_no_cache_and_changes_nothing(own_library, monkeypatch, spoil):
    spoil(own_library.folder / "naming-cells.npz")
    image, revision = pair("knit", "terrazzo"), own_library.revision
    assert halves_right(own_library.name_materials(image), "knit", "terrazzo") > 0.8
    monkeypatch.setattr(cache, "train", lambda *_: 1 / 0)
    assert halves_right(own_library.name_materials(image), "knit", "terrazzo") > 0.8
    assert own_library.revision == revision
    assert not list(own_library.folder.glob("*.part"))


def test_a_library_without_labels_teaches_the_names_of_its_materials(tmp_path):
    (tmp_path / "pbr").mkdir()
    for name in ("knit", "terrazzo"):
        Image.fromarray(material_view(name, side=160)).save(tmp_path / f"pbr/{name}_1K_Color.png")
    library = Collection(tmp_path / "library")
    library.index(tmp_path / "pbr", "texton", workers=1)
    assert halves_right(library.name_materials(pair("knit", "terrazzo")), "knit", "terrazzo") > 0.7


def test_relaxation_helps_the_model_of_regions(own_library):
    image = pair("knit", "terrazzo")
    before, after = (
        halves_right(
            own_library.name_materials(image, method="regions", relax=relax), "knit", "terrazzo"
        )
        for relax in (False, True)
    )
    assert before < after
    assert after > 0.7


@pytest.mark.parametrize("method", ["cells", "regions"])
def test_tags_alone_teach_where_a_material_is(tmp_path, method):
    rows, labels = ["path,materials"], ["knit", "terrazzo", "planks"]
    for seed in range(9):
        tags = labels[seed % 3], labels[(seed + 1) % 3]
        Image.fromarray(pair(*tags, seed=seed, side=160)).save(tmp_path / f"{seed}.png")
        rows.append(",".join([f"{seed}.png", *sorted(tags)]))
    (tmp_path / "tags.csv").write_text("\n".join(rows))
    model = learn_materials(tmp_path / "tags.csv", method=method)
    found = model.name_materials(pair("terrazzo", "knit", side=160))
    assert halves_right(found, "terrazzo", "knit") > 0.8


def test_a_flattened_search_is_by_both_views_of_the_box(library):
    floor = slanted_view(material_view("terrazzo", side=400) / np.float32(255), 55, 90, side=256)
    box = 0, 32, 256, 224
    views = [floor[32:], flatten(floor, box=box).picture.pixels]
    seen, flattened = (library.search(floor, 3, "spectral", box=box, flatten=f) for f in (0, 1))
    assert flattened == library.search(views, 3, "spectral")
    assert flattened[0].label == "terrazzo"
    assert flattened[0].distance < seen[0].distance
    assert "flattened from a slant" in flattened.remark


def test_a_flattened_box_keeps_what_its_surroundings_say(library):
    floor = slanted_view(material_view("terrazzo", side=400) / np.float32(255), 55, 90, side=256)
    search = partial(library.search, floor, 3, box=(0, 32, 256, 224))
    assert search(by="semantic", flatten=True) == search(by="semantic")
    assert search(flatten=True)[0].label == "terrazzo"
    assert search(flatten=True) != search()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda library: library.find(FLAT), "one flat tone"),
        (lambda library: library.find(FLAT, 0), "k must be"),
        (lambda library: library.name_materials(FLAT), "one flat tone"),
        (lambda library: library.name_materials(np.eye(64), method="x"), "cells or regions"),
        (lambda library: library.search(FLAT, mask=FLAT, flatten=True), "not a mask"),
        (lambda library: learn_materials({"a.png": ["wood"]}), "two labels or more"),
    ],
)
def test_refusals(library, call, message):
    with pytest.raises(GraindexError, match=message):
        call(library)


USERS_DESCRIPTOR = """
import cv2
import numpy as np
from graindex import DenseFeatures, Descriptor, Facet, Vector

def cells(picture, grid=(2, 2)):
    bins = (picture.rgb * 2.999).astype(int) @ [9, 3, 1]
    planes = ((bins == one).astype("f4") for one in range(27))
    return np.dstack([cv2.resize(one, grid[::-1], interpolation=cv2.INTER_AREA) for one in planes])

facets = {{
    "constant": Facet("constant", lambda values, _: np.ones((len(values), 5))),
    "hues": Facet("hues", lambda values, _: values / np.linalg.norm(values, axis=1)[:, None]),
}}
DESCRIPTOR = Descriptor(
    "hues",
    lambda picture: cells(picture).mean(axis=(0, 1)),
    Vector(27),
    facets=list(facets.values()),
    dense=DenseFeatures(cells, "hues"),
    tiles=Descriptor(
        "hue-tiles", cells, Vector(27), invariances=("rotation",),
        facets=[facets[name] for name in {tiled}],
    ),
)
"""


@pytest.mark.parametrize("tiled", [["constant", "hues"], ["constant"]], ids=["among", "absent"])
def test_a_users_dense_features_find_and_name_whatever_the_tiles_carry(tmp_path, tiled):
    def painted(*colours):
        stripes = np.repeat(np.array(colours), 512 // len(colours), axis=0)
        return (stripes + np.random.default_rng(0).integers(0, 30, (512, 512, 3))).astype(np.uint8)

    colours = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200), "grey": (110,) * 3}
    red, green, blue, grey = colours.values()
    images = {f"{name}/plain.png": painted(one) for name, one in colours.items() if name != "red"}
    images["green/with-red.png"] = painted(green, red)
    for name, image in images.items():
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / name)
    (tmp_path / "hues.py").write_text(USERS_DESCRIPTOR.format(tiled=tiled))
    library = Collection(tmp_path / "library")
    library.index(tmp_path / "images", str(tmp_path / "hues.py"), workers=1)

    [located] = library.find(painted(red), 1)
    assert located.path.stem == "with-red"
    assert abs(located.box.x - 256) < 32
    [unread] = library.find(painted(red), 1, heat_maps=0)
    assert unread.box.x >= 256 if "hues" in tiled else unread.box == (0, 0, 512, 512)
    assert halves_right(library.name_materials(painted(blue, grey)), "blue", "grey") > 0.9


def test_tags_are_learnt_by_the_next_dense_descriptor_without_the_weights(textures, monkeypatch):
    def offline():
        raise DescriptorError("no weights")

    defaults = [
        replace(one, prepare=offline) if one.prepare else one for one in default_descriptors()
    ]
    monkeypatch.setattr(models, "default_descriptors", defaults.copy)
    model = learn_materials({textures / f"{name}/0.png": [name] for name in ("knit", "terrazzo")})
    assert model.dense is find_descriptor("texton").dense
    assert halves_right(model.name_materials(pair("knit", "terrazzo")), "knit", "terrazzo") > 0.7
