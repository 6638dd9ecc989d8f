import math
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import entropy

from graindex import Collection, Filter, GraindexError, Prediction
from graindex.data.demo import material_view
from graindex.search.classification import classifiers, labeller
from graindex.search.index import cache


@pytest.fixture(scope="module")
def knit(library):
    return library.example(material_view("knit", seed=50, side=160))


@pytest.fixture(params=["refitted", "in closed form"])
def either_way(request, monkeypatch):
    if request.param == "in closed form":
        monkeypatch.setattr(classifiers, "_REFITTED_UP_TO", 0)


def write(root, images):
    for name, pixels in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)
    return root


def test_a_new_view_gets_its_label_with_support(library, knit):
    found = library.classify(knit)
    assert (found.label, found.is_unknown) == ("knit", False)
    assert found.confidence == max(found.probabilities.values()) > 0.9
    assert found.entropy == pytest.approx(entropy(list(found.probabilities.values()), base=2))
    assert [match.label for match in found.neighbours] == ["knit"] * labeller.NEIGHBOURS


def test_a_material_that_the_collection_lacks_is_unknown(library):
    found = library.classify(material_view("tread-plate", seed=0, side=160))
    assert (found.label, found.is_unknown) == (None, True)
    assert found.best_guess in library.info().labels


def test_a_class_may_be_called_unknown():
    found = Prediction({"unknown": 0.5, "other": 0.5, "never": 0.0}, False, 1.0)
    assert (found.label, found.entropy) == ("unknown", math.log2(2))


def test_a_box_classifies_its_part(library):
    pair = np.hstack([material_view(name, seed=51, side=160) for name in ("brick", "denim")])
    assert library.classify(pair, box=(160, 0, 160, 160)).label == "denim"


@pytest.mark.usefixtures("either_way")
def test_an_image_and_its_copies_do_not_vote_for_themselves(own_library, textures, tmp_path):
    path = textures / "knit" / "0.png"
    pixels = np.array(Image.open(path))
    extra = write(tmp_path / "extra", {"same pixels.tiff": pixels})
    shutil.copy(path, extra / "same bytes.png")
    own_library.index(extra, workers=1)
    copies = [path, *extra.iterdir()]
    own_library.set_label(copies, "brick")
    for query in (*copies, pixels):
        found = own_library.classify(query)
        assert found.best_guess == "knit"
        assert found.confidence > 0.9
    own_library.set_label(copies, "knit")
    assert not {match.path for match in own_library.classify(pixels).neighbours} & set(copies)


def test_a_copy_is_known_among_coarsely_rounded_vectors(own_library, textures, monkeypatch):
    monkeypatch.setattr("graindex.search.index.faiss_index.EXHAUSTIVE_LIMIT", 10)
    monkeypatch.setattr("graindex.search.index.faiss_index._MOST_IN_16_BITS", 10)
    (own_library.folder / cache.FILE_NAME).unlink()
    library, path = Collection(own_library.folder), textures / "knit" / "0.png"
    library.set_label(path, "brick")
    found = library.classify(np.array(Image.open(path)))
    assert (found.best_guess, found.probabilities) == ("knit", library.classify(path).probabilities)


def test_a_slow_fit_is_kept_for_the_next_process(own_library, knit, textures, monkeypatch):
    monkeypatch.setattr(classifiers, "_UNCACHED_UP_TO", 10)
    factorisations, cholesky = [], np.linalg.cholesky
    monkeypatch.setattr(
        np.linalg, "cholesky", lambda one: factorisations.append(1) or cholesky(one)
    )

    def classify_anew():
        return Collection(own_library.folder).classify(knit), len(factorisations) // 2  # Two a fit.

    first, _ = classify_anew()
    assert classify_anew() == (first, 1)
    kept = own_library.folder / labeller.FILE_NAME
    kept.write_bytes(kept.read_bytes()[:-2000])
    assert classify_anew() == (first, 2)
    own_library.set_label(textures / "knit" / "0.png", "brick")
    assert classify_anew()[1] == 3


def test_label_changes_are_followed_and_nothing_else_refits(own_library, knit, monkeypatch):
    fits, fit = [], labeller.fit_classifier
    monkeypatch.setattr(labeller, "fit_classifier", lambda *a, **k: fits.append(1) or fit(*a, **k))
    assert [own_library.classify(knit).label for _ in range(3)] == ["knit"] * 3
    assert len(fits) == 1
    paths = [entry.path for entry in own_library.entries(Filter(labels=["knit"]))]
    Collection(own_library.folder).set_label(paths, "wool")
    assert own_library.classify(knit).label == "wool"


