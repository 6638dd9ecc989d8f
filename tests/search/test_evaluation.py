"""Scores against scikit-learn's metrics and against `search`; splits against their promises."""

import json
import re
import shutil
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from graindex import Collection, Entry, GraindexError
from graindex.search.evaluation import classification as evaluation_classification
from graindex.search.evaluation import plots
from graindex.search.evaluation.classification import FALSE_POSITIVE_RATES
from graindex.search.evaluation.plan import Plan
from graindex.search.evaluation.retrieval import outcome_of
from graindex.search.evaluation.sample import Sample
from graindex.search.evaluation.sampling import drawn_from
from graindex.search.evaluation.splits import make_splits


def entries_at(paths):
    """Labelled by their folders."""
    root = Path("/images")
    return [
        Entry(n, root / path, 0, path.rpartition("/")[0], n, 9, 9, True, root)
        for n, path in enumerate(paths, 1)
    ]


def classes_of(*sizes):
    return entries_at(f"c{c}/{n}.png" for c, size in enumerate(sizes) for n in range(size))


@pytest.fixture(scope="module")
def weak(library):
    """Colour alone makes plenty of mistakes."""
    return library.evaluate(by="colour:l2", splits=3, train=3)


@pytest.mark.parametrize("seed", range(5))
def test_one_query_agrees_with_scikit_learn(seed):
    sample, rng = Sample.of(classes_of(7, 12, 3)), np.random.default_rng(seed)
    order, query = rng.permutation(22), int(rng.integers(22))
    found = outcome_of(sample, query, order, np.array([1, 6]))
    right = sample.targets[order[order != query]] == sample.targets[query]
    ranks = np.arange(21)
    assert found.average_precision == pytest.approx(metrics.average_precision_score(right, -ranks))
    assert found.r_precision == pytest.approx(metrics.recall_score(right, ranks < right.sum()))
    assert found.hits[1] / 6 == pytest.approx(metrics.precision_score(right, ranks < 6))


def test_an_answer_that_is_never_returned_counts_against():
    found = outcome_of(Sample.of(classes_of(3, 2)), 0, np.array([0, 1, 3]), np.array([1]))
    assert found.average_precision == 0.5


@pytest.mark.parametrize(
    ("ranking", "by", "metric"),
    [
        ("default", None, None),
        ("spectral", "spectral", None),
        ("texton:chi2", "texton", "chi2"),
        ("colour", "colour", None),
    ],
)
def test_retrieval_scores_what_search_returns(library, ranking, by, metric):
    evaluation = library.evaluate(by=ranking, classifier=[])
    for outcome in evaluation.retrieval[0].outcomes[::5]:
        query = evaluation.sample.entries[outcome.query]
        matches = library.search(query, 48, by, metric)[1:]
        right = [match.label == query.label for match in matches]
        expected = metrics.average_precision_score(right, -np.arange(47))
        assert outcome.average_precision == pytest.approx(expected)
        assert [evaluation.sample.entries[at] for at in outcome.first] == [
            match.entry for match in matches[:5]
        ]


def test_classification_agrees_with_scikit_learn_and_fits_no_test_image(library, monkeypatch):
    fit, seen = evaluation_classification.fit_classifier, []

    class Watched:
        def __init__(self, name, training, labels):
            self.model = fit(name, training, labels)
            self.trained = {image.image_id for image in training.images}

        def probabilities(self, images):
            assert self.trained.isdisjoint(image.image_id for image in images.images)
            seen.append(self.model.probabilities(images))
            return seen[-1]

    monkeypatch.setattr(evaluation_classification, "fit_classifier", Watched)
    evaluation = library.evaluate(by="colour", queries=0, splits=3, train=2, curve=False)
    [result] = evaluation.classification
    truths = [evaluation.sample.targets[split.test] for split in evaluation.splits]
    given = [probabilities.argmax(axis=1) for probabilities in seen]
    accuracies = list(map(metrics.accuracy_score, truths, given))
    assert result.accuracy == pytest.approx(np.mean(accuracies))
    assert result.accuracy < 0.95
    assert result.spread == pytest.approx(np.std(accuracies, ddof=1))
    pooled = np.concatenate(truths), np.concatenate(given)
    assert (result.confusion == metrics.confusion_matrix(*pooled)).all()
    assert result.class_accuracy == pytest.approx(metrics.recall_score(*pooled, average=None))
    areas = [metrics.roc_auc_score(np.eye(6)[t], p) for t, p in zip(truths, seen, strict=True)]
    assert result.auc == pytest.approx(np.mean(areas))
    curves = [
        np.interp(FALSE_POSITIVE_RATES, *metrics.roc_curve(truth == c, found[:, c])[:2])
        for truth, found in zip(truths, seen, strict=True)
        for c in range(6)
    ]
    assert result.roc == pytest.approx(np.mean(curves, axis=0))


