"""The front door. Its methods only join the layers below, which load when they are first used."""

from __future__ import annotations

import os
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import graindex
import graindex.analysis
import graindex.search
from graindex.core.errors import CollectionError, QueryError
from graindex.core.files import AnyPath
from graindex.core.locations import default_collection
from graindex.core.progress import silently
from graindex.core.walk import CATALOGUE_FILE
from graindex.indexer.catalogue.labels import explicit, sheets
from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.registry import descriptor_names

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from graindex.core.progress import OnProgress
    from graindex.indexer.descriptors.base.forms import Metric, Value
    from graindex.indexer.descriptors.base.registry import Names
    from graindex.indexer.loader import ImageSource
    from graindex.search.ranking.examples import AnyBox, Example, Examples


class Collection:
    """A library of textures, in a folder of its own, opened or created. Threads may share it.

    Args:
        folder: by default that of the command line and the app.
    """

    def __init__(self, folder: AnyPath | None = None, *, create: bool = True) -> None:
        folder = default_collection() if folder is None else folder
        if not create and not os.path.lexists(Path(folder, CATALOGUE_FILE).expanduser()):
            raise CollectionError(f"{folder}: no collection here yet; `graindex index` makes one")
        self._catalogue = Catalogue(folder)

    @cached_property
    def _ranker(self) -> graindex.search.Ranker:
        return graindex.search.open_ranker(self._catalogue)

    @cached_property
    def _browser(self) -> graindex.search.Browser:
        return graindex.search.Browser(self._ranker)

    @cached_property
    def _labeller(self) -> graindex.search.Labeller:
        return graindex.search.Labeller(self._ranker)

    @cached_property
    def _finder(self) -> graindex.analysis.Finder:
        return graindex.analysis.Finder(self._ranker)

    @cached_property
    def _models(self) -> graindex.analysis.ModelCache:
        return graindex.analysis.ModelCache(self._catalogue)

    @property
    def folder(self) -> Path:
        """Where it lies."""
        return self._catalogue.folder

    @property
    def read_only(self) -> bool:
        """Whether this user may only read its folder."""
        return self._catalogue.read_only

    @property
    def revision(self) -> int:
        """Grows with every change, so it can key a cache."""
        return self._catalogue.revision()

    @property
    def metrics(self) -> dict[str, tuple[Metric, ...]]:
        """The descriptors that it holds, each with its metrics, the default first."""
        return {one.name: one.form.metrics for one in held_descriptors(self._catalogue)}

    def __len__(self) -> int:
        return self._catalogue.count()

    def __repr__(self) -> str:
        return f"Collection({os.fspath(self.folder)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._catalogue.close()

    def index(
        self,
        folders: AnyPath | Iterable[AnyPath] = (),
        descriptors: Names | None = None,
        workers: int | None = None,
        *,
        scheduler: str | None = None,
        progress: OnProgress | None = None,
    ) -> graindex.IndexReport:
        """Bring the collection up to date with some folders, or with all that it knows.

        Args:
            descriptors: names, or `.py` files of your own. By default those that the collection
                holds, and all built-in ones if it is new.
            workers: processes; by default one per core.
            scheduler: the address of a Dask scheduler, whose workers take their place.
        """
        from graindex.indexer.descriptors.base.registry import normalise_sources
        from graindex.indexer.pipeline.cluster import ClusterPool
        from graindex.indexer.pipeline.run import index_folders

        if scheduler is not None and workers is not None:
            raise QueryError("choose either workers or a scheduler, which has its own")
        with (
            self._catalogue.writer_lock(),
            nullcontext(workers) if scheduler is None else ClusterPool(scheduler) as pool,
        ):
            report = index_folders(
                self._catalogue,
                [folders] if isinstance(folders, str | os.PathLike) else list(folders),
                descriptors=None if descriptors is None else normalise_sources(descriptors),
                workers=pool,
                progress=progress,
            )
            # Loading the vector cache would take most of a run that finds nothing to do.
            if self._catalogue.setting("compacted") != self._catalogue.cache_state():
                self._ranker.cache.compact()
                self._catalogue.set_setting("compacted", self._catalogue.cache_state())
        return report

    def search(
        self,
        image: Examples,
        k: int = 10,
        by: Names | None = None,
        metric: Metric | None = None,
        box: AnyBox | None = None,
        *,
        mask: ImageSource | None = None,
        unlike: Examples = (),
        colour: float | None = None,
        direction: bool = False,
        size: bool = False,
        where: Filter | None = None,
        flatten: bool = False,
        focal_length: float | str | None = None,
    ) -> list[graindex.Match]:
        """The `k` files most like an image, or like a list of images, best first.

        Args:
            by: one descriptor, for its own distance; several, or by default all, to fuse them.
            metric: "l2", "chi2" or "emd"; by default each descriptor's own.
            box: (x, y, width, height), the part of the first image to search with.
            mask: the same, as an image that is not zero where the texture is.
            unlike: examples of what is not wanted.
            colour: from 0, this pattern in any colour, to 1, these colours in any pattern. By
                default a little colour counts.
            direction: whether the direction of grain or stripes matters.
            size: whether the size of the grain, in pixels, matters.
            where: limits the files, by label, folder and size, before the best are chosen.
            flatten: whether to search with the first image and with its `graindex.flatten` too.
            focal_length: for `flatten`: pixels, or a 35 mm equivalent such as "26mm".
        """
        if flatten:
            from graindex.analysis.shape.frontal_view import with_frontal_view

            if mask is not None:
                raise QueryError("flatten takes a box, not a mask")
            image = with_frontal_view(self._catalogue, image, box, focal_length)
        return graindex.search.search_by_example(
            self._ranker,
            image,
            k,
            unlike=unlike,
            by=by,
            metric=metric,
            box=box,
            mask=mask,
            where=where,
            colour=colour,
            direction=direction,
            size=size,
        )

    def find(
        self,
        swatch: Example,
        k: int = 10,
        *,
        box: AnyBox | None = None,
        mask: ImageSource | None = None,
        where: Filter | None = None,
        heat_maps: int = 24,
    ) -> list[graindex.Find]:
        """The `k` files most likely to show a texture anywhere, best first, and where they do.

        `box`, `mask` and `where` are as in `search`. The first `heat_maps` files get a heat map.
        """
        found = self._finder.find(swatch, k, box, mask, where, heat_maps)
        return [graindex.Find(**vars(match), heat=heat) for match, heat in found]

    def name_materials(
        self, image: Example, *, method: str = "cells", relax: bool = True
    ) -> graindex.MaterialMap:
        """Give every part of an image one of the collection's labels.

        The first call learns the labels from a few files of each, and the collection keeps that.

        Args:
            method: "cells", or "regions" for the model of Lazebnik, Schmid and Ponce.
            relax: whether its surroundings sway a part.
        """
        from graindex.analysis.naming.material_map import name_materials

        return name_materials(
            self._catalogue, image, lambda: self._models.model(method), relax=relax
        )

    def classify(
        self,
        image: Example,
        *,
        classifier: str | None = None,
        by: Names | None = None,
        box: AnyBox | None = None,
    ) -> graindex.Prediction:
        """Which of the collection's labels an image should have. Its own, if any, is not used.

        Args:
            classifier: by default "ridge"; also "nearest", "svm", or a subspace such as "fisher".
            by: the descriptors to classify by; by default all.
            box: (x, y, width, height), the part of the image to classify.
        """
        return self._labeller.classify(image, classifier, descriptor_names(by), box)

    def classify_all(
        self,
        images: AnyPath | Iterable[AnyPath],
        *,
        classifier: str | None = None,
        by: Names | None = None,
        box: AnyBox | None = None,
        progress: OnProgress | None = None,
    ) -> dict[Path, graindex.Prediction | graindex.ImageError]:
        """`classify` for files and folders of them. One that cannot be read gets its error."""
        classify = partial(
            self._labeller.classify, name=classifier, by=descriptor_names(by), box=box
        )
        return graindex.search.for_each_file(classify, images, "classifying", progress)

    def suggest_labels(
        self, where: Filter | None = None, *, limit: int | None = None
    ) -> list[graindex.Suggestion]:
        """A prediction for each unlabelled entry: the surest first, and the unknown last."""
        return self._labeller.suggestions(where, limit)

    def likely_mislabels(
        self, where: Filter | None = None, *, limit: int | None = None
    ) -> list[graindex.Suggestion]:
        """The entries that the other images would label differently, the surest first."""
        return self._labeller.mislabels(where, limit)

    def evaluate(
        self, *, progress: OnProgress | None = None, **options: Any
    ) -> graindex.Evaluation:
        """Score retrieval and classification on the labelled images. Nothing is changed.

        Args:
            options: those of `Plan`, such as `by`, `classifier`, `protocol` and `groups`.
        """
        plan = graindex.Plan(**options)
        return graindex.search.evaluate(self._ranker, plan, self.duplicates, progress or silently)

    def tune(self) -> graindex.TuneReport:
        """Fit the default search to the labels. This is kept only if it helps held-out images."""
        return graindex.search.tune(self._ranker)

    def untune(self) -> None:
        """Undo `tune`."""
        graindex.search.untune(self._ranker)

    @property
    def is_tuned(self) -> bool:
        """Whether a tuning applies to the default search."""
        return graindex.search.is_tuned(self._catalogue)

    def export(self, file: AnyPath, *, by: Names | None = None, where: Filter | None = None) -> int:
        """Write each entry's path, label and vectors to .npz or .parquet, and give their number."""
        descriptors, entries = self._ranker.descriptors(descriptor_names(by)), self.entries(where)
        graindex.search.export_descriptors(self._catalogue, descriptors, entries, file)
        return len(entries)

    def example(
        self,
        image: Example,
        *,
        box: AnyBox | None = None,
        mask: ImageSource | None = None,
        name: str | None = None,
    ) -> graindex.Described:
        """Describe an image once, to use it in many calls. Messages call it `name`."""
        return graindex.search.describe_example(self._catalogue, image, box, mask, name)

    def describe(
        self, image: Example, *, box: AnyBox | None = None, mask: ImageSource | None = None
    ) -> dict[str, Value]:
        """Each descriptor's value, as stored: an array, or one `Signature` per channel."""
        return dict(self.example(image, box=box, mask=mask).values)

    def entries(
        self, where: Filter | None = None, *, offset: int = 0, limit: int | None = None
    ) -> list[Entry]:
        """The ranked files, in order of path."""
        return self._catalogue.entries(where=where, offset=offset, limit=limit)

    def entry(self, path: AnyPath, page: int = 0) -> Entry | None:
        """The entry of an indexed file. Any map of a material leads to the material."""
        return self._catalogue.entry_at(path, page)

    def copies(self, image_id: int) -> list[Entry]:
        """The entries with this `Entry.image_id`: files of the very same content."""
        return self._catalogue.entries(image_ids=[image_id])

    def folders(self) -> dict[Path, int]:
        """How many entries lie directly in each folder."""
        return self._catalogue.folder_counts()

    def qualities(self, entries: Sequence[Entry]) -> list[graindex.Qualities | None]:
        """What was measured of each entry when it was indexed; None for one that has left."""
        return self._browser.qualities(entries)

    def sorted_by(
        self, quality: str, where: Filter | None = None, *, descending: bool = True
    ) -> graindex.Selection:
        """The images in order of one of the `Qualities`, such as "seamlessness"."""
        return self._browser.sorted_by(quality, where, descending)

    def shuffled(self, where: Filter | None = None, *, seed: int = 0) -> graindex.Selection:
        """The images in a random order, which new ones join without upsetting it."""
        return self._browser.shuffled(where, seed)

    def groups(
        self, count: int | None = None, where: Filter | None = None
    ) -> list[graindex.Selection]:
        """At most `count` groups of like images, found without labels; the largest first."""
        return self._browser.groups(count, where)

    def similarity_map(
        self, cells: int = 288, where: Filter | None = None
    ) -> graindex.SimilarityMap:
        """All images on a grid of at most `cells` places, with like near like."""
        return self._browser.similarity_map(cells, where)

    def duplicates(self, where: Filter | None = None) -> list[list[Entry]]:
        """Groups of files that show one picture, whatever their size, format, turn or flip.

        The file with the most pixels leads each group. Nothing is deleted.
        """
        return self._browser.duplicates(where)

    def duplicates_of(self, entry: Entry) -> list[Entry]:
        """The other files that show this entry's picture, the largest first."""
        return self._browser.duplicates_of(entry)

    def count(self, where: Filter | None = None) -> int:
        """How many entries pass."""
        return self._catalogue.count(where)

    def thumbnails(self, entries: Sequence[Entry]) -> list[bytes]:
        """A small WebP image of each entry, also of offline ones; empty for one that has left."""
        stored = self._catalogue.thumbnails(entry.image_id for entry in entries)
        return [stored.get(entry.image_id, b"") for entry in entries]

    def set_label(self, paths: AnyPath | Iterable[AnyPath], label: str | None) -> None:
        """Label files. This beats a CSV and the folder; None takes the edit back."""
        explicit.set_labels(self._catalogue, paths, label)

    def import_labels(self, csv: AnyPath) -> sheets.LabelReport:
        """Label files from a CSV with the columns `path` and `label`."""
        return sheets.import_labels(self._catalogue, csv)

    def export_labels(self, csv: AnyPath) -> int:
        """Write each entry's path and label, and give their number."""
        return sheets.export_labels(self._catalogue, csv)

    def forget(self, root: AnyPath) -> int:
        """Drop an indexed folder, and give the number of files dropped. None on disk is touched."""
        from graindex.indexer.pipeline import removal

        with self._catalogue.writer_lock():
            dropped = removal.forget_root(self._catalogue, root)
            self._ranker.cache.compact()
        return dropped

    def info(self) -> graindex.Info:
        return graindex.Info.of(self._catalogue)
