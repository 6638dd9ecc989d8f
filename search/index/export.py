"""Exports a collection's descriptors as NumPy arrays, a Parquet table or CSV."""

import codecs
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from graindex.core.arrays import Floats, batches
from graindex.core.errors import CollectionError, QueryError
from graindex.core.files import AnyPath, replacing
from graindex.core.text import as_text, csv_bytes
from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter
from graindex.indexer.catalogue.stored_values import stored_embeddings, stored_images
from graindex.indexer.descriptors.base.declaration import Descriptor, with_language
from graindex.indexer.descriptors.base.forms import Value

_BATCH = 2000


def export_descriptors(
    catalogue: Catalogue, descriptors: Sequence[Descriptor], where: Filter | None, file: AnyPath
) -> int:
    """Write a row per entry that passes `where`, and return the number of rows.

    A row holds the path, page, label, concepts and each descriptor's embedding. Rows are written
    in batches. An existing file stays until the new one is complete.
    """
    entries, path = catalogue.entries(where=where), Path(file).expanduser()
    writers = {".npz": _write_npz, ".parquet": _write_parquet, ".csv": _write_csv}
    write = writers.get(path.suffix.lower())
    if write is None:
        raise QueryError(f"{path}: descriptors are exported to a .npz, .parquet or .csv file")
    try:
        with replacing(path) as stream:
            write(stream, catalogue, descriptors, entries)
    except OSError as error:
        raise CollectionError(f"{path}: {error.strerror}") from error
    return len(entries)


def _write_npz(
    stream: IO[bytes],
    catalogue: Catalogue,
    descriptors: Sequence[Descriptor],
    entries: Sequence[Entry],
) -> None:
    """Write an uncompressed `.npz` in batches, since `numpy.savez` needs whole arrays in memory."""
    columns = {
        "path": np.array([os.fspath(entry.path) for entry in entries], str),
        "page": np.array([entry.page for entry in entries], np.int64),
        "label": np.array([entry.label or "" for entry in entries], str),
    }
    for name, texts in _concept_column(catalogue, descriptors, entries).items():
        columns[name] = np.array(texts, str)
    with ZipFile(stream, "w") as archive:
        for name, column in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, column)
        for descriptor in descriptors:
            shape = (len(entries), _length(catalogue, descriptor))
            with archive.open(f"{descriptor.name}.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for batch in _batches(entries):
                    member.write(_vectors(catalogue, descriptor, batch).astype("<f4").tobytes())


def _write_parquet(
    stream: IO[bytes],
    catalogue: Catalogue,
    descriptors: Sequence[Descriptor],
    entries: Sequence[Entry],
) -> None:
    """Write a Parquet table with a column of fixed-size lists for each descriptor."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    schema = pa.schema(
        {"path": pa.string(), "page": pa.int64(), "label": pa.string()}
        | dict.fromkeys(_concept_column(catalogue, descriptors, []), pa.string())
        | {one.name: pa.list_(pa.float32(), _length(catalogue, one)) for one in descriptors}
    )
    with ParquetWriter(stream, schema, use_dictionary=["label"]) as writer:
        for batch in _batches(entries):
            columns: dict[str, Any] = {
                "path": [as_text(os.fspath(entry.path)) for entry in batch],
                "page": [entry.page for entry in batch],
                "label": [entry.label for entry in batch],
                **_concept_column(catalogue, descriptors, batch),
            }
            for one in descriptors:
                vectors = _vectors(catalogue, one, batch)
                columns[one.name] = pa.FixedSizeListArray.from_arrays(
                    vectors.ravel(), vectors.shape[1]
                )
            writer.write_table(pa.table(columns, schema=schema))


def _write_csv(
    stream: IO[bytes],
    catalogue: Catalogue,
    descriptors: Sequence[Descriptor],
    entries: Sequence[Entry],
) -> None:
    """Write CSV with a column for each number, such as `colour_0`. A missing vector is empty."""
    numbered = [f"{one.name}_{n}" for one in descriptors for n in range(_length(catalogue, one))]
    header = ["path", "page", "label", *_concept_column(catalogue, descriptors, []), *numbered]
    stream.write(csv_bytes([header]))
    for batch in _batches(entries):
        concepts = _concept_column(catalogue, descriptors, batch).values()
        vectors = np.hstack([_vectors(catalogue, one, batch) for one in descriptors])
        for entry, vector, missing, *words in zip(
            batch, vectors, np.isnan(vectors), *concepts, strict=True
        ):
            numbers = (None if gap else one for one, gap in zip(vector, missing, strict=True))
            row = [entry.path, entry.page, entry.label, *words, *numbers]
            stream.write(csv_bytes([row]).removeprefix(codecs.BOM_UTF8))


def _concept_column(
    catalogue: Catalogue, descriptors: Sequence[Descriptor], entries: Sequence[Entry]
) -> dict[str, list[str]]:
    """Under "concepts", each entry's words joined by commas, if a descriptor has a `language`."""
    descriptor = with_language(descriptors)
    if not (descriptor and descriptor.language):
        return {}
    texts = {}
    for batch in _batches(entries):
        ids, vectors = stored_embeddings(catalogue, descriptor, [one.image_id for one in batch])
        found = descriptor.language.best_concepts(vectors) if ids else []
        for image_id, concepts in zip(ids, found, strict=True):
            texts[image_id] = ", ".join(one.word for one in concepts)
    return {"concepts": [texts.get(entry.image_id, "") for entry in entries]}


def _vectors(catalogue: Catalogue, descriptor: Descriptor, entries: Sequence[Entry]) -> Floats:
    """The entries' embeddings, (entries, length); NaN for an image that lacks the descriptor."""
    vectors = np.full((len(entries), _length(catalogue, descriptor)), np.nan, np.float32)
    stored = stored_images(catalogue, [descriptor], [entry.image_id for entry in entries])
    for row, entry in enumerate(entries):
        if entry.image_id in stored and (values := stored[entry.image_id].values):
            vectors[row] = descriptor.form.embed(values[descriptor.name])
    return vectors


def _length(catalogue: Catalogue, descriptor: Descriptor) -> int:
    """The length of a descriptor's embedding, found by embedding one stored value."""
    _, stored = next(catalogue.all_values(descriptor.fingerprint))
    value: Value = descriptor.form.decode(stored)
    return len(descriptor.form.embed(value))


def _batches(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    return (entries[batch] for batch in batches(len(entries), _BATCH))
