"""The CUDA source of each variant of each kernel. Nothing here needs a GPU, so CI can compile them all.

A file in `kernels/` is a template, and its opening lists its constants. The functions here choose those from
the dtype and the shape of a job, and generate the device functions of its metric or membership rule.
"""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from gputax.backend.cuda.grid import BLOCK_SIDE, VECTOR_BYTES
from gputax.backend.passes.moments import CovarianceType
from gputax.backend.runtime.indexing import ceil_div
from gputax.formulas import OPERATIONS, STRESS, Formula, MembershipRule, Metric, MetricSpec

# How CUDA spells each operation of a formula: exactly, or by the hardware's approximation where there is one.
EXACT = {name: operation.cuda for name, operation in OPERATIONS.items()}
QUICK = {name: operation.quick_cuda or operation.cuda for name, operation in OPERATIONS.items()}

SCREEN_CHUNK_FEATURES = 32  # as in scores.cuh
_SCREEN_SLAB_CHUNKS = 4  # at most; a warp's registers hold no more of its rows

_C_TYPES = {4: "float", 8: "double"}  # by itemsize
_REGISTER_BYTES = 4

_THREAD_TILE_BYTES = 32  # of one side of a thread's pairs: 8 float32 or 4 float64 values
_LIGHT_METRIC_STEPS = 4  # operations for each feature
_OWN_AND_OTHER_COLUMNS = 64  # of a tile; a wider one leaves no registers for the rows' results
_FEW_FEATURES = 12  # up to which full covariances take small tiles, since large ones would be mostly padding

_NARROW_FEATURES = 8
_NARROW_REGISTERS = 192  # of a thread's 255
_NARROW_REGISTERS_WITH_BATCH = 0.7 * _NARROW_REGISTERS  # which leaves room for a batch of rows
_NARROW_CLUSTER_REGISTERS = 20  # for one number of every cluster: 20 clusters in float32, or 10 in float64


class Program:
    """One variant of a file of kernels. Launch code reads its constants as attributes: `program.DOWN`.

    Compiled modules are cached by the Program object, so whatever makes one must be cached too.
    """

    def __init__(self, file: str, dtype: np.dtype, generated: str = "", **constants: int | str) -> None:
        """`generated` holds the device functions that the file calls."""
        self.file = file
        self.constants: dict[str, int | str] = {"real": _C_TYPES[dtype.itemsize], **constants}
        defines = "".join(_define(name, value) for name, value in self.constants.items())
        self.source = defines + _text("common") + generated + _text(file)

    def __getattr__(self, name: str) -> int:
        return int(self.constants[name])


def _define(name: str, value: int | str) -> str:
    if not isinstance(value, str):
        value = int(value)  # a bool or an enum becomes its number
    return f"#define {name} {value}\n"


@cache
def _text(file: str) -> str:
    """The text of a file in `kernels/`, with the files that it includes pasted in."""
    text = files(__package__).joinpath("kernels", f"{file}.cuh").read_text()
    return re.sub(r'#include "(\w+)\.cuh"', lambda include: _text(include[1]), text)


@cache
def from_file(file: str, dtype: np.dtype, **constants: int | str) -> Program:
    """A file that needs no generated code."""
    return Program(file, dtype, "", **constants)


# Generated device functions


def device_function(
    name: str, formula: Formula, spellings: dict[str, str], last_input: float | None = None
) -> str:
    """A formula as `void name(real in0, ..., real& out0, ...)`, with a statement for each step.

    If `last_input` is given, the function ignores its last input and takes that constant in its place.
    """
    statements: list[str] = []

    def add_step(operation: str, *operands: str | float) -> str:
        variable = f"v{len(statements)}"
        expression = spellings[operation].format(*map(_spell_operand, operands))
        statements.append(f"const auto {variable} = {expression};")
        return variable

    input_names = [f"in{i}" for i in range(formula.inputs)]
    inputs: list[str | float] = list(input_names)
    if last_input is not None:
        inputs[-1] = last_input
    outputs = formula.evaluate(add_step, inputs)

    parameters = [f"real {input_name}" for input_name in input_names]
    for i, output in enumerate(outputs):
        parameters.append(f"real& out{i}")
        statements.append(f"out{i} = {_spell_operand(output)};")
    body = "".join(f"    {statement}\n" for statement in statements)
    return f"DEVICE void {name}({', '.join(parameters)}) {{\n{body}}}\n"


def _spell_operand(operand: str | float) -> str:
    """An operand is a variable's name or a constant."""
    if isinstance(operand, str):
        return operand
    return f"real({operand!r})".replace("inf", "INFINITE")


def metric_code(measure: MetricSpec) -> str:
    """The two functions that measure.cuh calls."""
    step, finish = measure.formulas()
    return device_function("metric_step", step, EXACT) + device_function("metric_finish", finish, EXACT)


class RuleCode(NamedTuple):
    """What the code of a membership rule depends on, so that one compiled program serves every m but 2.

    With m = 2 the exponents are 1, and the compiler drops the powers if it is told so.
    """

    rule: MembershipRule  # with its m_minus_one set to 1
    has_unit_exponent: bool

    @classmethod
    def from_rule(cls, rule: MembershipRule) -> "RuleCode":
        return cls(rule._replace(m_minus_one=1.0), has_unit_exponent=rule.m_minus_one == 1)

    def source(self) -> str:
        """The two functions that memberships.cuh describes."""
        pair, row = self.rule.formulas()
        m_minus_one = 1.0 if self.has_unit_exponent else None
        pair_code = device_function("rule_pair", pair, QUICK, m_minus_one)
        row_code = device_function("rule_row", row, QUICK, m_minus_one)
        return pair_code + row_code


# Programs on the tile engine


