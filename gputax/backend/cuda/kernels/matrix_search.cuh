// Searching in the condensed matrix of n rows.
#include "candidate.cuh"

// A warp takes one of `splits` parts of an asker's distances; results are count x splits.
KERNEL(256) search_matrix(
    const real* matrix, i64 n, const int* ids, const int* groups, i64 m,
    const int* slots, i64 count, i64 splits, real* values, int* found) {
    const i64 warp = thread_place() / 32;
    if (warp >= count * splits) return;
    const int own = ids[slots[warp / splits]], group = groups[slots[warp / splits]];
    Candidate best;
    for (i64 other = warp % splits * 32 + threadIdx.x % 32; other < m; other += 32 * splits)
        if (groups[other] != group && groups[other] != REMOVED)
            best.offer(matrix[place_of(own, ids[other], n)], own ^ ids[other], other);
    best.share<32>();
    if (threadIdx.x % 32 == 0) values[warp] = best.value, found[warp] = best.slot;
}
