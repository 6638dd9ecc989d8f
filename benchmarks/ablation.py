"""What each stage, special case and facet of the default ranking earns, by switching it off."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from benchmarks.harness import Bench, table
from benchmarks.retrieval_sets import RetrievalSet, real_sets, synthetic_sets
from graindex.core.threads import in_threads
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.query import Query
from graindex.search.ranking.settings import RankingSettings
from graindex.search.ranking.stages import fused_ranking

STAGES: dict[str, Mapping[str, object]] = {
    "the broad facet's boost in the shortlist": {"broad_boost": 1},
    "the look-alikes in the shortlist": {"look_alikes": 0},
    "sharpening": {"sharpening": 0},
    "its linear share": {"unsharpened_share": 0},
    "the fading of concepts": {"concept_fading": 0},
    "their gain for a box": {"context_gain": 1},
    "their smoothing for a box": {"smoothing": 0},
    "tiles": {"tiles": 0},
    "their penalty": {"tile_penalty": 1},
    "exact distances": {"exact": 0},
    "diffusion": {"neighbours": 0},
    "its least factor": {"least_factor": 0},
    "its preference for the query's colour": {"colour_power": 0},
    "keeping the nearest image first": {"keep_nearest": False},
}
"""What is switched off, and the settings that do it."""

MOST_QUERIES = 60


def stages(bench: Bench) -> str:
    """The default score on each set, and its change without each thing."""
    sets = [*real_sets(bench), *synthetic_sets(bench)]
    columns = [_changes(one) for one in sets]
    rows = [
        [title, *(f"{column[title]:{'+' if place else ''}.1f}" for column in columns)]
        for place, title in enumerate(columns[0])
    ]
    return table(("%", *(one.title for one in sets)), rows)


def _changes(protocol: RetrievalSet) -> dict[str, float]:
    catalogue = Catalogue(protocol.library.folder)
    descriptors = held_descriptors(catalogue)
    index = SearchIndex.build(catalogue, descriptors)
    step = -(-len(protocol.questions) // MOST_QUERIES)
    asked = list(zip(protocol.questions, protocol.examples, strict=True))[::step]

    def mean_score(index: SearchIndex, **changes: object) -> float:
        settings, k = RankingSettings(**changes), protocol.depth or len(protocol.entries)

        def score(pair: tuple) -> float:
            found = fused_ranking(index, Query(like=[pair[1]]), k, settings, catalogue)
            return protocol.score(pair[0], protocol.places(found.image_ids.tolist()))

        return float(np.mean(in_threads(score, asked)))

    unprojected = SearchIndex.build(catalogue, list(map(_without_nuisance, descriptors)))
    without = {"the nuisance projections": mean_score(unprojected)}
    without |= {title: mean_score(index, **changes) for title, changes in STAGES.items()}
    for descriptor in default_descriptors():
        for facet in descriptor.facets:
            if facet.aspect in (
                "pattern",
                "colour",
                "concept",
            ):  # The others count only on request.
                title = f"the facet {facet.name} of `{descriptor.name}`"
                without[title] = mean_score(index, facet_weights={facet.name: 0})
    default = mean_score(index)
    changes = {
        f"Without {title}": round(score - default, 1) + 0.0 for title, score in without.items()
    }
    return {"**Default**": default, **changes}


def _without_nuisance(descriptor: Descriptor) -> Descriptor:
    facets = [
        replace(facet, nuisance=facet.nuisance and replace(facet.nuisance, strength=0))
        for facet in descriptor.facets
    ]
    return replace(descriptor, facets=facets)
