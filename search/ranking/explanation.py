"""What the classical descriptors see in two pictures, in a form that can be drawn."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, shrunk_size
from graindex.indexer.descriptors import colour, spectral, spin, texton
from graindex.indexer.descriptors.affine.patches import Ellipses
from graindex.indexer.descriptors.base.forms import Signature

_MAP_PIXELS = 320 * 320
_REGIONS_SHOWN = 40


class Swatches(NamedTuple):
    """A palette from dark to light: (n,) weights, and (n, 3) sRGB colours in [0, 1]."""

    weights: Floats
    colours: Floats


class Outlined(NamedTuple):
    """Some strong regions of one detector, the strongest first.

    Attributes:
        outlines: (n, points, 2), x and y as shares of the picture's width and height.
        spin_images: (n, distance from the centre, intensity).
    """

    outlines: Floats
    spin_images: Floats


class Flow(NamedTuple):
    """The cheapest way to turn one signature into another.

    Attributes:
        plan: (n, m), the weight that goes from each centre of the first to each of the second.
        costs: (n, m), the distances between those centres.
    """

    plan: Floats
    costs: Floats

    @property
    def distance(self) -> float:
        """The earth mover's distance."""
        return float((self.plan * self.costs).sum())


@dataclass(frozen=True, eq=False)
class Evidence:
    """One picture as the descriptors see it. Each part is computed when it is first read."""

    picture: Picture

    @cached_property
    def texton_map(self) -> Floats:
        """(height, width, 3): each place in the colour of its texton; see `texton_colours`."""
        height, width = self.picture.grey.shape
        grid = shrunk_size(height, width, _MAP_PIXELS)
        return _texton_colours()[texton.texton_map(self.picture, grid=grid)]

    @property
    def texton_colours(self) -> Floats:
        """(textons, 3) sRGB, the same for every picture. Like textons have like colours."""
        return _texton_colours()

    @cached_property
    def texton_histogram(self) -> Floats:
        return texton.texton_histogram(self.picture)

    @cached_property
    def spectral_histograms(self) -> dict[str, Floats]:
        """By kind of filter, (scales, bins) from fine to coarse, averaged over direction."""
        histograms = spectral.spectral_histogram(self.picture)
        spots = histograms[spectral.LAPLACIAN_ROWS][1::2][: spectral.ORIENTED_SHAPE[0]]
        oriented = histograms[spectral.ORIENTED_ROWS].reshape(*spectral.ORIENTED_SHAPE, -1)
        edges, bars, ripples = oriented.mean(axis=2).swapaxes(0, 1)
        return {"spots": spots, "edges": edges, "bars": bars, "ripples": ripples}

    @cached_property
    def ellipses(self) -> dict[str, Outlined]:
        """By detector."""
        height, width = self.picture.grey.shape
        found = {}
        for name, regions in zip(spin.CHANNELS, spin.find_regions(self.picture), strict=True):
            shown = _apart(regions, min(height, width) / 6)
            outlines = (shown.outlines() + 0.5) / [width, height]
            found[name] = Outlined(outlines, spin.region_spin_images(self.picture, shown))
        return found

    @cached_property
    def spin_signatures(self) -> dict[str, Signature]:
        """By detector."""
        return dict(zip(spin.CHANNELS, spin.spin_signatures(self.picture), strict=True))

    @cached_property
    def colour_signature(self) -> Signature:
        """In CIE Lab, in the order of `palette`."""
        [(weights, centres)] = colour.palette(self.picture)
        order = centres[:, 0].argsort()
        return Signature(weights[order], centres[order])

    @property
    def palette(self) -> Swatches:
        return Swatches(self.colour_signature.weights, _from_lab(self.colour_signature.centres))


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why two pictures are alike, or are not. `Match.contributions` says how much each counted."""

    query: Evidence
    result: Evidence

    @classmethod
    def of(cls, query: Picture, result: Picture) -> "Explanation":
        """Of two pictures as `load` gives them."""
        return cls(Evidence(query), Evidence(result))

    @cached_property
    def spin_flows(self) -> dict[str, Flow]:
        """By detector."""
        ours, theirs = self.query.spin_signatures, self.result.spin_signatures
        return {name: _flow(ours[name], theirs[name]) for name in ours}

    @cached_property
    def colour_flow(self) -> Flow:
        return _flow(self.query.colour_signature, self.result.colour_signature)


def _apart(regions: Ellipses, largest: float) -> Ellipses:
    """Strong regions that hardly overlap, since a drawing of all would hide the picture."""
    centres, radii = regions.centres, regions.radii
    free, chosen = radii <= max(largest, radii.min()), list[int]()
    while free.any() and len(chosen) < _REGIONS_SHOWN:
        chosen.append(next_ := int(free.argmax()))
        free &= np.linalg.norm(centres - centres[next_], axis=1) > 0.8 * (radii + radii[next_])
    return Ellipses(centres[chosen], regions.axes[chosen])


def _flow(first: Signature, second: Signature) -> Flow:
    import ot  # It is slow to import.

    costs = np.linalg.norm(first.centres[:, None] - second.centres, axis=2)
    supply, demand = (one.weights / one.weights.sum(dtype=np.float64) for one in (first, second))
    return Flow(ot.emd(supply, demand, costs.astype(np.float64)), costs)


@cache
def _texton_colours() -> Floats:
    """The vocabulary's three principal components, as lightness and two opponent colours."""
    centres = texton.vocabulary()
    components = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[0][:, :3]
    return _from_lab(np.tanh(components / components.std(axis=0) / 1.5) * [35, 55, 55] + [58, 0, 0])


def _from_lab(colours: Floats) -> Floats:
    return np.asarray(cv2.cvtColor(colours[None].astype(np.float32), cv2.COLOR_Lab2RGB)[0], "f4")