def test_classifiers_are_named_for_what_they_read(library):
    evaluation = library.evaluate(
        by=["texton", "texton:chi2"],
        classifier=["ridge", "pca", "pca-pixels"],
        queries=0,
        splits=1,
        curve=False,
    )
    accuracy = {result.name: result.accuracy for result in evaluation.classification}
    assert list(accuracy) == ["ridge on texton", "pca on spectral", "pca-pixels"]
    assert accuracy["pca on spectral"] > accuracy["pca-pixels"]


def test_mistakes_lie_in_their_cells(weak):
    [result] = weak.classification
    assert result.sizes == [1, 2, 3]
    assert len(result.worst(5)) == 5
    for mistake in result.worst(5):
        entry, given = weak.sample.entries[mistake.image], weak.classes[mistake.taken_for]
        assert entry.label != given
        assert entry in result.cell(entry.label, given)
    for (true, given), count in np.ndenumerate(result.confusion):
        assert bool(count) == bool(result.cell(weak.classes[true], weak.classes[given]))


def test_halves_make_up_the_whole(weak):
    [ranked], [classified] = weak.retrieval, weak.classification
    first, second = weak.halves
    assert first == ("brick", "denim", "knit")
    assert ranked.of(first).mean_ap == pytest.approx(np.mean(ranked.class_ap[:3]))
    assert ranked.of(second).mean_ap + ranked.of(first).mean_ap == pytest.approx(2 * ranked.mean_ap)
    assert classified.of(second).accuracy == pytest.approx(np.mean(classified.class_accuracy[3:]))
    record = json.loads(json.dumps(weak.to_dict(), allow_nan=False))
    assert record["retrieval"][0]["halves"][0]["mean_ap"] == ranked.of(first).mean_ap


@pytest.mark.parametrize(("train", "counts"), [(3, [3, 3, 1, 1]), (0.5, [4, 40, 1, 1])])
def test_splits_are_seeded_partitions_of_the_size_asked(train, counts):
    sample = Sample.of(classes_of(9, 81, 2, 1))
    splits = make_splits(sample, Plan(train=train, splits=4, seed=0))
    for split in splits:
        assert np.bincount(sample.targets[split.train]).tolist() == counts
        assert sorted([*split.train, *split.test]) == list(range(93))
        assert np.bincount(sample.targets[split.thinned(sample, 2)]).tolist() == [2, 2, 1, 1]
    trained = [tuple(split.train) for split in splits]
    assert len(set(map(frozenset, trained))) == 4
    assert trained == [
        tuple(split.train) for split in make_splits(sample, Plan(train=train, splits=4, seed=0))
    ]
    assert trained != [
        tuple(split.train) for split in make_splits(sample, Plan(train=train, splits=4, seed=1))
    ]


@pytest.mark.parametrize(
    ("layout", "groups"), [("{}/rock{}/{}.png", "subfolder"), ("{}/rock{}_{}.png", r"rock(\d+)")]
)
@pytest.mark.parametrize("seed", range(5))
def test_a_group_is_never_divided(layout, groups, seed):
    rng = np.random.default_rng(seed)
    rocks = [(label, rock) for label in "abc" for rock in rng.choice(9, 4, replace=False)]
    files = [(*rock, n) for rock in rocks for n in range(rng.integers(1, 6))]
    sample = Sample.of(entries_at(layout.format(*file) for file in files), groups)
    assert sample.classes == ("a", "b", "c")
    for split in make_splits(sample, Plan(train=0.5, splits=5, seed=seed)):
        assert not {files[at][1] for at in split.train} & {files[at][1] for at in split.test}
        assert set(sample.targets[split.train]) == {0, 1, 2}
    assert sample.unrelated_to(0).tolist() == [file[1] != files[0][1] for file in files]


