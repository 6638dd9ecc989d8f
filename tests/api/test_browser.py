import shutil
from collections import Counter
from itertools import product

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.optimize import linprog

from graindex import Collection, Explanation, Filter, GraindexError, Qualities, load
from graindex.data.demo import material_view
from graindex.indexer.descriptors.measures.qualities import measure
from graindex.search.browsing import clustering, duplicates


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """Files whose names agree up to the hyphen are copies, and no others. All are offline."""
    base = tmp_path_factory.mktemp("copies").resolve()
    (folder := base / "images").mkdir()
    for label in ("brick", "denim", "marble"):
        pixels = material_view(label, side=320)[:240]
        image = Image.fromarray(pixels)
        image.save(folder / f"{label}-original.png")
        for turn in Image.Transpose:
            smaller = image.resize((200, 150), Image.Resampling.LANCZOS).transpose(turn)
            smaller.save(
                folder / f"{label}-{turn.value}.{'jpg' if turn % 2 else 'webp'}", quality=85
            )
        image.crop((20, 15, 320, 240)).save(folder / f"{label}_crop.png")
        Image.fromarray(pixels[..., [2, 0, 1]]).save(folder / f"{label}_colourway.png")
        Image.fromarray(np.uint8(pixels * 0.9)).save(folder / f"{label}_darker.png")
    for level in range(100, 104):
        Image.new("RGB", (64, 64), (90, level, 90)).save(folder / f"flat{level}-large.png")
    Image.new("RGB", (32, 32), (90, 100, 90)).save(folder / "flat100-small.bmp")
    shutil.copy(folder / "brick_crop.png", folder / "brick_crop-same.png")
    collection = Collection(base / "collection")
    collection.index(folder, "colour", workers=1)
    shutil.rmtree(folder)
    return collection


def family(entry):
    return entry.path.stem.partition("-")[0]


def test_duplicates_are_exactly_the_copies(copied):
    groups = copied.duplicates()
    assert all(len(set(map(family, group))) == 1 for group in groups)
    sizes = sorted((family(group[0]), len(group)) for group in groups)
    assert sizes == [("brick", 8), ("brick_crop", 2), ("denim", 8), ("flat100", 2), ("marble", 8)]
    assert {"brick-original", "flat100-large"} < {group[0].path.stem for group in groups}
    assert [family(group[0]) for group in copied.duplicates(Filter(min_side=200))] == ["brick_crop"]


def test_the_duplicates_of_one_entry_are_the_rest_of_its_family(copied):
    entries = copied.entries()
    for entry in entries[::3]:
        others = {one for one in entries if family(one) == family(entry) and one != entry}
        assert set(copied.duplicates_of(entry)) == others


def test_a_large_collection_still_shortlists_nearly_every_copy():
    random = np.random.default_rng(0)
    layouts = np.abs(random.normal(size=(4000, 51))) * random.uniform(1, 5, (4000, 1))
    near = duplicates._neighbours(
        np.vstack([layouts, layouts + random.normal(0, 0.05, (4000, 51))])
    )
    assert (near[:4000] == np.arange(4000, 8000)[:, None]).any(axis=1).mean() > 0.995


def test_qualities_are_stored_but_are_no_descriptor(library):
    entry = library.entries()[9]
    assert library.qualities([entry])[0] == pytest.approx(measure(load(entry.path)), abs=1e-4)
    assert set(library.describe(entry)) == {
        "texton",
        "spectral",
        "spin",
        "colour",
        "learned",
        "semantic",
    }


@pytest.mark.parametrize("quality", Qualities._fields)
def test_offline_images_sort_by_a_quality(copied, quality):
    values = [getattr(one, quality) for one in copied.qualities(copied.sorted_by(quality))]
    assert len(values) == len(copied) - 1  # One file is a byte-for-byte copy.
    assert values == pytest.approx(sorted(values, reverse=True))


def test_sorting_follows_the_collection(own_library, textures, tmp_path):
    before = own_library.sorted_by("contrast", descending=False)
    (tmp_path / "new").mkdir()
    Image.new("L", (32, 32), 99).save(tmp_path / "new/flat.png")
    own_library.index(tmp_path / "new", workers=1)
    after = own_library.sorted_by("contrast", descending=False)
    assert after[0].path.name == "flat.png"
    assert after.image_ids[1:].tolist() == before.image_ids.tolist()
    own_library.forget(textures)
    assert len(own_library.sorted_by("contrast")) == 1
    assert before[:5] == []


