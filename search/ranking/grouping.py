"""The last stage of a search: ranked images become results, each shown by its best image.

One result is an item, or else a file with all its pages, or a material with all its maps.
`Catalogue.members` numbers these groups.
"""

import numpy as np

from graindex.core.arrays import Integers


def best_of_groups(
    ranked: Integers, image_ids: Integers, groups: Integers
) -> tuple[Integers, Integers]:
    """The best-ranked member of each group, best first.

    More ranked images only add results at the end, so the best k are the start of the best k + 1.

    Args:
        ranked: image ids, best first.
        image_ids: (members,), each member's image, in ascending order. Among the members of one
            image, the earlier leads.
        groups: (members,), each member's group.

    Returns:
        For each result, its place in `ranked` and its position among the members.
    """
    starts, stops = image_ids.searchsorted(ranked), image_ids.searchsorted(ranked, "right")
    counts = stops - starts
    places = np.repeat(np.arange(len(ranked)), counts)
    members = np.arange(len(places)) + (stops - counts.cumsum())[places]
    firsts = np.sort(np.unique(groups[members], return_index=True)[1])
    return places[firsts], members[firsts]
