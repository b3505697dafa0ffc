// The passes of passes/neighbourhoods.py, by brute force on the tile engine.
//
// A block takes ROWS queries, and all the other points pass by in tiles. The 16 threads that share a query
// are half of a warp.
#include "measure.cuh"
#include "candidate.cuh"

// Every kernel here starts with these parameters.
//
//   points, query_slots   (any, d) and (n_queries): the queries are these rows
//   others                (m, d)
//   feature_weights, p    (d) or null, and the exponent: the metric's
#define QUERIES_AND_OTHERS                                                                       \
    const real* points, const i64* query_slots, i64 n_queries, const real* others, i64 m, i64 d, \
    const real* feature_weights, double p

typedef real Tile[DOWN][ACROSS];  // a thread's distances

// This thread's i-th query. In the last block it may be past the end.
DEVICE i64 query_of(int i) { return (i64)blockIdx.x * ROWS + row_place(i); }

// Calls visit(distances, first) for each tile of the others, from `first` on. Past the end they are infinite.
template <class Visit> DEVICE void for_tiles(QUERIES_AND_OTHERS, Visit visit) {
    const ConsecutiveRows query_of_row{(i64)blockIdx.x * ROWS, n_queries};
    __shared__ int slots[ROWS];  // the barriers in `tile_distances` come before these are read
    if (threadIdx.x < ROWS) slots[threadIdx.x] = query_slots[query_of_row(threadIdx.x)];
    const auto slot_of_row = [&](int row) -> i64 { return slots[row]; };
    for (i64 first = 0; first < m; first += COLUMNS) {
        Tile distances;
        tile_distances(points, slot_of_row, others, {first, m}, d, feature_weights, p, distances);
        if (first + COLUMNS > m) {
            FOR_PAIRS(i, j) if (first + column_place(j) >= m) distances[i][j] = INFINITE;
        }
        visit(distances, first);
    }
}

// Each half of a warp puts a neighbour into its sorted list of k, if it is under `bound`, the list's last.
DEVICE void insert(real* distances, int* neighbours, int k, real& bound, real distance, int slot) {
    const bool is_nearer = distance < bound;
#pragma unroll 1
    for (int first = (k - 1) / BLOCK_SIDE * BLOCK_SIDE; first >= 0; first -= BLOCK_SIDE) {
        const int place = first + thread_column();
        const bool changes = is_nearer && place < k && distance < distances[place];
        const bool moves_up = changes && place > 0 && distance < distances[place - 1];
        const real new_distance = moves_up ? distances[place - 1] : distance;
        const int new_slot = moves_up ? neighbours[place - 1] : slot;
        __syncwarp();
        if (changes) {
            distances[place] = new_distance;
            neighbours[place] = new_slot;
            if (place == k - 1) bound = new_distance;
        }
        __syncwarp();
    }
}

// Each query's k nearest. While a tile has any under the k-th so far, its least is inserted.
//
//   lists, neighbours   (n_queries, k), in and out: at first the lists' distances are just beyond the radius
KERNEL(BLOCK_SIZE, RESIDENT_BLOCKS) tiled_k_nearest(QUERIES_AND_OTHERS, i64 k, real* lists, int* neighbours) {
    __shared__ real bounds[ROWS];
    __shared__ i64 starts[ROWS];  // of the lists; in registers they would crowd out the tile
    if (threadIdx.x < ROWS) {
        const i64 query = (i64)blockIdx.x * ROWS + threadIdx.x;
        starts[threadIdx.x] = query * k;
        bounds[threadIdx.x] = query < n_queries ? lists[query * k] : -1;
    }

    const auto visit = [&](Tile& distances, i64 first) {
        UNROLLED for (int i = 0; i < DOWN; ++i) {
            const int row = row_place(i);
            while (true) {
                real least = INFINITE;
                UNROLLED for (int j = 0; j < ACROSS; ++j) least = fmin(least, distances[i][j]);
                if (!__ballot_sync(ALL_LANES, least < bounds[row])) break;

                int column = 0;
                UNROLLED for (int j = 0; j < ACROSS; ++j) {
                    if (distances[i][j] == least) column = column_place(j);
                }
                lanes_argmin<BLOCK_SIDE>(least, column);
                UNROLLED for (int j = 0; j < ACROSS; ++j) {
                    if (column_place(j) == column) distances[i][j] = INFINITE;
                }
                insert(lists + starts[row], neighbours + starts[row], k, bounds[row], least, first + column);
            }
        }
    };
    for_tiles(points, query_slots, n_queries, others, m, d, feature_weights, p, visit);
}

// The sum of the weights (m) within the radius of each query. sums is (n_queries), out.
KERNEL(BLOCK_SIZE, 1) tiled_weight(QUERIES_AND_OTHERS, double radius, const double* weights, double* sums) {
    const real bound = radius;
    double own_sums[DOWN] = {};
    const auto visit = [&](Tile& distances, i64 first) {
        FOR_PAIRS(i, j) if (distances[i][j] <= bound) own_sums[i] += weights[first + column_place(j)];
    };
    for_tiles(points, query_slots, n_queries, others, m, d, feature_weights, p, visit);
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        const double sum = lanes_sum<BLOCK_SIDE>(own_sums[i]);
        if (thread_column() == 0 && query_of(i) < n_queries) sums[query_of(i)] = sum;
    }
}

// The least of their_groups (m) within the radius of each query, but for its own.
//
//   own_groups, found   (n_queries), in and out
KERNEL(BLOCK_SIZE, RESIDENT_BLOCKS) tiled_least_group(
    QUERIES_AND_OTHERS, double radius, const int* own_groups, const int* their_groups, int* found) {
    const real bound = radius;
    int own[DOWN];
    int least[DOWN];
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        own[i] = own_groups[min_of(query_of(i), n_queries - 1)];
        least[i] = NO_GROUP;
    }
    const auto visit = [&](Tile& distances, i64 first) {
        UNROLLED for (int j = 0; j < ACROSS; ++j) {
            const int group = their_groups[min_of(first + column_place(j), m - 1)];
            UNROLLED for (int i = 0; i < DOWN; ++i) {
                if (distances[i][j] <= bound && group != own[i]) least[i] = min_of(least[i], group);
            }
        }
    };
    for_tiles(points, query_slots, n_queries, others, m, d, feature_weights, p, visit);
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        UNROLLED for (int step = BLOCK_SIDE / 2; step; step /= 2)
            least[i] = min_of(least[i], __shfl_xor_sync(ALL_LANES, least[i], step));
        if (thread_column() == 0 && query_of(i) < n_queries) found[query_of(i)] = least[i];
    }
}
