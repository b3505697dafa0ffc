"""HDBSCAN and DBSCAN against their definitions and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from gputax.data import open_distances
from gputax.hierarchy.spanning import spanning_tree
from gputax.progress import silent


def rounded_blobs(n, seed=0):
    """Groups of unequal density on a grid, so with copies and ties of every kind."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=n)
    return np.round(rng.normal(size=(n, 2)) * (1 + 2 * groups[:, None]) + 14 * groups[:, None])


def reachability(X, min_samples, metric="euclidean"):
    square = squareform(pdist(X, metric))
    cores = np.sort(square, axis=1)[:, min_samples - 1]
    return square.clip(cores).clip(cores[:, None]), cores


@pytest.mark.parametrize("precomputed", [False, True])
def test_the_tree_is_that_of_the_reachability_matrix(route, precomputed):
    X = rounded_blobs(300)
    for min_samples in (4, 40, 300):
        expected, cores = reachability(X, min_samples)
        with open_distances(pdist(X) if precomputed else X, "euclidean", {}, "auto") as source:
            tree = spanning_tree(source, silent, min_samples)
        assert_allclose(tree.core_distances, cores)
        assert_allclose(tree.lengths, expected[*tree.edges.T])
        assert_allclose(tree.lengths, linkage(squareform(expected, checks=False))[:, 2])
