"""Statistics of a part's filter responses: their means and deviations, and the structure tensor.

NaN spreads through a filter, so a response counts only if all that it reads lies inside the part.
"""

import math

import cv2
import numpy as np

from graindex.analysis.measuring.parts import Part
from graindex.analysis.measuring.units import Scale
from graindex.core.arrays import Floats
from graindex.indexer.descriptors import spectral
from graindex.indexer.descriptors.filters import kernels
from graindex.indexer.descriptors.filters.banks import ANGLES
from graindex.indexer.descriptors.filters.filtering import Filters, respond

_KINDS = ("spots", "edges", "bars", "ripples")
_SCALES = (1, 2, 4)
FILTER_COLUMNS = [
    f"{kind}_{scale}_{moment}"
    for kind in _KINDS
    for scale in _SCALES
    for moment in ("mean", "deviation")
]

_MARGIN = 24
"""It holds the kernels' radius of 4 at the largest scale, and the blur of the pyramid."""
_LEAST_RESPONSES = 16
_LEAST_STRENGTH = 0.1
_CHANCE_STRENGTH = 8
"""Over the root of the number of gradients, this is a coherence that noise rarely reaches."""


def _magnitudes(responses: Floats) -> Floats:
    """Pool a spot response and three sets of oriented ones, as the root mean square over angle."""
    by_angle = responses[1:].reshape(-1, len(ANGLES), *responses.shape[1:])
    energies = np.einsum("kayx,kayx->kyx", by_angle, by_angle) / len(ANGLES)
    return np.concatenate([np.abs(responses[:1]), np.sqrt(energies)])


_, _LAPLACIANS, _ORIENTED = spectral.BANK
_BANK = [Filters(np.concatenate([_LAPLACIANS.kernels[-1:], _ORIENTED.kernels]), (0,), _magnitudes)]


def filter_statistics(part: Part) -> dict[str, float]:
    """Each of `FILTER_COLUMNS`: the mean or deviation of a response's magnitude, in luma.

    The filters are those of the `spectral` descriptor, on three levels of a Gaussian pyramid.
    """
    counts = dict.fromkeys(_SCALES, 0)
    sums = {scale: np.zeros((2, len(_KINDS))) for scale in _SCALES}
    for block in part.blocks(margin=_MARGIN):
        level = block.luma
        for scale in _SCALES:
            found = _inner_responses(level, _BANK[0], _MARGIN // scale)
            counts[scale] += found.shape[1]
            sums[scale] += found.sum(axis=1), np.square(found).sum(axis=1)
            level = np.asarray(cv2.pyrDown(level), np.float32)
    columns = {}
    for scale, count in counts.items():
        if count >= _LEAST_RESPONSES:
            for kind, mean, power in zip(_KINDS, *(sums[scale] / count), strict=True):
                columns[f"{kind}_{scale}_mean"] = mean
                columns[f"{kind}_{scale}_deviation"] = math.sqrt(max(0, power - mean**2))
    return columns


def direction(part: Part, scale: Scale) -> dict[str, float]:
    """The direction of a part's lines and its strength, from the structure tensor.

    The tensor is the mean of g gᵀ over the gradients g. The direction is that of its lesser
    eigenvector, and the strength is the coherence, (λ₁ − λ₂) / (λ₁ + λ₂).
    """
    gradient = _gradient_filters(scale)
    margin = gradient.kernels.shape[1] // 2
    tensor, count = np.zeros((2, 2)), 0
    for block in part.blocks(margin=margin):
        slopes = _inner_responses(block.luma, gradient, margin)
        tensor += slopes @ slopes.T
        count += slopes.shape[1]
    if count <= _CHANCE_STRENGTH**2 or not tensor.any():
        return {}
    (across, mixed), (_, down) = tensor
    strength = math.hypot(across - down, 2 * mixed) / (across + down)
    if strength < max(_LEAST_STRENGTH, _CHANCE_STRENGTH / math.sqrt(count)):
        return {"direction_strength": strength}
    angle = math.degrees(math.atan2(2 * mixed, down - across)) / 2
    return {"direction": angle, "direction_strength": strength}


def _gradient_filters(scale: Scale) -> Filters:
    """Derivatives across and down of a Gaussian that is round on the specimen.

    Its sigma is the longer side of a pixel, and the slopes are per that length.
    """
    longer = max(scale.width, scale.height)
    sigmas = longer / scale.width, longer / scale.height
    radius = math.ceil(4 * max(sigmas))
    pair = []
    for axis, (own, other) in enumerate((sigmas, sigmas[::-1])):
        kernel = kernels.gaussian_derivative(radius, own, 0, order=1, elongation=other / own)
        kernel *= own / (kernel * np.arange(-radius, radius + 1)).sum()
        pair.append(kernel.T if axis else kernel)
    return Filters(np.stack(pair), (0,))


def _inner_responses(luma: Floats, filters: Filters, margin: int) -> Floats:
    """The responses that are numbers at the pixels within a margin, (responses, pixels)."""
    inner = respond(luma, [filters], luma.shape)[0, :, margin:-margin, margin:-margin]
    return np.compress(np.isfinite(inner[0]).ravel(), inner.reshape(len(inner), -1), axis=1)
