// The tile engine. A block of 16 x 16 threads works ROWS rows of one matrix against COLUMNS rows of
// another, DEPTH features at a time through shared memory. Each thread holds DOWN x ACROSS sums.
// Features are taken in order, so a pair's result does not depend on where its tile lies.

constexpr int DEPTH = 16, ROWS = 16 * DOWN, COLUMNS = 16 * ACROSS;

DEVICE int thread_row() { return threadIdx.x / 16; }
DEVICE int thread_column() { return threadIdx.x % 16; }

// 16 x EACH rows of a matrix, features first. Each of 16 owners reads EACH of them, in aligned runs.
template <int EACH> struct Panel {
    static constexpr int RUN = EACH < WORD ? EACH : WORD;
    alignas(16) real at[DEPTH][16 * EACH + WORD];

    static DEVICE int place(int owner, int i) { return i / RUN * 16 * RUN + owner * RUN + i % RUN; }
    static DEVICE int owner_of(int place) { return place / RUN % 16; }
    static DEVICE int index_of(int place) { return place / (16 * RUN) * RUN + place % RUN; }

    template <class RowOf> DEVICE void load(const real* matrix, i64 d, i64 from, RowOf row_of) {
        const int f = thread_column();
        if (from + f >= d) return;
        UNROLLED for (int i = 0; i < EACH; ++i) {
            const int r = thread_row() + 16 * i;
            at[f][r] = __ldg(matrix + row_of(r) * d + from + f);
        }
    }

    DEVICE void read(int f, int owner, real (&values)[EACH]) const {
        UNROLLED for (int i = 0; i < EACH; i += RUN) {
            const Run<RUN> run = *(const Run<RUN>*)&at[f][place(owner, i)];
            UNROLLED for (int j = 0; j < RUN; ++j) values[i + j] = run.at[j];
        }
    }
};

DEVICE int row_place(int i) { return Panel<DOWN>::place(thread_row(), i); }
DEVICE int column_place(int j) { return Panel<ACROSS>::place(thread_column(), j); }

// Rows from `first` on; the last one repeats if they run out.
struct Following {
    i64 first, count;
    DEVICE i64 operator()(int place) const { return lesser(first + place, count - 1); }
};

// Calls load_more(from) for each batch of the first `depth` features, then step(x, y, f, from) for each.
template <class RowOf, class ColumnOf, class Load, class Step>
DEVICE void for_features(
    const real* X, RowOf row_of, const real* Y, ColumnOf column_of, i64 d, i64 depth, Load load_more, Step step) {
    __shared__ Panel<DOWN> rows;
    __shared__ Panel<ACROSS> columns;
    for (i64 from = 0; from < depth; from += DEPTH) {
        __syncthreads();
        rows.load(X, d, from, row_of);
        columns.load(Y, d, from, column_of);
        load_more(from);
        __syncthreads();
        const int count = lesser<i64>(DEPTH, depth - from);
        _Pragma("unroll 2") for (int f = 0; f < count; ++f) {
            real x[DOWN], y[ACROSS];
            rows.read(f, thread_row(), x);
            columns.read(f, thread_column(), y);
            step(x, y, f, from);
        }
    }
}

#define FOR_PAIRS(i, j) UNROLLED for (int i = 0; i < DOWN; ++i) UNROLLED for (int j = 0; j < ACROSS; ++j)

// Writes a thread's values of one row to line[column], for columns from `begin` up to `end`.
DEVICE void store_row(const real (&values)[ACROSS], real* line, i64 left, i64 begin, i64 end) {
    constexpr int RUN = Panel<ACROSS>::RUN;
    UNROLLED for (int j = 0; j < ACROSS; j += RUN) {
        const i64 column = left + column_place(j);
        if (column >= begin && column + RUN <= end && (u64)(line + column) % sizeof(Run<RUN>) == 0) {
            Run<RUN> run;
            UNROLLED for (int e = 0; e < RUN; ++e) run.at[e] = values[j + e];
            *(Run<RUN>*)(line + column) = run;
        } else {
            UNROLLED for (int e = 0; e < RUN; ++e)
                if (column + e >= begin && column + e < end) line[column + e] = values[j + e];
        }
    }
}
