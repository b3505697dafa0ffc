"""Hierarchies and trees. A tree is SciPy's linkage matrix."""

from gputax.hierarchy.building import assign, cophenetic_correlation, diana, linkage, minimum_spanning_tree
from gputax.hierarchy.newick import to_newick
from gputax.hierarchy.trees import cophenetic, cut, partition_count

__all__ = [
    "assign",
    "cophenetic",
    "cophenetic_correlation",
    "cut",
    "diana",
    "linkage",
    "minimum_spanning_tree",
    "partition_count",
    "to_newick",
]
