"""Contracts the cheapest link of a connected graph, until one cluster is left.

A merge may bring clusters into touch that are nearer than the merged pair, so the order matters, and the loop
is sequential. A tournament tree gives the cheapest link, and a hash table finds the link between two
clusters. The cluster with fewer links hands them to the other, so each link moves O(log n) times.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import run_loop

RULES = ("single", "complete", "average", "weighted", "ward", "centroid", "median")
_SINGLE, _COMPLETE, _AVERAGE, _WEIGHTED, _WARD, _CENTROID, _MEDIAN = range(len(RULES))
BYTES_PER_LINK = 112
_NONE = -1
_STEPS_PER_LINK = 16  # of a plain loop, as `run_loop` counts them


class _State(NamedTuple):
    """Of n clusters, each known by one of its rows, and m links. Link i has the ends 2 i and 2 i + 1."""

    rule: int  # a place in RULES
    costs: np.ndarray  # (m,): a length, or a squared one if there are centres
    ranks: np.ndarray  # (m,): of equal costs, the least rank goes first; older clusters have lesser ones
    winners: np.ndarray  # (2 m,): the tournament tree; link i is the leaf m + i, or _NONE once it is gone
    buckets: np.ndarray  # the hash table: the first link of each bucket
    next_in_bucket: np.ndarray  # (m,)
    first_ends: np.ndarray  # (n,): the start of each cluster's list of ends
    next_ends: np.ndarray  # (2 m,)
    degrees: np.ndarray  # (n,): how many links each cluster's rows had at first
    sizes: np.ndarray  # (n,)
    nodes: np.ndarray  # (n,): each cluster's node in the tree
    centres: np.ndarray  # (n, d), or empty


def merge_linked(
    n: int, links: np.ndarray, lengths: np.ndarray, centres: np.ndarray, rule: str
) -> np.ndarray:
    """The linkage matrix, with costs for heights. `links` are distinct. The arrays are overwritten."""
    m = len(links)
    state = _State(
        rule=RULES.index(rule),
        costs=lengths,
        ranks=np.empty(m, np.intp),
        winners=np.tile(np.arange(m), 2),
        buckets=np.full(1 << m.bit_length(), _NONE),
        next_in_bucket=np.empty(m, np.intp),
        first_ends=np.full(n, _NONE),
        next_ends=np.empty(2 * m, np.intp),
        degrees=np.bincount(links.ravel()),
        sizes=np.ones(n),
        nodes=np.arange(n),
        centres=centres,
    )
    Z = np.empty((n - 1, 4))
    run_loop(_contract, links, state, Z, n_steps=_STEPS_PER_LINK * m)
    return Z


def _contract(links: np.ndarray, state: _State, Z: np.ndarray) -> None:
    """The helpers are nested, since Numba compiles only those along with the loop."""
    rule, costs, ranks, winners, buckets, next_in_bucket = state[:6]
    first_ends, next_ends, degrees, sizes, nodes, centres = state[6:]
    n = len(sizes)
    m = len(links)

    def winner(a: int, b: int) -> int:
        if a == _NONE or b == _NONE:
            return max(a, b)
        return a if costs[a] < costs[b] or (costs[a] == costs[b] and ranks[a] < ranks[b]) else b

    def replay(link: int) -> None:
        """Mend the tournament after this link has changed or gone."""
        place = (m + link) >> 1
        while place:
            best = winner(winners[2 * place], winners[2 * place + 1])
            if best == winners[place] and best != link:
                break
            winners[place] = best
            place >>= 1

    def bucket_of(a: int, b: int) -> int:
        return ((min(a, b) * 2654435761 >> 7) + max(a, b)) & (len(buckets) - 1)

    def find(a: int, b: int) -> int:
        link = buckets[bucket_of(a, b)]
        while link != _NONE and (
            min(links[link, 0], links[link, 1]) != min(a, b) or links[link, 0] + links[link, 1] != a + b
        ):
            link = next_in_bucket[link]
        return link

    def enter(link: int) -> None:
        bucket = bucket_of(links[link, 0], links[link, 1])
        next_in_bucket[link] = buckets[bucket]
        buckets[bucket] = link

    def withdraw(link: int) -> None:
        bucket = bucket_of(links[link, 0], links[link, 1])
        before = buckets[bucket]
        if before == link:
            buckets[bucket] = next_in_bucket[link]
            return
        while next_in_bucket[before] != link:
            before = next_in_bucket[before]
        next_in_bucket[before] = next_in_bucket[link]

    def attach(end: int, cluster: int) -> None:
        links[end >> 1, end & 1] = cluster
        next_ends[end] = first_ends[cluster]
        first_ends[cluster] = end

    def measure(link: int) -> None:
        a = links[link, 0]
        b = links[link, 1]
        ranks[link] = max(nodes[a], nodes[b]) * 2 * n + min(nodes[a], nodes[b])
        if rule >= _WARD:
            square = 0.0
            for feature in range(centres.shape[1]):
                square += (centres[a, feature] - centres[b, feature]) ** 2
            costs[link] = square * (2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b]) if rule == _WARD else 1.0)

    def hand_over(q: int, p: int, share: float) -> None:
        """Give q's links to p. Where both have a link to one cluster, the two become one."""
        following = first_ends[q]
        while following != _NONE:
            end = following
            following = next_ends[end]
            link = end >> 1
            if winners[m + link] == _NONE:
                continue
            withdraw(link)
            other = links[link, 1 - (end & 1)]
            twin = find(p, other)
            if twin == _NONE and other != p:
                attach(end, p)
                enter(link)
                continue
            winners[m + link] = _NONE
            replay(link)
            if twin != _NONE and rule < _WARD:
                if rule == _SINGLE:
                    costs[twin] = min(costs[twin], costs[link])
                elif rule == _COMPLETE:
                    costs[twin] = max(costs[twin], costs[link])
                elif costs[twin] != costs[link]:
                    costs[twin] = (1 - share) * costs[twin] + share * costs[link]
                replay(twin)

    def measure_anew(p: int) -> None:
        """All links of a cluster whose centre has moved. Those that are gone leave its list."""
        following = first_ends[p]
        first_ends[p] = _NONE
        while following != _NONE:
            end = following
            following = next_ends[end]
            if winners[m + (end >> 1)] != _NONE:
                attach(end, p)
                measure(end >> 1)
                replay(end >> 1)

    for link in range(m):
        attach(2 * link, links[link, 0])
        attach(2 * link + 1, links[link, 1])
        enter(link)
        measure(link)
    for place in range(m - 1, 0, -1):
        winners[place] = winner(winners[2 * place], winners[2 * place + 1])

    for merge in range(n - 1):
        link = winners[1]
        side = int(degrees[links[link, 1]] > degrees[links[link, 0]])
        p = links[link, side]
        q = links[link, 1 - side]
        Z[merge, 0] = min(nodes[p], nodes[q])
        Z[merge, 1] = max(nodes[p], nodes[q])
        Z[merge, 2] = costs[link]
        Z[merge, 3] = sizes[p] + sizes[q]
        share = 0.5 if rule in (_WEIGHTED, _MEDIAN) else sizes[q] / (sizes[p] + sizes[q])
        hand_over(q, p, share)
        sizes[p] += sizes[q]
        degrees[p] += degrees[q]
        nodes[p] = n + merge
        if rule >= _WARD:
            for feature in range(centres.shape[1]):
                centres[p, feature] += share * (centres[q, feature] - centres[p, feature])
            measure_anew(p)
