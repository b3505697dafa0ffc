"""Cuts of a neighbour graph into k clusters, by k-means on the eigenvectors of its normalized Laplacian.

The eigenvalue 0 repeats once for each component of the graph, and a solver would return any mixture of those
vectors. So each component is solved alone, and the clusters go to the components with the lowest eigenvalues.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from gputax.backend import memory
from gputax.data import DistanceSource, by_first_appearance
from gputax.partition.graph import Links, NeighbourGraph, bridges, shortest_exits
from gputax.partition.kmeans import KMeans
from gputax.partition.laplacian import LaplacianModes, lowest_eigenpairs
from gputax.progress import Tick, silent

_TINY = 0.05  # of the mean size of a cluster; a smaller component is taken for outliers
_FEW = 5  # objects; so is one with fewer, if it is also under _SMALL
_SMALL = 0.25
_VOTES_FROM = 4  # neighbourhoods in a mean cluster; in smaller ones, most voters would be strangers
_MAX_DETACHMENTS = 8
_CLEAR_GAP = 2.0  # the ratio of two successive eigenvalues


class SpectralCut(NamedTuple):
    labels: np.ndarray  # (n,) int32, by first appearance
    embedding: np.ndarray  # (n, k), with rows of length 1
    converged: bool


class GraphSpectrum:
    """Cuts one graph for any k up to `max_clusters`. Eigenvectors are found when first needed, and kept.

    `source` must stay open, since it measures the gaps between components.
    """

    def __init__(
        self, source: DistanceSource, graph: NeighbourGraph, max_clusters: int, tick: Tick = silent
    ) -> None:
        self.source = source
        self.graph = graph
        self.max_clusters = max_clusters
        self.tick = tick
        _, components = connected_components(graph.weights, connection="strong")  # it needs no transpose
        components = by_first_appearance(components)
        sizes = np.bincount(components[graph.nodes])
        order = np.argsort(-sizes, kind="stable")
        self.components = np.argsort(order)[components]  # of each node; the largest is 0
        self.sizes = sizes[order]  # in objects
        self._eigenpairs: dict[int, LaplacianModes] = {}
        self._bridges: dict[int, Links] = {}

    def cut(self, k: int, rng: np.random.Generator) -> SpectralCut:
        """Exactly k clusters, or one for each node if there are fewer nodes.

        A clump of outliers that hangs by weak links takes an eigenvector for itself. It is then detached,
        which makes it a tiny component, and the rest is cut again.
        """
        spectrum = self
        for _ in range(_MAX_DETACHMENTS):
            result = spectrum._cut_once(k, rng)
            labels = result.labels[self.graph.ids]
            is_tiny = np.bincount(result.labels) < self._least_size(k)
            if not is_tiny.any():
                break
            detached = spectrum.graph.split_by(np.where(is_tiny[labels], labels, -1))
            if detached.weights.nnz == spectrum.graph.weights.nnz:
                break
            spectrum = GraphSpectrum(self.source, detached, k, self.tick)
        return result

    def _least_size(self, k: int) -> float:
        mean_size = self.source.n / k
        return max(_TINY * mean_size, min(_FEW, _SMALL * mean_size))

    def _cut_once(self, k: int, rng: np.random.Generator) -> SpectralCut:
        m = len(self.components)
        k = min(k, m)
        memory.require(
            8 * k * (m + self.source.n), f"The embedding of {self.source.n:,} rows in {k:,} columns"
        )
        n_kept = self._count_large(k)
        labels = np.zeros(m, np.intp)
        embedding = np.zeros((m, k))
        if n_kept >= k:
            is_kept = self.components < n_kept
            labels[is_kept] = self._join(n_kept, k)[self.components[is_kept]]
            embedding[np.arange(m), labels] = is_kept
        else:
            shares = self._share_clusters(n_kept, k)
            n_kept = len(shares)
            for component, first in enumerate(np.cumsum(shares) - shares):
                nodes = np.flatnonzero(self.components == component)
                part_labels, points = self._split(component, nodes, shares[component], rng)
                labels[nodes] = first + part_labels
                embedding[nodes, first : first + shares[component]] = points
        hosts = self._hosts(n_kept)[self.graph.nodes]
        converged = all(pairs.converged for pairs in self._eigenpairs.values())
        return SpectralCut(by_first_appearance(labels[hosts]), embedding[hosts], converged)

    def _count_large(self, k: int) -> int:
        """How many components are not outliers. They have at least k nodes."""
        is_large = self.sizes >= self._least_size(k)
        if 2 * self.sizes[is_large].sum() < self.source.n:  # outliers are a minority
            return len(self.sizes)
        needed = 1 + np.searchsorted(np.cumsum(np.bincount(self.components)), k)
        return int(max(is_large.sum(), needed))

    def _solve(self, component: int, count: int) -> LaplacianModes:
        """At least `count` eigenpairs, or all that the component has."""
        nodes = np.flatnonzero(self.components == component)
        count = min(count, len(nodes))
        if component not in self._eigenpairs or len(self._eigenpairs[component].values) < count:
            weights = self._weights_among(nodes)
            self._eigenpairs[component] = lowest_eigenpairs(
                weights, self.graph.volumes[nodes], count, self.tick
            )
        return self._eigenpairs[component]

    def _share_clusters(self, n_large: int, k: int) -> np.ndarray:
        """How many of the k clusters each component gets, up to the last that gets any."""
        n_tiny = int((self.sizes[n_large:] > self.graph.n_neighbors).sum())  # fewer are never a cluster
        count = max(k, self.max_clusters) - n_large + 1 + (n_tiny > 0)
        spectra = [self._solve(component, count).values for component in range(n_large)]
        owners = np.repeat(np.arange(n_large), [len(values) for values in spectra])
        values = np.concatenate(spectra)
        order = np.argsort(values, kind="stable")
        values = np.append(values[order], np.inf)

        # A gap after j eigenvalues means j natural groups. Tiny components get only what those leave over.
        choices = range(k, max(n_large, k - n_tiny) - 1, -1)
        taken = next((j for j in choices if values[j] > _CLEAR_GAP * values[j - 1]), k)
        return np.append(np.bincount(owners[order[:taken]]), np.ones(k - taken, np.intp))

    def _split(
        self, component: int, nodes: np.ndarray, k: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the embedding of one component's nodes."""
        if k == 1:
            return np.zeros(len(nodes), np.intp), np.ones((len(nodes), 1))
        points = self._solve(component, k).vectors[:, :k]
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
        counts = np.bincount(self.graph.nodes)[nodes]
        model = KMeans(k, random_state=rng, backend="numpy").fit(points, sample_weight=counts)
        if len(nodes) < _VOTES_FROM * k * self.graph.n_neighbors:
            return model.labels_, points
        return _by_vote(self._weights_among(nodes), model.labels_, k), points

    def _weights_among(self, nodes: np.ndarray) -> sparse.csr_array:
        weights = self.graph.weights
        return weights if len(nodes) == weights.shape[0] else weights[nodes][:, nodes]

    def _join(self, n_large: int, k: int) -> np.ndarray:
        """The cluster of each large component: single linkage, in which a tiny side is cut off last."""
        if k in (1, n_large):
            return np.arange(n_large) % k
        if n_large not in self._bridges:
            is_large = self.components < n_large
            self._bridges[n_large] = bridges(self.source, self.graph.ids[is_large], self.components[is_large])
        links = self._bridges[n_large]
        starts = self.components[self.graph.nodes[links.starts]]
        ends = self.components[self.graph.nodes[links.ends]]
        groups = DisjointSet(range(n_large))
        sizes = self.sizes.copy()
        smaller_sides = []
        for start, end in zip(starts, ends, strict=True):
            sides = sizes[[groups[start], groups[end]]]
            groups.merge(start, end)
            sizes[groups[start]] = sides.sum()
            smaller_sides.append(sides.min())
        kept = np.argsort(np.array(smaller_sides) >= self._least_size(k), kind="stable")[: n_large - k]
        forest = sparse.coo_array((np.ones(len(kept)), (starts[kept], ends[kept])), shape=(n_large, n_large))
        return connected_components(forest, directed=False)[1]

    def _hosts(self, n_kept: int) -> np.ndarray:
        """The node whose label each node takes: itself, or the kept node that is nearest to its component."""
        hosts = np.arange(len(self.components))
        is_outlier = self.components >= n_kept
        if is_outlier.any():
            search = self.source.search(self.graph.ids)
            components = self.components[self.graph.nodes[search.ids]]
            search.regroup(slice(None), components >= n_kept)
            slots = np.flatnonzero(components >= n_kept)
            exits = shortest_exits(search, slots, components[slots])
            hosts[is_outlier] = self.graph.nodes[exits.ends][self.components[is_outlier] - n_kept]
        return hosts


def _by_vote(weights: sparse.csr_array, labels: np.ndarray, k: int) -> np.ndarray:
    """Give each node the commonest label of its neighbours, unless that would halve a cluster.

    Steep weights find narrow gaps, but they leave a node between overlapping groups to its one or two
    nearest.
    """
    members = np.eye(k, dtype=np.float32)[labels]
    votes = weights.astype(bool) @ members + 1.5 * members  # a node votes too, and breaks ties
    voted = votes.argmax(axis=1)
    is_halved = 2 * np.bincount(voted, minlength=k) <= np.bincount(labels, minlength=k)
    return labels if is_halved.any() else voted
