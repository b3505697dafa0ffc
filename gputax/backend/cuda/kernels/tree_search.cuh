// The k-d tree search of cpu/tree_search.py, on its arrays, with a thread for each asker.
// `values` come in as the limits.
#include "candidate.cuh"

KERNEL(256, 1) search_tree(
    const real* tiles, const int* ids, const int* groups, const real* sizes,
    const real* boxes, const int* node_groups, const int* axes, const real* cuts, i64 leaves,
    const int* slots, i64 count, real* values, int* found) {
    const i64 asker = thread_place();
    if (asker >= count) return;
    const int slot = slots[asker], own = ids[slot], group = groups[slot];
    const auto coordinate = [&](int point, int f) { return tiles[((i64)(point / LEAF) * D + f) * LEAF + point % LEAF]; };
    real x[D];
    UNROLLED for (int f = 0; f < D; ++f) x[f] = coordinate(slot, f);
    const auto weighed = [&](real distance, real size) {
        real factor = 1;
        if (WARD) ward_factor(sizes[slot], size, factor);
        return distance * factor;
    };

    Candidate best;
    best.value = values[asker];
    for (unsigned node = leaves + slot / LEAF, pending = leaves - 1;;) {
        const real* box = boxes + (i64)node * (2 * D + 2);
        real a = 0, b = 0;
        UNROLLED for (int f = 0; f < D; ++f) metric_step(a, b, x[f], fmin(fmax(x[f], box[f]), box[D + 1 + f]), 1, 2, a, b);
        const real bound = weighed(a, box[D]) * real(WARD ? 1 - 1e-6 : 1);
        if (node_groups[node] != group && node_groups[node] != REMOVED && bound <= best.value) {
            if (node < leaves) {
                node = 2 * node + (coordinate(slot, axes[node]) >= cuts[node]), pending = 2 * pending + 1;
                continue;
            }
            for (int other = (node - leaves) * LEAF, stop = other + LEAF; other < stop; ++other) {
                if (groups[other] == group || groups[other] == REMOVED) continue;
                a = b = 0;
                UNROLLED for (int f = 0; f < D; ++f) metric_step(a, b, x[f], coordinate(other, f), 1, 2, a, b);
                best.offer(weighed(a, sizes[other]), own ^ ids[other], other);
            }
        }
        if (!pending) break;
        const int up = __ffs(pending) - 1;
        node = node >> up ^ 1, pending = pending >> up ^ 1;
    }
    values[asker] = best.value, found[asker] = best.slot;
}
