import numpy as np
import pytest
from sklearn.decomposition import PCA

from graindex.core.pca import principal_axes

SHAPES = pytest.mark.parametrize("shape", [(200, 12), (12, 200)], ids=["tall", "wide"])


def centred_points(shape):
    random = np.random.default_rng(0)
    points = random.normal(size=shape) @ random.normal(size=(shape[1], shape[1]))
    return points - points.mean(axis=0)


@SHAPES
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
def test_axes_and_variances_are_those_of_scikit_learn(shape, dtype, tolerance):
    points = centred_points(shape)
    expected = PCA(5, svd_solver="full").fit(points)
    axes, variances = principal_axes(points.astype(dtype), 5)
    signs = np.sign(np.sum(axes * expected.components_.T, axis=0))
    np.testing.assert_allclose(axes * signs, expected.components_.T, atol=tolerance)
    # scikit-learn divides by n - 1.
    unbiased = variances * len(points) / (len(points) - 1)
    np.testing.assert_allclose(unbiased, expected.explained_variance_, rtol=tolerance)


@SHAPES
@pytest.mark.parametrize("count", [None, 1000])
def test_all_axes_hold_all_the_variance(shape, count):
    points = centred_points(shape)
    axes, variances = principal_axes(points, count)
    assert axes.shape == (shape[1], min(shape))
    assert variances.min() >= 0
    assert variances.sum() == pytest.approx(points.var(axis=0).sum())


@SHAPES
def test_points_are_not_centred(shape):
    points = centred_points(shape) + 5
    axes, variances = principal_axes(points, 3)
    _, singular, directions = np.linalg.svd(points, full_matrices=False)
    np.testing.assert_allclose(np.abs(directions[:3] @ axes), np.eye(3), atol=1e-9)
    np.testing.assert_allclose(variances, singular[:3] ** 2 / len(points))
