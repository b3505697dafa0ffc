// Concordant less discordant pairs of rows, for some pairs of columns (xs[p], ys[p]), by counting in a Fenwick
// tree over the ranks of y. A warp takes a pair of columns, and 32 rows at a time in the order of x. It counts
// them against all earlier rows and against each other. Rows that tie in x wait to be entered until their
// whole tie has been counted.

KERNEL(256) kendall(
    const int* order, const int* low, const int* high, const int* counts, i64 n,
    const int* xs, const int* ys, i64 pairs, int* trees, double* out) {
    const i64 pair = thread_place() / 32;
    if (pair >= pairs) return;
    const int lane = threadIdx.x % 32, rows = counts[xs[pair]], ranks = counts[ys[pair]];
    const int *by_x = order + xs[pair] * n, *x_low = low + xs[pair] * n, *x_high = high + xs[pair] * n;
    const int *y_low = low + ys[pair] * n, *y_high = high + ys[pair] * n;
    int* tree = trees + pair * (n + 1);  // zeros
    const auto up_to = [&](int rank) {
        int sum = 0;
        for (; rank; rank &= rank - 1) sum += atomicAdd(tree + rank, 0);  // an atomic sees the other lanes' atomics
        return sum;
    };

    i64 balance = 0;
    for (int start = 0, entered = 0; start < rows;) {
        // The batch ends with the tie that it starts inside, or else before a tie that it cannot hold.
        const int tie_start = x_low[by_x[start]], tie_stop = x_high[by_x[start]];
        const int stop = tie_start < start || tie_stop > start + 32 ? lesser(tie_stop, start + 32)
                         : start + 32 >= rows                       ? rows
                                                                    : x_low[by_x[start + 32]];
        for (int place = entered + lane; place < tie_start; place += 32)
            for (i64 rank = y_low[by_x[place]] + 1; rank <= ranks; rank += rank & -rank) atomicAdd(tree + rank, 1);
        entered = tie_start;
        __syncwarp();

        const int row = by_x[lesser(start + lane, stop - 1)], x = x_low[row];
        const int y = start + lane < stop && y_low[row] < ranks ? y_low[row] : -1;
        if (y >= 0) balance += (i64)up_to(y) + up_to(y_high[row]) - up_to(ranks);
        for (int other = 0; other < stop - start; ++other) {
            const int other_x = __shfl_sync(WARP, x, other), other_y = __shfl_sync(WARP, y, other);
            if (y >= 0 && other_y >= 0 && other_x < x) balance += (other_y < y) - (other_y > y);
        }
        __syncwarp();
        start = stop;
    }
    balance = lanes_sum<32>(balance);
    if (lane == 0) out[pair] = balance;
}