def distances(
    dtype: np.dtype, measure: MetricSpec, columns: int, file: str = "distances", generated: str = ""
) -> Program:
    """A file that includes measure.cuh, for distances to `columns` rows. `generated` is any further code."""
    is_light = _is_light(measure)
    across = _columns_per_thread(dtype, columns) if is_light else 2
    is_weighted = measure.weights is not None
    return _metric_program(file, dtype, measure.metric, is_weighted, across, is_light, generated)


@cache
def _metric_program(
    file: str, dtype: np.dtype, metric: Metric, is_weighted: bool, across: int, is_light: bool, generated: str
) -> Program:
    """Cached by what the code depends on, which the values of the weights and of p are not."""
    measure = MetricSpec(metric, weights=np.ones(1) if is_weighted else None)
    return Program(
        file,
        dtype,
        metric_code(measure) + generated,
        DOWN=_widest_side(dtype) if is_light else 4,
        ACROSS=across,
        WEIGHTED=is_weighted,
        RESIDENT_BLOCKS=2 if is_light else 1,
    )


def _is_light(measure: MetricSpec) -> bool:
    """Whether a metric takes few steps and only one sum, which leaves registers for a large tile."""
    step, _ = measure.formulas()
    _, second_sum = step.outputs
    computes_second_sum = isinstance(second_sum, int) and second_sum >= step.inputs
    return len(step.steps) <= _LIGHT_METRIC_STEPS and not computes_second_sum


def _widest_side(dtype: np.dtype) -> int:
    """The most rows, or columns, of a tile that one thread takes."""
    return _THREAD_TILE_BYTES // dtype.itemsize


def _columns_per_thread(dtype: np.dtype, columns: int) -> int:
    """A narrow tile if that covers all the columns, or else the widest."""
    for across in (2, 4):
        if columns <= BLOCK_SIDE * across:
            return across
    return _widest_side(dtype)


def own_and_other(dtype: np.dtype, measure: MetricSpec, extremes: bool) -> Program:
    return distances(dtype, measure, _OWN_AND_OTHER_COLUMNS, "own_and_other", _define("EXTREMES", extremes))


def energies(dtype: np.dtype, covariance_type: CovarianceType, k: int, d: int) -> Program:
    if covariance_type == CovarianceType.DIAGONAL:
        across = _columns_per_thread(dtype, k)
    else:
        across = 4 if d <= _FEW_FEATURES else _widest_side(dtype)
    return from_file(
        "energies", dtype, COVARIANCE_TYPE=covariance_type, DOWN=_widest_side(dtype), ACROSS=across
    )


# Other programs


@cache
def memberships(dtype: np.dtype, rule: RuleCode) -> Program:
    return Program("memberships", dtype, rule.source())


def moments(dtype: np.dtype, covariance_type: CovarianceType, k: int, d: int, precise: bool) -> Program:
    """If `precise`, float32 rows are multiplied and summed in float64."""
    accumulator = "double" if precise else _C_TYPES[dtype.itemsize]
    is_full = covariance_type == CovarianceType.FULL
    width = 8 if is_full and accumulator == "float" and d > _FEW_FEATURES else 4
    height = 1 if k == 1 and not is_full else width
    return from_file(
        "moments",
        dtype,
        accumulator=accumulator,
        COVARIANCE_TYPE=covariance_type,
        PATCH_HEIGHT=height,
        PATCH_WIDTH=width,
        ALIGNED_ROWS=d * dtype.itemsize % VECTOR_BYTES == 0,
    )


@cache
def narrow(
    dtype: np.dtype, rule: RuleCode | None, covariance_type: CovarianceType, k: int, d: int
) -> Program | None:
    """The fused assignment pass, or None if it does not fit in registers. No rule means hard clusters."""
    second_moments = {
        CovarianceType.IDENTITY: 0,
        CovarianceType.DIAGONAL: d,
        CovarianceType.FULL: d * (d + 1) // 2,
    }[covariance_type]
    # For each cluster a thread holds the moments, as many parameters, the row's gaps and its responsibility.
    numbers_per_cluster = 2 * (1 + d + second_moments) + d + 1
    registers_per_number = k * dtype.itemsize // _REGISTER_BYTES
    registers = registers_per_number * numbers_per_cluster
    if (
        d > _NARROW_FEATURES
        or registers_per_number > _NARROW_CLUSTER_REGISTERS
        or registers > _NARROW_REGISTERS
    ):
        return None

    loads_batches = covariance_type == CovarianceType.IDENTITY and registers <= _NARROW_REGISTERS_WITH_BATCH
    return Program(
        "narrow",
        dtype,
        "" if rule is None else rule.source(),
        K=k,
        D=d,
        COVARIANCE_TYPE=covariance_type,
        HARD=rule is None,
        BATCH=VECTOR_BYTES // dtype.itemsize if loads_batches else 1,
    )


@cache
def stress(dtype: np.dtype, axes: int) -> Program:
    return Program("stress", dtype, device_function("stress_terms", STRESS, QUICK), AXES=axes)


def screen(dtype: np.dtype, d: int) -> Program:
    chunks = ceil_div(d, SCREEN_CHUNK_FEATURES)
    has_many_slabs = chunks > _SCREEN_SLAB_CHUNKS
    return from_file(
        "screen",
        dtype,
        SLAB_CHUNKS=min(chunks, _SCREEN_SLAB_CHUNKS),
        MANY_SLABS=has_many_slabs,
        ROW_TILES=2 if has_many_slabs else 4,  # the scores of a whole stage take registers from the rows
    )


def tally(dtype: np.dtype) -> Program:
    """A digit has about 30 to 52 bits. Several keep even terms that are tiny beside a column's largest."""
    return from_file("tally", dtype, DIGITS=3 if dtype == np.float32 else 6)
