"""Synthesis as an engineer would first write it, for grey float32 samples."""

from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.spectral import spectral_histogram


def plain_quilt(sample: Floats, side: int, block: int, overlap: int) -> Floats:
    """Efros and Freeman on `cv2.matchTemplate`. Two strips are quicker than one masked match."""
    rng, step = np.random.default_rng(0), block - overlap
    starts = range(0, side - overlap, step)
    out = np.zeros((starts[-1] + block,) * 2, np.float32)
    count = len(sample) - block + 1
    for top in starts:
        for left in starts:
            old = out[top : top + block, left : left + block]
            errors = np.zeros((count, count), np.float32)
            if left:
                errors += cv2.matchTemplate(sample[:, :-step], old[:, :overlap], cv2.TM_SQDIFF)
            if top:
                skip = overlap if left else 0
                errors += cv2.matchTemplate(
                    sample[:-step, skip:], old[:overlap, skip:], cv2.TM_SQDIFF
                )
            y, x = divmod(rng.choice(np.flatnonzero(errors <= 1.1 * errors.min())), count)
            new = sample[y : y + block, x : x + block]
            taken, differences = np.ones((block, block), bool), (old - new) ** 2
            if left:
                taken &= np.arange(block) >= _seam(differences[:, :overlap])[:, None]
            if top:
                taken &= np.arange(block)[:, None] >= _seam(differences[:overlap].T)
            old[taken] = new[taken]
    return out[:side, :side]


def _seam(errors: Floats) -> Integers:
    totals = np.pad(errors, ((0, 0), (1, 1)), constant_values=np.inf)
    for above, row in pairwise(totals):
        row[1:-1] += np.minimum(np.minimum(above[:-2], above[1:-1]), above[2:])
    path = [totals[-1].argmin()]
    for row in totals[-2::-1]:
        path.append(path[-1] - 1 + row[path[-1] - 1 : path[-1] + 2].argmin())
    return np.array(path[::-1]) - 1


def plain_growth(sample: Floats, side: int, weights: Floats) -> Floats:
    """Efros and Leung in NumPy: each pixel is compared with every window, where it is known."""
    rng, window = np.random.default_rng(0), len(weights)
    # One row for each place in the window, so that only the known ones are read.
    places = sliding_window_view(sample, weights.shape).reshape(-1, window**2).T.copy()
    out = np.full((side + window - 1,) * 2, np.nan, np.float32)
    inside = out[window // 2 :, window // 2 :][:side, :side]
    inside[side // 2 :, side // 2 :][:3, :3] = sample[window : window + 3, window : window + 3]
    distances = cv2.distanceTransform(np.isnan(inside).view(np.uint8), cv2.DIST_L2, 5)
    for y, x in zip(*np.divmod(np.argsort(distances, axis=None)[9:], side), strict=True):
        template = out[y : y + window, x : x + window].ravel()
        known = ~np.isnan(template)
        errors = weights.ravel()[known] @ (places[known] - template[known, None]) ** 2
        inside[y, x] = places[
            window**2 // 2, rng.choice(np.flatnonzero(errors <= 1.1 * errors.min()))
        ]
    return inside


def refiltering_draws(image: Floats, target: Floats, sites: int) -> None:
    """Gibbs draws among three values, describing the whole image again for each new one."""
    rng = np.random.default_rng(0)

    def energy() -> float:
        return np.square(spectral_histogram(Picture(image, image.shape[::-1])) - target).sum()

    current = energy()
    for site in rng.integers(image.size, size=sites):
        values, energies = image.flat[site] + np.array([0, -0.05, 0.05]), [current]
        for image.flat[site] in values[1:]:
            energies.append(energy())
        chosen = np.argmin(np.array(energies) / 1e-6 - rng.gumbel(size=3))
        image.flat[site], current = values[chosen], energies[chosen]
