// The search in a condensed matrix, by brute force.
#include "candidate.cuh"

// For each query i and split: the least matrix[ids[i], ids[j]] over the split's slots j in other groups.
//
//   matrix                  (n (n - 1) / 2)
//   ids, groups             (m), by slot
//   cores                   (m) or null: no distance is under that of either slot
//   query_slots             (n_queries)
//   distances, neighbours   (n_queries, n_splits), out; infinity and -1 where a split has no such slot
//
// A warp takes one split of one query. Runs of 32 slots are dealt to the splits in turn, a slot to a lane.
KERNEL(BLOCK_SIZE) search_matrix(
    const real* matrix, i64 n, const int* ids, const int* groups, const real* cores, i64 m,
    const int* query_slots, i64 n_queries, i64 n_splits, real* distances, int* neighbours) {
    const i64 warp = warp_in_grid();
    const int lane = lane_in_warp();
    if (warp >= n_queries * n_splits) return;
    const i64 split = warp % n_splits;
    const int own_slot = query_slots[warp / n_splits];
    const int own_id = ids[own_slot];
    const int own_group = groups[own_slot];

    Candidate best;
    for (i64 slot = split * WARP_SIZE + lane; slot < m; slot += WARP_SIZE * n_splits) {
        if (groups[slot] == own_group || groups[slot] == REMOVED) continue;
        real distance = matrix[condensed_place(own_id, ids[slot], n)];
        if (cores) distance = fmax(distance, fmax(cores[own_slot], cores[slot]));
        best.offer(distance, tie_key(own_id, ids[slot]), slot);
    }
    best.reduce_lanes<WARP_SIZE>();
    if (lane == 0) {
        distances[warp] = best.distance;
        neighbours[warp] = best.slot;
    }
}
