"""Textures inside photographs: finding them and naming them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import costs
from benchmarks.harness import Bench, average_precision, table
from benchmarks.inputs import copied, made
from benchmarks.mosaics import Mosaic, mosaic
from benchmarks.segmentation import photograph
from graindex import Collection, MaterialMap, learn_materials
from graindex.analysis.label_maps import resampled
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS

MOSAICS = 200
_TRAINING_VIEWS, _QUERY_STEP, _ROC_STEP = 20, 5, 8


def quality(bench: Bench) -> str:
    return "\n\n".join([finding(bench), naming(bench)])


def speed(bench: Bench) -> str:
    report, large, folder = costs.Report(), photograph(bench), _training(bench).folder
    small = next(iter(_test_mosaics(bench)))
    _name(folder, small)  # The labels are learnt once, and kept.
    for work, function, pair in (
        ("Name the materials of", partial(_name, folder), (large, small)),
        ("Find with, as the swatch,", partial(_find, _mosaics(bench).folder), (large, small)),
    ):
        ours, peer = (costs.apart(costs.each, function, [image]) for image in pair)
        report.within(f"{work} a 12-megapixel JPEG; the peer is ours at 512×512", ours, peer, 5)
        report.fact(
            "Its peak memory", costs.megabytes(ours.memory), "≤ 2 GB", met=ours.memory <= 2e9
        )
    return str(report)


def finding(bench: Bench) -> str:
    library, training, truth = _mosaics(bench), _training(bench), _test_mosaics(bench)
    cells = {path: one.cells() for path, one in truth.items()}
    queries, scores = training.entries()[::_QUERY_STEP], []
    for query in queries:
        holding = {path for path, one in truth.items() if query.label in one.labels}
        found = library.find(query.path, MOSAICS, heat_maps=MOSAICS)
        overlaps = [
            _overlap(one.mask(), cells[one.path] == truth[one.path].labels.index(query.label))
            for one in found
            if one.path in holding
        ]
        stored = replace(training.example(query), image_id=None)
        rankings = (
            found,
            library.search(stored, MOSAICS),
            library.search(stored, MOSAICS, DEFAULT_DESCRIPTORS),
        )
        precisions = [average_precision([m.path in holding for m in one]) for one in rankings]
        scores.append([*precisions, np.mean(overlaps)])
    whole, second = np.mean(scores, axis=0), np.mean(scores[len(scores) * 12 // 25 :], axis=0)
    rows = [
        (name, 100 * whole[column], 100 * second[column], target)
        for column, (name, target) in enumerate(
            [("`find`, mAP", "≥ 90"), ("`search`, mAP", ""), ("`search` on whole images alone", "")]
        )
    ]
    rows.append(("Heat map at 0.5, mean IoU", f"{whole[3]:.3f}", f"{second[3]:.3f}", "≥ 0.7"))
    return (
        f"Find, in {MOSAICS} UIUC mosaics. The queries are {len(queries)} of the 500 training "
        "views: 1, 6, 11 and 16 of each class. IoU is over every mosaic that holds the class, "
        "however low it ranks.\n\n"
        + table(("Measure", "All classes", "Second half", "Target"), rows)
    )


def naming(bench: Bench) -> str:
    training, truth = _training(bench), _test_mosaics(bench)
    tagged = _written(bench, "tagged-mosaics", slice(_TRAINING_VIEWS), range(1000, 1000 + MOSAICS))
    tags = {path: one.labels for path, one in tagged.items()}
    right = [_accuracy(training.name_materials(path), one) for path, one in truth.items()]
    rows = [("Cells, strong, after (the default)", MOSAICS, float(np.mean(right)), "≥ 90")]
    rows.append(("The same, second half", MOSAICS // 2, float(np.mean(right[MOSAICS // 2 :])), ""))

    sample, areas = list(truth.items())[::_ROC_STEP], {}
    for method in ("cells", "regions"):
        namers: dict[str, Callable[..., MaterialMap]] = {
            "strong": partial(training.name_materials, method=method),
            "weak": learn_materials(tags, method=method).name_materials,
        }
        for supervision, name in namers.items():
            for stage in ("before", "after"):
                maps = [(name(path, relax=stage == "after"), one) for path, one in sample]
                title = f"{method.capitalize()}, {supervision}, {stage}"
                rows.append((title, len(maps), float(np.mean([_accuracy(*m) for m in maps])), ""))
                areas[title] = _roc_areas(maps)
    by_class = [(label, *(one[label] for one in areas.values())) for label in areas[title]]
    by_class.append(("Mean", *(float(np.mean(list(one.values()))) for one in areas.values())))
    return "\n\n".join(
        [
            "Naming, before and after relaxation. Strong supervision is by the labels of views 1 "
            "to 20, and weak by the tags of mosaics of those views. The comparisons use every "
            f"{_ROC_STEP}th mosaic.",
            table(("Method", "Mosaics", "Pixels right, %", "Target"), rows),
            table(("Area under the ROC curve, %", *areas), by_class),
        ]
    )


def _views(bench: Bench, which: slice) -> dict[str, list[Path]]:
    folders = sorted((bench.datasets / "uiuc").glob("T*"))
    return {folder.name: sorted(folder.glob("*.jpg"))[which] for folder in folders}


def _written(bench: Bench, name: str, views: slice, seeds: range) -> dict[Path, Mosaic]:
    chosen, folder = _views(bench, views), bench.work.resolve() / name
    mosaics = {folder / f"{seed:03}.png": mosaic(chosen, seed) for seed in seeds}

    def write(_: Path) -> None:
        for path, one in mosaics.items():
            Image.fromarray(one.image()).save(path, compress_level=1)

    made(folder, write)
    return mosaics


def _test_mosaics(bench: Bench) -> dict[Path, Mosaic]:
    return _written(bench, "mosaic-images", slice(_TRAINING_VIEWS, None), range(MOSAICS))


def _mosaics(bench: Bench) -> Collection:
    library = Collection(bench.work / "mosaics")
    library.index(next(iter(_test_mosaics(bench))).parent)
    return library


def _training(bench: Bench) -> Collection:
    files = [path for some in _views(bench, slice(_TRAINING_VIEWS)).values() for path in some]
    library = Collection(bench.work / "uiuc-training")
    library.index(made(bench.work / "uiuc-first-views", partial(copied, files)))
    return library


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


def _accuracy(found: MaterialMap, truth: Mosaic) -> float:
    cells = np.array(
        [-1, *(truth.labels.index(s) if s in truth.labels else -1 for s in found.shares)]
    )
    return float(100 * np.mean(cells[found.labels] == truth.cells()))


def _roc_areas(maps: Sequence[tuple[MaterialMap, Mosaic]]) -> dict[str, float]:
    """Over the points of the score grids, for each class that occurs."""
    from sklearn.metrics import roc_auc_score

    scores, labels = [], []
    for found, truth in maps:
        grid = found.scores.shape[1::-1]
        cells = resampled(truth.cells(), grid)
        scores.append(found.scores.reshape(cells.size, -1))
        labels.append(np.array(truth.labels)[cells.ravel()])
    columns, actual = np.vstack(scores).T, np.concatenate(labels)
    return {
        label: 100 * float(roc_auc_score(actual == label, column))
        for label, column in zip(maps[0][0].classes, columns, strict=True)
        if label in actual
    }


_opened = cache(Collection)


def _name(folder: Path, image: Path) -> None:
    assert _opened(folder).name_materials(image).labels.shape[::-1] == Image.open(image).size


def _find(folder: Path, image: Path) -> None:
    """Without heat maps, whose cost does not depend on the swatch."""
    _opened(folder).find(image, heat_maps=0)
