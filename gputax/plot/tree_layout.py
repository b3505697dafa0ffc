"""Places for the nodes of a tree, found without recursion."""

import warnings

import numpy as np
from scipy.sparse import coo_array, csgraph

from gputax.projection.sammon import SammonMapping

_RELAXED = 400  # nodes, up to which the drawing is spread out


def _graph(edges: np.ndarray, lengths: np.ndarray) -> coo_array:
    return coo_array((lengths, tuple(edges.T.astype(np.int32))), (len(edges) + 1,) * 2).tocsr()


def depth_first(edges: np.ndarray, lengths: np.ndarray, root: int) -> tuple[list[int], list[int]]:
    """The nodes in order, with the shortest edge followed first, and each one's parent."""
    neighbours: list[list[int]] = [[] for _ in range(len(edges) + 1)]
    for one, other in edges[np.argsort(-lengths, kind="stable")].tolist():
        neighbours[one].append(other)
        neighbours[other].append(one)
    order, parents, waiting = [], [-1] * len(neighbours), [root]
    while waiting:
        order.append(node := waiting.pop())
        for child in neighbours[node]:
            if child != parents[node]:
                parents[child] = node
                waiting.append(child)
    return order, parents


def _counts(order: list[int], parents: list[int]) -> list[int]:
    counts = [1] * len(order)
    for node in order[:0:-1]:
        counts[parents[node]] += counts[node]
    return counts


def spread_out(edges: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """From the middle, each branch gets a wedge by its size. A small tree then moves to fit its paths."""
    n = len(edges) + 1
    lengths = np.maximum(lengths / (lengths.mean() or 1), 0.15)
    counts = _counts(*depth_first(edges, lengths, 0))
    root = min((count, node) for node, count in enumerate(counts) if 2 * count > n)[1]
    order, parents = depth_first(edges, lengths, root)
    counts, reach = _counts(order, parents), np.empty(n)
    reach[np.where(np.take(parents, edges[:, 0]) == edges[:, 1], *edges.T)] = lengths
    places = [0j] * n
    for rank, node in enumerate(order[1:]):
        places[node] = places[parents[node]] + reach[node] * np.exp(
            2j * np.pi * (rank + counts[node] / 2) / n
        )
    points = np.column_stack([np.real(places), np.imag(places)])
    return (
        mapped(csgraph.shortest_path(_graph(edges, lengths), directed=False), points)
        if n <= _RELAXED
        else points
    )


def mapped(distances: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """Points in the plane at about these distances, widest from left to right."""
    if len(distances) < 2 or not distances.any():
        return np.zeros((len(distances), 2))
    init = "pca" if start is None else start
    sammon = SammonMapping(
        metric="precomputed", exponent=-1 if start is None else -2, init=init, max_iter=200, backend="numpy"
    )
    with warnings.catch_warnings(action="ignore"):  # a picture need not converge
        points = sammon.fit_transform(distances)
    points -= points.mean(axis=0)
    return points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
