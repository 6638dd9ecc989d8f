"""Scores defect detection on a folder in the layout of MVTec AD (Bergmann et al., 2019).

train/good/NAME.png
test/good/NAME.png
test/KIND/NAME.png
ground_truth/KIND/NAME_mask.png     optional; NAME.png is read too
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from graindex.analysis.defects.inspection import Inspection
from graindex.analysis.defects.learning import learn_defects
from graindex.analysis.defects.model import DefectModel
from graindex.analysis.defects.scoring import DEFAULT_FALSE_ALARMS
from graindex.analysis.defects.views import CELL
from graindex.core.arrays import Flags, Floats
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.core.walk import image_files
from graindex.indexer.decoding.picture import shrunk_size
from graindex.indexer.loader import load_mask

GOOD = "good"
MISTAKES_SHOWN = 10

_HEAT_LEVELS = np.linspace(0, 8, 2001)
_MOST_PIXELS = 1 << 22
"""A larger mask is sampled down to this area for the pixel AUROC."""


class Trial(NamedTuple):
    """One test image.

    Attributes:
        kind: the name of its folder.
        is_located: whether its peak is within 14 pixels of its mask; None if it has no mask.
    """

    path: Path
    kind: str
    inspection: Inspection
    is_located: bool | None


class Mistake(NamedTuple):
    """A trial, and what went wrong: "false alarm", "missed" or "peak elsewhere"."""

    what: str
    trial: Trial


@dataclass(frozen=True, eq=False)
class DefectEvaluation:
    """The results of `evaluate_defects`. Scores are shares from 0 to 1.

    Attributes:
        pixel_auroc: of pixels within masks against the other pixels; None without masks.
    """

    folder: Path
    model: DefectModel
    trials: Sequence[Trial]
    pixel_auroc: float | None

    @property
    def kinds(self) -> list[str]:
        """The kinds of defect."""
        return sorted({trial.kind for trial in self.trials} - {GOOD})

    @property
    def false_alarms(self) -> float:
        """The share of good test images that were called defective."""
        return float(np.mean([trial.inspection.defective for trial in self.of_kind(GOOD)]))

    def of_kind(self, kind: str | None = None) -> list[Trial]:
        """The trials of one folder; by default all defective ones."""
        return [one for one in self.trials if (one.kind == kind if kind else one.kind != GOOD)]

    def roc(self, kind: str | None = None) -> tuple[Floats, Floats]:
        """The false and the true positive rates of images, as the threshold falls."""
        good, bad = ([one.inspection.score for one in self.of_kind(k)] for k in (GOOD, kind))
        levels = np.append(np.unique(good + bad), np.inf)
        return _roc(np.histogram(good, levels)[0], np.histogram(bad, levels)[0])

    def auroc(self, kind: str | None = None) -> float:
        """The area under `roc`: how often a defective image outscores a good one."""
        return _area(*self.roc(kind))

    def detected(self, kind: str | None = None) -> float:
        """The share of defective images that were called so."""
        return float(np.mean([trial.inspection.defective for trial in self.of_kind(kind)]))

    def located(self, kind: str | None = None) -> float | None:
        """The share of images with a mask whose peak is on the defect; None if none has one."""
        hits = [trial.is_located for trial in self.of_kind(kind) if trial.is_located is not None]
        return float(np.mean(hits)) if hits else None

    def mistakes(self) -> list[Mistake]:
        """The wrong verdicts, the farthest from the threshold first; then the misplaced peaks."""
        threshold, wrong, misplaced = self.model.threshold, [], []
        for trial in sorted(self.trials, key=lambda one: -abs(one.inspection.score - threshold)):
            if trial.inspection.defective == (trial.kind == GOOD):
                wrong.append(Mistake("false alarm" if trial.kind == GOOD else "missed", trial))
            elif trial.is_located is False:
                misplaced.append(Mistake("peak elsewhere", trial))
        return wrong + misplaced

    def summary(self) -> list[str]:
        """Lines on the data, the threshold and the false alarms."""
        model, good = self.model, len(self.of_kind(GOOD))
        return [
            f"Images: {len(model.good_scores):,} good to learn from, with the {model.features}; "
            f"{good:,} good and {len(self.trials) - good:,} defective to test.",
            f"False alarms: {self.false_alarms:.1%}, at the threshold of {model.threshold:.2f} "
            f"that was set for {100 * model.false_alarms:g}%.",
            *([] if self.pixel_auroc is None else [f"Pixel AUROC: {self.pixel_auroc:.1%}."]),
        ]

    def table(self) -> list[Sequence[str]]:
        """A header, and a row of percentages for all defects and for each of several kinds."""
        rows: list[Sequence[str]] = [("defects", "images", "AUROC", "detected", "peak on defect")]
        for kind in [None, *(self.kinds if len(self.kinds) > 1 else ())]:
            images, *shares = self._scores(kind).values()
            percents = ("-" if share is None else f"{100 * share:.1f}" for share in shares)
            rows.append((kind or "all", f"{images:,}", *percents))
        return rows

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        false_positives, true_positives = self.roc()
        return {
            **self._scores(None),
            "pixel_auroc": self.pixel_auroc,
            "false_alarms": self.false_alarms,
            "threshold": self.model.threshold,
            "features": self.model.features,
            "kinds": {kind: self._scores(kind) for kind in self.kinds},
            "roc": {"false": false_positives.tolist(), "true": true_positives.tolist()},
            "mistakes": [
                {"what": what, "path": os.fspath(trial.path), **trial.inspection.to_dict()}
                for what, trial in self.mistakes()
            ],
        }

    def _scores(self, kind: str | None) -> dict[str, float | None]:
        return {
            "images": len(self.of_kind(kind)),
            "auroc": self.auroc(kind),
            "detected": self.detected(kind),
            "located": self.located(kind),
        }


def has_mvtec_layout(folder: AnyPath) -> bool:
    """Whether a folder has `test/`, and a `train/` whose only subfolder is `good/`."""
    trained = [path.name for path in Path(folder).glob("train/[!.]*/")]
    return trained == [GOOD] and Path(folder, "test").is_dir()


def evaluate_defects(
    folder: AnyPath,
    *,
    false_alarms: float = DEFAULT_FALSE_ALARMS,
    features: str | None = None,
    progress: OnProgress | None = None,
) -> DefectEvaluation:
    """Learn from `train/good`, and inspect all of `test`. The options are `learn_defects`'s.

    Raises:
        ImageError: The layout is not MVTec's, or an image or mask is unreadable.
    """
    root = Path(folder)
    if not has_mvtec_layout(root):
        raise ImageError(f"{root}: is not in MVTec's layout, with train/good and test")
    tests = [path for path in image_files(root / "test") if path.parent != root / "test"]
    kinds = {_kind(root, path) for path in tests}
    if GOOD not in kinds or len(kinds) < 2:
        raise ImageError(f"{root / 'test'}: needs images in good/, and in a folder of defects")
    model = learn_defects(
        root / "train" / GOOD, false_alarms=false_alarms, features=features, progress=progress
    )
    truth = root / "ground_truth"
    files = image_files(truth) if truth.is_dir() else []
    masks = {(_kind(root, path), path.stem.removesuffix("_mask")): path for path in files}
    trial = partial(_trial, model, root, masks)
    results = in_threads(trial, tests, "inspecting", progress, threads=FILES_AT_ONCE)
    sound, faulty = np.sum([counts for _, counts in results], axis=0)
    pixel_auroc = _area(*_roc(sound, faulty)) if faulty.any() else None
    return DefectEvaluation(root, model, [trial for trial, _ in results], pixel_auroc)


def is_near(mask: Flags, point: tuple[int, int]) -> bool:
    """Whether a mask has a pixel within 14 pixels of (x, y)."""
    x, y = point
    left, top = max(x - CELL, 0), max(y - CELL, 0)
    rows, columns = np.nonzero(mask[top : y + CELL + 1, left : x + CELL + 1])
    return bool(np.any(np.hypot(left + columns - x, top + rows - y) <= CELL))


def _kind(root: Path, path: Path) -> str:
    return path.relative_to(root).parts[1]


def _trial(
    model: DefectModel, root: Path, masks: dict[tuple[str, str], Path], path: Path
) -> tuple[Trial, Floats]:
    """Inspect an image. Also give the histograms of its heat outside and inside its mask."""
    kind, found = _kind(root, path), model.inspect(path)
    if found.errors:
        raise found.errors[0]
    size = shrunk_size(*found.size, _MOST_PIXELS)
    faulty, is_located = np.zeros(size[::-1], np.bool_), None
    if kind != GOOD:
        if (file := masks.get((kind, path.stem))) is None:
            return Trial(path, kind, found, None), np.zeros((2, len(_HEAT_LEVELS) - 1))
        mask = load_mask(file, found.size)
        is_located = is_near(mask, found.peak)
        faulty = cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
    heat = found.heat_at(size).clip(0, _HEAT_LEVELS[-1])
    counts = [np.histogram(heat[part], _HEAT_LEVELS)[0] for part in (~faulty, faulty)]
    return Trial(path, kind, found, is_located), np.array(counts, np.float64)


def _roc(negatives: Any, positives: Any) -> tuple[Floats, Floats]:
    """False and true positive rates, from the counts at each of some rising scores."""
    false, true = (np.append(0, np.cumsum(one[::-1])) / one.sum() for one in (negatives, positives))
    return false, true


def _area(false: Floats, true: Floats) -> float:
    return float(np.trapezoid(true, false))
