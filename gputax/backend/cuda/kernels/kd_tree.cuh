// A thread's walk through a k-d tree. passes/kd_tree.py numbers the nodes. metric_step is generated from
// formulas/. The metrics that suit a tree have no weights and no exponent, so it gets 1 and 2 for those.
//
// Constants: D, the features; LEAF_SIZE.

// Every kernel on a tree starts with these parameters, and a thread takes one query.
//
//   tiles         (n_tiles, D, LEAF_SIZE): the m points, a tile to a leaf
//   boxes         (2 n_leaves, 2 (D + 1)): a node's least coordinates and value, then its greatest ones
//   axes, cuts    (n_leaves): the feature that splits an inner node, and where its right child starts
//   query_slots   (n_queries)
#define TREE_AND_QUERIES                                                                      \
    const real* tiles, i64 m, const real* boxes, const int* axes, const real* cuts, i64 n_leaves, \
    const i64* query_slots, i64 n_queries

struct KdTree {
    const real* tiles;
    i64 m;
    const real* boxes;
    const int* axes;
    const real* cuts;
    i64 n_leaves;

    DEVICE real coordinate(int slot, int f) const {
        const i64 leaf = slot / LEAF_SIZE;
        return tiles[(leaf * D + f) * LEAF_SIZE + slot % LEAF_SIZE];
    }

    DEVICE const real* box(unsigned node) const { return boxes + (i64)node * (2 * D + 2); }

    // The distance from the query to the nearest spot in the node's box. a and b are the metric's sums.
    DEVICE real box_distance(const real (&query)[D], unsigned node) const {
        real a = 0;
        real b = 0;
        UNROLLED for (int f = 0; f < D; ++f) {
            const real spot = fmin(fmax(query[f], box(node)[f]), box(node)[D + 1 + f]);
            metric_step(a, b, query[f], spot, 1, 2, a, b);
        }
        return a;
    }

    DEVICE real point_distance(const real (&query)[D], int slot) const {
        real a = 0;
        real b = 0;
        UNROLLED for (int f = 0; f < D; ++f) metric_step(a, b, query[f], coordinate(slot, f), 1, 2, a, b);
        return a;
    }

    // 1 if the slot lies on the right of an inner node's cut.
    DEVICE int side_of(int slot, unsigned node) const { return coordinate(slot, axes[node]) >= cuts[node]; }

    // Starts in the query's own leaf and works up, with no stack.
    //
    //   wants(node, distance to its box)   whether to visit the node
    //   first_side(node)                   which child of an inner node to visit first
    //   visit(slot, distance)              gets each point of each leaf that is visited
    template <class Wants, class FirstSide, class Visit>
    DEVICE void walk(int own_slot, Wants wants, FirstSide first_side, Visit visit) const {
        real query[D];
        UNROLLED for (int f = 0; f < D; ++f) query[f] = coordinate(own_slot, f);
        unsigned node = n_leaves + own_slot / LEAF_SIZE;
        unsigned pending = n_leaves - 1;  // bit i: the ancestor i levels up has a sibling still to visit
        while (true) {
            if (wants(node, box_distance(query, node))) {
                if (node < n_leaves) {
                    node = 2 * node + first_side(node);
                    pending = 2 * pending + 1;
                    continue;
                }
                const i64 start = (node - n_leaves) * LEAF_SIZE;
                const int stop = min_of(start + LEAF_SIZE, m);
                for (i64 slot = start; slot < stop; ++slot) visit(slot, point_distance(query, slot));
            }

            // On to the lowest sibling that is pending. Siblings differ in their last bit.
            if (!pending) return;
            const int levels_up = __ffs(pending) - 1;
            node = (node >> levels_up) ^ 1;
            pending = (pending >> levels_up) ^ 1;
        }
    }

    // Likewise, with the child on the query's side of the cut first.
    template <class Wants, class Visit> DEVICE void walk(int own_slot, Wants wants, Visit visit) const {
        walk(own_slot, wants, [&](unsigned node) { return side_of(own_slot, node); }, visit);
    }
};
