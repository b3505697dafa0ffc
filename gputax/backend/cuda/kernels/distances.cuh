// Distance matrices, and each row's nearest.
#include "measure.cuh"

// One block per tile. Rows of `out` are `stride` apart; with stride 0 it is SciPy's condensed triangle.
KERNEL(256, RESIDENT) pairwise(
    const real* X, i64 n, const real* Y, i64 m, i64 d, const real* w, double p, real* out, i64 stride) {
    const unsigned tiles = (m + COLUMNS - 1) / COLUMNS;
    const i64 top = (i64)(blockIdx.x / tiles) * ROWS, left = (i64)(blockIdx.x % tiles) * COLUMNS;
    if (!stride && left + COLUMNS <= top) return;
    real found[DOWN][ACROSS];
    measure(X, Following{top, n}, Y, Following{left, m}, d, w, p, found);
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        const i64 row = top + row_place(i);
        real* line = out + (stride ? row * stride : condensed_start(row, n));
        if (row < n) store_row(found[i], line, left, stride ? 0 : row + 1, m);
    }
}

// Each row's nearest row of Y, the first of equals. With `listed`, only the *count rows that it names.
KERNEL(256, 1) closest(
    const real* X, i64 n, const real* Y, i64 m, i64 d, const real* w, double p,
    const int* listed, const int* count, real* least, int* labels) {
    if (listed) n = *count;
    for (i64 top = (i64)blockIdx.x * ROWS; top < n; top += (i64)gridDim.x * ROWS) {
        const auto row_of = [&](int place) {
            const i64 slot = Following{top, n}(place);
            return listed ? listed[slot] : slot;
        };
        real best[DOWN];
        int label[DOWN];
        UNROLLED for (int i = 0; i < DOWN; ++i) best[i] = INFINITE, label[i] = 0;
        for (i64 left = 0; left < m; left += COLUMNS) {
            real found[DOWN][ACROSS];
            measure(X, row_of, Y, Following{left, m}, d, w, p, found);
            FOR_PAIRS(i, j) {
                const int column = left + column_place(j);
                if (found[i][j] < best[i] && column < m) best[i] = found[i][j], label[i] = column;
            }
        }
        UNROLLED for (int i = 0; i < DOWN; ++i) {
            lanes_least<16>(best[i], label[i]);
            if (thread_column() || top + row_place(i) >= n) continue;
            labels[row_of(row_place(i))] = label[i];
            if (least) least[row_of(row_place(i))] = best[i];
        }
    }
}
