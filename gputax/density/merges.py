"""The linkage matrix of a spanning tree in which many edges are equally long.

Under mutual reachability, all edges at a sparse row have that row's core distance. Equal edges merge several
clusters at once, which a linkage matrix must spell out in pairs. In an arbitrary order, small clusters could
first merge among themselves, and pass for a large one that exists at no height. So here each small one
joins the nearest large one on the way to the largest of all, and only then do the large ones merge.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import run_loop

_STEP_COST = 8  # of `_merge_runs`, in steps of a simple loop


class _Scratch(NamedTuple):
    """All by node. Within a run of equal edges, the clusters that it joins form a forest."""

    parents: np.ndarray  # a union-find forest, in which a set's root is its node in the tree
    leaders: np.ndarray  # another, in which the root is the largest cluster of its tree in the run's forest
    degrees: np.ndarray  # in the run's forest
    links: np.ndarray  # the XOR of a cluster's neighbours there, so for a leaf its one neighbour


def linkage_matrix(edges: np.ndarray, lengths: np.ndarray, min_cluster_size: int) -> np.ndarray:
    """The edges must be sorted by their lengths. A cluster of `min_cluster_size` rows is large."""
    n = len(edges) + 1
    children = edges.astype(np.int32)
    sizes = np.ones(2 * n - 1, np.int32)
    scratch = _Scratch(
        parents=np.arange(2 * n - 1, dtype=np.int32),
        leaders=np.arange(2 * n - 1, dtype=np.int32),
        degrees=np.zeros(2 * n - 1, np.int32),
        links=np.zeros(2 * n - 1, np.int32),
    )
    run_stops = 1 + np.flatnonzero(np.append(lengths[1:] != lengths[:-1], True))
    peeled = np.empty(n - 1, np.int32)
    least_large = np.array([min(min_cluster_size, n)])
    run_loop(_merge_runs, run_stops, least_large, *scratch, peeled, children, sizes, n_steps=_STEP_COST * n)
    Z = np.empty((n - 1, 4))
    Z[:, :2] = children
    Z[:, 2] = lengths
    Z[:, 3] = sizes[n:]
    return Z


def _merge_runs(
    run_stops: np.ndarray,
    least_large: np.ndarray,  # (1,): a size
    parents: np.ndarray,
    leaders: np.ndarray,
    degrees: np.ndarray,
    links: np.ndarray,
    peeled: np.ndarray,  # (n - 1,), scratch: a run's clusters, outwards from their leaders
    children: np.ndarray,  # (n - 1, 2), in and out: at first the edges
    sizes: np.ndarray,  # (2 n - 1,), in and out: at first 1
) -> None:
    def find(forest: np.ndarray, node: int) -> int:
        while forest[node] != node:
            forest[node] = forest[forest[node]]  # path halving
            node = forest[node]
        return node

    def unite(merge: int, left: int, right: int) -> None:
        node = len(children) + 1 + merge
        children[merge, 0] = min(left, right)
        children[merge, 1] = max(left, right)
        sizes[node] = sizes[left] + sizes[right]
        parents[left] = parents[right] = node

    start = 0
    for stop in run_stops:
        if stop == start + 1:
            unite(start, find(parents, children[start, 0]), find(parents, children[start, 1]))
            start = stop
            continue

        # The run's forest, and the leader of each of its trees.
        for edge in range(start, stop):
            left = children[edge, 0] = find(parents, children[edge, 0])
            right = children[edge, 1] = find(parents, children[edge, 1])
            degrees[left] += 1
            degrees[right] += 1
            links[left] ^= right
            links[right] ^= left
            winner = find(leaders, left)
            loser = find(leaders, right)
            if sizes[winner] < sizes[loser]:
                winner, loser = loser, winner
            leaders[loser] = winner

        # Peel leaves off until only the leaders are left. The reverse order leads outwards from them.
        merge = stop
        for edge in range(start, stop):
            for side in range(2):
                leaf = children[edge, side]
                while degrees[leaf] == 1 and leaders[leaf] != leaf:
                    merge -= 1
                    peeled[merge] = leaf
                    inner = links[leaf]
                    degrees[leaf] = 0
                    degrees[inner] -= 1
                    links[inner] ^= leaf
                    leaf = inner

        # Links pass over small clusters, which merge first.
        for cluster in peeled[start:stop]:
            inner = links[cluster]
            if leaders[inner] != inner and sizes[inner] < least_large[0]:
                links[cluster] = links[inner]
        for are_large in (False, True):
            for cluster in peeled[start:stop]:
                if (sizes[cluster] >= least_large[0]) == are_large:
                    unite(merge, find(parents, links[cluster]), find(parents, cluster))
                    merge += 1
        start = stop
