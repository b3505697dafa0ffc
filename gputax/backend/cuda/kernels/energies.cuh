// out[row, j] = offsets[j] + |factors[j] (X[row] - centres[j])|^2, one block per tile.
#include "tiles.cuh"

#if FORM == 1  // diagonal factors: a tile's columns are clusters

KERNEL(256) energies(
    const real* X, i64 n, i64 d, const real* centres, const real* factors, const real* offsets, i64 k, real* out, i64 stride) {
    __shared__ Panel<ACROSS> scales;
    const unsigned tiles = (k + COLUMNS - 1) / COLUMNS;
    const Following rows{(i64)(blockIdx.x / tiles) * ROWS, n}, clusters{(i64)(blockIdx.x % tiles) * COLUMNS, k};
    real sums[DOWN][ACROSS] = {};
    const auto load_scales = [&](i64 from) { scales.load(factors, d, from, clusters); };
    for_features(X, rows, centres, clusters, d, d, load_scales, [&](const real* x, const real* centre, int f, i64) {
        real scale[ACROSS];
        scales.read(f, thread_column(), scale);
        FOR_PAIRS(i, j) {
            const real white = (x[i] - centre[j]) * scale[j];
            sums[i][j] = fma(white, white, sums[i][j]);
        }
    });
    FOR_PAIRS(i, j) sums[i][j] += offsets[clusters(column_place(j))];
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        const i64 row = rows.first + row_place(i);
        if (row < n) store_row(sums[i], out + row * stride, clusters.first, 0, k);
    }
}

#else  // lower triangular factors: a thread keeps to one of 16 clusters, and takes ACROSS rows of its factor at a time

KERNEL(256) energies(
    const real* X, i64 n, i64 d, const real* centres, const real* factors, const real* offsets, i64 k, real* out, i64 stride) {
    __shared__ Panel<1> middles;
    const unsigned tiles = (k + 15) / 16;
    const Following rows{(i64)(blockIdx.x / tiles) * ROWS, n}, clusters{(i64)(blockIdx.x % tiles) * 16, k};
    real sums[DOWN] = {};
    for (i64 a = 0; a < d; a += ACROSS) {
        real white[DOWN][ACROSS] = {};
        const auto factor_row = [&](int place) {
            return clusters(Panel<ACROSS>::owner_of(place)) * d + Following{a, d}(Panel<ACROSS>::index_of(place));
        };
        const auto load_middles = [&](i64 from) { middles.load(centres, d, from, clusters); };
        for_features(X, rows, factors, factor_row, d, lesser(a + ACROSS, d), load_middles, [&](const real* x, const real* factor, int f, i64) {
            const real middle = middles.at[f][thread_column()];
            FOR_PAIRS(i, j) white[i][j] = fma(factor[j], x[i] - middle, white[i][j]);
        });
        FOR_PAIRS(i, j) if (a + j < d) sums[i] = fma(white[i][j], white[i][j], sums[i]);
    }
    const i64 cluster = clusters.first + thread_column();
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        const i64 row = rows.first + row_place(i);
        if (row < n && cluster < k) out[row * stride + cluster] = sums[i] + offsets[cluster];
    }
}

#endif
