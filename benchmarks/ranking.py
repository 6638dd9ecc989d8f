"""Retrieval and classification with the default settings, beside the network peers."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.kernel_ridge import KernelRidge

from benchmarks.harness import Bench, table
from benchmarks.inputs import indexed, made
from benchmarks.peer_vectors import PEERS, peer_vectors
from benchmarks.retrieval_sets import LABELLED, RetrievalSet, real_sets, synthetic_sets
from graindex import Evaluation
from graindex.core.threads import in_threads
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base.registry import descriptor_names
from graindex.search.ranking.diffusion import diffusion_similarity
from graindex.search.ranking.query import Query
from graindex.search.ranking.settings import DEFAULT_SETTINGS
from graindex.search.tuning.storage import open_ranker

_CLASSICAL = "texton,spectral,spin,colour"
_PARTIAL = {
    "Graindex without `semantic`": f"{_CLASSICAL},learned",
    "Graindex without either network": _CLASSICAL,
}
_SPLITS = {
    "fmd": {"protocol": "fmd"},
    "dtd": {"train": 25},
    "steel": {"train": 5},
    "brodatz": {"protocol": "brodatz"},
    "uiuc": {"protocol": "uiuc"},
    "kth": {"protocol": "kth-tips"},
}


def real(bench: Bench) -> str:
    return _retrieval_table(bench, real_sets(bench))


def synthetic(bench: Bench) -> str:
    return _retrieval_table(bench, synthetic_sets(bench))


def accuracy(bench: Bench) -> str:
    """The default classifier, and kernel ridge regression on each peer's vectors."""
    results = [
        _evaluated(bench, name, ("default", *_PARTIAL.values()), "ridge", 0) for name in LABELLED
    ]
    rows = [
        [title, *(_cell(one, one.classification[place], "accuracy") for one in results)]
        for place, title in enumerate(["**Graindex**", *_PARTIAL])
    ]
    for peer, title in PEERS.items():
        scores = (_peer_accuracy(bench, peer, one) for one in results)
        rows.append([f"{title}, kernel ridge", *(f"{score:.2f}" for score in scores)])
    return table(("Accuracy, %", *LABELLED.values()), rows)


def alone(bench: Bench) -> str:
    targets = {"texton": (80, 95, "uiuc"), "spectral": (86, 97, "kth"), "spin": (77, 96, "uiuc")}
    rows = []
    for name, (recall, least, views) in targets.items():
        plates = _evaluated(bench, "brodatz", (name,), None, 1000)
        nearest = _evaluated(bench, views, (name,), "nearest", 0)
        rows.append(
            [
                f"`{name}`",
                _cell(plates, plates.retrieval[0], "r_precision"),
                f"≥ {recall}",
                f"{LABELLED[views]}: {_cell(nearest, nearest.classification[0], 'accuracy')}",
                f"≥ {least}",
            ]
        )
    return table(("", "Brodatz recall at 8, %", "Target", "Nearest neighbour, %", "Target"), rows)


def _retrieval_table(bench: Bench, sets: Sequence[RetrievalSet]) -> str:
    rankings = {"**Graindex**": None, **_PARTIAL}
    scores = {title: [_searched(one, by) for one in sets] for title, by in rankings.items()}
    for peer, title in PEERS.items():
        plain, diffused = zip(*(_peer_scores(bench, peer, one) for one in sets), strict=True)
        scores |= {title: list(plain), f"{title} with diffusion": list(diffused)}
    rows = [
        [title, *(_with_half(*pair) for pair in zip(sets, by_set, strict=True))]
        for title, by_set in scores.items()
    ]
    counts = ["Queries", *(len(one.questions) for one in sets)]
    return table(("%", *(one.heading for one in sets)), [*rows, counts])


def _with_half(protocol: RetrievalSet, scores: np.ndarray) -> str:
    return f"{scores.mean():.1f} ({scores[protocol.second_half].mean():.1f})"


