"""The filter banks that textons are made from."""

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.descriptors.filters import kernels
from graindex.indexer.descriptors.filters.filtering import Bank, Filters

ANGLES = np.arange(6) * np.pi / 6

_EDGES_AND_BARS = np.stack(
    [
        kernels.gaussian_derivative(7, 1.0, angle, order=order, elongation=3)
        for order in (1, 2)
        for angle in ANGLES
    ]
)


def _strongest(responses: Floats) -> Floats:
    """The strongest edge and the strongest bar, over orientation."""
    strongest: Floats = np.abs(responses).reshape(2, len(ANGLES), *responses.shape[1:]).max(axis=1)
    return strongest


def _strongest_of_each_sign(responses: Floats) -> Floats:
    """The strongest edge, dark bar and bright bar, over orientation."""
    edges, bars = np.split(responses, 2)
    return np.stack([np.abs(edges).max(axis=0), bars.max(axis=0), bars.min(axis=0)])


def _schmid_rings(sigma: float, cycles: range, level: int) -> Filters:
    """Schmid's filters of one `sigma`, in picture pixels, scaled down for a pyramid level."""
    reduced = sigma * 2 ** (-level / 2)
    radius = round(2.5 * reduced)
    return Filters(np.stack([kernels.schmid(radius, reduced, n) for n in cycles]), (level,))


BANKS: dict[str, Bank] = {
    # Varma and Zisserman (2005): edges and bars of width 1, 2 and 4, and two isotropic filters of
    # sigma 10. The maximum over orientation leaves 8 responses of the 38.
    "mr8": [
        Filters(_EDGES_AND_BARS, (0, 2, 4), _strongest),
        Filters(np.stack([kernels.gaussian(7, 2.5), kernels.laplacian_of_gaussian(7, 2.5)]), (4,)),
    ],
    # MR8's oriented filters alone, with dark and bright bars kept apart: 9 responses. The sign
    # tells cracks from ridges, and the isotropic pair mostly reports the lighting.
    "mr9": [Filters(_EDGES_AND_BARS, (0, 2, 4), _strongest_of_each_sign)],
    # Leung and Malik (2001), the small version: 36 oriented filters, 8 Laplacians, 4 Gaussians.
    "lm": [
        Filters(_EDGES_AND_BARS, (0, 1, 2)),
        Filters(kernels.laplacian_of_gaussian(4, 1.0)[None], (0, 1, 2, 3)),
        Filters(kernels.laplacian_of_gaussian(6, 1.5)[None], (2, 3, 4, 5)),
        Filters(kernels.gaussian(3, 1.0)[None], (0, 1, 2, 3)),
    ],
    # Schmid (2001): 13 isotropic filters, each on the coarsest level that resolves its rings.
    "schmid": [
        _schmid_rings(2, range(1, 2), level=0),
        _schmid_rings(4, range(1, 3), level=0),
        _schmid_rings(6, range(1, 4), level=0),
        _schmid_rings(8, range(1, 4), level=1),
        _schmid_rings(10, range(1, 5), level=1),
    ],
}
