"""SciPy's linkage matrix: making it from edges, checking it, cutting it, and laying it out.

A tree of n rows has 2n - 1 nodes. Nodes 0 to n - 1 are the rows, and merge i makes node n + i.
"""

import math
from typing import NamedTuple

import numpy as np

from gputax.backend import as_host, run_loop
from gputax.checks import check_clusters, check_number
from gputax.data import ArrayLike, as_array, by_first_appearance


class LeafLayout(NamedTuple):
    """The leaves as a dendrogram shows them. Two of them first meet at the latest joint between them."""

    order: np.ndarray  # (n,): the rows from left to right
    joints: np.ndarray  # (n,): the merge that joins the leaf at each place to the one before it
    sizes: np.ndarray  # (n - 1,): the number of rows under each merge


def from_edges(edges: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The linkage matrix in which each edge, in turn, merges the clusters of its two rows."""
    n = len(edges) + 1
    children = np.empty((n - 1, 2), np.int64)
    sizes = np.zeros(2 * n - 1, np.int64)
    sizes[:n] = 1
    run_loop(_union_edges, edges, np.arange(2 * n - 1), children, sizes)
    left, right = children.T
    Z = np.column_stack([np.minimum(left, right), np.maximum(left, right), heights, sizes[n:]])
    return Z.astype(float, copy=False)


def _union_edges(edges: np.ndarray, parents: np.ndarray, children: np.ndarray, sizes: np.ndarray) -> None:
    """Union-find with path halving, in which a set's root is its node in the tree."""
    n = len(edges) + 1
    for merge in range(n - 1):
        for side in range(2):
            node = edges[merge, side]
            while parents[node] != node:
                parents[node] = parents[parents[node]]
                node = parents[node]
            children[merge, side] = node
            sizes[n + merge] += sizes[node]
            parents[node] = n + merge


def check_tree(Z: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The (n - 1, 2) children and the n - 1 heights of a user's linkage matrix, which must be a tree."""
    matrix = as_host(as_array(Z, "Z")).astype(float)
    if matrix.ndim != 2 or matrix.shape[1] != 4 or not len(matrix):
        raise ValueError(
            f"Z must be a linkage matrix, n - 1 rows of 4 numbers, but its shape is {matrix.shape}."
        )
    if not (np.isfinite(matrix).all() and matrix.min() >= 0):
        raise ValueError("Z holds a negative number, NaN or infinity.")
    children = matrix[:, :2]
    if not _is_tree(children):
        raise ValueError(
            "Z is not a tree: each row must merge two earlier clusters that no other row merges."
        )
    return children.astype(np.intp), matrix[:, 2]


def _is_tree(children: np.ndarray) -> bool:
    """Whether the children are whole numbers, are made before their parents, and have one parent each."""
    n = len(children) + 1
    parents = np.arange(n, 2 * n - 1)
    if (children >= parents[:, None]).any() or (children % 1).any():
        return False
    return bool(np.bincount(children.astype(int).ravel()).max() <= 1)


def find_roots(parents: np.ndarray) -> np.ndarray:
    """Each node's root, which is its own parent. By pointer jumping: every round doubles the stride."""
    while True:
        grandparents = parents.take(parents)
        if (grandparents == parents).all():
            return parents
        parents = grandparents


def cut(Z: ArrayLike, n_clusters: int | None = None, height: float | None = None) -> np.ndarray:
    """Cut a tree into flat clusters, by their number or at a height.

    Give exactly one of `n_clusters` and `height`.

    Parameters
    ----------
    Z : array-like of shape (n_samples - 1, 4)
        A linkage matrix, from `linkage`, `diana` or SciPy.
    n_clusters : int, optional
        Undo the last `n_clusters - 1` merges. This gives exactly so many clusters, even where heights tie or
        a later merge is lower than an earlier one.
    height : float, optional
        Keep the largest clusters in which no merge is higher than this, as SciPy's `fcluster` does with
        ``criterion="distance"``.

    Returns
    -------
    ndarray of shape (n_samples,), int32
        The cluster of each row. Clusters are numbered from 0, in the order of their first rows.

    Examples
    --------
    >>> from gputax import hierarchy
    >>> Z = hierarchy.linkage([[0], [1], [5], [7]], "single")
    >>> hierarchy.cut(Z, n_clusters=2).tolist()
    [0, 0, 1, 1]
    >>> hierarchy.cut(Z, height=1.5).tolist()
    [0, 0, 1, 2]
    """
    children, heights = check_tree(Z)
    n = len(heights) + 1
    if (n_clusters is None) == (height is None):
        raise ValueError("Give either n_clusters or height.")
    if height is None:
        kept_merges = np.arange(n - check_clusters("n_clusters", n_clusters, n))
    else:
        limit = math.inf if height == math.inf else check_number("height", height, -math.inf)
        node_heights = np.concatenate([np.zeros(n), heights])
        run_loop(_raise_to_subtree_maximum, children, node_heights)
        kept_merges = np.flatnonzero(node_heights[n:] <= limit)
    parents = np.arange(2 * n - 1)
    parents[children[kept_merges]] = n + kept_merges[:, None]
    return by_first_appearance(find_roots(parents)[:n])


def _raise_to_subtree_maximum(children: np.ndarray, node_heights: np.ndarray) -> None:
    """Under centroid and median linkage, a merge may be lower than one inside it."""
    n = len(children) + 1
    for merge in range(n - 1):
        left = children[merge, 0]
        right = children[merge, 1]
        node_heights[n + merge] = max(node_heights[n + merge], node_heights[left], node_heights[right])


def leaf_layout(children: np.ndarray) -> LeafLayout:
    """The layout in which each merge has its first child on the left."""
    n = len(children) + 1
    sizes = np.ones(2 * n - 1, np.intp)
    starts = np.zeros(2 * n - 1, np.intp)
    joints = np.zeros(n, np.intp)
    run_loop(_place_nodes, children, sizes, starts, joints)
    return LeafLayout(np.argsort(starts[:n]), joints, sizes[n:])


def _place_nodes(children: np.ndarray, sizes: np.ndarray, starts: np.ndarray, joints: np.ndarray) -> None:
    """Count each node's leaves from the bottom up, and then find its leftmost place from the top down."""
    n = len(children) + 1
    for merge in range(n - 1):
        sizes[n + merge] = sizes[children[merge, 0]] + sizes[children[merge, 1]]
    for merge in range(n - 2, -1, -1):
        left = children[merge, 0]
        right = children[merge, 1]
        starts[left] = starts[n + merge]
        starts[right] = starts[n + merge] + sizes[left]
        joints[starts[right]] = merge
