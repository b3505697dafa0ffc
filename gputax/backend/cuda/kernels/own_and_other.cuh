// Each row's distances to its own cluster and to the nearest other one, as `own_and_other_of_rows` in
// validity/cluster_distances.py defines them. No distance leaves the registers.
//
// Constants: EXTREMES, whether it is Dunn's index and not the silhouette; and those of distances.cuh.
#include "measure.cuh"

// Takes a distance, or a partial result, into what is known of a row and a cluster.
DEVICE real combine(real a, real b, bool is_own) {
    if (!EXTREMES) return a + b;
    return is_own ? fmax(a, b) : fmin(a, b);
}

//   X                in   (n, d)   sorted by cluster
//   feature_weights  in   (d)      null unless WEIGHTED
//   bounds           in   (k + 1)  cluster c has the rows from bounds[c] up to bounds[c + 1]
//   out              out  (2, n)   own, and then other
// Threads: a block takes ROWS rows across all the clusters. The 16 threads that share a row split the columns.
KERNEL(BLOCK_SIZE, RESIDENT_BLOCKS) own_and_other(
    const real* X, i64 n, i64 d, const real* feature_weights, double p, const int* bounds, i64 k, double* out) {
    const ConsecutiveRows rows{(i64)blockIdx.x * ROWS, n};
    for (int cluster = 0; cluster < k; ++cluster) {
        const int start = bounds[cluster];
        const int stop = bounds[cluster + 1];
        const auto is_own = [&](int i) {
            const int row = rows(row_place(i));
            return row >= start && row < stop;
        };

        real results[DOWN];
        UNROLLED for (int i = 0; i < DOWN; ++i) results[i] = EXTREMES && !is_own(i) ? INFINITE : 0;
        for (i64 left = start; left < stop; left += COLUMNS) {
            real distances[DOWN][ACROSS];
            tile_distances(X, rows, X, ConsecutiveRows{left, stop}, d, feature_weights, p, distances);
            const int width = stop - left;
            FOR_PAIRS(i, j) {
                if (column_place(j) < width) results[i] = combine(results[i], distances[i][j], is_own(i));
            }
        }

        UNROLLED for (int i = 0; i < DOWN; ++i) {
            UNROLLED for (int step = BLOCK_SIDE / 2; step; step /= 2) {
                results[i] = combine(results[i], __shfl_xor_sync(ALL_LANES, results[i], step), is_own(i));
            }
            const i64 row = rows.first + row_place(i);
            if (thread_column() != 0 || row >= n) continue;
            double& other = out[n + row];
            if (cluster == 0) other = INFINITE;
            if (is_own(i)) out[row] = results[i];
            else other = fmin(other, EXTREMES ? results[i] : (double)results[i] / (stop - start));
        }
    }
}
