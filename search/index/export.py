"""Exports a collection's descriptors as NumPy arrays, a Parquet table or CSV."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import IO, Any, TypeVar
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from graindex.core.arrays import Floats, batches
from graindex.core.errors import CollectionError, QueryError
from graindex.core.files import AnyPath, replacing
from graindex.core.text import as_text, csv_bytes
from graindex.core.threads import each_in_threads
from graindex.indexer.catalogue.fields.known import field_table
from graindex.indexer.catalogue.listing import Listing
from graindex.indexer.catalogue.reader import Catalogue, Filter
from graindex.indexer.catalogue.stored_values import crop_embeddings, whole_crop_ids
from graindex.indexer.descriptors.base.declaration import Descriptor, with_language

Made = TypeVar("Made")

_BATCH = 1024
_CSV_BATCH = 256
"""Rows that are read at once. As text they take several times the memory."""


def export_descriptors(
    catalogue: Catalogue, descriptors: Sequence[Descriptor], where: Filter | None, file: AnyPath
) -> int:
    """Write a row per entry that passes `where`, and return the number of rows.

    A row holds the path, page, label, item, fields, concepts and each descriptor's embedding. An
    existing file stays until the new one is complete.
    """
    path = Path(file).expanduser()
    writers = {".npz": _write_npz, ".parquet": _write_parquet, ".csv": _write_csv}
    write = writers.get(path.suffix.lower())
    if write is None:
        raise QueryError(f"{path}: descriptors are exported to a .npz, .parquet or .csv file")
    table = _Table(catalogue, descriptors, where)
    try:
        with replacing(path) as stream:
            write(stream, table)
    except OSError as error:
        raise CollectionError(f"{path}: {error.strerror}") from error
    return len(table)


class _Table:
    """What is exported. The embeddings, and the concepts that they give, are read in batches.

    Attributes:
        facts: the columns that come from the entries, by heading. None is a missing value.
        lengths: of each descriptor's embedding, by name.
        worded: the descriptor that gives the concepts, if there is one.
    """

    def __init__(
        self, catalogue: Catalogue, descriptors: Sequence[Descriptor], where: Filter | None
    ) -> None:
        entries = Listing.of(catalogue, where)
        self._catalogue, self.descriptors = catalogue, descriptors
        self._crop_ids = whole_crop_ids(catalogue, entries.image_ids)
        self.lengths = {one.name: _length(catalogue, one) for one in descriptors}
        self.worded = with_language(descriptors)
        self.facts: dict[str, Sequence[Any]] = {
            "path": entries.paths,
            "page": entries.pages.tolist(),
            "label": entries.labels,
        }
        if catalogue.sheets():
            by_id = {entry.id: entry for entry in catalogue.entries(where=where)}
            taken = [*self.facts, "concepts", *self.lengths, *self.numbered_headings()]
            headings, rows = field_table(list(map(by_id.get, entries.ids.tolist())), taken)
            self.facts |= zip(headings, zip(*rows, strict=True), strict=False)

    def __len__(self) -> int:
        return len(self._crop_ids)

    def numbered_headings(self) -> list[str]:
        """A heading for each number of each embedding, such as `colour_0`."""
        return [f"{name}_{n}" for name, length in self.lengths.items() for n in range(length)]

    def each(self, make: Callable[[slice], Made], size: int | None = None) -> Iterator[Made]:
        """What `make` gives for each batch of rows in turn. Other threads make the next ones."""
        return each_in_threads(make, batches(len(self), size or _BATCH))

    def rows(self, batch: slice) -> tuple[dict[str, Sequence[Any]], dict[str, Floats]]:
        """A batch's facts and concepts by heading, and its embeddings by descriptor."""
        facts = {name: column[batch] for name, column in self.facts.items()}
        vectors = {one.name: self.vectors(one, batch) for one in self.descriptors}
        if self.worded:
            facts["concepts"] = _concepts(self.worded, vectors[self.worded.name])
        return facts, vectors

    def vectors(self, descriptor: Descriptor, batch: slice) -> Floats:
        """The embeddings, (rows, length); NaN for an image that lacks the descriptor."""
        present, found = crop_embeddings(self._catalogue, descriptor, self._crop_ids[batch])
        if len(found) == len(present) > 0:
            return found
        vectors = np.full((len(present), self.lengths[descriptor.name]), np.nan, np.float32)
        if len(found):
            vectors[present] = found
        return vectors


