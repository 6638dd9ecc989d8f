"""Which of a search's controls can do nothing for its examples and descriptors, and why."""

from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import Names, descriptor_names
from graindex.search.ranking.examples import Examples, as_list, described
from graindex.search.ranking.ranker import Ranker, is_exhaustive


def idle_controls(
    ranker: Ranker, like: Examples, by: Names | None, metric: Metric | None
) -> dict[str, str]:
    """A sentence for each of "colour", "direction" and "size" that does not apply."""
    names = descriptor_names(by)
    used, idle = ranker.descriptors(names, metric), {}
    if len(names) == 1 and is_exhaustive(used[0], metric or used[0].form.metrics[0]):
        reason = "This descriptor and metric give one distance, which cannot be adjusted."
        return dict.fromkeys(["colour", "direction", "size"], reason)

    held = {facet.aspect for one in ranker.descriptors() for facet in one.facets}
    for aspect in sorted({"direction", "size"} - held):
        idle[aspect] = f"None of this collection's descriptors tells the grain's {aspect}."
    facets = [(one.name, facet) for one in used for facet in one.facets]
    if not {"pattern", "colour"} <= {facet.aspect for _, facet in facets}:
        idle["colour"] = "The descriptors in use do not tell both pattern and colour."
    elif not any(
        example.is_plain or facet.applies_to is None or facet.applies_to(example.values[name])
        for example in (described(ranker.catalogue, one, used) for one in as_list(like))
        for name, facet in facets
        if facet.aspect == "colour" and name in example.values
    ):
        idle["colour"] = "The image is grey, so only its pattern is matched."
    return idle
