"""HDBSCAN's condensed tree, and the choice of flat clusters from it.

The method is that of Campello, Moulavi and Sander (2013), with the rules and options that scikit-learn
documents. Going down the tree, a split counts only if both sides have `min_cluster_size` rows. Otherwise the
cluster lives on, and the rows of a small side leave it. The density at a height is lambda = 1 / height.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import run_loop
from gputax.data import NOISE
from gputax.hierarchy.trees import find_roots

_ROOT = 0
_STAYS = -1  # the exit of a node that still is a cluster
_STEP_COST = 4  # of the loops here, in steps of a simple one


class Selection(NamedTuple):
    method: str  # "eom" or "leaf"
    epsilon: float
    allows_root: bool
    max_size: int


class FlatClusters(NamedTuple):
    clusters: np.ndarray  # (n,): each row's cluster in the condensed tree, or NOISE
    probabilities: np.ndarray  # (n,)
    reaches: np.ndarray  # (n_clusters,): the greatest height at which a row belongs to each


class CondensedTree:
    """Cluster 0 is the root, and a parent comes before its children."""

    def __init__(self, Z: np.ndarray, min_cluster_size: int) -> None:
        n = len(Z) + 1
        heights = Z[:, 2]
        is_large = np.concatenate([np.zeros(n, bool), Z[:, 3] >= min_cluster_size])  # by node
        children = Z[:, :2].astype(np.intp)
        splits = np.flatnonzero(is_large[children[:, 0]] & is_large[children[:, 1]])[::-1]
        nodes = children[splits].ravel()  # at which clusters 1, 2, ... are born

        clusters = np.zeros(2 * n - 1, np.int32)  # by node: the last cluster that it is part of
        clusters[nodes] = np.arange(1, len(nodes) + 1)
        exits = np.full(2 * n - 1, _STAYS, np.int32)  # by node: the merge at which it leaves that
        run_loop(_hand_down, children, is_large, clusters, exits, n_steps=_STEP_COST * n)

        self.parents = np.append(_ROOT, np.repeat(clusters[n + splits], 2))  # (n_clusters,)
        self.births = np.append(np.inf, np.repeat(heights[splits], 2))  # heights
        self.sizes = np.append(0, Z[nodes - n, 3])
        self.sizes[_ROOT] = self.sizes[1:3].sum()  # as a cluster, it keeps only the rows that stay to its end
        self.row_clusters = clusters[:n].astype(np.intp)
        self.row_exits = heights[exits[:n]]  # the height under which each row is noise
        self.deaths = np.full(len(self.parents), np.inf)  # the height at which each splits or vanishes
        np.minimum.at(self.deaths, self.row_clusters, self.row_exits)
        self.deaths[self.parents[1:]] = self.births[1:]

    def flat_clusters(self, selection: Selection) -> FlatClusters:
        if selection.method == "eom":
            is_selected = self._excess_of_mass(selection)
        else:
            is_selected = np.ones(len(self.parents), bool)
            is_selected[self.parents] = False
        if selection.epsilon:
            is_selected = self._without_low_splits(is_selected, selection)

        clusters = self._owners(is_selected)[self.row_clusters]
        reaches = self.births.copy()
        if is_selected[_ROOT]:  # it has no birth, and would leave no noise
            reaches[_ROOT] = selection.epsilon or self.deaths[_ROOT]
            clusters[self.row_exits > reaches[_ROOT]] = NOISE
        strengths = np.minimum(_height_ratio(self.deaths[clusters], self.row_exits), 1)
        return FlatClusters(clusters, np.where(clusters == NOISE, 0, strengths), reaches)

    def outlier_scores(self) -> np.ndarray:
        """GLOSH: 1 - the least height at which any part of a row's cluster lives / the row's own exit.

        Campello, Moulavi, Zimek and Sander (2015), as `glosh` of the R package dbscan documents it.
        """
        last_deaths = self.deaths.copy()
        run_loop(_lower_to_subtree_minimum, self.parents, last_deaths)
        return 1 - _height_ratio(last_deaths[self.row_clusters], self.row_exits)

    def _stabilities(self) -> np.ndarray:
        """For each cluster, the sum over its rows of lambda where the row leaves, less lambda at birth."""
        count = len(self.parents)
        _, exponent = np.frexp(self.row_exits.max())  # lambda gets a unit in which its sums do not overflow
        with np.errstate(divide="ignore", over="ignore"):
            at_birth = 1 / np.ldexp(self.births, -exponent)
            at_exit = 1 / np.ldexp(self.row_exits, -exponent)
        of_rows = at_exit - at_birth[self.row_clusters]
        of_children = (at_birth - at_birth[self.parents]) * self.sizes
        return np.bincount(self.row_clusters, of_rows, count) + np.bincount(self.parents, of_children, count)

    def _excess_of_mass(self, selection: Selection) -> np.ndarray:
        """The clusters, none inside another, whose stabilities have the greatest sum."""
        is_kept = self.sizes <= selection.max_size
        is_kept[_ROOT] &= selection.allows_root
        below = np.zeros(len(self.parents))
        run_loop(_keep_the_stable, self.parents, self._stabilities(), below, is_kept)
        return self._owners(is_kept) == np.arange(len(is_kept))

    def _without_low_splits(self, is_selected: np.ndarray, selection: Selection) -> np.ndarray:
        """A cluster that is born under epsilon gives way to its first ancestor that is born above it."""
        numbers = np.arange(len(self.parents))
        is_anchor = self.births > selection.epsilon
        if not selection.allows_root:
            is_anchor |= self.parents == _ROOT
        anchors = find_roots(np.where(is_anchor, numbers, self.parents))
        chosen = np.where(self.births < selection.epsilon, anchors, numbers)[is_selected]
        return np.isin(numbers, chosen)

    def _owners(self, is_selected: np.ndarray) -> np.ndarray:
        """For each cluster, the highest selected one among itself and its ancestors, or NOISE."""
        owners = np.where(is_selected, np.arange(len(is_selected)), NOISE)
        run_loop(_inherit_owners, self.parents, owners)
        return owners


def _height_ratio(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """lower / upper. Equal heights give 1, even if they are 0."""
    return np.divide(lower, upper, out=np.ones(len(upper)), where=(lower != upper) & (upper > 0))


def _hand_down(children: np.ndarray, is_large: np.ndarray, clusters: np.ndarray, exits: np.ndarray) -> None:
    """A node that starts no cluster is in its parent's. It leaves with its parent, or else if it is small."""
    n = len(children) + 1
    for merge in range(n - 2, -1, -1):
        for side in range(2):
            child = children[merge, side]
            if clusters[child] == _ROOT:
                clusters[child] = clusters[n + merge]
            if not is_large[child]:
                exits[child] = merge if exits[n + merge] == _STAYS else exits[n + merge]


def _keep_the_stable(
    parents: np.ndarray, stabilities: np.ndarray, below: np.ndarray, is_kept: np.ndarray
) -> None:
    """From the leaves up, a cluster is dropped if the best choice among its descendants is more stable."""
    for cluster in range(len(parents) - 1, -1, -1):
        if below[cluster] > stabilities[cluster]:
            is_kept[cluster] = False
        below[parents[cluster]] += stabilities[cluster] if is_kept[cluster] else below[cluster]


def _inherit_owners(parents: np.ndarray, owners: np.ndarray) -> None:
    for cluster in range(1, len(parents)):
        if owners[parents[cluster]] != NOISE:
            owners[cluster] = owners[parents[cluster]]


def _lower_to_subtree_minimum(parents: np.ndarray, heights: np.ndarray) -> None:
    for cluster in range(len(parents) - 1, 0, -1):
        heights[parents[cluster]] = min(heights[parents[cluster]], heights[cluster])
