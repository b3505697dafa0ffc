// Adds the sums of pulls[row, j] (1, gap, gap gap^T), with gap = X[row] - centres[j], to partial[slice].
// A thread keeps one patch of the sums in registers over a slice of the rows: slice, slice + slices...
// Neighbouring threads read the same or neighbouring rows, so the cache serves them, and none waits for another.
// Without pulls, each is 1. Sums are taken in `wide`, and go to float64 before they grow long.

constexpr int LONGEST = 512;  // rows

// Loads COUNT values from `first` on; the last one repeats if they run out.
template <int COUNT, bool ALIGNED_RUNS> DEVICE void load(const real* line, i64 first, i64 count, wide (&values)[COUNT]) {
    constexpr int RUN = ALIGNED_RUNS && COUNT >= WORD ? WORD : 1;
    UNROLLED for (int i = 0; i < COUNT; i += RUN) {
        const Run<RUN> run = *(const Run<RUN>*)(line + lesser<int>(first + i, count - RUN));
        UNROLLED for (int j = 0; j < RUN; ++j) values[i + j] = run.at[j];
    }
}

#define FOR_PATCH(u, v) UNROLLED for (int u = 0; u < TALL; ++u) UNROLLED for (int v = 0; v < BROAD; ++v)

#if FORM < 2  // a patch is TALL clusters x BROAD features

KERNEL(128) moments(
    const real* __restrict__ X, i64 n, i64 d, const real* __restrict__ pulls, i64 stride,
    const real* __restrict__ centres, i64 k, i64 patches, i64 slices, double* partial) {
    const i64 slice = thread_place() / patches, size = 1 + d + FORM * d;
    const int patch = thread_place() % patches, across = (d + BROAD - 1) / BROAD;
    const int j = patch / across * TALL, f = patch % across * BROAD;
    if (slice >= slices) return;
    wide centre[TALL][BROAD];
    UNROLLED for (int u = 0; u < TALL; ++u) load<BROAD, false>(centres + lesser<i64>(j + u, k - 1) * d, f, d, centre[u]);

    for (i64 start = slice; start < n; start += LONGEST * slices) {
        wide mass[TALL] = {}, first[TALL][BROAD] = {}, second[TALL][BROAD] = {};
        const i64 stop = lesser(start + LONGEST * slices, n);
        _Pragma("unroll 2") for (i64 row = start; row < stop; row += slices) {
            wide x[BROAD], pull[TALL] = {1};
            load<BROAD, ALIGNED>(X + row * d, f, d, x);
            if (TALL > 1 || pulls) load<TALL, true>(pulls + row * stride, j, stride, pull);
            UNROLLED for (int u = 0; u < TALL; ++u) mass[u] += pull[u];
            FOR_PATCH(u, v) {
                const wide gap = x[v] - centre[u][v];
                first[u][v] = fma(pull[u], gap, first[u][v]);
                if (FORM) second[u][v] = fma(pull[u] * gap, gap, second[u][v]);
            }
        }
        FOR_PATCH(u, v) {
            if (j + u >= k || f + v >= d) continue;
            double* sums = partial + (slice * k + j + u) * size;
            if (f + v == 0) sums[0] += mass[u];
            sums[1 + f + v] += first[u][v];
            if (FORM) sums[1 + d + f + v] += second[u][v];
        }
    }
}

#else  // a patch is a square in the lower triangle of one cluster's matrix

KERNEL(128) moments(
    const real* __restrict__ X, i64 n, i64 d, const real* __restrict__ pulls, i64 stride,
    const real* __restrict__ centres, i64 k, i64 patches, i64 slices, double* partial) {
    const i64 slice = thread_place() / patches, patch = thread_place() % patches, j = patch % k, square = patch / k;
    if (slice >= slices) return;
    const i64 down = (sqrt(8.0 * square + 1) - 1) / 2;
    const int a = down * TALL, b = (square - down * (down + 1) / 2) * BROAD;
    wide left_centre[TALL], right_centre[BROAD];
    load<TALL, false>(centres + j * d, a, d, left_centre);
    load<BROAD, false>(centres + j * d, b, d, right_centre);
    double* sums = partial + (slice * k + j) * (1 + d + d * d);

    for (i64 start = slice; start < n; start += LONGEST * slices) {
        wide mass = 0, first[TALL] = {}, second[TALL][BROAD] = {};
        const i64 stop = lesser(start + LONGEST * slices, n);
        for (i64 row = start; row < stop; row += slices) {
            wide left[TALL], right[BROAD];
            load<TALL, ALIGNED>(X + row * d, a, d, left);
            load<BROAD, ALIGNED>(X + row * d, b, d, right);
            const wide pull = pulls ? pulls[row * stride + j] : 1;
            mass += pull;
            UNROLLED for (int u = 0; u < TALL; ++u) first[u] += left[u] = pull * (left[u] - left_centre[u]);
            FOR_PATCH(u, v) second[u][v] = fma(left[u], right[v] - right_centre[v], second[u][v]);
        }
        if (square == 0) sums[0] += mass;
        FOR_PATCH(u, v) {
            if (a + u >= d || b + v >= d) continue;
            if (b + v == 0) sums[1 + a + u] += first[u];
            sums[1 + d + (a + u) * d + b + v] += second[u][v];
        }
    }
}

#endif
