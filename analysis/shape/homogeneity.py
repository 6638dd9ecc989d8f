"""Scores a plane by how uniform a texture's local spectra become on it.

After Malik and Rosenholtz (1997). This is the evidence that a surface without lines offers.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial.chebyshev import chebvander

from graindex.analysis.shape.poses import INCLINE, YAW, axis_points
from graindex.analysis.shape.spectra import local_spectra
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize

_PLACES, _FEWEST_PLACES = 36, 6
_SHORTEST_SIDE, _MOST_ENLARGEMENT = 112, 1.5
_SHARP = 0.38
"""A sharp texture has at least this share of its fine contrast at the scale of one pixel."""

_RADIAL_DEGREE, _HARMONICS = 5, 3
_ISOTROPY = 0.1
"""The weight of isotropy in a plane's cost, against 1 for homogeneity."""

_LEAST_EXPLAINED = 0.4
_STARTS = [
    math.radians(slant) * np.array([math.cos(tilt), math.sin(tilt)])
    for slant, first in ((30, 0), (55, 30))
    for tilt in np.radians(range(first, 360, 60))
]
_STEPS = (0.2, 0.1, 0.05)
_STENCIL = np.array([(0, 0), *((math.cos(a), math.sin(a)) for a in np.arange(5) * math.tau / 5)])


class Homogeneity(NamedTuple):
    """A box's local spectra, as `Spectra` holds them but at places."""

    places: Floats
    frequencies: Floats
    powers: Floats

    @classmethod
    def of(cls, picture: Picture, to_places: Floats) -> "Homogeneity | None":
        """Measure a picture; None if it is too small or too plain."""
        height, width = picture.grey.shape
        zoom = min(_MOST_ENLARGEMENT, max(_sharpness(picture), _SHORTEST_SIDE / min(height, width)))
        if zoom != 1:
            shape = round(height * zoom), round(width * zoom)
            picture = Picture(
                resize(picture.grey, *shape[::-1]), picture.size, picture.mask_at(shape)
            )
        pixels, frequencies, powers = local_spectra(picture, places=_PLACES)
        if len(pixels) < _FEWEST_PLACES:
            return None
        places = pixels @ to_places[:2, :2].T + to_places[:2, 2]
        fields = places, frequencies, powers - powers.mean(axis=1, keepdims=True)
        return cls(*(field.astype(np.float32) for field in fields))

    def cost(self, pose: Floats) -> float:
        """The weighted logarithms of `errors`: lower for a likelier plane."""
        uniform, isotropic = self.errors(pose)
        return math.log(uniform) + _ISOTROPY * math.log(isotropic)

    def explains(self, pose: Floats, share: float = _LEAST_EXPLAINED) -> bool:
        """Whether a plane explains a share of the spectra's change across the box."""
        return bool(self.errors(pose)[0] <= (1 - share) * self.powers.var(axis=0).mean())

    def best_pose(self, facing: Floats) -> Floats | None:
        """Vary the yaw and incline of a pose that faces the camera, to minimise `cost`.

        From the best of 13 starts, each step goes to the least of a paraboloid through six costs.

        Returns:
            None if no plane `explains` the spectra.
        """

        def pose(angles: Floats) -> Floats:
            return np.asarray(facing + angles @ np.eye(8)[[YAW, INCLINE]])

        x, y = _STENCIL.T
        to_paraboloid = np.linalg.inv(np.column_stack([x * x / 2, x * y, y * y / 2, x, y, x**0]))
        best = min([np.zeros(2), *_STARTS], key=lambda angles: self.cost(pose(angles)))
        if not self.explains(pose(best), _LEAST_EXPLAINED / 4):
            return None
        for step in _STEPS:
            tried = best + step * _STENCIL
            costs = np.array([self.cost(pose(angles)) for angles in tried])
            xx, xy, yy, *slope, _ = to_paraboloid @ costs
            move = -np.linalg.pinv([[xx, xy], [xy, yy]]) @ slope
            least = best + step * move / max(1, math.hypot(*move) / 2)
            best = least if self.cost(pose(least)) < costs.min() else tried[costs.argmin()]
        return pose(best) if self.explains(pose(best)) else None

    def errors(self, pose: Floats) -> tuple[float, float]:
        """Back-project the spectra onto a pose's plane, and fit one smooth spectrum to them all.

        Each place has its own contrast. Lens blur, the same function of image frequency everywhere,
        is fitted too: left out, it would be mistaken for a gentler slope.

        Returns:
            The mean squared error of the fit, and that of an isotropic spectrum.
        """
        across, down, _ = axis_points(pose).astype(np.float32)
        horizon, axes = np.cross(across, down), across + 1j * down
        nearness = self.places @ horizon[:2] + horizon[2]
        nearness = np.maximum(nearness, 0.05 * abs(nearness.mean()))[:, None]
        on_plane = nearness * (axes[:2] - self.places * axes[2]) @ self.frequencies.T + 1e-12
        lengths = np.abs(on_plane)
        octaves = np.log(lengths)
        scale = np.tanh((octaves - octaves.mean()) / (2 * octaves.std()))
        radial = np.moveaxis(chebvander(scale, _RADIAL_DEGREE), 2, 0)
        fineness = np.broadcast_to(9 * np.square(self.frequencies).sum(axis=1), octaves.shape)
        waves = list(accumulate([np.square(on_plane / lengths)] * _HARMONICS, np.multiply))
        directed = np.concatenate([np.real(waves), np.imag(waves)])[:, None] * radial[:3]
        isotropic = [*radial[1:], fineness, fineness**2]
        terms = np.concatenate([isotropic, *directed, [self.powers]])
        terms -= (terms @ np.full_like(terms[0, 0], 1 / terms.shape[2]))[..., None]
        terms = terms.reshape(len(terms), -1)
        # The last row of the Cholesky factor holds what each further term takes off the error.
        moments = terms @ terms.T / self.powers.size + 1e-5 * np.eye(len(terms))
        shares = np.square(np.linalg.cholesky(moments)[-1])
        return float(shares[-1]), float(shares[len(isotropic) :].sum())


def _sharpness(picture: Picture) -> float:
    """The factor, from 1/3 to 1, by which a soft picture can shrink before its grain is lost.

    The spectra of an enlarged or unfocused picture are the same all over, like a frontal view's.
    """
    fine, coarse = (
        float((picture.grey - cv2.GaussianBlur(picture.grey, (0, 0), sigma)).std())
        for sigma in (1, 3)
    )
    return float(np.clip((fine / (coarse + 1e-9) / _SHARP) ** 2, 1 / 3, 1))