def _write_npz(stream: IO[bytes], table: _Table) -> None:
    """Write an uncompressed `.npz` in batches, since `numpy.savez` needs whole arrays in memory."""
    columns = {name: _as_array(column) for name, column in table.facts.items()}
    if worded := table.worded:
        words = table.each(lambda batch: _concepts(worded, table.vectors(worded, batch)))
        columns["concepts"] = np.array(list(chain.from_iterable(words)), str)
    with ZipFile(stream, "w") as archive:
        for name, column in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, column)
        for descriptor in table.descriptors:
            shape = (len(table), table.lengths[descriptor.name])
            with archive.open(f"{descriptor.name}.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for vectors in table.each(partial(table.vectors, descriptor)):
                    member.write(np.ascontiguousarray(vectors, "<f4").data)


def _as_array(column: Sequence[Any]) -> NDArray[Any]:
    """Numbers with NaN for None, if the column holds nothing else; otherwise text, with ""."""
    if _is_numeric(column):
        return np.array([np.nan if value is None else value for value in column])
    return np.array(["" if value is None else value for value in column], str)


def _is_numeric(column: Sequence[Any]) -> bool:
    return set(map(type, column)) - {NoneType} in ({int}, {float}, {int, float})


def _write_parquet(stream: IO[bytes], table: _Table) -> None:
    """Write a Parquet table with a column of fixed-size lists for each descriptor."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    numeric = {name: column for name, column in table.facts.items() if _is_numeric(column)}
    facts = dict.fromkeys(table.rows(slice(0))[0], pa.string()) | {"page": pa.int64()}
    texts = facts.keys() - numeric.keys()
    facts |= {name: pa.array(column).type for name, column in numeric.items()}
    lists = {name: pa.list_(pa.float32(), length) for name, length in table.lengths.items()}
    schema = pa.schema(facts | lists)
    with ParquetWriter(
        stream,
        schema,
        use_dictionary=["label"],
        # Embeddings hardly compress, and nobody filters by their range.
        compression=dict.fromkeys(facts, "snappy"),
        write_statistics=list(facts),
    ) as writer:
        for columns, embeddings in table.each(table.rows):
            for name in texts:
                columns[name] = [one if one is None else as_text(str(one)) for one in columns[name]]
            for name, vectors in embeddings.items():
                columns[name] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            writer.write_table(pa.table(columns, schema=schema))


def _write_csv(stream: IO[bytes], table: _Table) -> None:
    """Write CSV with a column for each number, such as `colour_0`. A missing vector is empty."""

    def lines(batch: slice) -> list[bytes]:
        facts, vectors = table.rows(batch)
        # The empty last cell leaves a comma for the numbers to follow.
        starts = (csv_bytes([[*row, ""]]) for row in zip(*facts.values(), strict=True))
        return [
            b"%b%b\r\n" % (start.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r\n"), numbers)
            for start, numbers in zip(
                starts, _as_cells(np.hstack([*vectors.values()])), strict=True
            )
        ]

    stream.write(csv_bytes([[*table.rows(slice(0))[0], *table.numbered_headings()]]))
    for batch in table.each(lines, _CSV_BATCH):
        stream.writelines(batch)


def _as_cells(numbers: Floats) -> list[bytes]:
    """Each row as the shortest decimals that read back exactly, between commas. NaN is empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pa.array(numbers.ravel(), from_pandas=True).cast(pa.string()).fill_null("")
    rows = pa.FixedSizeListArray.from_arrays(cells, numbers.shape[1]).cast(pa.list_(pa.string()))
    return list(pc.binary_join(rows, ",").cast(pa.binary()).to_pylist())


def _concepts(descriptor: Descriptor, vectors: Floats) -> list[str]:
    """For each embedding, its words joined by commas; none for a row of NaN."""
    assert descriptor.language
    present = ~np.isnan(vectors[:, 0])
    found = iter(descriptor.language.best_concepts(vectors[present]) if present.any() else [])
    return [", ".join([one.word for one in next(found)]) if has else "" for has in present.tolist()]


def _length(catalogue: Catalogue, descriptor: Descriptor) -> int:
    """The length of a descriptor's embedding, found by embedding one stored value."""
    _, stored = next(catalogue.all_values(descriptor.fingerprint))
    return int(descriptor.form.embed_stored([stored]).shape[1])
