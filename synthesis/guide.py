"""The guide: the few channels on which synthesis compares the pixels of a sample."""

import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.pca import principal_axes
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.picture import resize
from graindex.indexer.loader import Original

_MINOR_VARIANCE, _FAINT_VARIANCE = 0.01, 0.002
"""The least share of the variance that a component needs: usually, and if `balanced`."""
_SURVEYED = 2**16
"""The most pixels on which the components are fitted."""


def guide_of(*maps: Original, known: Flags | None = None, balanced: bool = False) -> Floats:
    """Reduce one or more maps of a sample to their principal components.

    Each map counts alike. Components that hardly vary are left out, which usually leaves one or
    two. If `balanced`, fainter ones are kept, and all are half whitened: a slight change of hue
    matters little along a cut, but shows in the middle of a stone.

    Returns:
        (channels, height, width) float32 at the first map's resolution, of mean 0 and total
        variance 1, or more if `balanced`. It is 0 where not `known`.
    """
    height, width, _ = maps[0].samples.shape
    usable = np.ones(height * width, np.bool_) if known is None else known.flatten()
    tables = []
    for one in maps:
        values = one.samples
        if values.dtype.kind == "f":
            values, finite = tone.valid_floats(values)
            values = np.where(finite, values, np.float32(0))
            values = tone.gamma_encode(values) if one.linear else values
            if one is maps[0] and not finite.all():
                usable &= finite.all(axis=2).ravel()
        if values.shape[:2] != (height, width):
            values = resize(values.astype(np.float32), width, height)
        tables.append(values.reshape(height * width, -1))

    spots = np.flatnonzero(usable)
    spots = spots[:: 1 + len(spots) // _SURVEYED] if len(spots) else np.zeros(1, np.intp)
    survey = np.hstack([table[spots] for table in tables], dtype=np.float64)
    owners = np.repeat(np.arange(len(maps)), [table.shape[1] for table in tables])
    spreads = np.sqrt(np.bincount(owners, survey.var(axis=0)))[owners]
    if not spreads.any():
        return np.zeros((1, height, width), np.float32)
    spreads[spreads == 0] = np.inf
    mean = survey.mean(axis=0)
    axes, variances = principal_axes((survey - mean) / spreads)
    kept = variances >= (_FAINT_VARIANCE if balanced else _MINOR_VARIANCE) * variances.sum()
    axes = axes[:, kept] * ((variances.max() / variances[kept]) ** 0.25 if balanced else 1)
    weights = (axes.T / spreads / np.sqrt(variances.sum())).astype(np.float32)

    guide = np.empty((len(weights), height * width), np.float32)
    for start in range(0, height * width, _SURVEYED):  # In parts that fit the processor's cache.
        part = np.s_[start : start + _SURVEYED]
        rows = np.vstack([table[part].T for table in tables]).astype(np.float32, order="C")
        guide[:, part] = weights @ (rows - mean.astype(np.float32)[:, None]) * usable[part]
    return guide.reshape(-1, height, width)
