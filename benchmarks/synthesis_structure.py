"""The methods `pyramid` and `gram` on the Brodatz plates, beside quilting."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from skimage.measure import label, regionprops
from skimage.segmentation import clear_border, felzenszwalb

from benchmarks.harness import Bench, table
from benchmarks.synthesis import (
    HEADER,
    PLATE,
    SAMPLE,
    TIMED,
    Row,
    centre,
    cpu_seconds,
    indexed_plates,
    read_plate,
    share,
    shifts,
)
from graindex import synthesize
from graindex.core.arrays import Integers
from graindex.synthesis.collage import Collage
from graindex.synthesis.pyramid import rearrange
from graindex.synthesis.quilting import quilt
from graindex.synthesis.sample import Sample

GRAM_PLATES, SLIP = 10, 4


class Outcome(NamedTuple):
    """Of one method on one sample.

    Attributes:
        whole: the pixels of the result that lie in a whole large element.
        copied: those that come from any large element.
        piece: the area of the largest verbatim piece, as a share of the sample's.
        square: the side of the largest verbatim square.
    """

    whole: int
    copied: int
    piece: float
    square: int


def pyramid(bench: Bench) -> str:
    missed, evened, outcomes, chosen = [], 0, [], []
    with indexed_plates(bench) as (plates, library):
        for name, plate in plates.items():
            sample = centre(plate, SAMPLE)
            usual, lit = (
                library.search(
                    synthesize(sample, PLATE, method="pyramid", even_light=even).pixels, 1
                )[0].path.stem
                for even in (None, True)
            )
            missed += [name] * (usual != name)
            evened += lit == name
            guide, elements = Sample(sample).guide(), large_elements(sample)
            collages = (make(guide, (PLATE, PLATE)) for make in (rearrange, quilt))
            outcomes.append([_outcome(one, elements) for one in collages])
            chosen.append(any("pyramid" in one for one in synthesize(sample, 64).remarks))
    found, is_chosen = np.array(outcomes), np.array(chosen)
    pieces, squares = found[..., 2:].max(axis=0).T
    rows = [
        (
            f"{PLATE}² from the central {SAMPLE}² finds its own plate first",
            "≥ 95%",
            f"{share(len(plates) - len(missed), len(plates))}; "
            f"misses {', '.join(missed) or 'none'}. "
            f"With its light evened: {share(evened, len(plates))}",
            "–",
        ),
        (
            "The largest verbatim piece over all plates, as a share of the sample, and square",
            "no verbatim copy",
            *(
                f"{piece:.0%}, {square:.0f} px"
                for piece, square in zip(pieces, squares, strict=True)
            ),
        ),
        _wholeness(f"the {sum(chosen)} plates for which the default chooses it", found[is_chosen]),
        _wholeness("the other plates", found[~is_chosen]),
    ]
    return table((*HEADER[:2], "`pyramid`", "Quilting"), rows)


def gram(bench: Bench) -> str:
    rows = []
    with indexed_plates(bench) as (plates, library):
        for name in np.random.default_rng(0).choice(list(plates), GRAM_PLATES, replace=False):
            made = synthesize(centre(plates[name], SAMPLE), SAMPLE, method="gram")
            first, last = made.losses
            rows.append((name, first / last, library.search(made.pixels, 1)[0].path.stem == name))
    names, falls, hits = map(np.array, zip(*rows, strict=True))
    return table(
        (*HEADER[:2], "`gram`"),
        [
            (
                f"Fall of the loss at {SAMPLE}², {GRAM_PLATES} seeded plates",
                "≥ 100 ×",
                f"least {falls.min():,.0f} × ({names[falls.argmin()]}), "
                f"median {np.median(falls):,.0f} ×",
            ),
            (
                "The result finds its own plate first",
                "≥ 8 of 10",
                f"{hits.sum()} of {len(hits)}; misses {', '.join(names[~hits]) or 'none'}",
            ),
        ],
    )


def speed(bench: Bench) -> str:
    rows = []
    for name in TIMED:
        sample = centre(read_plate(bench.datasets / "brodatz" / f"{name}.gif"), 512)
        ours, theirs = (
            cpu_seconds(partial(synthesize, sample, 1024, method=method), 4)
            for method in ("pyramid", "quilt")
        )
        result = f"{ours:.2f} s, {ours / theirs:.1f} ×"
        rows.append((f"1024² from 512² of {name}", "≤ 10 ×", result, f"{theirs:.3f} s"))
    return table((*HEADER[:2], "`pyramid`", "Quilting"), rows)


def large_elements(sample: Integers) -> Integers:
    """Number the compact segments of 0.5% to 10% of a grey sample that no edge of it cuts.

    They are Felzenszwalb and Huttenlocher's, which the method under test does not use.
    """
    labels = np.zeros(sample.shape, np.intp)
    for scale in (800, 400, 200, 100):
        for one in regionprops(clear_border(felzenszwalb(sample, scale, 1, 60) + 1)):
            part, inside = labels[one.slice], one.image_filled
            is_large = 0.005 < one.area / labels.size < 0.1
            if is_large and one.area_filled > 0.8 * one.area_convex and not part[inside].any():
                part[inside] = labels.max() + 1
    return labels


def _outcome(collage: Collage, elements: Integers) -> Outcome:
    """A copy of an element is whole if 90% of it was moved alike, to within `SLIP` pixels."""
    moves, owners, whole = shifts(collage), elements.take(collage.sources), 0
    for number, area in enumerate(np.bincount(elements.ravel())[1:], 1):
        kinds, counts = np.unique(moves[owners == number], return_counts=True)
        down, across = np.divmod(kinds, 2**13)
        alike = (np.abs(down[:, None] - down) <= SLIP) & (np.abs(across[:, None] - across) <= SLIP)
        whole += counts[alike @ counts >= 0.9 * area].sum()
    pieces = label(moves, connectivity=1)
    inner = np.pad((pieces[1:, :-1] == pieces[:-1, :-1]) & (pieces[:-1, 1:] == pieces[:-1, :-1]), 1)
    square = 2 * cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_C, 3).max()
    piece = np.bincount(pieces.ravel()).max() / elements.size
    return Outcome(whole, np.count_nonzero(owners), piece, int(square))


def _wholeness(plates: str, outcomes: Integers) -> Row:
    """A row from (plates, methods, fields) outcomes, of those plates that have large elements."""
    outcomes = outcomes[outcomes[..., 1].all(axis=1)]
    ours, theirs = (outcomes[..., 0] / outcomes[..., 1]).T
    return (
        f"Large elements that stay whole, by area, on {plates}",
        "more than quilting",
        f"{ours.mean():.0%}; more on {sum(ours > theirs)} of the {len(ours)} that have any",
        f"{theirs.mean():.0%}",
    )