def test_groups_find_the_materials(library):
    groups = library.groups(6)
    assert sorted(one.id for group in groups for one in group) == sorted(
        one.id for one in library.entries()
    )
    assert sum(max(Counter(one.label for one in group).values()) for group in groups) >= 40


@pytest.mark.parametrize("cells", [1, 12, 288])
def test_the_map_holds_every_image_once(library, cells):
    found = library.similarity_map(cells)
    assert len(found.cells) == min(cells, len(library))
    assert sorted(one.id for cell in found.cells for one in cell) == sorted(
        one.id for one in library.entries()
    )
    assert list(found.covers) == [cell[0] for cell in found.cells]


def test_arranging_puts_like_beside_like():
    points = np.array(list(product(range(12), range(6))), np.float32)
    grid = points[clustering.arranged(points, 12)].reshape(6, 12, 2)
    steps = [np.linalg.norm(np.diff(grid, axis=axis), axis=2).mean() for axis in (0, 1)]
    assert max(steps) < 1.5  # 1 is perfect, and a random order gives 4.8.


def test_a_filter_that_nothing_passes_gives_nothing(library):
    nothing = Filter(labels=["granite"])
    assert library.groups(where=nothing) == library.duplicates(nothing) == []
    assert library.similarity_map(where=nothing).cells == []
    assert list(library.shuffled(nothing)) == list(library.sorted_by("contrast", nothing)) == []


def test_bad_requests_are_refused(library):
    for request in (
        lambda: library.sorted_by("beauty"),
        lambda: library.groups(0),
        lambda: library.similarity_map(10**6),
    ):
        with pytest.raises(GraindexError):
            request()


def test_folders_are_counted(library, textures):
    assert library.folders() == dict.fromkeys(textures.iterdir(), 8)


def test_an_explanation_shows_the_optimal_flow(textures):
    query = load(textures / "brick/0.png", box=(0, 0, 160, 100))
    explanation = Explanation.of(query, load(textures / "knit/0.png"))
    assert explanation.query.texton_map.shape == (100, 160, 3)
    flow, (n, m) = explanation.colour_flow, explanation.colour_flow.plan.shape
    sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))])
    weights = np.append(explanation.query.palette.weights, explanation.result.palette.weights)
    assert sums @ flow.plan.ravel() == pytest.approx(weights, abs=1e-6)
    least = linprog(flow.costs.ravel(), A_eq=sums, b_eq=weights).fun
    assert flow.distance == pytest.approx(least, rel=1e-5)
    weights, colours = explanation.query.palette
    assert weights @ colours == pytest.approx(query.rgb.mean(axis=(0, 1)), abs=0.02)


def grain(seed, blur, side):
    """Grey noise of mean 128 and deviation 14, with a grain of about `blur` pixels."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), blur)
    return np.uint8((128.5 + 14 * (noise - noise.mean()) / noise.std()).clip(0, 255))


GROUNDS = {
    "white": lambda swatch: np.pad(swatch, len(swatch) // 4, constant_values=255),
    "wide": lambda swatch: np.pad(swatch, len(swatch), constant_values=240),
    "black": lambda swatch: np.pad(swatch, len(swatch) // 4),
    "banner": lambda swatch: np.vstack(
        [swatch, np.tile(np.uint8([0, 255]).repeat(len(swatch) // 2), (len(swatch) // 4, 1))]
    ),
}


@pytest.mark.parametrize(
    ("ground", "side"), [*((ground, 200) for ground in GROUNDS), ("white", 900)]
)
def test_swatches_on_one_ground_are_duplicates_only_of_their_own_copies(ground, side, tmp_path):
    """At 900 pixels the finest grains leave no trace in a thumbnail."""
    (folder := tmp_path / "swatches").mkdir()
    for seed, blur in enumerate([0.3, 0.3, 0.6, 1, (0.3, 2), 3]):
        image = Image.fromarray(GROUNDS[ground](grain(seed, blur, side)))
        image.save(folder / f"{seed}-original.bmp")
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{seed}-lossy.jpg")
        image.reduce(2).transpose(Image.Transpose.ROTATE_90).save(folder / f"{seed}-small.bmp")
    collection = Collection(tmp_path / "collection")
    collection.index(folder, "colour", workers=1)
    families = sorted([family(entry) for entry in group] for group in collection.duplicates())
    assert families == [[str(seed)] * 3 for seed in range(6)]
    entry = collection.entry(folder / "0-original.bmp")
    assert [family(one) for one in collection.duplicates_of(entry)] == ["0", "0"]

    shutil.rmtree(folder)
    offline = [set(map(family, group)) for group in collection.duplicates()]
    assert {"5"} in offline
    assert all(len(group) == 1 for group in offline)
