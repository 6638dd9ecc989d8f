"""Searching, as a user of `Collection` does."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import ot
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from graindex import Collection, Descriptor, Filter, GraindexError
from graindex.data.demo import material_view
from graindex.data.views import view
from graindex.search.ranking.settings import RankingSettings

RANKINGS = [
    {},
    {"by": "texton"},
    {"by": "texton", "metric": "chi2"},
    {"by": "spectral", "metric": "emd"},
    {"by": "spin"},
    {"by": "colour"},
    {"by": "learned"},
    {"by": ["texton", "spin"]},
    {"by": ["learned", "colour"]},
    {"metric": "chi2"},
    {"metric": "l2"},
    {"direction": True, "size": True, "colour": 0.5},
]


def piece(image, rng):
    """A crop of a quarter to a half of the side, at any rotation, rescaled by 0.5 to 2."""
    extent = rng.uniform(0.25, 0.5) * min(image.shape[:2])
    return view(image, rng, extent=extent, side=round(extent * 2 ** rng.uniform(-1, 1)), slant=0)


def collection_of(tmp_path, images, descriptors="texton,spectral,colour"):
    (tmp_path / "images").mkdir(exist_ok=True)
    for name, pixels in images.items():
        Image.fromarray(pixels).save(tmp_path / "images" / f"{name}.bmp")
    library = Collection(tmp_path / "library")
    library.index(tmp_path / "images", descriptors)
    return library


def stems(matches):
    return [match.path.stem for match in matches]


@pytest.mark.parametrize("options", RANKINGS, ids=str)
def test_every_ranking_is_ordered_and_starts_with_the_query(
    library, textures, options, monkeypatch
):
    monkeypatch.setattr(library._ranker, "settings", RankingSettings(shortlist=30))
    query = textures / "denim" / "2.png"
    everything = library.search(query, 100, **options)
    distances = [match.distance for match in everything]
    assert len({match.path for match in everything}) == len(everything) == 48
    assert (everything[0].path, distances[0]) == (query, 0)
    assert distances == sorted(distances)
    scores = [match.score for match in everything]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] == pytest.approx(1)
    assert 0 <= scores[-1] < scores[1] - 0.1
    assert sum(everything[5].contributions.values()) == pytest.approx(distances[5])
    for k in (1, 7, 35):
        assert [m.path for m in library.search(query, k, **options)] == [
            m.path for m in everything[:k]
        ]


@pytest.mark.parametrize("label", ["brick", "denim", "marble", "terrazzo"])
def test_an_unseen_view_finds_its_material(library, label):
    matches = library.search(material_view(label, seed=50, side=160), 3)
    assert [match.label for match in matches] == [label] * 3


def test_a_path_an_array_a_pillow_image_and_bytes_are_the_same_query(library, textures):
    path = textures / "marble" / "3.png"
    expected = [match.path for match in library.search(path)]
    with Image.open(path) as image:
        for query in (str(path), image, np.asarray(image), path.read_bytes()):
            assert [match.path for match in library.search(query)] == expected


def test_an_indexed_image_is_not_described_again(library, textures, tmp_path, monkeypatch):
    monkeypatch.setattr(Descriptor, "stored_value", None)
    path = textures / "knit" / "1.png"
    for query in (path, shutil.copy(path, tmp_path), library.entry(path), library.search(path)[0]):
        assert library.search(query)[0].path == path


def test_by_spin_is_the_top_of_an_exhaustive_pot_loop(library):
    query = material_view("knit", seed=50, side=160)
    channels = library.describe(query)["spin"]
    exhaustive = sorted(
        (
            sum(
                ot.emd2(ours.weights, theirs.weights, cdist(ours.centres, theirs.centres))
                for ours, theirs in zip(channels, library.describe(entry)["spin"], strict=True)
            ),
            entry.path,
        )
        for entry in library.entries()
    )[:10]
    found = library.search(query, by="spin")
    assert [match.path for match in found] == [path for _, path in exhaustive]
    assert [match.distance for match in found] == pytest.approx([d for d, _ in exhaustive], 1e-5)


@pytest.mark.parametrize("options", [{}, {"by": "spin"}], ids=str)
def test_filters_apply_before_the_best_are_chosen(library, textures, options, monkeypatch):
    monkeypatch.setattr(library._ranker, "settings", RankingSettings(shortlist=10))
    query = textures / "denim" / "0.png"
    for where in (Filter(labels=["marble"]), Filter(folder=textures / "marble")):
        assert [m.label for m in library.search(query, 6, where=where, **options)] == ["marble"] * 6
    assert library.search(query, where=Filter(min_side=161), **options) == []


def test_a_box_or_a_mask_chooses_part_of_the_query(library):
    both = np.hstack([material_view(label, seed=50, side=160) for label in ("knit", "brick")])
    right = np.broadcast_to(np.arange(320) >= 160, (160, 320))
    assert library.search(both, box=(0, 0, 160, 160))[0].label == "knit"
    assert library.search(both, mask=right)[0].label == "brick"


@pytest.mark.parametrize("options", [{}, {"by": "texton", "metric": "chi2"}], ids=str)
def test_more_examples_pull_and_unwanted_ones_push(library, textures, options):
    def place(label, *like, **more):
        matches = library.search([textures / one / "0.png" for one in like], 48, **options, **more)
        return np.mean([rank for rank, match in enumerate(matches) if match.label == label])

    assert place("marble", "knit", "marble") < place("marble", "knit")
    runner_up = min(("brick", "denim", "planks", "terrazzo"), key=lambda one: place(one, "knit"))
    unwanted = sorted((textures / runner_up).iterdir())[::2]
    assert place(runner_up, "knit", unlike=unwanted) > place(runner_up, "knit")


@pytest.fixture(scope="module")
def with_copies(library, textures, tmp_path_factory):
    """`library`, and a folder with many exact copies and two near copies of denim/1.png."""
    base = tmp_path_factory.mktemp("unwanted").resolve()
    (extra := base / "extra").mkdir()
    image = Image.open(textures / "denim" / "1.png")
    shutil.copy(textures / "denim" / "1.png", extra / "exact bytes.png")
    for number in range(10):
        image.save(extra / f"exact {number}.tiff", description=str(number))
    image.save(extra / "near lossy.jpg", quality=95, subsampling=0)
    image.crop((2, 0, 160, 160)).save(extra / "near crop.png")
    collection = Collection(shutil.copytree(library.folder, base / "collection"))
    collection.index(extra, workers=1)
    return collection


@pytest.mark.parametrize("options", RANKINGS, ids=str)
def test_an_unwanted_example_is_never_returned_and_its_near_copies_sink(
    with_copies, textures, options
):
    query, path = textures / "denim" / "0.png", textures / "denim" / "1.png"
    others = {one.path for one in with_copies.entries() if "exact" not in one.path.stem} - {path}
    for unwanted in (path, with_copies.entry(path), np.array(Image.open(path))):
        found = with_copies.search(query, 100, unlike=unwanted, **options)
        assert {match.path for match in found} == others
    first = with_copies.search(query, 10, unlike=path, **options)
    assert [match.path for match in first] == [match.path for match in found[:10]]
    assert first[0].path == query
    assert not [stem for stem in stems(first) if stem.startswith("near")]


def test_an_unwanted_example_may_be_the_query_or_all_that_a_filter_passes(library, textures):
    query, knit = textures / "denim" / "0.png", list((textures / "knit").iterdir())
    for options in ({}, {"by": "spin"}):
        found = library.search(query, 3, unlike=query, **options)
        assert len({match.path for match in found} - {query}) == 3
        assert library.search(query, unlike=knit, where=Filter(labels=["knit"]), **options) == []


def test_a_large_jpeg_is_not_returned_when_its_pixels_are_unwanted(tmp_path):
    """Its file is decoded at half size, which gives slightly other values than its pixels do."""
    for label in ("knit", "brick", "denim"):
        tiled = np.tile(material_view(label, side=200), (7, 7, 1))
        Image.fromarray(tiled).save(tmp_path / f"{label}.jpg")
    library = Collection(tmp_path / "library")
    library.index(tmp_path, "spectral,colour", workers=1)
    found = library.search(
        tmp_path / "knit.jpg", unlike=np.array(Image.open(tmp_path / "brick.jpg"))
    )
    assert stems(found) == ["knit", "denim"]


def test_the_colour_control_runs_from_pattern_to_palette(tmp_path):
    def dyed(label, seed, dye):
        grey = material_view(label, seed=seed, side=160).mean(axis=2, keepdims=True)
        return np.clip((1 + 0.2 * (grey - grey.mean()) / grey.std()) * dye, 0, 255).astype(np.uint8)

    red, blue = (160, 50, 40), (40, 70, 160)
    library = collection_of(
        tmp_path, {"knit": dyed("knit", 4, blue), "red": dyed("marble", 0, red)}
    )
    query = dyed("knit", 0, red)
    assert stems(library.search(query, colour=0)) == stems(library.search(query)) == ["knit", "red"]
    assert stems(library.search(query, colour=1)) == ["red", "knit"]
    grey = library.search(query[..., 0], colour=1)
    assert stems(grey) == ["knit", "red"]
    assert "colour" not in grey[0].contributions


def test_direction_and_size_matter_only_when_asked(tmp_path):
    def fibres(seed, across, along):
        noise = np.random.default_rng(seed).normal(size=(200, 200))
        blurred = cv2.GaussianBlur(noise, (0, 0), sigmaX=along, sigmaY=across)
        return np.clip(128 + 35 * blurred / blurred.std(), 0, 255).astype(np.uint8)

    library = collection_of(tmp_path, {"turned": fibres(1, 8, 1), "coarser": fibres(2, 2, 16)})
    query = fibres(0, 1, 8)
    assert stems(library.search(query)) == ["turned", "coarser"]
    assert stems(library.search(query, direction=True)) == ["coarser", "turned"]
    plain, sized = (
        [m.distance for m in library.search(query, size=size)] for size in (False, True)
    )
    assert sized[0] / sized[1] < plain[0] / plain[1]


@pytest.mark.parametrize("descriptors", ["texton,spectral", "texton,spectral,learned"])
def test_a_detail_finds_its_large_source_and_says_where(tmp_path, request, descriptors):
    if "learned" in descriptors:
        request.getfixturevalue("learned")
    patchwork = np.block(
        [
            [[material_view(label, side=320)] for label in row]
            for row in (("wicker", "cork"), ("tiles", "pebbles"))
        ]
    )
    small = {
        label: material_view(label, side=256) for label in ("brick", "gravel", "terrazzo", "knit")
    }
    library = collection_of(tmp_path, {"patchwork": patchwork, **small}, descriptors)
    best = library.search(np.rot90(patchwork[400:620, 390:610]))[0]
    assert best.path.stem == "patchwork"
    assert min(best.box.x, best.box.y) >= 320
    # Its 25 tiles do not let it outrank the small images' own pieces.
    for label, pixels in small.items():
        assert (
            library.search(piece(np.tile(pixels, (2, 2, 1)), np.random.default_rng(0)))[0].path.stem
            == label
        )


def test_an_image_that_lacks_a_descriptor_is_ranked_on_the_rest_and_marked(textures, tmp_path):
    roots = [shutil.copytree(textures / label, tmp_path / label) for label in ("knit", "brick")]
    library = Collection(tmp_path / "library")
    library.index(roots, "texton")
    roots[0].rename(tmp_path / "unplugged")
    library.index(descriptors="texton,spectral")
    for label, missing in (("knit", ("spectral",)), ("brick", ())):
        matches = library.search(material_view(label, seed=50, side=160), 16)
        assert len(matches) == 16
        assert {(match.label, match.missing) for match in matches[:6]} == {(label, missing)}
    offline = library.search(roots[0] / "0.png")[0]
    assert (offline.path, offline.entry.online) == (roots[0] / "0.png", False)


def test_a_users_own_descriptor_is_indexed_searched_and_fused(textures, tmp_path):
    own = Path(__file__).parents[2] / "docs" / "examples" / "gradients.py"
    library = Collection(tmp_path / "library")
    library.index(textures, ["texton", own])
    query = textures / "brick" / "0.png"
    first, second = library.search(query, 2, by="gradients")
    ours, theirs = (np.sqrt(library.describe(match)["gradients"]) for match in (first, second))
    assert second.distance == pytest.approx(np.linalg.norm(ours - theirs), abs=1e-6)
    assert library.search(query)[1].contributions.keys() == {"texton", "gradients"}


def test_one_image_is_a_collection(tmp_path):
    library = collection_of(tmp_path, {"only": np.full((1, 1), 90, np.uint8)})
    assert stems(library.search(material_view("cork", side=64))) == ["only"]


def test_threads_get_the_answers_that_one_thread_does(library, textures):
    queries = sorted(textures.glob("*/[01].png"))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(Collection(library.folder).search, queries)) == list(
            map(library.search, queries)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "nowhere.jpg"}, "nowhere.jpg: no such file"),
        ({"image": __file__}, "test_search.py: "),
        ({"image": []}, "at least one example"),
        ({"box": (100, 100, 100, 100)}, "outside 160×160"),
        ({"by": "spin", "metric": "chi2"}, "spin has no metric chi2"),
        ({"by": "texton-lm"}, "texton-lm is not indexed"),
        ({"by": "sift"}, "unknown descriptor 'sift'"),
        ({"metric": "cosine"}, "unknown metric"),
        ({"colour": 2}, "between 0 and 1"),
        ({"k": 0}, "at least 1"),
    ],
)
def test_a_bad_request_is_one_clear_line(library, textures, options, message):
    with pytest.raises(GraindexError, match=message):
        library.search(**{"image": textures / "knit" / "0.png"} | options)


def test_an_empty_collection_says_what_to_do(textures, tmp_path):
    with pytest.raises(GraindexError, match="has no images yet"):
        Collection(tmp_path).search(textures / "knit" / "0.png")


def test_a_collection_with_no_usable_descriptor_says_why(textures, tmp_path):
    (own := tmp_path / "broken.py").write_text(
        "from graindex import Descriptor, Vector\n"
        "DESCRIPTOR = Descriptor('broken', lambda picture: 1 / 0, Vector(1))\n"
    )
    library = Collection(tmp_path / "library")
    library.index(textures / "knit", str(own), workers=1)
    with pytest.raises(GraindexError, match=r"0\.png: descriptor broken.*division by zero"):
        library.evaluate()
    own.unlink()
    with pytest.raises(GraindexError, match=r"usable descriptor.*broken\.py"):
        Collection(library.folder).search(textures / "knit" / "0.png")


def test_an_exact_search_needs_no_vector_index(own_library, textures):
    (own_library.folder / "vectors.faiss.npz").unlink()
    query = textures / "knit" / "0.png"
    assert Collection(own_library.folder).search(query, by="spin")[0].path == query
    assert not (own_library.folder / "vectors.faiss.npz").exists()
