"""The constants of the ranking. `python -m benchmarks DATASETS ablation.stages` tests each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, kw_only=True)
class RankingSettings:
    """Every constant of a ranking, in the order of its stages.

    Attributes:
        colour: the palette's share of the distance, unless a query says otherwise.
        control_weight: that of direction or size when asked for, against 1 for all the rest.
        concept_weight: that of the concept facets, against 1 for the pattern.
        context_gain: multiplies the weight of a facet that has seen a box's surroundings.
        repulsion: the weight of the unwanted examples, against 1 for the wanted ones.
        tuned: whether a collection's tuning applies.
        facet_weights: by name, in place of those that descriptors declare.
        shortlist: how many images FAISS returns for the later stages.
        effort: multiplies the share of a large index that FAISS reads.
        look_alikes: how many more it returns when concepts are left out of the query. They count
            only where more images share the query's concepts than the shortlist holds.
        broad_boost: multiplies the broad facets' weights in that search, since after sharpening
            they decide among all but close matches. It must be above 0.
        sharpening: how many times the fine facets' similarity is squared; 0 switches it off.
        unsharpened_share: the share of that similarity which is kept linear, to break ties.
        concept_fading: the power of the sharpened distance that multiplies the concepts' part.
        farthest_concept: caps the concept distance between two results, as one may have none yet.
        tiles: how many tiles FAISS returns; 0 switches tiles off.
        tile_penalty: multiplies a tile's distance, since the best of 25 is nearer by chance alone.
        exact: how many of the first images are reordered by exact distances.
        exact_on_request: the same when a query names its metric.
        smoothing: the share of an image's concepts, or of its fit to a text, that is taken from
            the images that look like it.
        neighbours: of each node in the diffusion's graph; 0 switches diffusion off.
        edge_sharpness: how fast an edge's weight falls with its length.
        alpha: the share of its score that a node passes on at each step of the diffusion.
        least_factor: the smallest factor by which diffusion multiplies a distance. Nearer to 0,
            the order within a tight cluster would hang on which far images the shortlist holds.
        colour_power: times the palette's share, the power of the colour distance in that factor.
        shared_nodes: the most images in a graph that several queries share.
        copy_distance: an image this near is the query itself, but for rounding.
        keep_nearest: whether the nearest image stays first after diffusion.
        unwanted_copy_distance: a large image this near to an unwanted example of the same size is
            its copy, decoded in another way.
        near_copy_ratio: an image is demoted in full if its distance from an unwanted example is at
            most this share of that from the nearest wanted one.
        undemoted_ratio: from this share up it is not demoted. In between, demotion is linear.
        text_colour: the palette's share of the distance by which a text's results are smoothed. It
            is high because a text often names a colour.
        close_log_odds: a text's log odds for an image that scores one half.
        text_share: the text's share of the score, beside examples.
        least_fit: the fit, from 0 to 1, of the images that match a text no better than the median.
    """

    colour: float = 0.05
    control_weight: float = 0.5
    concept_weight: float = 4.0
    context_gain: float = 5.0
    repulsion: float = 0.4
    tuned: bool = True
    facet_weights: Mapping[str, float] = field(default_factory=dict)

    shortlist: int = 400
    effort: float = 1.0
    look_alikes: int = 100
    broad_boost: float = 3.0
    sharpening: int = 2
    unsharpened_share: float = 0.05
    concept_fading: int = 8
    farthest_concept: float = 0.6

    tiles: int = 256
    tile_penalty: float = 1.4

    exact: int = 10
    exact_on_request: int = 50

    smoothing: float = 0.6
    neighbours: int = 17
    edge_sharpness: float = 10.0
    alpha: float = 0.99
    least_factor: float = 0.002
    colour_power: float = 2.0
    shared_nodes: int = 550
    copy_distance: float = 1e-4
    keep_nearest: bool = True

    unwanted_copy_distance: float = 0.003
    near_copy_ratio: float = 0.5
    undemoted_ratio: float = 0.9

    text_colour: float = 0.3
    close_log_odds: float = -3.0
    text_share: float = 0.4
    least_fit: float = 0.05

    def for_box_in_context(self) -> "RankingSettings":
        """For a box in a photograph: more weight on concepts and colour, as slant alters grain."""
        return replace(
            self, concept_fading=self.concept_fading // 2, colour_power=3 * self.colour_power
        )

    def for_shared_graph(self) -> "RankingSettings":
        """For queries that share a diffusion graph: shorter lists, as the others add nodes too."""
        return replace(
            self,
            shortlist=self.shortlist * 2 // 5,
            look_alikes=self.look_alikes // 2,
            tiles=self.tiles // 2,
            effort=self.effort / 4,
        )

    def for_named_descriptors(self) -> "RankingSettings":
        """For a search with `by`: whole images only, by the declared weights."""
        return replace(self, tiles=0, tuned=False)

    def for_named_metric(self) -> "RankingSettings":
        """For a search with `metric`: the same, and the plain weighted sum with no diffusion."""
        return replace(
            self.for_named_descriptors(),
            broad_boost=1,
            sharpening=0,
            exact=self.exact_on_request,
            smoothing=0,
            neighbours=0,
        )


DEFAULT_SETTINGS = RankingSettings()
DEFAULT_COLOUR = DEFAULT_SETTINGS.colour
