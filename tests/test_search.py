"""The searches among points against brute force, under each adjustment of a pair."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gputax.backend.numba.tree_search import TreeSearch
from gputax.backend.passes.search import REMOVED, PairAdjustment
from gputax.formulas.adjustments import mutual_reachability, ward_distance
from gputax.formulas.metrics import SQEUCLIDEAN

N = 401
# Each rule with its definition. Both round alike on whole numbers, so results must be equal.
RULES = {
    "none": (None, lambda distance, own, other: distance),
    "ward": (ward_distance, lambda distance, own, other: 2 * own * other / (own + other) * distance),
    "reachability": (mutual_reachability, lambda distance, own, other: distance.clip(own).clip(other)),
}


class Scene:
    """A search, with its points, values and groups by id. Small whole numbers make ties of every kind."""

    def __init__(self, backend, dtype, rule_name):
        self.backend = backend
        self.dtype = dtype
        self.rng = np.random.default_rng(0)
        self.points, self.values = self.draw(N)
        self.groups = np.arange(N)
        rule, self.definition = RULES[rule_name]
        adjustment = None if rule is None else PairAdjustment(rule, self.values.copy())
        points = backend.asarray(self.points.copy(), dtype)
        self.search = backend.point_search(points, np.arange(N), SQEUCLIDEAN, adjustment)
        self.slots = np.argsort(self.search.ids)

    def draw(self, count):
        points = self.rng.integers(0, 24, (count, 2)).astype(self.dtype)
        values = self.rng.choice([1.0, 2.0, 5.0, 40.0], count)
        return points, values

    def regroup(self, ids, groups):
        self.groups[ids] = groups
        self.search.regroup(self.slots[ids], groups)

    def replace(self, ids):
        points, values = self.draw(len(ids))
        self.points[ids] = points
        self.values[ids] = values
        self.search.replace(self.slots[ids], self.backend.asarray(points, self.dtype), values)

    def check(self, ids):
        distances, slots = self.search.nearest(self.slots[ids])
        values = self.values.astype(distances.dtype)
        unadjusted = cdist(self.points[ids], self.points, "sqeuclidean").astype(distances.dtype)
        expected = self.definition(unadjusted, values[ids, None], values)
        expected[(self.groups[ids, None] == self.groups) | (self.groups == REMOVED)] = np.inf
        keys = ids[:, None] ^ np.arange(N)
        assert_array_equal(distances, expected.min(axis=1))
        assert_array_equal(self.search.ids[slots], np.lexsort((keys, expected))[:, 0])

        # A limit that is just met must hide nothing.
        assert_array_equal(self.search.nearest(self.slots[ids], distances)[1], slots)


@pytest.mark.many_kernels
@pytest.mark.parametrize("rule_name", RULES)
@pytest.mark.parametrize("in_tree", [False, True], ids=["full", "tree"])
def test_the_nearest_is_that_of_brute_force(route, backend, dtype, rule_name, in_tree, request):
    if in_tree:
        request.getfixturevalue("small_trees")
    with backend.active():
        scene = Scene(backend, np.dtype(dtype), rule_name)
        assert isinstance(scene.search, TreeSearch) == (in_tree and route != "plain")
        ids = np.arange(N)
        scene.check(ids)

        # Groups that fill whole nodes, and then removed points.
        scene.regroup(ids, (scene.points[:, 0] // 8).astype(int))
        scene.check(ids)
        is_removed = (scene.points[:, 1] < 7) | (ids % 5 == 0)
        scene.regroup(ids[is_removed], REMOVED)
        remaining = ids[~is_removed]
        scene.check(remaining)

        # New coordinates and values: for one point, whose ancestors alone are refitted, and for many.
        for moved in (remaining[:1], remaining[::3]):
            scene.replace(moved)
            scene.check(remaining)
        scene.check(remaining[:1])


@pytest.mark.parametrize("rule", [ward_distance, mutual_reachability])
def test_a_rule_keeps_the_contract_that_pruning_needs(rule):
    steps = np.geomspace(1e-3, 1e6, 40)
    adjusted = rule(*np.meshgrid(steps, steps, steps, indexing="ij"))  # by distance, own value, other value
    assert (adjusted >= 0).all()
    assert_array_equal(adjusted, adjusted.mT)
    assert (np.diff(adjusted, axis=0) >= 0).all()
    assert (np.diff(adjusted, axis=2) >= 0).all()
