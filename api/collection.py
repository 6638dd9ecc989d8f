"""`Collection`, the main public class. Its methods delegate to packages that load on first use."""

from __future__ import annotations

import os
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

import graindex
import graindex.analysis
import graindex.search
from graindex.core.files import AnyPath
from graindex.core.locations import default_collection
from graindex.core.progress import silently
from graindex.indexer.catalogue import info
from graindex.indexer.catalogue.labels import carrying, editing, explicit, sheets
from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter, Root
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.registry import descriptor_names

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from pathlib import Path

    from graindex.core.progress import OnProgress
    from graindex.indexer.catalogue.region import RegionName
    from graindex.indexer.decoding.outlines import Outline
    from graindex.indexer.descriptors.base.forms import Metric, Value
    from graindex.indexer.descriptors.base.registry import Names
    from graindex.indexer.loader import ImageSource
    from graindex.search.ranking.examples import AnyBox, Example, Examples


class Collection:
    """A searchable library of texture images, stored in a folder of its own.

    A collection holds each image's path, label, thumbnail and descriptors. The image files stay
    where they are and are never changed. Threads may share a collection, and it sees what other
    processes write to it. A `with` block closes its database connections at the end.

    The methods have these arguments in common:

    - `image`: a path, a NumPy array (RGB or grey), a Pillow image, a file's bytes, an `Entry`, a
      `Match`, or the result of `example`.
    - `box`: (x, y, width, height) in pixels, the part of the image to use.
    - `mask`: an image that is not zero on the part to use.
    - `by`: descriptor names, as a list or joined by commas. By default all that are indexed.
    - `where`: a `Filter` that limits the files by label, folder, size, name, fields and item.
    - `progress`: a function that is called often with a `Progress`.

    Bad input raises `GraindexError`.

    Args:
        folder: Where the collection is stored. By default `default_collection()`, which the
            command line and the app use too.
        create: Whether to create the collection if there is none. If not, that is an error.
    """

    def __init__(self, folder: AnyPath | None = None, *, create: bool = True) -> None:
        folder = default_collection() if folder is None else folder
        self._catalogue = Catalogue(folder, _find_outline, create=create)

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
        return graindex.analysis.ModelCache(self._ranker, self._labeller)

    @property
    def folder(self) -> Path:
        """The folder in which the collection is stored."""
        return self._catalogue.folder

    @property
    def read_only(self) -> bool:
        """Whether this user lacks permission to change the collection."""
        return self._catalogue.read_only

    @property
    def revision(self) -> int:
        """A number that grows with every change to the collection, for use in cache keys."""
        return self._catalogue.revision()

    @property
    def waiting(self) -> int:
        """The number of files that an unfinished indexing run has found, and not read yet."""
        return info.count_waiting(self._catalogue)

    @property
    def is_unfinished(self) -> bool:
        """Whether indexing has files still to read, or new images whose tiles it has not tried."""
        return info.is_unfinished(self._catalogue)

    @property
    def descriptors(self) -> dict[str, graindex.Descriptor]:
        """The indexed descriptors, by name."""
        return {one.name: one for one in held_descriptors(self._catalogue)}

    @property
    def metrics(self) -> dict[str, tuple[Metric, ...]]:
        """The names of the indexed descriptors, each with its metrics, the default first."""
        return {name: one.form.metrics for name, one in self.descriptors.items()}

    @property
    def region(self) -> RegionName | None:
        """The `label` and `name` of the learnt region by which images are described, if any."""
        return self._catalogue.region_name()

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
        add: Names = (),
        videos: bool | None = None,
        model: graindex.RegionModel | AnyPath | None = None,
        region: int | str | Literal[False] | None = None,
        scheduler: str | None = None,
        progress: OnProgress | None = None,
    ) -> graindex.IndexReport:
        """Add new and changed images below some folders, and drop those that were deleted.

        Subfolders give the labels. A file that cannot be read is skipped and listed in the report.
        An interrupted run keeps its work, and the next one carries on from there.

        Args:
            folders: One folder or several. By default all that were indexed before.
            descriptors: Descriptor names, or `.py` files of your own. By default those that the
                collection has, or all built-in ones if it is new.
            workers: The number of worker processes; by default one per core.
            add: More descriptors, to compute beside those, such as "semantic".
            videos: Whether each shot of a clip is an entry. The collection remembers it.
            model: A `RegionModel` or its file, of which the collection keeps a copy.
            region: The name or number of the model's class by which to describe every image, or
                False for whole images. The collection remembers it; a change describes all again.
            scheduler: The address of a Dask scheduler, to use its workers instead.
        """
        return graindex.analysis.index_collection(
            self._catalogue,
            self._compact,
            folders,
            descriptors=descriptors,
            workers=workers,
            add=add,
            videos=videos,
            model=model,
            region=region,
            scheduler=scheduler,
            progress=progress,
        )

    def search(
        self,
        image: Examples = (),
        k: int = 10,
        by: Names | None = None,
        metric: Metric | None = None,
        box: AnyBox | None = None,
        *,
        text: str | None = None,
        item: str | None = None,
        mask: ImageSource | None = None,
        unlike: Examples = (),
        colour: float | None = None,
        direction: bool = False,
        size: bool = False,
        where: Filter | None = None,
        min_score: float = 0,
        every_image: bool = False,
        flatten: bool = False,
        focal_length: float | str | None = None,
    ) -> graindex.Matches:
        """Return the `k` results most similar to an example image, a text or an item, best first.

        An item, or else a file with all its pages, is one result, and is shown by its best image.
        Each shot of a clip is a result of its own.

        Args:
            image: One example, or a list of examples. `box` and `mask` apply to the first.
            by: One descriptor ranks by its own distance. Several, or by default all, are fused
                into one distance.
            metric: "l2", "chi2" or "emd". By default each descriptor's own.
            text: What the surface looks like, such as "dark oak". Beside examples it steers them:
                "blue" finds the like of them in blue. Names and labels play no part.
            item: The name of an item. All its images are examples, and it is left out.
            unlike: Examples of what is not wanted. They and their copies are never returned.
            colour: The weight of colour, from 0 (this pattern in any colour) to 1 (these colours
                in any pattern). By default `DEFAULT_COLOUR`, which is low.
            direction: Whether grain or stripes must run the same way as in the example.
            size: Whether the grain must have the same size in pixels.
            where: Is applied before the best `k` are chosen.
            min_score: Leave out the matches with a lower `Match.score`.
            every_image: Whether each image of an item, and each page, is a result of its own.
            flatten: For a surface photographed at an angle: also search with a frontal view of
                the first example, as `graindex.flatten` gives it. It cannot be used with `mask`.
            focal_length: For `flatten`: pixels, or a 35 mm equivalent such as "26mm".
        """
        slant = None
        if flatten:
            image, box, slant = graindex.analysis.with_frontal_view(
                self._catalogue, image, by, box, mask, focal_length
            )
        matches = graindex.search.search_by_example(
            self._ranker,
            image,
            k,
            text=text,
            item=item,
            unlike=unlike,
            by=by,
            metric=metric,
            box=box,
            mask=mask,
            where=where,
            colour=colour,
            direction=direction,
            size=size,
            min_score=min_score,
            every_image=every_image,
        )
        matches.remark = " ".join(filter(None, (slant, matches.remark))) or None
        return matches

    def search_all(
        self,
        images: AnyPath | Iterable[AnyPath],
        k: int = 10,
        *,
        progress: OnProgress | None = None,
        **options: Any,
    ) -> dict[Path, graindex.Matches | graindex.ImageError]:
        """`search` with each of some files, or with each image below some folders, and `options`.

        Returns:
            For each file its matches, or its `ImageError` if it cannot be read.
        """
        search = partial(self.search, k=k, **options)
        return graindex.search.for_each_file(search, images, "searching", progress)

    def neighbours(
        self, k: int = 10, *, where: Filter | None = None, progress: OnProgress | None = None
    ) -> graindex.Neighbours:
        """Return the best `k` other items for every item, much faster than a `search` for each.

        Args:
            where: Limits the matches. Every item gets its matches, whether or not it passes.
        """
        return graindex.search.neighbours(self._ranker, k, where, progress)

    def idle_controls(
        self, image: Examples, by: Names | None = None, metric: Metric | None = None
    ) -> dict[str, str]:
        """Return those of `colour`, `direction` and `size` that a search would ignore, with why."""
        return graindex.search.idle_controls(self._ranker, image, by, metric)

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
        """Return the `k` files most likely to contain a texture, best first, and where it lies.

        Unlike in `search`, the texture may fill only a small part of a file.

        Args:
            swatch: An image of the texture. `box` and `mask` apply to it.
            heat_maps: How many of the best results get a heat map, which means reading their files.
        """
        return self._finder.find(swatch, k, box, mask, where, heat_maps)

    def name_materials(
        self, image: Example, *, method: str = "cells", relax: bool = True, unknown: bool = True
    ) -> graindex.MaterialMap:
        """Give every part of an image one of the collection's labels, or none if none fits.

        The first call trains a model on a few files of each label, and stores it in the collection.
        A large image is named in sections, at the scale at which those files match it.

        Args:
            method: "cells" classifies the cells of a grid. "regions" classifies affine regions,
                after Lazebnik, Schmid and Ponce.
            relax: Whether neighbouring parts influence each other's labels.
            unknown: Whether a part may be left without a label. It needs "cells" and `relax`.
        """
        return self._models.name_materials(image, method=method, relax=relax, unknown=unknown)

    def classify(
        self,
        image: Example,
        *,
        labels: Names | None = None,
        classifier: str | None = None,
        by: Names | None = None,
        box: AnyBox | None = None,
    ) -> graindex.Prediction:
        """Predict which of the collection's labels an image has, or that it has none of them.

        The labelled images are the training set. If the image is one of them, its own label is
        not used, unless it is the only image of its class.

        Args:
            labels: Words to choose from instead, as a list or joined by commas. They need no
                labelled image. As `WordClassifier` does, this may download a model.
            classifier: One of `CLASSIFIERS`: "ridge" (the default), "nearest", "svm", or a
                subspace method such as "fisher".
        """
        ask = graindex.search.classifying(self._catalogue, self._labeller, labels, classifier, by)
        return ask(image, box=box)

    def classify_all(
        self,
        images: AnyPath | Iterable[AnyPath],
        *,
        labels: Names | None = None,
        classifier: str | None = None,
        by: Names | None = None,
        box: AnyBox | None = None,
        neighbours: bool = True,
        progress: OnProgress | None = None,
    ) -> dict[Path, graindex.Prediction | graindex.ImageError]:
        """`classify` each of some files, or each image below some folders.

        Args:
            neighbours: Whether to fill in `Prediction.neighbours`, which takes a search per file.

        Returns:
            For each file its prediction, or its `ImageError` if it cannot be read.
        """
        ask = graindex.search.classifying(
            self._catalogue,
            self._labeller,
            labels,
            classifier,
            by,
            neighbours=neighbours,
            progress=progress,
        )
        return graindex.search.for_each_file(partial(ask, box=box), images, "classifying", progress)

    def concepts(self, image: Example, *, box: AnyBox | None = None) -> list[graindex.Concept]:
        """Return words for an image's material, pattern, finish and colour, where it is confident.

        The collection needs the `semantic` descriptor.
        """
        return graindex.search.concepts_of(self._catalogue, image, box)

    def concepts_of_all(
        self,
        images: AnyPath | Iterable[AnyPath],
        *,
        box: AnyBox | None = None,
        progress: OnProgress | None = None,
    ) -> dict[Path, list[graindex.Concept] | graindex.ImageError]:
        """Return the `concepts`, or the error, of each file and of each image below each folder."""
        ask = partial(self.concepts, box=box)
        return graindex.search.for_each_file(ask, images, "describing", progress)

    def suggest_labels(
        self, where: Filter | None = None, *, limit: int | None = None
    ) -> list[graindex.Suggestion]:
        """Predict labels for unlabelled entries: most confident first, "unknown" ones last."""
        return self._labeller.suggestions(where, limit)

    def likely_mislabels(
        self, where: Filter | None = None, *, limit: int | None = None
    ) -> list[graindex.Suggestion]:
        """Return the entries whose predicted label is not their own, most confident first."""
        return self._labeller.mislabels(where, limit)

    def evaluate(
        self, *, progress: OnProgress | None = None, **options: Any
    ) -> graindex.Evaluation:
        """Score retrieval and classification against the labels. The collection is not changed.

        Args:
            options: The fields of `Plan`, such as `by`, `classifier`, `protocol` and `groups`.
        """
        return graindex.search.evaluate(self._ranker, graindex.Plan(**options), progress)

    def tune(self, *, progress: OnProgress | None = None) -> graindex.TuneReport:
        """Fit the default search to the labels, and keep that if it helps on held-out images."""
        return graindex.search.tune(self._ranker, progress or silently)

    def untune(self) -> None:
        """Discard what `tune` fitted."""
        graindex.search.untune(self._ranker)

    @property
    def is_tuned(self) -> bool:
        """Whether the default search uses a fit made by `tune`."""
        return graindex.search.is_tuned(self._catalogue)

    def export(self, file: AnyPath, *, by: Names | None = None, where: Filter | None = None) -> int:
        """Save paths, labels, concepts and descriptors as NumPy, Parquet or CSV; count the rows."""
        descriptors = self._ranker.descriptors(descriptor_names(by))
        return graindex.search.export_descriptors(self._catalogue, descriptors, where, file)

    def example(
        self,
        image: Example,
        *,
        box: AnyBox | None = None,
        mask: ImageSource | None = None,
        name: str | None = None,
    ) -> graindex.Described:
        """Compute an image's descriptors once, to pass in its place to many later calls.

        Args:
            name: What error messages call the image.
        """
        return graindex.search.describe_example(self._catalogue, image, box, mask, name)

    def describe(
        self, image: Example, *, box: AnyBox | None = None, mask: ImageSource | None = None
    ) -> dict[str, Value]:
        """Return an image's value of each descriptor: an array, or one `Signature` per channel."""
        return dict(self.example(image, box=box, mask=mask).values)

    def picture(self, image: Example, *, box: AnyBox | None = None) -> graindex.Picture:
        """Return what descriptors see of an image: its box, the collection's region, or all."""
        return graindex.search.described_part(self._catalogue, image, box=box)[0]

    def entries(
        self, where: Filter | None = None, *, offset: int = 0, limit: int | None = None
    ) -> list[Entry]:
        """Return the searchable files in order of path. A PBR material's maps make one entry."""
        return self._catalogue.entries(where=where, offset=offset, limit=limit)

    def entry(self, path: AnyPath, page: int = 0, *, time: float | None = None) -> Entry | None:
        """Return the entry of a file, or None. Any map of a material gives the material's entry.

        Args:
            time: For a clip, the second whose shot is wanted. By default it is the first shot.
        """
        return self._catalogue.entry_at(path, page, time)

    def copies(self, image_id: int) -> list[Entry]:
        """Return the entries with this `Entry.image_id`, which are files of identical content."""
        return self._catalogue.entries(image_ids=[image_id])

    def refreshed(self, entries: Sequence[Entry]) -> list[Entry | None]:
        """Return each entry as it is now, with its present label; None if it has gone."""
        return self._catalogue.refreshed(entries)

    def folders(self) -> dict[Path, int]:
        """Return the number of entries directly in each folder, not counting its subfolders."""
        return self._catalogue.folder_counts()

    def roots(self) -> list[Root]:
        """Return the indexed folders, without the cost of a whole `info`."""
        return self._catalogue.roots()

    def label_counts(self) -> dict[str, int]:
        """Return the number of entries with each label, without the cost of a whole `info`."""
        return self._catalogue.label_counts()

    def qualities(self, entries: Sequence[Entry]) -> list[graindex.Qualities | None]:
        """Return each entry's coarseness, contrast and so on; None if it is no longer indexed."""
        return self._browser.qualities(entries)

    def sorted_by(
        self, quality: str, where: Filter | None = None, *, descending: bool = True
    ) -> graindex.Selection:
        """Return the images sorted by a field of `Qualities`, such as "seamlessness"."""
        return self._browser.sorted_by(quality, where, descending)

    def shuffled(self, where: Filter | None = None, *, seed: int = 0) -> graindex.Selection:
        """Return the images in a seeded random order, which stays the same as new ones join it."""
        return self._browser.shuffled(where, seed)

    def groups(
        self, count: int | None = None, where: Filter | None = None
    ) -> list[graindex.Selection]:
        """Cluster the images by appearance, without labels, and return the largest group first.

        With the `semantic` descriptor, each group's `name` says in words what sets it apart.

        Args:
            count: The most groups to make. By default it grows with the number of images.
        """
        return self._browser.groups(count, where)

    def similarity_map(
        self, cells: int = 288, where: Filter | None = None
    ) -> graindex.SimilarityMap:
        """Cluster the images into at most `cells` groups, on a grid where neighbours look alike."""
        return self._browser.similarity_map(cells, where)

    def duplicates(self, where: Filter | None = None) -> list[list[Entry]]:
        """Return the groups of files that show the same picture, each with its largest file first.

        Duplicates may differ in size and format, and by quarter turns and flips. None is deleted.
        """
        return self._browser.duplicates(where)

    def duplicates_of(self, entry: Entry) -> list[Entry]:
        """Return the other files that show the same picture as an entry, the largest first."""
        return self._browser.duplicates_of(entry)

    def count(self, where: Filter | None = None) -> int:
        """Return the number of entries that pass a filter."""
        return self._catalogue.count(where)

    def thumbnails(self, entries: Sequence[Entry]) -> list[bytes]:
        """Return each entry's stored WebP thumbnail, or empty bytes if it is no longer indexed.

        The image files are not read, so they may be offline.
        """
        stored = self._catalogue.thumbnails(entry.image_id for entry in entries)
        return [stored.get(entry.image_id, b"") for entry in entries]

    def set_label(self, paths: AnyPath | Iterable[AnyPath], label: str | None) -> str | None:
        """Label indexed files, overriding any label from a CSV file or a folder. None undoes it.

        Returns the label as stored. If other files have it in another case, that spelling is used.
        """
        return explicit.set_labels(self._catalogue, paths, label)

    def relabel(
        self, changes: Mapping[Entry, str | None], *, if_unchanged: bool = True
    ) -> list[editing.LabelEdit]:
        """Give each entry its label as `set_label` would, and return the edits that were made.

        An entry that is no longer indexed is passed over.

        Args:
            if_unchanged: Also pass over an entry whose label has changed since it was read.
        """
        return editing.relabel(self._catalogue, changes, if_unchanged=if_unchanged)

    def undo(self, edits: Iterable[editing.LabelEdit]) -> int:
        """Take back the edits of a `relabel` or an import, and return how many were taken back.

        A label that has been changed again since is left alone.
        """
        return editing.undo_edits(self._catalogue, edits)

    def confirm_labels(self, entries: Iterable[Entry], *, confirmed: bool = True) -> None:
        """Mark the entries' labels as right, so that `likely_mislabels` no longer lists them."""
        editing.confirm_labels(self._catalogue, entries, confirmed=confirmed)

    def orphaned_labels(self) -> list[graindex.OrphanedLabel]:
        """Return the edited and imported labels whose pictures are no longer indexed."""
        return carrying.orphaned_labels(self._catalogue)

    def import_labels(self, csv: AnyPath) -> sheets.LabelReport:
        """Label files from a CSV file with the columns `path` and `label`, overriding folders."""
        return sheets.import_labels(self._catalogue, csv)

    def export_labels(self, csv: AnyPath) -> int:
        """Save each file's path, label, item and fields as a CSV file, and count the files."""
        return sheets.export_labels(self._catalogue, csv)

    def import_fields(
        self,
        sheet: AnyPath,
        *,
        item: str | None = None,
        label: str | None = None,
        images: str | Sequence[str] = (),
        decimal: str | None = None,
    ) -> graindex.FieldReport:
        """Give files the values of the rows that name them in a CSV file of any columns.

        A sheet that was imported before is replaced: only what differs changes, and rows and
        columns that have left it lose their values. Another sheet adds to it.

        Args:
            item: The column that names a product or specimen, whose images make one result.
            label: A column whose values become the files' labels.
            images: The columns that name the images. By default they are found by their content.
            decimal: "." or ",", for a sheet whose numbers leave the decimal mark in doubt.
        """
        from graindex.indexer.catalogue.fields.importing import import_fields

        return import_fields(
            self._catalogue, sheet, item=item, label=label, images=images, decimal=decimal
        )

    def fields(self) -> dict[str, graindex.Field]:
        """Return the imported fields by name, each with its kind, values and range."""
        return self._catalogue.fields()

    def sheets(self) -> list[graindex.FieldSheet]:
        """Return the sheets that the fields came from, oldest first."""
        return self._catalogue.sheets()

    def clear_fields(self, sheet: AnyPath | None = None) -> int:
        """Remove the fields, items and labels of one sheet or all; return the number of files."""
        from graindex.indexer.catalogue.fields.importing import clear_fields

        return clear_fields(self._catalogue, sheet)

    def forget(self, root: AnyPath) -> int:
        """Drop a folder that was given to `index`, and return the number of files dropped.

        The files themselves are not touched.
        """
        return graindex.search.forget_folder(self._catalogue, self._compact, root)

    def info(self) -> graindex.Info:
        """Return the collection's size, folders, labels, descriptors and skipped files."""
        return info.Info.of(self._catalogue)

    def _compact(self) -> None:
        self._ranker.cache.compact()


def _find_outline(model: bytes, label: int, picture: graindex.Picture) -> Outline | None:
    """`analysis.region_outline` for the indexer, imported only once it is called."""
    return graindex.analysis.region_outline(model, label, picture)
