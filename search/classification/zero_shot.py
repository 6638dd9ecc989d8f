"""Classifies images among labels that have no examples, by what the labels' words mean."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from graindex.core.arrays import softmax
from graindex.core.errors import DescriptorError, ImageError, QueryError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress, silently
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import Descriptor, require_language
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.indexer.pipeline.preparation import Preparation
from graindex.search.classification.calibration import Verdicts
from graindex.search.classification.concepts import embedded
from graindex.search.classification.each_file import for_each_file
from graindex.search.classification.predictions import Prediction, predictions_of
from graindex.search.classification.words import as_words
from graindex.search.ranking.examples import AnyBox, Example

MOST_LABELS = 500


class WordClassifier:
    """A zero-shot classifier, which needs no collection and no labelled image.

    It downloads the model if this machine lacks it.

    Args:
        labels: Two or more, as a list or joined by commas. "WoodFloor" and "wood_floor" are read
            as "wood floor". Repeated and empty ones are ignored.
        progress: Is told the size of a download before it starts.
        catalogue: A collection's, whose stored values spare describing its images again.
    """

    def __init__(
        self,
        labels: str | Iterable[str],
        *,
        progress: OnProgress | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        self._labels = _by_words(labels.split(",") if isinstance(labels, str) else list(labels))
        self._catalogue, self._descriptor = catalogue, _language_descriptor(catalogue)
        _prepare(self._descriptor, progress or silently)

    @staticmethod
    def download_bytes() -> int:
        """The size of the download that a new classifier would start on this machine, or 0."""
        descriptor = _language_descriptor(None)
        missing = () if descriptor.is_ready() else descriptor.downloads
        return sum(file.size for file in missing if file.needs_download())

    def classify(self, image: Example, *, box: AnyBox | None = None) -> Prediction:
        """Predict which label describes an image, or that none does. It lists no neighbours."""
        assert self._descriptor.language
        embedding = embedded(self._catalogue, image, self._descriptor, box)
        logits = self._descriptor.language.label_logits(embedding, list(self._labels))
        logits = logits.astype(np.float64)
        familiarity = 1 - softmax(logits)[:, -1]
        verdicts = Verdicts(softmax(logits[:, :-1]), familiarity, familiarity < 0.5)
        return next(predictions_of(list(self._labels.values()), verdicts))

    def classify_all(
        self,
        images: AnyPath | Iterable[AnyPath],
        *,
        box: AnyBox | None = None,
        progress: OnProgress | None = None,
    ) -> dict[Path, Prediction | ImageError]:
        """`classify` each of some files, or each image below some folders.

        Returns:
            For each file its prediction, or its `ImageError` if it cannot be read.
        """
        return for_each_file(partial(self.classify, box=box), images, "classifying", progress)


def _language_descriptor(catalogue: Catalogue | None) -> Descriptor:
    """The collection's descriptor with a `language`, or else the default one."""
    return require_language(
        [*(held_descriptors(catalogue) if catalogue else ()), *default_descriptors()]
    )


def _prepare(descriptor: Descriptor, progress: OnProgress) -> None:
    with closing(Preparation({descriptor.name: descriptor}, progress)) as preparation:
        preparation.start()
        preparation.wait(preparation.pending)
    for cause in preparation.left_out.values():
        raise DescriptorError(f"classifying by words needs {descriptor.name}: {cause}")


def _by_words(labels: Sequence[str]) -> dict[str, str]:
    """The distinct labels, each under its words."""
    found: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str):
            raise QueryError(f"a label is text, not {label!r}")
        if not (name := label.strip()):
            continue
        if not (words := as_words(name)):
            raise QueryError(f"the label {name!r} holds no word; say what its images show")
        if found.setdefault(words, name).casefold() != name.casefold():
            raise QueryError(f"the labels {found[words]!r} and {name!r} both read as {words!r}")
    if len(found) < 2:
        raise QueryError("give two different labels or more to choose from, such as wood,stone")
    if len(found) > MOST_LABELS:
        raise QueryError(f"words can tell up to {MOST_LABELS} labels apart, not {len(found):,}")
    return found
