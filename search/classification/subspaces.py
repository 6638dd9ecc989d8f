"""Nearest neighbours in a linear subspace of the spectral histogram, or of the raw pixels.

The comparison follows Liu, Srivastava and Wang (2003) and Liu, Srivastava and Gallivan (2004).
"""

import warnings
from collections.abc import Callable

import numpy as np

from graindex.core.arrays import Floats, Integers, squared_distances
from graindex.core.pca import principal_axes
from graindex.indexer.descriptors import spectral
from graindex.search.classification.calibration import Scores
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.kernel_classifiers import nearest_scores
from graindex.search.classification.targets import balanced_sample, class_centres

DESCRIPTOR = spectral.DESCRIPTOR
"""The one that the subspaces are taken of, as in those papers."""

COMPONENTS = 20

_PRINCIPAL = 100
"""The subspaces that are fitted lie within this many principal components."""

_FITTING_SAMPLE = 3000
_SHRINKAGE = 0.1


def _principal(centred: Floats, count: int) -> Floats:
    """At most `count` principal axes, as columns, less those along which nothing varies."""
    axes, variances = principal_axes(centred, count)
    return axes[:, : max(1, np.count_nonzero(variances > 1e-10 * variances[0]))]


def principal_components(centred: Floats, _: Integers) -> Floats:
    return _principal(centred, COMPONENTS)


def independent_components(centred: Floats, _: Integers) -> Floats:
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    axes = _principal(centred, COMPONENTS)
    # What is left to converge is a rotation, which changes no distance.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return np.asarray(axes @ FastICA(random_state=0).fit(centred @ axes).components_.T)


def fisher_discriminants(centred: Floats, targets: Integers) -> Floats:
    """Fisher's discriminants. Shrinking the within-class scatter lets one example per class do."""
    from scipy.linalg import eigh

    axes = _principal(centred, _PRINCIPAL)
    points = centred @ axes
    centres = class_centres(points, targets)
    within = (points - centres).T @ (points - centres)
    within += _SHRINKAGE * (within.diagonal().mean() or 1) * np.eye(len(within))
    directions = eigh(centres.T @ centres, within)[1][:, ::-1]
    return np.asarray(axes @ directions[:, : min(COMPONENTS, targets.max())])


def optimal_components(centred: Floats, targets: Integers) -> Floats:
    """Neighbourhood components analysis (Goldberger et al., 2004), started from the PCA."""
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    axes = _principal(centred, _PRINCIPAL)
    # At this scale an image's neighbours are neither all alike nor all but one out of reach.
    points = 2 * centred @ axes / np.sqrt(centred.var(axis=0).sum())
    start = np.eye(axes.shape[1])[:COMPONENTS]
    search = NeighborhoodComponentsAnalysis(init=start, max_iter=30).fit(points, targets)
    return np.asarray(axes @ search.components_.T)


def random_components(centred: Floats, _: Integers) -> Floats:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(centred.shape[1], COMPONENTS)))[0]


SUBSPACES: dict[str, Callable[[Floats, Integers], Floats]] = {
    "pca": principal_components,
    "ica": independent_components,
    "fisher": fisher_discriminants,
    "optimal": optimal_components,
    "random": random_components,
}
"""Each maps centred (n, length) vectors and their classes to a (length, components) basis."""


class Subspace:
    """The nearest example in one of `SUBSPACES`, of the spectral histogram or of `pixels`."""

    def __init__(self, training: ImageSet, targets: Integers, *, name: str, pixels: bool) -> None:
        self._targets, self._pixels = targets, pixels
        vectors = self._read(training)
        centred = vectors - vectors.mean(axis=0)
        sample = balanced_sample(targets, max(_FITTING_SAMPLE, targets.max() + 1))
        fit = SUBSPACES[name] if np.ptp(vectors, axis=0).any() else random_components
        basis = fit(centred[sample], targets[sample])
        self._basis = basis / np.sqrt(2 * (centred @ basis).var(axis=0, ddof=1).sum() or 1)
        self._examples = vectors @ self._basis

    def scores(self, images: ImageSet) -> Scores:
        points = self._read(images) @ self._basis
        return nearest_scores(squared_distances(points, self._examples), self._targets)

    def _read(self, images: ImageSet) -> Floats:
        if self._pixels:
            return images.pixels().astype(np.float64)
        described = images.by([DESCRIPTOR]).images
        return np.sqrt([image.values[DESCRIPTOR.name].ravel() for image in described], dtype=float)
