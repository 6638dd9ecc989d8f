"""Index a collection, with the two steps that need layers above the indexer.

A region needs the models of this package, and a tuning needs the ranking. Both are imported only
when they are used, since they would take longer than a run that finds nothing new.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import graindex.analysis
import graindex.search
from graindex.core.errors import QueryError
from graindex.core.files import AnyPath
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.region import IndexedRegion
from graindex.indexer.pipeline.run import IndexReport


def index_collection(
    catalogue: Catalogue,
    compact: Callable[[], None],
    folders: AnyPath | Iterable[AnyPath],
    *,
    model: object,
    region: int | str | Literal[False] | None,
    **options: Any,
) -> IndexReport:
    """Choose the region, run `update_collection` with `options`, and note a lapsed tuning."""
    chosen: IndexedRegion | Literal[False] | None = None
    if region is False:
        if model is not None:
            raise QueryError("choose either a model or no region")
        chosen = False
    elif model is not None or region is not None:
        chosen = graindex.analysis.choose_region(model, region, catalogue.region())
    before = catalogue.revision()
    report = graindex.search.update_collection(
        catalogue, compact, folders, region=chosen, **options
    )
    has_lapsed = catalogue.revision() != before and graindex.search.has_lapsed(catalogue)
    return replace(report, tuning_lapsed=has_lapsed)
