"""Operations that work lane by lane: operators, NumPy's functions, whole formulas, and 16-bit products."""

import json
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, type_callable

from gputax.backend.numba.simd.lanes import LaneEmitter, Lanes, TypedValue, broadcast_type, operation
from gputax.backend.numba.simd.vectors import INT32, constant, intrinsic_suffix
from gputax.formulas import OPERATIONS, Formula

_INT16 = ir.IntType(16)


# Single operations, by their names in `OPERATIONS`


def _result_type(name: str, kinds: Sequence[types.Type]) -> Lanes:
    common = broadcast_type(*kinds)
    gives_truth_values = OPERATIONS[name].signature.endswith("b")
    return Lanes(types.boolean, common.height, common.width) if gives_truth_values else common


def _broadcast_together(emitter: LaneEmitter, operands: Sequence[TypedValue]) -> list[ir.Value]:
    common = broadcast_type(*(operand.kind for operand in operands))
    return [emitter.broadcast(operand, common) for operand in operands]


def _define_function(name: str) -> Any:
    @operation(lambda *kinds: _result_type(name, kinds))
    def elementwise(emitter: LaneEmitter, *operands: TypedValue) -> ir.Value:
        return emitter.apply(name, *_broadcast_together(emitter, operands))

    return elementwise


def _define_operator(symbol: Callable[..., Any], name: str, keeps_dtype: bool = False) -> None:
    """Lets a binary operator take lanes on its left."""

    def typer(left: types.Type, right: types.Type) -> Lanes | None:
        if not isinstance(left, Lanes):
            return None
        return broadcast_type(left, right) if keeps_dtype else _result_type(name, (left, right))

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        emitter = LaneEmitter(context, builder)
        operands = list(map(TypedValue, signature.args, values))
        return emitter.apply(name, *_broadcast_together(emitter, operands))

    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, Lanes, types.Any)(generate)


fma = _define_function("fma")  # fma(a, b, c) is a * b + c, rounded once
where = _define_function("where")  # where(mask, a, b), with lanes for at least one of a and b
minimum = _define_function("minimum")  # minimum(a, b) is where(a < b, a, b), so b if either is NaN
maximum = _define_function("maximum")  # maximum(a, b) is where(a > b, a, b)
sqrt = _define_function("sqrt")

_define_operator(operator.add, "add")
_define_operator(operator.sub, "subtract")
_define_operator(operator.mul, "multiply")
_define_operator(operator.truediv, "divide")
_define_operator(operator.lt, "less")
_define_operator(operator.le, "less_equal")
_define_operator(operator.eq, "equal")
_define_operator(operator.ne, "not_equal")
_define_operator(operator.and_, "logical_and")
_define_operator(operator.or_, "logical_or")
_define_operator(operator.xor, "logical_xor", keeps_dtype=True)  # bit by bit, so also of integers


# Traced formulas


def encode_formula(formula: Formula) -> str:
    """A formula as text, which Numba can hand to `evaluate` as a constant."""
    return json.dumps(formula)


def _decode(text: str) -> Formula:
    return Formula(*json.loads(text))


def _outputs_type(text: types.StringLiteral, *inputs: types.Type) -> types.UniTuple:
    return types.UniTuple(broadcast_type(*inputs), len(_decode(text.literal_value).outputs))


@operation(_outputs_type)
def evaluate(emitter: LaneEmitter, text: TypedValue, *inputs: TypedValue) -> list[ir.Value]:
    """The outputs of an encoded formula, as a tuple of lanes. Its steps are compiled into the kernel."""
    vectors = _broadcast_together(emitter, inputs)

    def as_vector(operand: ir.Value | float) -> ir.Value:
        return constant(vectors[0].type, operand) if isinstance(operand, float) else operand

    def emit_step(name: str, *operands: ir.Value | float) -> ir.Value:
        return emitter.apply(name, *map(as_vector, operands))

    outputs = _decode(text.constant).evaluate(emit_step, vectors)
    return [as_vector(output) for output in outputs]


# 16-bit integers, two in each int32 lane


@operation(lambda lanes: Lanes(types.int32, 1, lanes.width // 2))
def pack_int16(emitter: LaneEmitter, lanes: TypedValue) -> ir.Value:
    """One row of floats, rounded to int16, which they must fit. Neighbours share a lane of the result."""
    builder = emitter.builder
    kind = lanes.value.type
    rounded = emitter.call(f"llvm.rint.{intrinsic_suffix(kind)}", kind, lanes.value)
    integers = builder.fptosi(rounded, ir.VectorType(INT32, kind.count))
    shorts = builder.trunc(integers, ir.VectorType(_INT16, kind.count))
    return builder.bitcast(shorts, ir.VectorType(INT32, kind.count // 2))


@operation(broadcast_type)
def dot_int16_pairs(emitter: LaneEmitter, left: TypedValue, right: TypedValue) -> ir.Value:
    """a0 * b0 + a1 * b1 as int32, for the pairs (a0, a1) and (b0, b1) that `pack_int16` put in each lane.

    On x86, LLVM makes this one instruction: pmaddwd.
    """
    builder = emitter.builder
    count = 2 * broadcast_type(left.kind, right.kind).size

    def unpack(pairs: ir.Value) -> ir.Value:
        shorts = builder.bitcast(pairs, ir.VectorType(_INT16, count))
        return builder.sext(shorts, ir.VectorType(INT32, count))

    left_pairs, right_pairs = _broadcast_together(emitter, (left, right))
    products = builder.mul(unpack(left_pairs), unpack(right_pairs))
    even = emitter.shuffle(products, range(0, count, 2))
    odd = emitter.shuffle(products, range(1, count, 2))
    return builder.add(even, odd)
