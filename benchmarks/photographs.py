"""Finding and naming textures: in mosaics, where every pixel is known, and in photographs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import costs
from benchmarks.harness import Bench, average_precision, table
from benchmarks.inputs import copied, images, indexed, made
from benchmarks.mosaics import Mosaic, mosaic
from benchmarks.retrieval_sets import ROOM_ANSWERS, rooms
from benchmarks.segmentation import photograph
from graindex import Collection, Filter, Find, MaterialMap, learn_materials, load
from graindex.analysis.label_maps import resampled
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS

MOSAICS = 200
_TRAINING_VIEWS, _QUERY_STEP, _ROC_STEP = 20, 5, 8
_WITHHELD, _WITHHELD_STEP = slice(2, None, 5), 4
_SWATCHES_PER_CLASS, _SWATCH_SIDES, _FIRST = 10, (128, 257), 9


def speed(bench: Bench) -> str:
    report, large, folder = costs.Report(), photograph(bench), _training(bench).folder
    small = bench.work / "twelve-megapixels-shrunk.jpg"
    Image.open(large).resize((512, 512)).save(small, quality=90)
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
        hot = (_hot_share(found, holding, holds) for holds in (True, False))
        scores.append([*precisions, np.mean(overlaps), *hot])
    whole, second = np.mean(scores, axis=0), np.mean(scores[len(scores) * 12 // 25 :], axis=0)
    rows = [
        (name, 100 * whole[column], 100 * second[column], target)
        for column, (name, target) in enumerate(
            [("`find`, mAP", "≥ 90"), ("`search`, mAP", ""), ("`search` on whole images alone", "")]
        )
    ]
    rows.append(("Heat map at 0.5, mean IoU", f"{whole[3]:.3f}", f"{second[3]:.3f}", "≥ 0.7"))
    for column, which in (4, "hold"), (5, "lack"):
        name = f"Hot area of the mosaics that {which} the class, %"
        rows.append((name, 100 * whole[column], 100 * second[column], ""))
    return (
        f"Find, in {MOSAICS} UIUC mosaics. The queries are {len(queries)} of the 500 training "
        "views: 1, 6, 11 and 16 of each class. IoU is over every mosaic that holds the class, "
        "however low it ranks.\n\n"
        + table(("Measure", "All classes", "Second half", "Target"), rows)
    )


def finding_in_fmd(bench: Bench) -> str:
    library, scores = indexed(bench, "fmd"), []
    labels = {entry.label for entry in library.entries()}
    for source, swatch in _swatches(bench):
        label = source.parent.name
        found, searched = (
            [one for one in ranking(swatch, _FIRST + 1) if one.path != source][:_FIRST]
            for ranking in (library.find, library.search)
        )
        right = [one for one in found if one.label == label]
        lacking = library.find(swatch, _FIRST, where=Filter(labels=labels - {label}))
        areas = [(one.mask(), _fmd_mask(bench, one.path)) for one in right]
        scores.append(
            [
                len(right) / _FIRST,
                np.mean([one.label == label for one in searched]),
                _mean([hot[inside].mean() for hot, inside in areas]),
                _mean([hot[~inside].mean() for hot, inside in areas if not inside.all()]),
                _mean([one.mask().mean() for one in found if one.label != label]),
                np.mean([one.mask().mean() for one in lacking]),
            ]
        )
    names = (
        ("`find`: right labels in the first nine", "≥ `search`"),
        ("`search`: the same", ""),
        ("Hot area of the right results, inside their masks", ""),
        ("The same, outside their masks", ""),
        ("Hot area of the wrong results", ""),
        ("Hot area of the first nine, with the swatch's class filtered out", ""),
    )
    whole, second = (
        100 * np.nanmean(some, axis=0) for some in (scores, scores[len(scores) // 2 :])
    )
    rows = [(name, a, b, target) for (name, target), a, b in zip(names, whole, second, strict=True)]
    return (
        f"Find, in FMD. The {len(scores)} swatches are seeded squares of 128 to 256 pixels inside "
        "the masks. A swatch's own photograph is dropped from its results. Hot means a heat of at "
        "least 0.5.\n\n" + table(("%", "All classes", "Second half", "Target"), rows)
    )


def naming_rooms(bench: Bench) -> str:
    surfaces, outcomes = rooms(bench), {True: [], False: []}
    name = cache(surfaces.library.name_materials)
    for question in sorted(surfaces.questions, key=lambda question: question.kind):
        x, y, width, height = question.box
        for may_be_unknown, shares in outcomes.items():
            found = name(question.path, unknown=may_be_unknown)
            labels = found.labels[y : y + height, x : x + width]
            fits = np.isin(["", *found.shares], ROOM_ANSWERS[question.kind].split())[labels]
            shares.append([fits.mean(), (~fits & (labels > 0)).mean(), (labels == 0).mean()])
    rows = [
        (title, *(100 * np.mean(outcomes[may_be_unknown], axis=0)))
        for title, may_be_unknown in (("The default", True), ("With `unknown=False`", False))
    ]
    return (
        f"Naming whole photographs of `rooms` by ambientCG's labels, judged in the "
        f"{len(surfaces.questions)} boxes. Each box counts alike.\n\n"
        + table(("Pixels, %", "Right kind", "Wrong", "Unknown"), rows)
    )


def unknown(bench: Bench) -> str:
    views = _views(bench, slice(_TRAINING_VIEWS))
    withheld = list(views)[_WITHHELD]
    files = [path for label, some in views.items() if label not in withheld for path in some]
    library = Collection(bench.work / "uiuc-withheld")
    library.index(made(bench.work / "uiuc-withheld-views", partial(copied, files)))
    sample, counts = list(_test_mosaics(bench).items())[::_WITHHELD_STEP], []
    for path, truth in sample:
        is_unknown = library.name_materials(path).labels == 0
        is_absent = np.isin(truth.labels, withheld)[truth.cells()]
        counts.append([(is_unknown[where].sum(), where.sum()) for where in (is_absent, ~is_absent)])
    whole, second = (
        100 * np.divide(*np.sum(some, axis=0).T) for some in (counts, counts[len(counts) // 2 :])
    )
    return (
        f"Unknown materials, in {len(sample)} mosaics, with every fifth class withheld from the "
        "collection.\n\n"
        + table(
            ("Pixels called unknown, %", "All mosaics", "Second half"),
            zip(("Of a withheld class", "Of a known class"), whole, second, strict=True),
        )
    )


def naming(bench: Bench) -> str:
    training, truth = _training(bench), _test_mosaics(bench)
    tagged = _written(bench, "tagged-mosaics", slice(_TRAINING_VIEWS), range(1000, 1000 + MOSAICS))
    tags = {path: one.labels for path, one in tagged.items()}
    right = [_accuracy(training.name_materials(path), one) for path, one in truth.items()]
    rows = [
        ("**The default**: cells, strong, after", MOSAICS, float(np.mean(right)), "≥ 90", ""),
        ("The same, second half", MOSAICS // 2, float(np.mean(right[MOSAICS // 2 :])), "", ""),
    ]

    sample, areas = list(truth.items())[::_ROC_STEP], {}
    for method in ("cells", "regions"):
        namers: dict[str, Callable[..., MaterialMap]] = {
            "strong": partial(training.name_materials, method=method),
            "weak": learn_materials(tags, method=method).name_materials,
        }
        for supervision, name in namers.items():
            for stage in ("before", "after"):
                maps = [
                    (name(path, relax=stage == "after", unknown=False), one) for path, one in sample
                ]
                title = f"{method.capitalize()}, {supervision}, {stage}"
                areas[title] = _roc_areas(maps)
                accuracy = _mean([_accuracy(*pair) for pair in maps])
                rows.append((title, len(maps), accuracy, "", _mean([*areas[title].values()])))
    by_class = [(label, *(one[label] for one in areas.values())) for label in areas[title]]
    print(table(("Area under the ROC curve, %", *areas), by_class), end="\n\n")
    return "\n\n".join(
        [
            "Naming, before and after relaxation. Strong supervision is by the labels of views 1 "
            "to 20, and weak by the tags of mosaics of those views. An unknown pixel counts as "
            f"wrong. The comparisons use every {_ROC_STEP}th mosaic, and `unknown=False`.",
            table(("Method", "Mosaics", "Pixels right, %", "Target", "Mean AUROC, %"), rows),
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


def _swatches(bench: Bench) -> Iterator[tuple[Path, np.ndarray]]:
    """Seeded squares that lie wholly inside FMD's masks, class by class, with their sources."""
    rng = np.random.default_rng(1)
    for _, paths in groupby(images(bench, "fmd"), key=lambda path: path.parent):
        cut = filter(None, (_swatch(bench, path, rng) for path in rng.permutation(list(paths))))
        yield from islice(cut, _SWATCHES_PER_CLASS)


def _swatch(bench: Bench, path: Path, rng: np.random.Generator) -> tuple[Path, np.ndarray] | None:
    side = int(rng.integers(*_SWATCH_SIDES))
    mask, square = _fmd_mask(bench, path).astype(np.uint8), np.ones((side, side), np.uint8)
    corners = np.argwhere(cv2.erode(mask, square, anchor=(0, 0), borderValue=0))
    if not len(corners):
        return None
    y, x = rng.choice(corners)
    return path.resolve(), np.asarray(Image.open(path))[y : y + side, x : x + side]


def _fmd_mask(bench: Bench, path: Path) -> np.ndarray:
    return load(bench.datasets / "fmd/mask" / path.parent.name / f"{path.stem}.png").grey > 0.5


def _hot_share(found: Sequence[Find], holding: set[Path], holds: bool) -> float:
    return _mean([(one.heat >= 0.5).mean() for one in found if (one.path in holding) == holds])


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if values else np.nan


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
