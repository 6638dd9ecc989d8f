"""Defect detection on two fabrics and magnetic tiles, against the nearest good DINOv2 patch."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

import graindex
from benchmarks.costs import Cost, Report, apart, each, network_peer, timed
from benchmarks.harness import Bench, table
from graindex.analysis.defects.evaluation import is_near
from graindex.indexer.loader import load_mask

SETS = ("fabric-01", "fabric-02", "magnetic-tile")
_METHODS = {"Graindex": "network", "Without the network": "filters", "With no model": None}
_BEST_BLOCK = 4
"""Of blocks 4, 7 and 12, this one gives the peer its best mean AUROC."""

Finding = tuple[float, int, int]
"""An image's score, and the x and y of its peak."""


def _bordered(pixels: np.ndarray) -> np.ndarray:
    return np.pad(pixels, 20, constant_values=8)


def _with_selvedge(pixels: np.ndarray) -> np.ndarray:
    """A striped band of 50 pixels on the right, and white ground beyond it."""
    stripes = pixels[:, -50:] * (1 + 0.5 * np.sign(np.sin(np.arange(50) / 2)))
    return np.hstack([pixels, stripes, np.full((len(pixels), 40), 255)])


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "40% less light": lambda pixels: 0.6 * pixels,
    "a gradient of light, ±20%": lambda pixels: pixels * np.linspace(0.8, 1.2, pixels.shape[1]),
    "a dark border": _bordered,
    "a selvedge": _with_selvedge,
}


def quality(bench: Bench) -> str:
    """AUROC and the share of peaks on the defect, then the verdicts."""
    scores: dict[str, list[tuple[float, float]]] = {}
    verdicts: dict[str, list[list[bool]]] = {}
    folders = [bench.datasets / "defects" / name for name in SETS]
    models = {}
    for method, features in _METHODS.items():
        for folder in folders:
            good, defective = _tests(folder)
            inspect_all = graindex.inspect_all
            if features:
                model = graindex.learn_defects(folder / "reference", features=features)
                models[folder, features], inspect_all = model, model.inspect_all
            found = list(inspect_all(good + defective).values())
            pair = _scores([(one.score, *one.peak) for one in found], defective)
            called = [one.defective for one in found]
            alarms, detected = called[: len(good)], called[len(good) :]
            print(method, folder.name, pair, sum(alarms), sum(detected), file=sys.stderr)
            scores.setdefault(method, []).append(pair)
            verdicts.setdefault(f"{method}: false alarms", []).append(alarms)
            verdicts.setdefault(f"{method}: detected", []).append(detected)
    for folder in folders:
        (good, defective), model = _tests(folder), models[folder, "network"]
        for change, apply in CHANGES.items():
            changed = (apply(np.asarray(Image.open(path).convert("L"))) for path in good)
            called = [model.inspect(one.clip(0, 255).astype("u1")).defective for one in changed]
            print(change, folder.name, sum(called), file=sys.stderr)
            verdicts.setdefault(f"Graindex: false alarms with {change}", []).append(called)
        peer = _peer_findings(bench, folder, good + defective)
        scores.setdefault("Peer", []).append(_scores(peer, defective))

    rows = []
    for method, pairs in scores.items():
        auroc, located = mean = np.mean(pairs, axis=0)
        target = _target("≥ 95 / ≥ 84", auroc >= 95 and located >= 84) * (method == "Graindex")
        rows.append((method, *("{:.1f} / {:.0f}".format(*pair) for pair in (*pairs, mean)), target))
    shares = []
    for what in sorted(verdicts):
        mean = 100 * float(np.mean([np.mean(called) for called in verdicts[what]]))
        target = _target("≤ 10", mean <= 10) * what.startswith("Graindex: false")
        shares.append(
            (what, *(f"{sum(one)} of {len(one)}" for one in verdicts[what]), mean, target)
        )
    first = table(("AUROC / peak on the defect", *SETS, "Mean", "Target"), rows)
    return first + "\n\n" + table(("Called defective", *SETS, "Mean, %", "Target"), shares)


def speed(bench: Bench, *, references: int = 1000) -> str:
    """`inspect` of a 2048×256 strip on one core, with 10 references and with many."""
    report, folder = Report(), bench.datasets / "defects" / "fabric-02"
    strips = sorted((folder / "good").iterdir())
    few, many = bench.work / "defects-few.npz", bench.work / "defects-many.npz"
    learning = apart(_learning, folder / "reference", few, one_core=False)
    report.time("`learn_defects`, 10 strips of 2048×256, all cores", learning)
    ours = apart(_inspecting, few, strips)
    for block, target in ((_BEST_BLOCK, 2), (12, 0)):
        peer = _peer(block, folder, strips, one_core=True)
        peer = peer._replace(seconds=json.loads(peer.result)["seconds"])
        work = f"`inspect` of one strip, against the peer run as far as block {block}"
        report.faster(work, ours, peer, target)
    squares = _squares(folder / "reference", bench.work / "defects-squares", references)
    learning = apart(_learning, squares, many, one_core=False)
    report.time(f"`learn_defects`, {references:,} squares of 256×256, all cores", learning)
    work = f"`inspect` with {references:,} references, against 10"
    report.within(work, apart(_inspecting, many, strips), ours, 2)
    return str(report)


def _tests(folder: Path) -> list[list[Path]]:
    return [sorted((folder / kind).iterdir()) for kind in ("good", "defective")]


def _scores(findings: Sequence[Finding], defective: Sequence[Path]) -> tuple[float, float]:
    """AUROC and the share of peaks on the defect, in %. The defective images come last."""
    good = len(findings) - len(defective)
    auroc = roc_auc_score(np.arange(len(findings)) >= good, [score for score, *_ in findings])
    hits = []
    for path, (_, x, y) in zip(defective, findings[good:], strict=True):
        mask = path.parents[1] / "masks" / f"{path.stem}.png"
        hits.append(is_near(load_mask(mask, Image.open(path).size), (x, y)))
    return 100 * auroc, 100 * float(np.mean(hits))


def _target(target: str, is_met: bool) -> str:
    return target if is_met else f"{target}, **missed**"


def _peer(block: int, folder: Path, paths: Sequence[Path], *, one_core: bool = False) -> Cost:
    arguments = block, folder / "reference"
    return network_peer(*arguments, stdin=paths, one_core=one_core, module="defects_peer")


def _peer_findings(bench: Bench, folder: Path, paths: Sequence[Path]) -> list[Finding]:
    kept = bench.work / f"defects-peer-{folder.name}.json"
    if not kept.exists():
        kept.write_text(_peer(_BEST_BLOCK, folder, paths).result)
    return json.loads(kept.read_text())["found"]


def _squares(source: Path, target: Path, count: int) -> list[Path]:
    """Distinct squares, cut from the good strips at evenly spaced places."""
    target.mkdir(exist_ok=True)
    originals = sorted(source.iterdir())
    paths = [target / f"{number}.png" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            shift, original = divmod(number, len(originals))
            image = Image.open(originals[original])
            left = shift * (image.width - image.height) * len(originals) // count
            image.crop((left, 0, left + image.height, image.height)).save(path, compress_level=1)
    return paths


def _learning(good: Any, file: Path) -> tuple[float, None]:
    return timed(lambda: graindex.learn_defects(good, features="network").save(file))


def _inspecting(file: Path, paths: Sequence[Path]) -> tuple[float, None]:
    """On one thread, as `inspect_all` gives each file."""
    model = graindex.load_model(file)
    return each(lambda path: len(model.inspect_all(path)), paths)[0], None
