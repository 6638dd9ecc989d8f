"""Graindex's descriptors as a step of a scikit-learn pipeline."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from graindex.core.arrays import Floats
from graindex.core.errors import QueryError
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Value
from graindex.indexer.descriptors.base.registry import (
    BASE_DESCRIPTORS,
    find_descriptor,
    normalise_sources,
)
from graindex.indexer.loader import ImageSource, load, needed_bit_depth


class TextureTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer from images to their descriptors' embeddings, concatenated.

    Args:
        descriptors: Names or `.py` files, as for `Collection.index`; by default the built-in ones
            but `semantic`. An unavailable descriptor is an error, so that the columns never depend
            on the machine.
        balance: Whether to scale each descriptor's columns to a total variance of 1 over the
            training images, so that none dominates. Without it, the vectors are those that
            `Collection.export` writes.
    """

    def __init__(
        self, descriptors: str | Sequence[str] | None = None, *, balance: bool = True
    ) -> None:
        self.descriptors = descriptors
        self.balance = balance

    def fit(self, X: Iterable[ImageSource], y: object = None) -> Self:  # noqa: N803
        """Learn each descriptor's scale, and the bit depth of 16-bit files, from the images `X`."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Iterable[ImageSource], y: object = None) -> Floats:  # noqa: N803
        """`fit` and then `transform`, computing each image's descriptors only once."""
        images = _listed(X)
        self.bit_depth_ = max(map(needed_bit_depth, images)) or None
        parts = self._parts(images)
        self.scales_ = {
            name: np.full(part.shape[1], np.sqrt(part.var(axis=0).sum()) * self.balance or 1, "f4")
            for name, part in parts.items()
        }
        return self._joined(parts)

    def transform(self, X: Iterable[ImageSource]) -> Floats:  # noqa: N803
        """Return a float32 array of shape (images, features).

        Args:
            X: Paths, arrays or Pillow images, or one (images, height, width[, 3]) array.
        """
        check_is_fitted(self)
        return self._joined(self._parts(_listed(X)))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names of the columns, such as "texton_0"."""
        check_is_fitted(self)
        names = [f"{name}_{i}" for name, scale in self.scales_.items() for i in range(len(scale))]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _joined(self, parts: dict[str, Floats]) -> Floats:
        return np.hstack([parts[name] / scale for name, scale in self.scales_.items()])

    def _parts(self, images: list[ImageSource]) -> dict[str, Floats]:
        """Each descriptor's embeddings of the images, (images, length), by descriptor name."""
        descriptors = list(
            map(find_descriptor, normalise_sources(self.descriptors or BASE_DESCRIPTORS))
        )
        for descriptor in descriptors:
            if descriptor.prepare:
                descriptor.prepare()
        pictures = (load(image, bit_depth=self.bit_depth_) for image in images)
        rows = [[_vector(one, picture) for one in descriptors] for picture in pictures]
        columns = zip(descriptors, zip(*rows, strict=True), strict=True)
        return {one.name: np.array(column, np.float32) for one, column in columns}


def _listed(images: Any) -> list[ImageSource]:
    """The images of a list, a stack or a table with one column, of paths."""
    if isinstance(images, str) or not isinstance(images, Iterable):
        raise QueryError("the transformer takes a list of images; put a single one in a list")
    if getattr(images, "shape", ())[1:] == (1,):
        images = np.ravel(np.asarray(images))
    if not (listed := list(images)):
        raise QueryError("the transformer needs at least one image")
    return listed


def _vector(descriptor: Descriptor, picture: Picture) -> Floats:
    """A picture's embedding, rounded to the precision at which a collection stores it."""
    value: Value = descriptor.form.decode(descriptor.stored_value(picture))
    return descriptor.form.embed(value)
