"""Top-down scores: ridge regression from a cell's features to the small label map inside it.

A token tells not only what a cell shows, but where in the cell a border runs. So each cell predicts
a fragment of `SIDE`×`SIDE` labels, like the fragments of Levin and Weiss (2006).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import coverage
from graindex.analysis.regions.folds import FOLDS, LabelledTile, assign_folds
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import resize

SIDE = 4

_PENALTIES = (300, 1000, 3000, 10_000, 30_000)
_DEVIATION_FLOOR = 0.1  # Of the mean deviation, so that a rare feature is not blown up.


class Fragments(NamedTuple):
    """A linear map from the first `length` of a cell's features to its fragment.

    Attributes:
        mean, deviation: (length,), which standardise the features.
        weights: (length + 1, classes × SIDE²). The last row is the intercept.
    """

    mean: Floats
    deviation: Floats
    weights: Floats

    def scores(self, features: Floats) -> Floats:
        """Class scores near [0, 1], (classes, SIDE × rows, SIDE × columns), from cell features."""
        return _as_planes(_design(features, self.mean, self.deviation) @ self.weights)

    def novelty(self, features: Floats) -> float:
        """The squared standardised distance of these cells' mean from that of the examples."""
        return float(np.square((features.mean(axis=(0, 1)) - self.mean) / self.deviation).mean())


class Fit(NamedTuple):
    """`Fragments` learnt from all tiles, and each tile's scores as if it had not been seen.

    Attributes:
        folds: for each tile, (rows, columns).
        held_out: for each tile, as from `Fragments.scores`; each cell's fold was left out.
        explained: the share of a class's variance that those explain, averaged over the classes.
    """

    fragments: Fragments
    tiles: Sequence[LabelledTile]
    folds: list[Integers]
    held_out: list[Floats]
    explained: float


def fit_fragments(tiles: Sequence[LabelledTile], classes: int, lengths: Iterable[int]) -> Fit:
    """Fit the regression, with the settings of least squared error on the folds left out.

    Args:
        lengths: numbers of leading features to try besides all of them, since fewer cost less.
    """
    shares = [
        coverage(t.labels, classes, (SIDE * t.tile.grid[0], SIDE * t.tile.grid[1])) for t in tiles
    ]
    by_cell = [_by_cell(share) for share in shares]
    cell_shares = [np.moveaxis(cells.mean(axis=-1), -1, 0) for cells in by_cell]
    folds = assign_folds(tiles, cell_shares)
    mean, deviation = _moments([tile.features for tile in tiles])

    grams = np.zeros((FOLDS, len(mean) + 1, len(mean) + 1), np.float32)
    products = np.zeros((FOLDS, len(mean) + 1, classes * SIDE**2), np.float32)
    for tile, cells, fold in zip(tiles, by_cell, folds, strict=True):
        labelled = cells.any(axis=(2, 3))
        for part in np.unique(fold[labelled]):
            chosen = labelled & (fold == part)
            rows = _design(tile.features[chosen], mean, deviation)
            grams[part] += rows.T @ rows
            products[part] += rows.T @ _targets(cells[chosen])

    error, penalty, by_fold = _cross_validated(grams, products)
    for length in sorted(lengths, reverse=True):
        kept = np.r_[:length, -1]
        fewer = grams[:, kept][:, :, kept], products[:, kept]
        if (tried := _cross_validated(*fewer))[0] > error:
            break
        (grams, products), (error, penalty, by_fold) = fewer, tried
        mean, deviation = mean[:length], deviation[:length]

    held_out = []
    for tile, fold in zip(tiles, folds, strict=True):
        predicted = np.empty((*fold.shape, classes * SIDE**2), np.float32)
        for part in np.unique(fold):
            rows = _design(tile.features[fold == part], mean, deviation)
            predicted[fold == part] = rows @ by_fold[part]
        held_out.append(_as_planes(predicted))
    weights = _solve(grams.sum(axis=0), products.sum(axis=0), penalty)
    fragments = Fragments(mean, deviation, weights)
    return Fit(fragments, tiles, folds, held_out, _explained(tiles, held_out))


