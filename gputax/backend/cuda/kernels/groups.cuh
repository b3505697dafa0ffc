// Backend.group_reduce, with a warp for each row and run. HOW is 0 to add, 1 for the least, 2 for the greatest.

DEVICE real combined(real a, real b) { return HOW == 0 ? a + b : HOW == 1 ? fmin(a, b) : fmax(a, b); }

KERNEL(256) reduce_groups(const real* block, i64 rows, i64 n, const i64* starts, i64 groups, real* out) {
    const i64 warp = thread_place() / 32, row = warp / groups, group = warp % groups;
    if (row >= rows) return;
    real result = HOW == 0 ? 0 : HOW == 1 ? INFINITE : -INFINITE;
    const i64 stop = group + 1 < groups ? starts[group + 1] : n;
    _Pragma("unroll 4") for (i64 j = starts[group] + threadIdx.x % 32; j < stop; j += 32)
        result = combined(result, block[row * n + j]);
    UNROLLED for (int step = 16; step; step /= 2) result = combined(result, __shfl_xor_sync(WARP, result, step));
    if (threadIdx.x % 32 == 0) out[warp] = result;
}