def test_evenly_spaced_views():
    views = sorted(f"obj{o}/obj{o}__{view}.png" for o in (1, 2) for view in range(0, 72, 2))
    splits = make_splits(Sample.of(entries_at(views)), Plan(protocol="coil20"))
    trained = {
        tuple(sorted(int(views[at][11:-4]) for at in split.train if at < 36)) for split in splits
    }
    assert trained == {tuple(range(start, 72, 18)) for start in range(0, 18, 2)}


@pytest.mark.parametrize("as_published", [False, True])
def test_only_a_published_protocol_tests_a_duplicate_of_a_training_image(as_published):
    entries = classes_of(4, 4)
    sample = Sample.of(entries, None, [entries[:2]], as_published=as_published)
    splits = make_splits(sample, Plan(train=2, splits=20, seed=0))
    assert any(len(split.leaked) for split in splits)
    for split in splits:
        is_across = (0 in split.train) != (1 in split.train)
        assert len(split.leaked) == is_across
        assert len(split.test) == 4 - (is_across and not as_published)
    assert sample.unrelated_to(0)[1] == as_published


@pytest.mark.parametrize(
    "options",
    [
        {"train": 0},
        {"train": 2.5},
        {"train": float("nan")},
        {"splits": 0},
        {"seed": -1},
        {"groups": "absent"},
        {"groups": "subfolder"},
        {"protocol": "fmd"},
        {"by": "spin:chi2"},
        {"queries": 0, "classifier": []},
    ],
    ids=str,
)
def test_impossible_requests_are_refused_before_any_work(library, options):
    with pytest.raises(GraindexError):
        library.evaluate(**options, progress=lambda _: pytest.fail("work began"))


def test_copies_count_once_and_unlabelled_images_not_at_all(textures, tmp_path):
    root = tmp_path / "images"
    for label in ("brick", "knit"):
        shutil.copytree(textures / label, root / label)
    shutil.copy(root / "brick/0.png", root / "brick/again.png")
    shutil.copy(root / "brick/1.png", root / "knit/astray.png")
    shutil.copy(textures / "denim/0.png", root)
    collection = Collection(tmp_path / "collection")
    collection.index(root, "spectral", 1)
    evaluation = collection.evaluate(splits=4, curve=False)
    assert evaluation.class_counts == {"brick": 7, "knit": 8}
    assert [note.rpartition(": ")[2][0] for note in evaluation.notes[:3]] == ["1", "2", "1"]
    assert evaluation.retrieval[0].recall[-1] == 1


def test_a_sample_is_seeded_and_keeps_the_proportions_and_the_small_classes():
    whole = Sample.of(classes_of(2005, 1005, 5, 1))
    sample, sentence = drawn_from(whole, Plan(images=316))
    assert sample.counts.tolist() == [205, 105, 5, 1]
    assert "316 of the 3,016 labelled images" in sentence
    assert [entry.label for entry in sample.entries] == list(map(sample.label, range(316)))
    assert drawn_from(whole, Plan(images=316))[0].entries == sample.entries
    assert drawn_from(whole, Plan(images=316, seed=1))[0].entries != sample.entries
    assert drawn_from(whole, Plan()) == (whole, None)
    uneven = Sample.of(classes_of(2000, 50))
    assert drawn_from(uneven, Plan(images=100, train=20))[0].counts.min() >= 40
    with pytest.raises(GraindexError, match="needs at least 8 images"):
        drawn_from(whole, Plan(images=7))


@pytest.mark.parametrize(("size", "is_whole"), [(7, True), (150, False)])
def test_a_sample_takes_groups_whole_or_says_that_it_cannot(size, is_whole):
    paths = [f"c{c}/g{c}-{n // size}/{n}.png" for c in range(3) for n in range(600)]
    whole, plan = Sample.of(entries_at(paths), "subfolder"), Plan(images=200, groups="subfolder")
    sample, sentence = drawn_from(whole, plan)
    assert 180 <= len(sample.entries) <= 200
    before, after = (Counter(entry.path.parent for entry in one.entries) for one in (whole, sample))
    assert all(count == before[group] for group, count in after.items()) == is_whole
    assert ("in whole groups" in sentence) == is_whole
    for split in make_splits(sample, plan):
        train, test = ({sample.entries[at].path.parent for at in side} for side in split[:2])
        assert not train & test
        assert set(sample.targets[split.test]) == {0, 1, 2}


