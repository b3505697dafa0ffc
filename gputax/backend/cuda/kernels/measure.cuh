// A tile of distances under any metric: metric_step and metric_finish are generated from metrics.py.
#include "tiles.cuh"

template <class RowOf>
DEVICE void measure(
    const real* X, RowOf row_of, const real* Y, Following column_of, i64 d, const real* w, real p, real (&a)[DOWN][ACROSS]) {
    real b[DOWN][ACROSS];
    FOR_PAIRS(i, j) a[i][j] = b[i][j] = 0;
    for_features(X, row_of, Y, column_of, d, d, [](i64) {}, [&](const real* x, const real* y, int f, i64 from) {
        const real weight = WEIGHTED ? __ldg(w + from + f) : 1;
        FOR_PAIRS(i, j) metric_step(a[i][j], b[i][j], x[i], y[j], weight, p, a[i][j], b[i][j]);
    });
    FOR_PAIRS(i, j) metric_finish(a[i][j], b[i][j], p, a[i][j]);
}
