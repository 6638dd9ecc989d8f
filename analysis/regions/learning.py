"""`learn_regions`: fits each stage of a `RegionModel` to what the stage before it held out."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from graindex.analysis.label_maps import resampled
from graindex.analysis.parts.learning import learn_structure
from graindex.analysis.regions import energy
from graindex.analysis.regions.examples import Example, Sources, read_examples
from graindex.analysis.regions.features import FILTERS, best_available
from graindex.analysis.regions.fragments import Fit, fit_fragments
from graindex.analysis.regions.model import RegionClass, RegionModel
from graindex.analysis.regions.tiles import COARSEST_SCALE, FINEST_SCALE, Scale, framing_scale
from graindex.analysis.regions.training_pixels import draw_samples, fit_perceptrons
from graindex.analysis.regions.training_tiles import TileReader
from graindex.core.arrays import Integers
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.core.threads import one_blas_thread
from graindex.indexer.loader import needed_bit_depth

_METHODS = ("pixels", "parts")
_NATIVE_SCALE = 14.0  # The network's own patch.
_MOST_FINER_SCALES = 3
_SHRINKING_HANDICAP = 0.02  # Of explained variance.


def learn_regions(
    examples: Sources,
    labels: Sources,
    *,
    method: str = "pixels",
    names: Mapping[int, str] | None = None,
    background: bool = False,
    scale: float | None = None,
    network: bool = True,
    progress: OnProgress | None = None,
) -> RegionModel:
    """Learn to segment images as some examples are labelled. The same input gives the same model.

    Args:
        examples: a folder, one image or a list of images.
        labels: their label maps, full or only strokes, given in the same way. Files pair by stem,
            and arrays in order. Each grey value, palette index or colour is a class, and 0 is
            unlabelled.
        method: "pixels", or "parts" if each image shows one object and the regions are its parts.
            Then their layout is learnt too, and a segmentation gives each part's rectangle.
        names: for some classes by label, such as {3: "top"}, by which to index a collection.
        background: whether 0 is a class like the others, as in a black and white mask.
        scale: the pixels along a cell of the feature grid. By default it is learnt.
        network: whether to use the network's tokens, if its weights are to be had.

    Raises:
        ImageError: A file is unreadable, or a label map has no image of its name and size.
        QueryError: There are too few or too many classes, or the method or the scale is wrong.
    """
    if method not in _METHODS:
        raise QueryError(f"there is no method {method!r}; choose {' or '.join(_METHODS)}")
    if scale is not None and method == "parts":
        raise QueryError("the method parts finds the size of the object itself; give no scale")
    if scale is not None and not FINEST_SCALE <= scale < math.inf:
        raise QueryError(f"the scale must be at least {FINEST_SCALE:g} pixels, not {scale}")
    images, numbers, colours = read_examples(examples, labels, background=background)
    called = _names_of(numbers, names or {})
    features = best_available(progress or silently) if network else FILTERS
    bit_depth = max(needed_bit_depth(example.image) for example in images)
    reader = TileReader(images, len(numbers), features, bit_depth, progress)

    def fitted(candidate: Scale) -> tuple[Scale, Fit]:
        return candidate, fit_fragments(reader.read(candidate), len(numbers), features.shallower)

    def merit(tried: tuple[Scale, Fit]) -> float:
        return tried[1].explained - _SHRINKING_HANDICAP * (tried[0].pixels > COARSEST_SCALE)

    scales = [Scale(scale)] if scale else _scales(images)
    with one_blas_thread():
        chosen, fit = max(map(fitted, scales[:1] if method == "parts" else scales), key=merit)
        samples = draw_samples(fit, len(numbers), progress)
        pixels = fit_perceptrons(samples, len(numbers))
        smoothness = energy.best_smoothness([pixels.held_out(one) for one in samples.patches])
    ious = np.nan_to_num(pixels.ious).tolist()
    return RegionModel(
        [RegionClass(*row) for row in zip(numbers, colours, ious, called, strict=True)],
        chosen,
        smoothness,
        bit_depth,
        features,
        fit.fragments,
        pixels.perceptrons,
        pixels.offsets,
        learn_structure(_completed_maps(fit), numbers) if method == "parts" else None,
    )


def _completed_maps(fit: Fit) -> list[Integers]:
    """Each tile's labels, with the fragments' guess for the rest. Strokes do not tell a shape."""
    maps = []
    for _, _, picture, features, labels in fit.tiles:
        guesses = 1 + fit.fragments.scores(features).argmax(axis=0).astype(np.uint8)
        guesses = resampled(guesses, labels.shape[::-1]) * picture.mask_at(labels.shape)
        maps.append(np.where(labels, labels, guesses))
    return maps


def _names_of(numbers: Sequence[int], names: Mapping[int, str]) -> list[str]:
    """The name of each class, or "". Each must tell its class from all others."""
    folded = [name.casefold() for name in names.values()]
    for label, name in names.items():
        if label not in numbers:
            raise QueryError(f"{name!r} names the label {label}, which no example has")
        if name.isdigit() or folded.count(name.casefold()) > 1:
            raise QueryError(f"the name {name!r} is a number, or is given twice")
    return [names.get(label, "") for label in numbers]


def _scales(examples: Sequence[Example]) -> list[Scale]:
    """The scales to try: each image in one window, then fixed ones down to the network's own."""
    framed = [framing_scale(example.size) for example in examples]
    typical = float(np.median(framed))
    finer = int(np.clip(round(math.log2(typical / _NATIVE_SCALE)), 0, _MOST_FINER_SCALES))
    fixed = np.geomspace(_NATIVE_SCALE, typical, finer, endpoint=False).tolist()
    if max(framed) > 2 * min(framed):
        fixed.append(typical)
    return [Scale(typical, (min(framed), max(framed))), *map(Scale, fixed)]