def _searched(protocol: RetrievalSet, by: str | None) -> np.ndarray:
    """Each question's score, by the ranking of `Collection.search`, without reading its files."""

    def score(place: int) -> float:
        query = Query(like=[examples[place]], by=descriptor_names(by))
        found = ranker.rank(query, protocol.depth or len(protocol.entries)).image_ids
        return protocol.score(protocol.questions[place], protocol.places(found.tolist()))

    ranker = open_ranker(Catalogue(protocol.library.folder))
    examples = protocol.examples
    return np.array(in_threads(score, range(len(examples))))


def _peer_scores(bench: Bench, peer: str, protocol: RetrievalSet) -> tuple[np.ndarray, np.ndarray]:
    """Each question's score by cosine, and with our diffusion.

    A query of the collection diffuses over all of it. Any other joins the graph of its 400
    nearest, whose first keeps its place, as in our own search.
    """
    stored = peer_vectors(bench, peer, [entry.path for entry in protocol.entries])
    among = (1 - stored @ stored.T).clip(0)
    if protocol.questions[0].own is not None:
        plain = among
        diffused = among * (
            1 + DEFAULT_SETTINGS.least_factor - diffusion_similarity(among, len(among))
        )
    else:
        plain = (1 - peer_vectors(bench, peer, _query_files(bench, protocol)) @ stored.T).clip(0)
        diffused = np.array(in_threads(partial(_diffused, among), plain))
    return tuple(
        np.array(list(map(protocol.score, protocol.questions, distances.argsort(axis=1))))
        for distances in (plain, diffused)
    )


def _diffused(among: np.ndarray, distances: np.ndarray) -> np.ndarray:
    near = distances.argsort()[: DEFAULT_SETTINGS.shortlist]
    graph = np.pad(among[np.ix_(near, near)], (1, 0))
    graph[0, 1:] = graph[1:, 0] = distances[near]
    factors = np.clip(
        1 + DEFAULT_SETTINGS.least_factor - diffusion_similarity(graph, 1)[0, 1:], 0, 1
    )
    factors[0] = factors.min()
    diffused = distances.copy()
    diffused[near] *= factors
    return diffused


def _query_files(bench: Bench, protocol: RetrievalSet) -> list[Path]:
    """A box is cut out and made square, so that a peer which crops the centre sees all of it."""
    if protocol.questions[0].box is None:
        return [one.path for one in protocol.questions]

    def make(folder: Path) -> None:
        for number, one in enumerate(protocol.questions):
            x, y, width, height = one.box
            crop = Image.open(one.path).crop((x, y, x + width, y + height))
            crop.resize((224, 224)).save(folder / f"{number:04}.png")

    return sorted(made(bench.work / f"{protocol.title}-boxes", make).glob("*.png"))


@cache
def _evaluated(
    bench: Bench, name: str, by: tuple[str, ...], classifier: str | None, queries: int
) -> Evaluation:
    return indexed(bench, name).evaluate(
        by=list(by), classifier=classifier or [], queries=queries, curve=False, **_SPLITS[name]
    )


def _cell(evaluation: Evaluation, result, score: str) -> str:
    whole, half = (100 * getattr(one, score) for one in (result, result.of(evaluation.halves[1])))
    digits = 2 if score == "accuracy" else 1
    return f"{whole:.{digits}f} ({half:.{digits}f})"


def _peer_accuracy(bench: Bench, peer: str, evaluation: Evaluation) -> float:
    """On the same splits as ours."""
    sample = evaluation.sample
    vectors = peer_vectors(bench, peer, [entry.path for entry in sample.entries])
    accuracies = []
    for split in evaluation.splits:
        training = vectors[split.train]
        model = KernelRidge(0.03, kernel="rbf", gamma=1 / (2 * np.mean(1 - training @ training.T)))
        model.fit(training, np.eye(len(sample.classes))[sample.targets[split.train]])
        guesses = model.predict(vectors[split.test]).argmax(axis=1)
        accuracies.append(np.mean(guesses == sample.targets[split.test]))
    return 100 * float(np.mean(accuracies))
