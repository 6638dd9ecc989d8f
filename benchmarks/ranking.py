"""Retrieval and classification on the four labelled sets, beside the DINOv2 peer."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from sklearn.kernel_ridge import KernelRidge

from benchmarks.harness import Bench, table
from benchmarks.inputs import indexed
from benchmarks.peer_vectors import peer_vectors
from graindex import Evaluation
from graindex.search.evaluation.retrieval import outcome_of
from graindex.search.ranking.diffusion import diffusion_similarity

SETS = {"brodatz": "brodatz", "uiuc": "uiuc", "kth": "kth-tips", "fmd": "fmd"}
"""Collection and protocol."""

_TITLES = ("Brodatz", "UIUC", "KTH-TIPS", "FMD")
_CLASSICAL = "texton,spectral,spin,colour"


def fused(bench: Bench) -> str:
    """Each figure of ours is followed by that of the second half of the classes."""
    results = [_evaluated(bench, name, ("default", _CLASSICAL), "ridge") for name in SETS]
    peers = [_peer(bench, evaluation) for evaluation in results]

    def row(title: str, kind: str, place: int, score: str, targets: Sequence[float]) -> list[str]:
        cells = [_cell(one, getattr(one, kind)[place], score) for one in results]
        return [title, *cells, " / ".join(f"{target:g}" for target in targets)]

    retrieval = [
        row("**Graindex**", "retrieval", 0, "mean_ap", (98, 99, 97, 65)),
        row("Graindex without `learned`", "retrieval", 1, "mean_ap", (93, 94, 85)),
        ["DINOv2 peer", *(peer[0] for peer in peers), ""],
        ["DINOv2 peer with our diffusion", *(peer[1] for peer in peers), ""],
    ]
    classification = [
        row("**Graindex**", "classification", 0, "accuracy", (99.3, 99.9, 99.9, 92)),
        row("Graindex without `learned`", "classification", 1, "accuracy", (97.5, 99.5, 99.5, 55)),
        ["DINOv2 peer, kernel ridge", *(f"{peer[2]:.2f}" for peer in peers), ""],
    ]
    return "\n\n".join(
        table((title, *_TITLES, "Target"), rows)
        for title, rows in (("mAP, %", retrieval), ("Accuracy, %", classification))
    )


def alone(bench: Bench) -> str:
    targets = {
        "texton": (80, 95, "UIUC"),
        "spectral": (86, 97, "KTH-TIPS"),
        "spin": (77, 96, "UIUC"),
    }
    rows = []
    for name, (recall, accuracy, title) in targets.items():
        plates = _evaluated(bench, "brodatz", (name,), None)
        views = _evaluated(bench, list(SETS)[_TITLES.index(title)], (name,), "nearest", queries=0)
        rows.append(
            [
                f"`{name}`",
                _cell(plates, plates.retrieval[0], "r_precision"),
                f"≥ {recall}",
                f"{title}: {_cell(views, views.classification[0], 'accuracy')}",
                f"≥ {accuracy}",
            ]
        )
    return table(("", "Brodatz recall at 8, %", "Target", "Nearest neighbour, %", "Target"), rows)


@cache
def _evaluated(
    bench: Bench, name: str, by: tuple[str, ...], classifier: str | None, queries: int = 1000
) -> Evaluation:
    return indexed(bench, name).evaluate(
        by=list(by), classifier=classifier or [], protocol=SETS[name], queries=queries, curve=False
    )


def _cell(evaluation: Evaluation, result, score: str) -> str:
    whole, half = (100 * getattr(one, score) for one in (result, result.of(evaluation.halves[1])))
    digits = 2 if score == "accuracy" else 1
    return f"{whole:.{digits}f} ({half:.{digits}f})"


def _peer(bench: Bench, evaluation: Evaluation) -> tuple[float, float, float]:
    """mAP, mAP with diffusion over the whole set, and accuracy on the same splits as ours."""
    sample = evaluation.sample
    vectors = peer_vectors(bench, [entry.path for entry in sample.entries])
    distances = (1 - vectors @ vectors.T).clip(0)
    diffused = distances * (1.002 - diffusion_similarity(distances, len(distances)))
    precisions = [
        np.mean(
            [
                outcome_of(sample, query, order, np.ones(1, np.int64)).average_precision
                for query, order in enumerate(ranked.argsort(axis=1))
            ]
        )
        for ranked in (distances, diffused)
    ]
    accuracies = []
    for split in evaluation.splits:
        model = KernelRidge(alpha=0.03, kernel="rbf", gamma=1 / (2 * distances.mean()))
        model.fit(vectors[split.train], np.eye(len(sample.classes))[sample.targets[split.train]])
        guesses = model.predict(vectors[split.test]).argmax(axis=1)
        accuracies.append(np.mean(guesses == sample.targets[split.test]))
    return 100 * precisions[0], 100 * precisions[1], 100 * np.mean(accuracies)
