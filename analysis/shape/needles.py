"""Estimates the local normals of a curved surface from foreshortening, and draws a needle map.

After Super and Bovik (1995). Where the grain is coarsest, the surface is taken to face the camera.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.analysis.overlays import Rgb, tinted
from graindex.analysis.shape.planes import Plane
from graindex.analysis.shape.spectra import RINGS, SECTORS, Spectra, local_spectra
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture

_PLACES = 140
_FRONTAL_SHARE = 0.2
_LOG_COMPRESSIONS, _TILTS = (
    grid.ravel() for grid in np.meshgrid(np.linspace(0, 1.5, 31), np.arange(24) * np.pi / 24)
)


class Needles(NamedTuple):
    """Surface normals at some points of a picture.

    Attributes:
        places: (n, 2), as x and y in pixels of the original.
        normals: (n, 3), of unit length: x to the right, y up, z towards the camera.
    """

    places: Floats
    normals: Floats


def local_normals(picture: Picture, plane: Plane | None = None) -> Needles:
    """Estimate a normal at each textured point of a grid, or repeat that of a known plane."""
    spectra = local_spectra(picture, places=_PLACES)
    count = len(spectra.places)
    if plane is not None or not count:
        return Needles(spectra.places, np.tile((plane or Plane(0, 0)).normal, (count, 1)))
    by_ring = spectra.powers.reshape(count, RINGS, SECTORS).mean(axis=2)
    fineness = by_ring @ (np.arange(RINGS) - (RINGS - 1) / 2)
    foreshortening = _foreshortening(spectra)
    foreshortening -= foreshortening[fineness <= np.quantile(fineness, _FRONTAL_SHARE)].mean()
    facing, tilts = np.exp(-np.abs(foreshortening)), np.angle(foreshortening) / 2
    sideways = np.column_stack([np.cos(tilts), np.sin(tilts)]) * np.sqrt(1 - facing**2)[:, None]
    # Foreshortening is the same for opposite tilts. The surface recedes where the grain gets finer.
    sideways[np.vecdot(_slopes(fineness, spectra.places / max(picture.size)), sideways) < 0] *= -1
    return Needles(spectra.places, np.column_stack([sideways * [1, -1], facing]))


def _foreshortening(spectra: Spectra) -> NDArray[np.complex128]:
    """How much the texture is compressed at each place, and in which direction.

    It is the compression whose inverse makes the local spectrum most nearly isotropic.

    Returns:
        (n,) complex: the logarithm of the compression as modulus, and twice its angle as argument.
    """
    turned = np.exp(-1j * _TILTS)[:, None] * (spectra.frequencies @ [1, 1j])
    octaves = np.log(np.hypot(turned.real * np.exp(-_LOG_COMPRESSIONS)[:, None], turned.imag))
    bases = np.linalg.qr(octaves[..., None] ** np.arange(4)).Q
    best = np.square(spectra.powers @ bases).sum(axis=2).argmax(axis=0)
    return np.asarray(_LOG_COMPRESSIONS[best] * np.exp(2j * _TILTS[best]))


def _slopes(values: Floats, places: Floats) -> Floats:
    """The (n, 2) gradient of (n,) values, by linear regression over each place's surroundings."""
    offsets = (places[None] - places[:, None]) / 0.15
    terms = np.pad(offsets, [(0, 0), (0, 0), (0, 1)], constant_values=1)
    weighted = (terms * np.exp(-np.square(offsets).sum(axis=2, keepdims=True) / 2)).mT
    slopes = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(3), weighted @ values[:, None])
    return np.asarray(slopes[:, :2, 0])


def needle_overlay(picture: Picture, needles: Needles, outline: Floats | None) -> Rgb:
    """Draw the normals as pins over the dimmed picture, at the size of its pixels.

    Args:
        outline: The (4, 2) corners of a swatch to draw too, in pixels of the original.
    """
    overlay = tinted(picture, np.zeros((*picture.grey.shape, 3), np.uint8))
    length = np.sqrt(picture.grey.size / _PLACES) * 0.8
    pen, feet = max(1, round(length / 20)), needles.places / picture.reduction
    tips = feet + length * needles.normals[:, :2] * [1, -1]
    for foot, tip in np.stack([feet, tips], axis=1).round().astype(int).tolist():
        for colour, width in ((0, 0, 0), 2 * pen + 1), ((255, 214, 0), pen):
            cv2.line(overlay, foot, tip, colour, width, cv2.LINE_AA)
            cv2.circle(overlay, foot, pen + width // 2 + 1, colour, cv2.FILLED, cv2.LINE_AA)
    if outline is not None:
        corners = (outline / picture.reduction - 0.5).round().astype(np.int32)
        for colour, width in ((0, 0, 0), 2 * pen + 2), ((255, 255, 255), pen + 1):
            cv2.polylines(overlay, [corners], True, colour, width, cv2.LINE_AA)
    return overlay