def test_a_protocol_is_never_sampled(monkeypatch):
    monkeypatch.setattr("graindex.search.evaluation.plan.USUAL_IMAGES", 10)
    whole = Sample.of(classes_of(20, 20))
    assert drawn_from(whole, Plan(protocol="fmd")) == (whole, None)
    with pytest.raises(GraindexError, match="all its images"):
        Plan(protocol="fmd", images=10)


def test_a_sampled_evaluation_scores_only_its_sample_and_says_so_in_every_form(library, weak):
    evaluation = library.evaluate(images=24, splits=2)
    assert (evaluation.labelled, set(evaluation.class_counts.values())) == (48, {4})
    assert {outcome.relevant for outcome in evaluation.retrieval[0].outcomes} == {3}
    assert evaluation.retrieval[0].recall[-1] == 1
    assert "a sample of 24 of the 48" in evaluation.sampling
    for form in (evaluation.summary(), evaluation.to_dict().values(), evaluation.html()):
        assert evaluation.sampling in form
    assert weak.sampling is weak.to_dict()["sampling"] is None


def test_a_skipped_file_is_named_with_its_cause(own_library, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/empty.png").touch()
    own_library.index(tmp_path / "more", workers=1)
    [(path, cause)] = own_library.info().skipped
    notes = own_library.evaluate(by="colour:l2", classifier=[], queries=2).notes
    assert f"Skipped by indexing: 1 of the files, such as {path}: {cause}" in notes


def test_a_tuning_is_left_out(own_library, monkeypatch):
    for view in range(8):  # Classes that only labels can teach.
        own_library.set_label([e.path for e in own_library.entries()[view::8]], str(view % 3))
    untuned = own_library.evaluate(classifier=[], queries=12).retrieval[0]
    monkeypatch.setattr("graindex.search.tuning.tuner.TuneReport.kept", True)
    query = own_library.entries()[0]
    before = [match.entry for match in own_library.search(query, 48)]
    own_library.tune()
    assert [match.entry for match in own_library.search(query, 48)] != before
    evaluation = own_library.evaluate(classifier=[], queries=12)
    assert "tuning is left out" in evaluation.notes[0]
    assert evaluation.retrieval[0].precision == pytest.approx(untuned.precision, abs=0.01)


def test_the_report_is_self_contained_and_labels_stay_text(own_library, textures):
    label = '<script>alert("x")</script> $\\oak$ 木目'
    own_library.set_label(list((textures / "knit").iterdir()), label)
    page = own_library.evaluate(by={label: "colour:l2", "b": "texton"}, splits=2, train=2).html()
    tags, links, texts = Counter(), [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags[tag] += 1
            links.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(page)
    assert label in texts
    assert not tags["script"] + tags["link"]
    assert f"ridge on {label}" in texts
    drawings = [link for link in links if link.startswith("data:image/svg+xml;base64,")]
    pictures = [link for link in links if link.startswith("data:image/webp;base64,UklGR")]
    assert len(drawings) == 5
    assert len(pictures) == len(links) - 5 > 0


def test_the_plots_draw_the_scores(weak):
    [ranked], [classified] = weak.retrieval, weak.classification
    figures = plots.retrieval_plots([ranked]) | plots.classification_plots([classified])
    expected = {
        "Precision": (ranked.retrieved, ranked.precision),
        "Recall": (ranked.retrieved, ranked.recall),
        "Precision against recall": (ranked.recall, ranked.precision),
        "Accuracy, with its deviation": ([1, 2, 3], [point.mean for point in classified.curve]),
        "ROC: true positive rate": (np.geomspace(1e-3, 1, 46), classified.roc[1:]),
    }
    assert figures.keys() == expected.keys()
    for title, (x, y) in expected.items():
        [axes] = figures[title].axes
        np.testing.assert_allclose(axes.lines[0].get_xydata(), np.column_stack([x, y]))
        assert axes.get_ylim()[0] <= min(y)


def test_the_reports_matrix_holds_the_counts(weak):
    cells = re.findall(r'title="(\w+) taken for (\w+): \d+"[^>]*>(\d+)<', weak.html())
    assert {(true, given): int(count) for true, given, count in cells} == {
        (weak.classes[true], weak.classes[given]): count
        for (true, given), count in np.ndenumerate(weak.classification[0].confusion)
        if count
    }
