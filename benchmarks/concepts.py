"""Search by text, scores that compare between queries, and how much the word list is owed."""

import re
import shutil
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.costs import network_peer
from benchmarks.harness import Bench, table
from benchmarks.peer_vectors import PEERS, peer_vectors
from benchmarks.retrieval_sets import RetrievalSet, labelled, rooms
from graindex import Collection, Filter
from graindex.core.threads import in_threads
from graindex.indexer.descriptors import semantic
from graindex.indexer.descriptors.concepts.word_list import WordGroup, word_groups
from graindex.search.evaluation.measures import average_precision
from graindex.search.index.cache import FILE_NAME

_LEAST_CATEGORY = 8
_FMD_WORDS = re.compile(
    "fabric|cloth$|foliage|lea(f|ves)|glass|leather|hide|metal|paper|plastic|stone|rock|water"
    "|liquid|wood"
)
"""FMD's ten class names and their synonyms, also as parts of other words."""


def text(bench: Bench) -> str:
    """The query is a folder's name, and its images are the answers."""
    sets = {"FMD": labelled(bench, "fmd"), "ambientCG": rooms(bench), "DTD": labelled(bench, "dtd")}
    columns = [_text_precisions(bench, one) for one in sets.values()]
    rows = [
        [title, *(_with_half(column[row]) for column in columns)]
        for row, title in enumerate(["**Graindex**", "SigLIP"])
    ]
    counts = ["Queries", *(len(column[0]) for column in columns)]
    return table(("mAP, %", *sets), [*rows, ["Target", "≥ 93", "≥ 42", ""], counts])


def scores(bench: Bench) -> str:
    """Whether the best score tells a query whose class is in the collection from one without."""
    sets = [labelled(bench, name) for name in ("fmd", "dtd")]
    best = [_best_scores(one) for one in sets]
    rows = [["**Graindex**, AUROC", *(f"{_separation(*one):.3f}" for one in best)]]
    for peer, title in PEERS.items():
        areas = (_separation(*_best_cosines(bench, peer, one)) for one in sets)
        rows.append([f"{title}'s best cosine, AUROC", *(f"{area:.3f}" for area in areas)])
    for side, title in enumerate(["present", "absent"]):
        shares = (100 * float(np.mean(one[side] < 0.5)) for one in best)
        rows.append([f'"Nothing is close" with the class {title}, %', *shares])
    return table(("", *(one.title for one in sets)), rows)


def struck(bench: Bench) -> str:
    """FMD with its class names and their synonyms struck from the word list."""
    source, folder = labelled(bench, "fmd").library.folder, bench.work / "fmd-struck"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(FILE_NAME))
    whole, rows = word_groups(), []
    is_kept = np.array([not _FMD_WORDS.search(word) for g in whole.values() for word in g.words])
    directions = semantic._word_directions() * is_kept[:, None]
    for title, keep_families in ("kept", True), ("dissolved into single words", False):
        groups = {name: _without_fmd_words(one, keep_families) for name, one in whole.items()}
        (folder / FILE_NAME).unlink(missing_ok=True)
        with (
            patch.object(semantic, "word_groups", return_value=groups),
            patch.object(semantic, "_word_directions", return_value=directions),
        ):
            found = Collection(folder).evaluate(protocol="fmd", classifier="ridge", curve=False)
        means = found.retrieval[0].mean_ap, found.classification[0].accuracy
        rows.append([f"{sum(~is_kept)} words struck, families {title}", *(100 * m for m in means)])
    return table(("FMD, %", "mAP", "Accuracy"), rows)


def _without_fmd_words(group: WordGroup, keep_families: bool) -> WordGroup:
    kept = [place for place, word in enumerate(group.words) if not _FMD_WORDS.search(word)]
    families = [group.family_names[place] if keep_families else str(place) for place in kept]
    starts = [families.index(one) for one in dict.fromkeys(families)]
    words = [group.words[place] for place in kept]
    return WordGroup(words, group.vectors[kept], group.rivals[kept], starts)


def _text_precisions(bench: Bench, protocol: RetrievalSet) -> tuple[list[float], list[float]]:
    """The average precision of each category's name: ours, and by SigLIP's plain cosine."""
    folders = np.array([entry.path.parent.name for entry in protocol.entries])
    names, sizes = np.unique(folders, return_counts=True)
    names = names[sizes >= _LEAST_CATEGORY]
    texts = [re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in names]

    def ours(words: str) -> np.ndarray:
        matches = protocol.library.search(text=words, k=len(protocol.library))
        return protocol.places(list(dict.fromkeys(match.entry.image_id for match in matches)))

    network_peer("siglip-text", file := bench.work / "texts.npy", stdin=texts)
    images = peer_vectors(bench, "siglip", [entry.path for entry in protocol.entries])
    return tuple(
        [average_precision(folders[one] == name) for name, one in zip(names, orders, strict=True)]
        for orders in (map(ours, texts), np.argsort(-np.load(file) @ images.T, axis=1))
    )


def _with_half(precisions: Sequence[float]) -> str:
    second = precisions[len(precisions) // 2 :]
    return f"{100 * np.mean(precisions):.1f} ({100 * np.mean(second):.1f})"


def _best_scores(protocol: RetrievalSet) -> np.ndarray:
    """(2, queries): the best score of another image, with the query's class and without it."""
    labels = {entry.label for entry in protocol.entries}

    def best(entry) -> tuple[float, float]:
        others = Filter(labels=labels - {entry.label})
        present = protocol.library.search(entry, 2)[1]
        return present.score, protocol.library.search(entry, 1, where=others)[0].score

    return np.transpose(in_threads(best, protocol.entries))


def _best_cosines(bench: Bench, peer: str, protocol: RetrievalSet) -> list[np.ndarray]:
    vectors = peer_vectors(bench, peer, [entry.path for entry in protocol.entries])
    cosines = vectors @ vectors.T - 2 * np.eye(len(vectors))
    is_right = np.array([question.is_right for question in protocol.questions])
    return [cosines.max(axis=1), np.where(is_right, -1, cosines).max(axis=1)]


def _separation(present: np.ndarray, absent: np.ndarray) -> float:
    return roc_auc_score([1] * len(present) + [0] * len(absent), [*present, *absent])
