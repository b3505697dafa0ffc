"""Explicit vectors for Numba, and the compiler of kernels. Only this package touches Numba's internals.

Numba leaves vectorising to LLVM, which keeps no block of sums in registers. So our kernels compute on
`Lanes`: a small matrix of 1 or 4 rows that lives in vector registers, much as a CUDA warp holds a fragment.
This sums the squares of row i of X, `width` at a time:

    sums = filled(X, 0, 1, width)                      # 1 x width zeros, in the dtype of X
    for f in range(0, d, width):
        values = masked_load(X, i, f, d - f, width)    # X[i, f : f + width], with zeros past the end
        sums = fma(values, values, sums)
    result = lane(row_sum(sums), 0)

The operations, by module:

    memory.py       `load_row`, `load_column`, `load_block`, `masked_load`, `load_transposed`,
                    `store`, `prefetch`
    shapes.py       `filled`, `unstack`, `lane`, `cast_like`, `bitmask`, `row_sum`, `row_min`
    arithmetic.py   + - * / < <= == != & | ^, `fma`, `where`, `minimum`, `maximum`, `sqrt`, `evaluate`,
                    `pack_int16`, `dot_int16_pairs`

Their rules:

- Lanes broadcast as NumPy arrays do: 4 x 1 with 1 x width gives 4 x width.
- A plain number takes the dtype of the lanes beside it. It may stand only on the right of an operator.
- Heights, widths and formulas are constants at compile time. A kernel has them from the function that
  encloses it, and hands them on only to `inlined` helpers.
- Arrays are C-contiguous matrices, so a vector is passed with shape (1, n).
- Nothing checks an index. Arrays are padded to whole vectors, or read by `masked_load`.

This module is the package's one import surface.
"""

from gputax.backend.numba.simd.arithmetic import (
    dot_int16_pairs,
    encode_formula,
    evaluate,
    fma,
    maximum,
    minimum,
    pack_int16,
    sqrt,
    where,
)
from gputax.backend.numba.simd.compiler import Kernel, block_width, inlined, read_only, register_jitable
from gputax.backend.numba.simd.lanes import Lanes
from gputax.backend.numba.simd.memory import (
    Matrix,
    load_block,
    load_column,
    load_row,
    load_transposed,
    masked_load,
    prefetch,
    store,
)
from gputax.backend.numba.simd.shapes import (
    bitmask,
    cast_like,
    filled,
    lane,
    row_min,
    row_sum,
    trailing_zeros,
    unstack,
)
from gputax.backend.numba.simd.sizes import aligned_zeros, cut_into_parts, power_of_two, round_up

__all__ = [
    "Kernel",
    "Lanes",
    "Matrix",
    "aligned_zeros",
    "bitmask",
    "block_width",
    "cast_like",
    "cut_into_parts",
    "dot_int16_pairs",
    "encode_formula",
    "evaluate",
    "filled",
    "fma",
    "inlined",
    "lane",
    "load_block",
    "load_column",
    "load_row",
    "load_transposed",
    "masked_load",
    "maximum",
    "minimum",
    "pack_int16",
    "power_of_two",
    "prefetch",
    "read_only",
    "register_jitable",
    "round_up",
    "row_min",
    "row_sum",
    "sqrt",
    "store",
    "trailing_zeros",
    "unstack",
    "where",
]