def test_mislabels_are_found_but_not_a_class_of_one(own_library, textures):
    wrong = textures / "denim" / "3.png"
    own_library.set_label(wrong, "marble")
    own_library.set_label(textures / "brick" / "0.png", "one of a kind")
    doubted, *others = own_library.likely_mislabels()
    assert (doubted.entry.path, doubted.prediction.label) == (wrong, "denim")
    # Each of the two odd labels may mislead its nearest neighbour, and nothing else.
    assert {one.entry.path for one in others} <= {
        textures / "denim/7.png",
        textures / "brick/2.png",
    }
    assert own_library.likely_mislabels(Filter(labels=["knit"])) == []


def test_mislabels_are_found_among_more_images_than_are_learnt_from(
    own_library, textures, monkeypatch
):
    monkeypatch.setattr(labeller, "MOST_EXAMPLES", 42)
    monkeypatch.setattr(labeller, "_BATCH", 10)
    own_library.set_label(wrong := textures / "denim" / "3.png", "marble")
    doubted = own_library.likely_mislabels()[0]
    assert (doubted.entry.path, doubted.prediction.label) == (wrong, "denim")
    assert own_library.likely_mislabels(Filter(labels=["no such"])) == []


def test_with_every_image_labelled_suggesting_fits_nothing(own_library, monkeypatch):
    monkeypatch.setattr(labeller, "fit_classifier", None)
    assert own_library.suggest_labels() == []


def test_one_example_per_class_labels_the_rest(textures, tmp_path):
    names = ("brick", "knit", "terrazzo")
    (root := tmp_path / "flat").mkdir()
    for name in names:
        for seed in range(4):
            shutil.copy(textures / name / f"{seed}.png", root / f"{name} {seed}.png")
    collection = Collection(tmp_path / "collection")
    collection.index(root, "texton,spectral,colour", workers=1)
    collection.set_label(root / "brick 0.png", "brick")
    with pytest.raises(GraindexError, match="two classes"):
        collection.classify(root / "knit 1.png")
    collection.set_label(root / "knit 0.png", "knit")
    answers = collection.classify_all(root)
    assert len(answers) == 12
    assert [answers[root / f"{name} 0.png"].label for name in names[:2]] == ["brick", "knit"]
    assert collection.likely_mislabels(Filter(labels=["knit"])) == []
    collection.set_label(root / "terrazzo 0.png", "terrazzo")
    found = collection.suggest_labels()
    assert len(found) == 9
    assert all(one.entry.path.name.startswith(one.prediction.best_guess) for one in found)
    confidences = [one.prediction.confidence for one in found if one.prediction.label]
    assert len(confidences) >= 5
    assert confidences == sorted(confidences, reverse=True)
    assert collection.suggest_labels(limit=2) == found[:2]
    assert collection.classify(root / "knit 0.png").label == "knit"


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    "options",
    [{}, {"by": "texton,colour"}, *({"classifier": one} for one in ("nearest", "svm", "fisher"))],
    ids=str,
)
def test_the_only_image_of_a_class_gets_its_label(own_library, textures, options):
    path = textures / "brick" / "0.png"
    own_library.set_label(path, "one of a kind")
    for query in (path, np.array(Image.open(path))):
        found = own_library.classify(query, **options)
        assert found.label == "one of a kind"
        assert sum(found.probabilities.values()) == pytest.approx(1)
        assert [match.path for match in found.neighbours] == [path]


def test_an_only_image_shares_its_confidence_with_its_copies_classes(
    own_library, textures, tmp_path
):
    path = textures / "brick" / "0.png"
    extra = write(
        tmp_path / "extra", dict.fromkeys(["a.bmp", "b.tiff"], np.array(Image.open(path)))
    )
    own_library.index(extra, workers=1)
    own_library.set_label(extra / "a.bmp", "a")
    assert own_library.classify(path).label in {"a", "extra"}  # A tie: each has just one copy.
    assert path not in {one.entry.path for one in own_library.likely_mislabels()}
    own_library.set_label(extra / "b.tiff", "b")
    found = own_library.classify(path)
    assert not found.is_unknown
    assert [found.probabilities[label] for label in "ab"] == pytest.approx([0.5, 0.5], abs=0.02)


def test_an_image_that_cannot_be_described_stops_no_batch(tmp_path):
    (tmp_path / "level.py").write_text(
        "import numpy as np\n"
        "from graindex import Descriptor, Vector\n"
        "def level(picture): return np.array([picture.grey.mean() or np.nan])\n"
        "DESCRIPTOR = Descriptor('level', level, Vector(1))\n"
    )
    levels = {"dark/0.png": 40, "light/0.png": 200}
    images = {name: np.full((32, 32), level, np.uint8) for name, level in levels.items()}
    library = Collection(tmp_path / "library")
    library.index(write(tmp_path / "images", images), str(tmp_path / "level.py"), workers=1)
    write(tmp_path / "images", {"black.png": np.zeros((32, 32), np.uint8)})
    answers = library.classify_all(tmp_path / "images")
    assert "black.png: descriptor level" in str(answers.pop(tmp_path / "images/black.png"))
    assert sorted(one.label for one in answers.values()) == ["dark", "light"]
    with pytest.raises(GraindexError, match="choose ridge"):
        library.classify_all(tmp_path / "images", classifier="forest")


