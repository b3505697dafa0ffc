// Merges a block of distances (n x m, from column `left` on) into each row's sorted list of k <= 32.
// A warp takes a row; lane i holds its i-th nearest. Column own + row is the row itself, and is skipped.

KERNEL(256) keep_nearest(const real* block, i64 n, i64 m, i64 left, i64 own, i64 k, real* found, i64* indices) {
    const i64 row = thread_place() / 32;
    const int lane = threadIdx.x % 32;
    if (row >= n) return;
    real held = left && lane < k ? found[row * k + lane] : INFINITE;
    i64 index = left && lane < k ? indices[row * k + lane] : 0;
    real worst = __shfl_sync(WARP, held, k - 1);
    for (i64 first = 0; first < m; first += 32) {
        const i64 column = first + lane;
        const real value = column < m && left + column != own + row ? block[row * m + column] : INFINITE;
        for (unsigned hits = __ballot_sync(WARP, value < worst); hits; hits &= hits - 1) {
            const int source = __ffs(hits) - 1;
            const real entering = __shfl_sync(WARP, value, source), before = __shfl_up_sync(WARP, held, 1);
            const i64 index_before = __shfl_up_sync(WARP, index, 1);
            if (lane && entering < before) held = before, index = index_before;
            else if (entering < held) held = entering, index = left + first + source;
            worst = __shfl_sync(WARP, held, k - 1);
        }
    }
    if (lane < k) found[row * k + lane] = held, indices[row * k + lane] = index;
}
