"""From seeds to the clusters that become proposals."""

from ...utils.parts import Part
from .aggregation import Aggregation, VoteAbstraction, VotePooling
from .consensus import Consensus, Prior
from .sampling import Clusters, ClusterSampling, sample_clusters
from .seeds import SeedClassifier, SeedTargets, seed_targets
from .voting import Votes, Voting, vote_errors

AGGREGATIONS: dict[str, type[Aggregation]] = {
    "set_abstraction": VoteAbstraction,
    "pooling": VotePooling,
}
AGGREGATION = Part("aggregation", AGGREGATIONS, Aggregation).choose("set_abstraction")

__all__ = [
    "AGGREGATION",
    "Aggregation",
    "ClusterSampling",
    "Clusters",
    "Consensus",
    "Prior",
    "SeedClassifier",
    "SeedTargets",
    "Votes",
    "Voting",
    "sample_clusters",
    "seed_targets",
    "vote_errors",
]
