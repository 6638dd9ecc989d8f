"""Estimates the slant and tilt of a textured plane from how local spectra change across it.

After Malik and Rosenholtz (1997). Places are measured from the principal point in focal lengths, x
to the right and y down. A plane is given by its `gradient` g: the depth at p is 1 / (1 − g·p).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from graindex.analysis.shape.camera import Camera
from graindex.analysis.shape.spectra import local_spectra
from graindex.core.arrays import Floats, unit_length
from graindex.indexer.decoding.picture import Picture

_PLACES, _FEWEST_PLACES = 49, 16
_RADIAL_DEGREE, _HARMONICS = 5, 3
_ISOTROPY = 0.1
"""The weight of isotropy in a plane's cost, against 1 for homogeneity."""

_STARTS = [
    math.tan(math.radians(slant)) * np.array([math.cos(tilt), math.sin(tilt)])
    for slant in (30, 52)
    for tilt in np.arange(8) * math.pi / 4
]


class Plane(NamedTuple):
    """The orientation of a plane relative to the camera.

    Attributes:
        slant: degrees between the normal and the optical axis; 0 faces the camera.
        tilt: where the plane recedes, in degrees anticlockwise from the right; 90 for a floor.
        evidence: the share of the texture's change across the picture that the plane explains.
    """

    slant: float
    tilt: float
    evidence: float = 1.0

    @classmethod
    def of(cls, gradient: Floats, evidence: float = 1.0) -> "Plane":
        """The plane that has a `gradient`."""
        slant, tilt = math.atan(math.hypot(*gradient)), math.atan2(-gradient[1], gradient[0])
        return cls(math.degrees(slant), math.degrees(tilt) % 360, evidence)

    @property
    def gradient(self) -> Floats:
        """tan(slant) times the direction of tilt, (2,), with x to the right and y down."""
        slant, tilt = math.radians(self.slant), math.radians(self.tilt)
        return np.array([math.tan(slant) * math.cos(tilt), -math.tan(slant) * math.sin(tilt)])

    @property
    def normal(self) -> Floats:
        """The unit normal, (3,): x to the right, y up, z towards the camera."""
        x, y = self.gradient
        return unit_length(np.array([x, -y, 1]))


def fit_plane(picture: Picture, camera: Camera) -> Plane | None:
    """Find the plane on which the texture is most homogeneous; None if there is hardly any.

    Nelder-Mead minimises the logarithms of `_fit_errors`, from the best of 17 starting planes.
    """
    from scipy.optimize import minimize

    pixels, frequencies, powers = local_spectra(picture, places=_PLACES)
    if len(pixels) < _FEWEST_PLACES:
        return None
    places = camera.places(pixels)

    def cost(gradient: Floats) -> float:
        uniform, isotropic = _fit_errors(places, frequencies, powers, gradient)
        return math.log(uniform) + _ISOTROPY * math.log(isotropic)

    start = min([np.zeros(2), *_STARTS], key=cost)
    simplex = start + 0.2 * np.eye(3, 2)
    options = {"initial_simplex": simplex, "xatol": 0.01, "fatol": 0.01, "maxfev": 80}
    gradient = minimize(cost, start, method="Nelder-Mead", options=options).x
    change = (powers - powers.mean(axis=1, keepdims=True)).var(axis=0).mean()
    unexplained = _fit_errors(places, frequencies, powers, gradient)[0]
    return Plane.of(gradient, float(1 - unexplained / max(change, unexplained)))


def _fit_errors(
    places: Floats, frequencies: Floats, powers: Floats, gradient: Floats
) -> tuple[float, float]:
    """Back-project local spectra onto a plane, and fit one smooth spectrum to them all.

    Each place has its own contrast. Lens blur, the same function of image frequency everywhere, is
    fitted too: left out, it would be mistaken for a gentler slope.

    Returns:
        The mean squared error of the fit, and that of an isotropic spectrum.
    """
    inverse_depth = np.maximum(1 - places @ gradient, 0.05)[:, None, None]
    seen = inverse_depth * (frequencies - (places @ frequencies.T)[..., None] * gradient)
    on_plane = seen @ np.linalg.inv(stretch(gradient)) @ np.array([1, 1j]) + 1e-9
    octaves = np.log(np.abs(on_plane))
    radial = chebvander(np.tanh((octaves - octaves.mean()) / (2 * octaves.std())), _RADIAL_DEGREE)
    fineness = np.broadcast_to(9 * np.square(frequencies).sum(axis=1), octaves.shape)
    isotropic = [*np.moveaxis(radial[..., 1:], 2, 0), fineness, fineness**2]
    turn = np.square(on_plane / np.abs(on_plane))
    waves = [turn**order * radial[..., n] for order in range(1, _HARMONICS + 1) for n in range(3)]
    terms = np.array([*isotropic, *np.real(waves), *np.imag(waves), powers])
    terms = (terms - terms.mean(axis=2, keepdims=True)).reshape(len(terms), -1)
    # The last row of the Cholesky factor holds what each further term takes off the error.
    moments = terms @ terms.T / powers.size + 1e-6 * np.eye(len(terms))
    shares = np.square(np.linalg.cholesky(moments)[-1])
    return float(shares[-1]), float(shares[len(isotropic) :].sum())


def stretch(gradient: Floats) -> Floats:
    """The (2, 2) map that undoes the foreshortening on the optical axis."""
    secant = math.hypot(1, *gradient)
    return np.asarray(np.eye(2) + np.outer(gradient, gradient) / (1 + secant))
