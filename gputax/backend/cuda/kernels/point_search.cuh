// The nearest point in another group, for each of `count` slots, by the tile engine. Few askers would leave
// the card idle, so the points are also cut into `splits`; results are count x splits.
#include "measure.cuh"
#include "candidate.cuh"

KERNEL(256, 1) search_points(
    const real* points, i64 m, i64 d, const real* w, double p, const int* ids, const int* groups, const real* sizes,
    const int* slots, i64 count, i64 splits, real* values, int* found) {
    __shared__ int own_ids[ROWS], own_groups[ROWS];
    __shared__ real own_sizes[ROWS];
    const i64 top = blockIdx.x / splits * ROWS, split = blockIdx.x % splits;
    const auto row_of = [&](int place) -> i64 { return slots[Following{top, count}(place)]; };
    if (threadIdx.x < ROWS) {
        const i64 slot = row_of(threadIdx.x);
        own_ids[threadIdx.x] = ids[slot], own_groups[threadIdx.x] = groups[slot];
        own_sizes[threadIdx.x] = sizes ? sizes[slot] : 1;
    }

    Candidate best[DOWN];
    for (i64 left = split * COLUMNS; left < m; left += splits * COLUMNS) {
        real distances[DOWN][ACROSS];
        measure(points, row_of, points, Following{left, m}, d, w, p, distances);
        UNROLLED for (int j = 0; j < ACROSS; ++j) {
            const int slot = left + column_place(j), group = slot < m ? groups[slot] : REMOVED;
            if (group == REMOVED) continue;
            UNROLLED for (int i = 0; i < DOWN; ++i) {
                real factor = 1;
                if (sizes) ward_factor(own_sizes[row_place(i)], sizes[slot], factor);
                const real value = distances[i][j] * factor;
                if (value <= best[i].value && group != own_groups[row_place(i)])
                    best[i].offer(value, own_ids[row_place(i)] ^ ids[slot], slot);
            }
        }
    }
    UNROLLED for (int i = 0; i < DOWN; ++i) {
        best[i].share<16>();
        const i64 asker = top + row_place(i);
        if (thread_column() == 0 && asker < count)
            values[asker * splits + split] = best[i].value, found[asker * splits + split] = best[i].slot;
    }
}