@pytest.mark.parametrize("by", ["texton", "spectral", "spin", "colour"])
def test_nearest_agrees_with_search(library, knit, by):
    ranked = dict.fromkeys(match.label for match in library.search(knit, len(library), by))
    found = library.classify(knit, classifier="nearest", by=by)
    assert list(found.probabilities) == list(ranked)


@pytest.mark.parametrize("name", ["svm", "fisher"])
def test_other_classifiers_work_on_a_collection(library, textures, name):
    assert library.classify(textures / "knit" / "2.png", classifier=name).best_guess == "knit"


def test_pixel_classifiers_read_the_files(library, textures, knit):
    brighter = np.array(Image.open(textures / "planks" / "0.png")) | 1
    assert library.classify(brighter, classifier="pca-pixels").best_guess == "planks"
    with pytest.raises(GraindexError, match="image itself"):
        library.classify(knit, classifier="pca-pixels")


def micrograph(seed, grain, brightness, side=160):
    """Polished grains above a banner that every image shares."""
    rng = np.random.default_rng(seed)
    field = np.ones((side, side), np.uint8)
    field[tuple(rng.integers(side, size=(2, (side // grain) ** 2)))] = 0
    grains = cv2.distanceTransformWithLabels(field, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[
        1
    ]
    borders = (grains != np.roll(grains, 1, 0)) | (grains != np.roll(grains, 1, 1))
    relief = cv2.GaussianBlur(rng.normal(0, 0.07, side**2)[grains] - 0.15 * borders, (0, 0), 0.7)
    pixels = np.uint8(255 * (relief + brightness + rng.normal(0, 0.02, relief.shape)).clip(0, 1))
    pixels[-28:], pixels[-22:-18, 10:60] = 0, 255
    return cv2.putText(pixels, "50 um  15 kV", (10, side - 4), 0, 0.4, 255)


@pytest.mark.parametrize("descriptors", ["texton,spectral,spin,colour", None])
def test_grain_size_alone_and_brightness_alone_tell_classes_apart(descriptors, tmp_path, request):
    if descriptors is None:
        request.getfixturevalue("learned")
    classes = {"plain": (8, 0.45), "coarse": (12, 0.45), "bright": (8, 0.57)}
    images = {
        f"{name}/{turn}.png": micrograph([number, turn], *classes[name])
        for number, name in enumerate(classes)
        for turn in range(3)
    }
    collection = Collection(tmp_path / "collection")
    collection.index(write(tmp_path / "lab", images), descriptors, workers=1)
    for number, name in enumerate(classes):
        for turn in (3, 4):
            assert collection.classify(micrograph([number, turn], *classes[name])).label == name


def test_a_dim_query_has_the_range_of_the_collections_camera(tmp_path):
    def exposure(seed, gain):
        return (material_view("cork", seed=seed, side=64)[..., 0] * gain).astype(np.uint16)

    for label, gain in {"dim": 3.9, "bright": 15.6}.items():
        for seed in range(3):
            (tmp_path / "scans").mkdir(exist_ok=True)
            Image.fromarray(exposure(4 * seed, gain)).save(tmp_path / f"scans/{label}{seed}.png")
    library = Collection(tmp_path / "lab")
    library.index(tmp_path / "scans", "colour", workers=1)
    for label in ("dim", "bright"):
        library.set_label(sorted(tmp_path.glob(f"scans/{label}*")), label)
    Image.fromarray(exposure(12, 3.9)).save(alone := tmp_path / "alone.png")
    queries = alone, alone.read_bytes(), exposure(12, 3.9), exposure(12, 15.6)
    assert [library.classify(one).best_guess for one in queries] == ["dim"] * 3 + ["bright"]

    (tmp_path / "other camera").mkdir()
    library.index(shutil.move(alone, tmp_path / "other camera/a.png").parent, workers=1)
    [match] = library.search(tmp_path / "other camera/a.png", 1, box=(0, 0, 64, 64))
    assert (match.path.name, match.distance) == ("a.png", pytest.approx(0, abs=0.01))


def test_a_folder_gets_the_predictions_of_its_files_with_or_without_neighbours(
    library, textures, tmp_path
):
    write(tmp_path, {"new.png": material_view("knit", seed=60, side=160)})
    shutil.copy(textures / "brick" / "0.png", tmp_path / "indexed.png")
    full, bare = (library.classify_all(tmp_path, neighbours=flag) for flag in (True, False))
    assert [one.label for one in bare.values()] == ["brick", "knit"]
    for path, one in full.items():
        assert one.probabilities == pytest.approx(library.classify(path).probabilities, abs=1e-4)
        assert bare[path].probabilities == one.probabilities
        assert (len(one.neighbours), bare[path].neighbours) == (5, ())
