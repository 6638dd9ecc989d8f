"""Three experiments from the texture literature, on images that are not textures."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.classification import subspace_comparison
from benchmarks.harness import Bench, table
from benchmarks.inputs import images, indexed, made
from graindex import Collection, learn_materials
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS
from graindex.search.classification.subspaces import SUBSPACES

_SCENES_TRAINING = 10
_HORSE_STEP = 2
_PIXEL_STEP = 3


def scenes(bench: Bench) -> str:
    """The 15 scene categories, by each descriptor alone and by all together."""
    by, classifiers = [*DEFAULT_DESCRIPTORS, "default"], ["nearest", "ridge"]
    library = indexed(bench, "scenes")
    results = [
        library.evaluate(by=[name], classifier=classifiers, train=_SCENES_TRAINING, curve=False)
        for name in by
    ]
    titles = [*(f"`{name}`" for name in DEFAULT_DESCRIPTORS), "**All, the default**"]
    rows = [
        [title, *(100 * r.accuracy for r in one.classification), 100 * one.retrieval[0].mean_ap]
        for title, one in zip(titles, results, strict=True)
    ]
    return table(("Scenes, %", "Nearest neighbour", "Default classifier", "Retrieval, mAP"), rows)


def subspaces(bench: Bench) -> str:
    """Objects alone, and then objects, textures and faces as one problem of 171 classes."""
    coil, faces = (Collection(bench.work / name) for name in ("coil20", "faces"))
    for library in coil, faces:
        library.index(bench.datasets / library.folder.name, "spectral")
    alone = subspace_comparison(coil, {})
    together = subspace_comparison(coil, {indexed(bench, "brodatz"): 3, faces: 5})
    rows = [
        [
            f"`{name}`",
            *(
                f"{100 * one[name + kind]['accuracy']:.1f} ({one[name + kind]['entropy']:.2f})"
                for one in (alone, together)
                for kind in ("", "-pixels")
            ),
        ]
        for name in SUBSPACES
    ]
    columns = [f"{s}, {v}" for s in ("COIL", "All three") for v in ("spectral", "pixels")]
    return table(("Accuracy, % (entropy, bits)", *columns), rows)


def animals(bench: Bench) -> str:
    """Where the horse is, learnt from which images have one."""
    horses = bench.datasets / "regions" / "horses"
    folder = made(bench.work / "grey-horses", partial(_write_grey, horses))
    tags = {path: ["background"] for path in images(bench, "scenes")}
    tags |= {path: ["background", "horse"] for path in sorted((folder / "examples").iterdir())}
    tests = sorted((folder / "test").iterdir())[::_HORSE_STEP]
    truths = [np.asarray(Image.open(horses / "test-labels" / path.name)) == 2 for path in tests]
    rows = []
    for method in "cells", "regions":
        model, areas = learn_materials(tags, method=method), []
        for relax in False, True:
            scores = [model.name_materials(one, relax=relax, unknown=False).scores for one in tests]
            areas.append(_roc_areas([one[..., 1] - one[..., 0] for one in scores], truths))
        rows.append([f"`{method}`", *areas])
    centrality = -np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 64)] * 2))
    rows.append(["Nearness to the centre", _roc_areas([centrality] * len(tests), truths), ""])
    return table(("Area under the ROC curve, %", "Before relaxation", "After"), rows)


def _write_grey(horses: Path, folder: Path) -> None:
    """The scenes are grey, so colour alone would tell a tagged image from the others."""
    for part in "examples", "test":
        (folder / part).mkdir()
        for path in (horses / part).iterdir():
            Image.open(path).convert("L").save(folder / part / f"{path.stem}.png")


def _roc_areas(scores: list[np.ndarray], truths: list[np.ndarray]) -> str:
    """Over the pixels of all images together, and in brackets the mean over single images."""
    sample = np.s_[::_PIXEL_STEP, ::_PIXEL_STEP]
    pairs = [
        (truth[sample].ravel(), resize(grid.astype("f4"), *truth.shape[::-1])[sample].ravel())
        for grid, truth in zip(scores, truths, strict=True)
    ]
    pooled = roc_auc_score(*map(np.concatenate, zip(*pairs, strict=True)))
    return f"{100 * pooled:.1f} ({100 * np.mean([roc_auc_score(*pair) for pair in pairs]):.1f})"
