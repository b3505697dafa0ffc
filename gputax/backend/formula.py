"""Turns an elementwise NumPy function into a list of steps that a compiler can take.

Metrics and membership rules are plain NumPy functions. NumPy runs them as they are; the Numba and
CUDA kernels get them through `trace`, so each formula stands once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Operand = int | float  # an int is the place of an input or of an earlier step; a float is a constant
Step = tuple[str, tuple[Operand, ...]]
COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "equal": "==", "not_equal": "!="}


class Formula(NamedTuple):
    """Values are numbered: first the inputs, then one per step. A step is a ufunc, "where" or "fma"."""

    inputs: int
    steps: tuple[Step, ...]
    outputs: tuple[Operand, ...]

    def evaluate(self, apply: Callable[..., Any], inputs: list[Any]) -> list[Any]:
        """Run the steps through `apply(name, *arguments)`; constants arrive as floats."""
        values = list(inputs)

        def fetch(operands: tuple[Operand, ...]) -> list[Any]:
            return [values[each] if isinstance(each, int) else each for each in operands]

        for name, operands in self.steps:
            values.append(apply(name, *fetch(operands)))
        return fetch(self.outputs)


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, steps: list[Step], name: str, *arguments: Any) -> None:
        self.steps, self.name, self.arguments, self.place = steps, name, arguments, len(steps)
        steps.append((name, tuple(map(_operand, arguments))))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any) -> Any:
        if ufunc in (np.add, np.multiply):
            for this, other in (arguments, arguments[::-1]):
                if not isinstance(other, _Symbol) and other == ufunc.identity:
                    return this
                # An explicit fused multiply-add rounds alike on the CPU and the GPU.
                if ufunc is np.add and isinstance(other, _Symbol) and other.name == "multiply":
                    return _Symbol(self.steps, "fma", *other.arguments, this)
        return _Symbol(self.steps, ufunc.__name__, *arguments)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _Symbol(self.steps, "where", *arguments) if function is np.where else NotImplemented


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a NumPy function one step, under its own name. Each compiler must know that name."""

    def call(*arguments: Any) -> Any:
        first = arguments[0]
        return (
            _Symbol(first.steps, function.__name__, *arguments)
            if isinstance(first, _Symbol)
            else function(*arguments)
        )

    return call


def _operand(value: Any) -> Operand:
    return value.place if isinstance(value, _Symbol) else float(value)


def trace(function: Callable[..., Any], inputs: int) -> Formula:
    """Record what `function` does to its arguments. It returns one value or a tuple of them."""
    steps: list[Step] = []
    result = function(*[_Symbol(steps, "input") for _ in range(inputs)])
    outputs = result if isinstance(result, tuple) else (result,)
    return Formula(inputs, tuple(steps[inputs:]), tuple(map(_operand, outputs)))
