"""Computes the values of several descriptors for one picture, such as a query."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from graindex.core.errors import DescriptorError
from graindex.core.threads import cores_are_busy, one_blas_thread
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Value


@dataclass(frozen=True, eq=False)
class Described:
    """The descriptor values of one image.

    Attributes:
        values: by descriptor name, rounded as storage rounds them.
        size: (width, height) in pixels of the original.
        image_id: the indexed image that these are the values of, if any.
        in_context: for a box or mask, the values that were computed with its surroundings in view.
        is_plain: whether the image is one flat tone, or too small to hold a texture.
        region_box: where the collection's region was found in a new image, which was cut to it.
    """

    values: Mapping[str, Value]
    size: tuple[int, int]
    image_id: int | None = None
    in_context: Mapping[str, Value] = field(default_factory=dict)
    is_plain: bool = False
    region_box: Box | None = None


def describe(
    picture: Picture, descriptors: Iterable[Descriptor], surroundings: Picture | None = None
) -> Described:
    """Compute the descriptors of a picture in parallel, rounded as storage would round them.

    A descriptor that is not available here is left out, unless that leaves none.

    Args:
        surroundings: a wider view, whose mask marks the picture, for the facets that want one.
    """
    views = [picture, surroundings] if surroundings else [picture]
    wanted = list(descriptors)
    jobs = [(one, view) for view in views for one in wanted if view is picture or one.wants_context]
    # `later` descriptors are the slow ones, so they start first and the others run beside them.
    slowest_first = sorted(jobs, key=lambda job: not job[0].later)
    cores = 1 if cores_are_busy() else os.cpu_count()
    # Indexing uses one BLAS thread. Several would round differently, and give other values.
    with one_blas_thread(), ThreadPoolExecutor(cores) as threads:
        started = {
            (one.name, view): threads.submit(one.stored_value, view) for one, view in slowest_first
        }
    values: dict[str, Value] = {}
    in_context: dict[str, Value] = {}
    failures = []
    for one, view in jobs:
        found = values if view is picture else in_context
        try:
            found[one.name] = one.form.decode(started[one.name, view].result())
        except DescriptorError as error:
            failures.append(error)
    if failures and not values:
        raise failures[0]
    return Described(values, picture.size, in_context=in_context)
