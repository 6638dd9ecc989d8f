"""Computes the values of several descriptors for one picture, such as a query."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from graindex.core.errors import DescriptorError
from graindex.core.threads import cores_are_busy, one_blas_thread
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Value


@dataclass(frozen=True, eq=False)
class Described:
    """The descriptor values of one image.

    Attributes:
        values: by descriptor name, rounded as storage rounds them.
        size: (width, height) in pixels of the original.
        image_id: the indexed image that these are the values of, if any.
    """

    values: Mapping[str, Value]
    size: tuple[int, int]
    image_id: int | None = None


def describe(picture: Picture, descriptors: Iterable[Descriptor]) -> Described:
    """Compute the descriptors of a picture in parallel, rounded as storage would round them.

    A descriptor that is not available here is left out, unless that leaves none.
    """
    # Indexing uses one BLAS thread. Several would round differently, and give other values.
    with one_blas_thread(), ThreadPoolExecutor(1 if cores_are_busy() else None) as threads:
        started = [(one, threads.submit(one.stored_value, picture)) for one in descriptors]
    values, failures = {}, []
    for descriptor, stored in started:
        try:
            values[descriptor.name] = descriptor.form.decode(stored.result())
        except DescriptorError as error:
            failures.append(error)
    if failures and not values:
        raise failures[0]
    return Described(values, picture.size)
