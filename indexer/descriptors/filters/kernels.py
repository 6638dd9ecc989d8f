"""Filter kernels. Each is square with side 2 × radius + 1, and has an L1 norm of one.

All but the Gaussian sum to zero, so they ignore brightness. Angles are in radians, clockwise on
the screen from the x axis, and give the direction in which the kernel varies.
"""

import numpy as np

from graindex.core.arrays import Floats


def gaussian(radius: int, sigma: float) -> Floats:
    """An isotropic smoothing filter."""
    across, along = _axes(radius)
    envelope: Floats = np.exp(-(across**2 + along**2) / (2 * sigma**2))
    return np.asarray(envelope / envelope.sum(), np.float32)


def laplacian_of_gaussian(radius: int, sigma: float) -> Floats:
    """An isotropic centre-surround filter, which responds to spots."""
    distance = np.hypot(*_axes(radius))
    return _zero_mean((distance / sigma) ** 2, gaussian(radius, sigma))


def gaussian_derivative(
    radius: int, sigma: float, angle: float, *, order: int, elongation: float
) -> Floats:
    """An edge (order 1) or bar (order 2) filter, `elongation` times as long as it is wide."""
    across, along = _axes(radius, angle)
    envelope = np.exp(-(across**2 + (along / elongation) ** 2) / (2 * sigma**2))
    return _zero_mean((across / sigma) ** order, envelope)


def gabor(radius: int, sigma: float, angle: float, *, wavelength: float) -> Floats:
    """The even (cosine) Gabor filter."""
    across, _ = _axes(radius, angle)
    return _zero_mean(np.cos(2 * np.pi * across / wavelength), gaussian(radius, sigma))


def schmid(radius: int, sigma: float, cycles: int) -> Floats:
    """Schmid's (2001) rings: a Gabor filter that is the same in every direction."""
    distance = np.hypot(*_axes(radius))
    return _zero_mean(np.cos(np.pi * cycles * distance / sigma), gaussian(radius, sigma))


def _axes(radius: int, angle: float = 0.0) -> tuple[Floats, Floats]:
    """Each kernel pixel's coordinates in the direction of `angle`, and at right angles to it."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1].astype(np.float64)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _zero_mean(carrier: Floats, envelope: Floats) -> Floats:
    """carrier × envelope, with sum zero and L1 norm one. It still fades to zero at its edges."""
    kernel: Floats = (carrier - np.average(carrier, weights=envelope)) * envelope
    return np.asarray(kernel / np.abs(kernel).sum(), np.float32)
