import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, GraindexError
from graindex.search.index import cache
from graindex.search.ranking.fusion import EmbeddedQuery
from graindex.search.ranking.query import Query
from graindex.search.ranking.stages import fused_ranking, fused_rows
from graindex.search.tuning import tuner as tuning
from graindex.ui.wording import index_warnings

DESCRIPTOR = """
import graindex

DESCRIPTOR = graindex.Descriptor(
    "row", lambda picture: picture.grey[0, :16], graindex.Vector(16), parameters={"version": 1}
)
"""


def write(root, seeds):
    """A label shows faintly in two pixels, and the others are loud noise."""
    for number, label in enumerate("abc"):
        (root / label).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            rng = np.random.default_rng([number, seed])
            pixels = rng.integers(256, size=(32, 32), dtype=np.uint8)
            pixels[0, :2] = 100 + 45 * (np.arange(2) == number) + rng.integers(6, size=2)
            pixels[0, 4:16] = 0
            Image.fromarray(pixels).save(root / label / f"{seed}.png")
    return root


def precision(collection, entries):
    found = [(entry, match) for entry in entries for match in collection.search(entry, 30)[1:]]
    return np.mean([entry.label == match.label for entry, match in found])


def distances(collection, **options):
    return [match.distance for match in collection.search(collection.entries()[0], **options)]


@pytest.fixture(autouse=True)
def few_queries(monkeypatch):
    monkeypatch.setattr(tuning, "_QUERIES_PER_FOLD", 15)


@pytest.fixture(scope="module")
def untuned(tmp_path_factory):
    root = tmp_path_factory.mktemp("faint")
    (root / "row.py").write_text(DESCRIPTOR)
    collection = Collection(root / "collection")
    collection.index(write(root / "images", range(24)), str(root / "row.py"), workers=1)
    return collection


@pytest.fixture
def collection(untuned, tmp_path):
    return Collection(shutil.copytree(untuned.folder, tmp_path / "copy"))


def test_tuning_helps_and_can_be_undone(collection, untuned):
    report = collection.tune()
    assert report.kept
    assert collection.is_tuned
    assert report.after > report.before + 0.2
    assert (report.images, report.classes, report.weights) == (72, 3, {"row": pytest.approx(1)})
    for entry in collection.entries()[::9]:
        first = collection.search(np.array(Image.open(entry.path)))[0]
        assert (first.path, first.distance) == (entry.path, pytest.approx(0, abs=1e-4))
    assert distances(collection, by="row") == distances(untuned, by="row")
    query = collection.entries()[0]
    assert collection.classify(query).probabilities == untuned.classify(query).probabilities
    collection.untune()
    assert not collection.is_tuned
    assert distances(collection) == distances(untuned)


def test_tuning_outlives_the_cache_and_a_refit_and_serves_new_images(collection, tmp_path):
    collection.tune()
    tuned = distances(collection)
    assert distances(Collection(collection.folder)) == tuned
    (collection.folder / cache.FILE_NAME).unlink()
    assert distances(Collection(collection.folder)) == tuned
    assert not collection.index(write(tmp_path / "later", range(24, 34)), workers=1).tuning_lapsed
    assert collection._ranker.cache.current().fitted == 102
    later = [entry for entry in collection.entries() if int(entry.path.stem) >= 24]
    with_tuning = precision(collection, later)
    collection.untune()
    assert with_tuning > precision(collection, later) + 0.15


def test_tuning_is_dropped_when_a_descriptor_changes(collection, tmp_path):
    collection.tune()
    changed = tmp_path / "row.py"
    changed.write_text(DESCRIPTOR.replace("16", "12").replace('"version": 1', '"version": 2'))
    report = collection.index(descriptors=str(changed), workers=1)
    assert not collection.is_tuned
    assert "tune it again" in index_warnings(report)[0]
    after_change = distances(collection)
    collection.untune()
    assert distances(collection) == after_change


def test_labels_that_mean_nothing_leave_search_untuned(collection, untuned):
    collection.tune()
    paths = np.random.default_rng(0).permutation([entry.path for entry in collection.entries()])
    for label, some in zip("xyz", np.split(paths, 3), strict=True):
        collection.set_label(list(some), label)
    assert not collection.tune().kept
    assert distances(collection) == distances(untuned)


def test_built_in_descriptors_keep_their_own_distances(own_library, library, monkeypatch):
    monkeypatch.setattr("graindex.TuneReport.kept", True)
    assert sum(own_library.tune().weights.values()) == pytest.approx(1)
    assert distances(own_library) != distances(library)
    for by in ("texton", "texton,spectral"):
        assert distances(own_library, by=by) == pytest.approx(distances(library, by=by), abs=1e-4)


def test_tuning_and_untuning_build_no_index_anew(own_library, library, monkeypatch):
    monkeypatch.setattr("graindex.TuneReport.kept", True)
    monkeypatch.setattr(cache.SearchIndex, "build", None)
    own_library.tune()
    assert distances(Collection(own_library.folder)) != distances(library)
    own_library.untune()
    assert distances(Collection(own_library.folder)) == pytest.approx(distances(library), abs=1e-3)


def test_cross_validation_scores_the_order_that_a_search_gives(library):
    index, settings = library._ranker.index(), replace(library._ranker.settings, shortlist=10)
    query = Query(like=[library.example(library.entries()[0])])
    rows = fused_rows(index, EmbeddedQuery.of(query, index.embedder, settings))
    expected = fused_ranking(index, query, 48, settings).image_ids
    assert index.images.image_ids[rows].tolist() == expected.tolist()


def test_tuning_needs_two_classes(collection):
    collection.set_label([entry.path for entry in collection.entries()[3:]], "most")
    with pytest.raises(GraindexError, match="two classes of at least 4"):
        collection.tune()


def test_a_tuning_that_is_interrupted_at_its_last_report_stores_nothing(collection):
    def interrupt(step):
        if step.stage == "scoring" and step.done == step.total:
            raise KeyboardInterrupt

    collection.untune()
    with pytest.raises(KeyboardInterrupt):
        collection.tune(progress=interrupt)
    assert not collection.is_tuned
    assert collection.tune().kept
