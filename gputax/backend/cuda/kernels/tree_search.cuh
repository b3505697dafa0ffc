// The searches in a k-d tree, as passes/search.py and passes/neighbourhoods.py define them. adjust_pair is
// generated from formulas/adjustments.py.
//
// Constants: ADJUSTED, whether there is an adjustment; and those of kd_tree.cuh.
#include "kd_tree.cuh"
#include "candidate.cuh"

// Rounding may take an adjustment a little under its lower bound.
constexpr real BOUND_SLACK = ADJUSTED ? 1 - 1e-6 : 1;

// For each query i: the least adjust_pair(metric(point i, point j), values[i], values[j]) over the slots j in
// other groups, if it is within the query's limit.
//
//   ids, groups, values   (m), by slot
//   node_groups           (2 n_leaves): the group of all of a node's points, if they have but one
//   distances             (n_queries), in and out: at first the limits
//   neighbours            (n_queries), out; -1 if nothing lies within the limit
KERNEL(BLOCK_SIZE, 1) tree_nearest(
    TREE_AND_QUERIES, const int* ids, const int* groups, const real* values, const int* node_groups,
    real* distances, int* neighbours) {
    const KdTree tree{tiles, m, boxes, axes, cuts, n_leaves};
    const i64 query = thread_in_grid();
    if (query >= n_queries) return;
    const int own_slot = query_slots[query];
    const int own_id = ids[own_slot];
    const int own_group = groups[own_slot];
    const real own_value = values[own_slot];
    Candidate best;
    best.distance = distances[query];

    const auto wants = [&](unsigned node, real to_box) {
        real lower_bound;
        adjust_pair(to_box, own_value, tree.box(node)[D], lower_bound);
        const bool is_near = lower_bound * BOUND_SLACK <= best.distance;  // case 1: else no point can win
        const bool is_foreign = node_groups[node] != own_group;  // case 2: else all are in the query's group
        const bool is_occupied = node_groups[node] != REMOVED;   // case 3: else it has no points left
        return is_near && is_foreign && is_occupied;
    };
    tree.walk(own_slot, wants, [&](int slot, real unadjusted) {
        real distance;
        adjust_pair(unadjusted, own_value, values[slot], distance);
        if (distance <= best.distance && groups[slot] != own_group && groups[slot] != REMOVED)
            best.offer(distance, tie_key(own_id, ids[slot]), slot);
    });
    distances[query] = best.distance;
    neighbours[query] = best.slot;
}

// Each query's k nearest, by insertion into a sorted list.
//
//   distances, neighbours   (k, n_queries), in and out: at first the distances are just beyond the radius
KERNEL(BLOCK_SIZE, 1) tree_k_nearest(TREE_AND_QUERIES, i64 k, real* distances, int* neighbours) {
    const KdTree tree{tiles, m, boxes, axes, cuts, n_leaves};
    const i64 query = thread_in_grid();
    if (query >= n_queries) return;
    const i64 last = (k - 1) * n_queries + query;
    real bound = distances[last];

    const auto wants = [&](unsigned, real to_box) { return to_box < bound; };
    tree.walk(query_slots[query], wants, [&](int slot, real distance) {
        if (distance >= bound) return;
        i64 place = last;
        for (; place > query && distances[place - n_queries] > distance; place -= n_queries) {
            distances[place] = distances[place - n_queries];
            neighbours[place] = neighbours[place - n_queries];
        }
        distances[place] = distance;
        neighbours[place] = slot;
        bound = distances[last];
    });
}

// The sum of the weights (m) within the radius of each query, until it is enough. sums is (n_queries), out.
KERNEL(BLOCK_SIZE, 1) tree_weight(
    TREE_AND_QUERIES, double radius, const double* weights, double enough, double* sums) {
    const KdTree tree{tiles, m, boxes, axes, cuts, n_leaves};
    const i64 query = thread_in_grid();
    if (query >= n_queries) return;
    real bound = radius;
    double sum = 0;

    const auto wants = [&](unsigned, real to_box) { return to_box <= bound; };
    tree.walk(query_slots[query], wants, [&](int slot, real distance) {
        if (distance > bound) return;
        sum += weights[slot];
        if (sum >= enough) bound = -1;
    });
    sums[query] = sum;
}

// The least group within the radius of each query, but for its own.
//
//   groups                      (m), by slot
//   node_groups, least_groups   (2 n_leaves): the one group of a node's points, if any, and their least
//   found                       (n_queries), out
KERNEL(BLOCK_SIZE, 1) tree_least_group(
    TREE_AND_QUERIES, double radius, const int* groups, const int* node_groups, const int* least_groups,
    int* found) {
    const KdTree tree{tiles, m, boxes, axes, cuts, n_leaves};
    const i64 query = thread_in_grid();
    if (query >= n_queries) return;
    const int own_slot = query_slots[query];
    const int own_group = groups[own_slot];
    const real bound = radius;
    int least = NO_GROUP;

    const auto wants = [&](unsigned node, real to_box) {
        return to_box <= bound && least_groups[node] < least && node_groups[node] != own_group;
    };
    const auto lesser_side = [&](unsigned node) {
        return least_groups[2 * node + 1] < least_groups[2 * node];
    };
    tree.walk(own_slot, wants, lesser_side, [&](int slot, real distance) {
        const int group = groups[slot];
        if (distance <= bound && group != own_group && group != REMOVED) least = min_of(least, group);
    });
    found[query] = least;
}