def _moments(features: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean and the floored deviation of each feature, from a quarter of the cells."""
    cells = np.vstack([one[::2, ::2].reshape(-1, one.shape[-1]) for one in features], dtype="f4")
    deviation = cells.std(axis=0)
    return cells.mean(axis=0), np.hypot(deviation, _DEVIATION_FLOOR * deviation.mean() + 1e-3)


def _design(features: Floats, mean: Floats, deviation: Floats) -> Floats:
    """The features that `mean` covers, standardised, and a constant one after them."""
    rows = np.ones((*features.shape[:-1], len(mean) + 1), np.float32)
    rows[..., :-1] = (features[..., : len(mean)] - mean) / deviation
    return rows


def _by_cell(planes: Floats) -> Floats:
    """From (classes, SIDE × rows, SIDE × columns) to (rows, columns, classes, SIDE²)."""
    classes, rows, columns = len(planes), planes.shape[1] // SIDE, planes.shape[2] // SIDE
    split = planes.reshape(classes, rows, SIDE, columns, SIDE)
    return split.transpose(1, 3, 0, 2, 4).reshape(rows, columns, classes, -1)


def _as_planes(cells: Floats) -> Floats:
    """From (rows, columns, classes × SIDE²) to (classes, SIDE × rows, SIDE × columns)."""
    rows, columns, _ = cells.shape
    split = cells.reshape(rows, columns, -1, SIDE, SIDE)
    return split.transpose(2, 0, 3, 1, 4).reshape(-1, rows * SIDE, columns * SIDE)


def _targets(cells: Floats) -> Floats:
    """Flatten (cells, classes, SIDE²) shares. Unlabelled points get their cell's mean."""
    filled = cells + 1e-3 * cells.mean(axis=2, keepdims=True)
    return np.asarray(filled / filled.sum(axis=1, keepdims=True)).reshape(len(cells), -1)


def _cross_validated(grams: Floats, products: Floats) -> tuple[float, float, list[Floats]]:
    """The least error, its penalty, and the weights without each fold, from their XᵀX and XᵀY.

    But for a constant, a fold's squared error is tr(WᵀXᵀXW) − 2 tr(WᵀXᵀY).
    """
    gram, product = grams.sum(axis=0), products.sum(axis=0)
    parts = list(zip(grams, products, strict=True))
    best = np.inf, 0.0, list[Floats]()
    for penalty in _PENALTIES:
        weights = [_solve(gram - g, product - p, penalty) for g, p in parts]
        error = sum(np.vdot(w, g @ w - 2 * p) for w, (g, p) in zip(weights, parts, strict=True))
        if error >= best[0]:
            break
        best = error, penalty, weights
    return best


def _solve(gram: Floats, product: Floats, penalty: float) -> Floats:
    """Ridge weights, with next to no penalty on the intercept."""
    from scipy.linalg import cho_factor, cho_solve

    penalties = np.r_[np.full(len(gram) - 1, penalty), 1.0]
    factor = cho_factor(gram + np.diag(penalties), overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, product, check_finite=False), np.float32)


def _explained(tiles: Sequence[LabelledTile], held_out: Sequence[Floats]) -> float:
    """The coefficient of determination over the labelled pixels, averaged over the classes."""
    errors, counts = np.zeros((2, len(held_out[0])))
    for tile, planes in zip(tiles, held_out, strict=True):
        labelled = tile.labels > 0
        for index, plane in enumerate(planes):
            truth = tile.labels[labelled] == index + 1
            scores = resize(plane, *tile.labels.shape[::-1])[labelled].clip(0, 1)
            errors[index] += np.square(scores - truth).sum()
            counts[index] += np.count_nonzero(truth)
    return float(1 - np.mean(errors / (counts * (1 - counts / counts.sum()) + 1)))
