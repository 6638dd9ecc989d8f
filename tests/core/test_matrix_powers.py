import numpy as np
import pytest

from graindex.core.matrix_powers import gram_powers


@pytest.mark.parametrize("count", [12, 300])  # By LAPACK, and by Jacobi rotations.
@pytest.mark.parametrize("shape", [(32, 27), (5, 27), (1, 1)])
def test_powers_agree_with_the_singular_value_decomposition(count, shape):
    random = np.random.default_rng(0)
    points = random.normal(size=(count, *shape)).astype(np.float32)
    points[0] = 0
    points[1] = points[1, 0]  # Of rank one.
    points[2, 3:] = 0
    points[3] = np.eye(*shape)  # Equal eigenvalues.
    points[4] *= np.logspace(0, -6, shape[1])
    points[5] *= 1e-12
    points[6] *= 1e12
    points[7, :, 0] = 0
    _, values, axes = np.linalg.svd(points.astype(np.float64), full_matrices=False)
    expected = ((axes.mT * values[:, None] ** 0.7) @ axes)[:, *np.tril_indices(shape[1])]
    errors = np.abs(gram_powers(points, 0.35) - expected).max(axis=1)
    assert (errors <= 1e-4 * np.abs(expected).max(axis=1)).all()
