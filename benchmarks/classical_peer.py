"""The classical peers: what the usual libraries give, on whole images at full size.

python -m benchmarks.classical_peer < paths       describe the images, one process to a core
"""

import sys
from collections.abc import Sequence
from functools import cache
from multiprocessing import get_context

import cv2
import faiss
import numpy as np

from graindex.indexer.descriptors import spectral, texton
from graindex.indexer.descriptors.filters import kernels
from graindex.indexer.descriptors.filters.banks import ANGLES

_TEXTONS = 256
_SPECTRAL_FILTERS = 42
_CENTRES = 40


def read(path: object) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)


@cache
def mr8_bank() -> list[np.ndarray]:
    """Varma and Zisserman's 38 filters, 49 pixels square."""
    oriented = [
        kernels.gaussian_derivative(24, sigma, angle, order=order, elongation=3)
        for sigma in (1, 2, 4)
        for order in (1, 2)
        for angle in ANGLES
    ]
    return [*oriented, kernels.gaussian(24, 10), kernels.laplacian_of_gaussian(24, 10)]


@cache
def spectral_bank() -> list[np.ndarray]:
    """Our own bank, each kernel enlarged to what it covers of the full-size image."""
    return [
        cv2.resize(kernel, None, fx=zoom, fy=zoom) / zoom**2
        for filters in spectral.BANK
        for zoom in (2 ** (level / 2) for level in filters.levels)
        for kernel in filters.kernels
    ]


def texton_histogram(grey: np.ndarray) -> np.ndarray:
    image = _standardised(grey)
    responses = np.array([cv2.filter2D(image, -1, kernel).ravel() for kernel in mr8_bank()])
    strongest = np.abs(responses[:36]).reshape(6, 6, -1).max(axis=1)
    points = np.ascontiguousarray(np.vstack([strongest, responses[36:]]).T)
    _, nearest = faiss.knn(points, texton.vocabulary("mr8")[:_TEXTONS], 1)
    return np.bincount(nearest.ravel(), minlength=_TEXTONS)


def spectral_histogram(grey: np.ndarray, filters: int | None = None) -> list[np.ndarray]:
    image = _standardised(grey)
    responses = (cv2.filter2D(image, -1, kernel) for kernel in spectral_bank()[:filters])
    return [np.histogram(response, spectral.BINS, (-1, 1))[0] for response in responses]


def affine_features(grey: np.ndarray) -> np.ndarray:
    import pyhesaff

    return pyhesaff.detect_feats_in_image(grey)[1]


def emd(first: Sequence, second: Sequence) -> float:
    """The sum over channels of POT's exact EMD."""
    import ot
    from scipy.spatial.distance import cdist

    return sum(
        ot.emd2(a.weights, b.weights, cdist(a.centres, b.centres), check_marginals=False)
        for a, b in zip(first, second, strict=True)
    )


def describe(path: str) -> None:
    cv2.setNumThreads(1)
    grey = read(path)
    texton_histogram(grey)
    spectral_histogram(grey, _SPECTRAL_FILTERS)
    if len(features := affine_features(grey).astype(np.float32)) >= _CENTRES:
        clusters = faiss.Kmeans(features.shape[1], _CENTRES, niter=10, min_points_per_centroid=1)
        clusters.train(features)


def _standardised(grey: np.ndarray) -> np.ndarray:
    image = grey.astype(np.float32)
    return (image - image.mean()) / (image.std() + 1e-6)


if __name__ == "__main__":
    with get_context("spawn").Pool() as pool:
        pool.map(describe, sys.stdin.read().splitlines(), chunksize=1)
