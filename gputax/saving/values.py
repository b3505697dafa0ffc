"""Python values as JSON. Whatever JSON lacks becomes an object with one key, which names its kind."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gputax.backend import as_host, on_device
from gputax.data import as_array

Json: TypeAlias = Any  # what `json.loads` gives

_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
}


class ValueEncoder:
    """Numeric arrays are collected in `arrays`, and stand in the JSON as their places there."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any) -> Json:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"scalar": [value.dtype.name, self.encode(value.item())]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Fraction):
            return {"fraction": [int(value.numerator), int(value.denominator)]}
        if isinstance(value, list):
            return self._encode_all(value)
        if isinstance(value, tuple | range):
            return {"tuple": self._encode_all(value)}
        if isinstance(value, dict):
            return {"dict": [self._encode_all(pair) for pair in value.items()]}
        if isinstance(value, np.random.Generator):
            return {"generator": self.encode(value.bit_generator.state)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(legacy=False))}
        if on_device(value):
            return self._encode_array(as_host(as_array(value, "array")))
        if sparse.issparse(value):
            entries = value.tocoo()
            return {"sparse": self._encode_all([entries.data, entries.row, entries.col, entries.shape])}
        if hasattr(value, "__array__"):
            return self._encode_array(np.asarray(value))
        message = f"A model file holds only data, so it cannot hold a {type(value).__name__}."
        if callable(value):
            message += " Replace it first, as by set_params(init='auto') or set_params(connectivity=None)."
        raise TypeError(message)

    def _encode_all(self, values: Iterable[Any]) -> list[Json]:
        return [self.encode(value) for value in values]

    def _encode_array(self, array: np.ndarray) -> Json:
        if array.dtype.kind not in "biuf":
            return {"objects": self._encode_all(array.tolist())}
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}


class ValueDecoder:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays

    def decode(self, tree: Json) -> Any:
        if isinstance(tree, list):
            return [self.decode(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        ((kind, content),) = tree.items()
        match kind, content:
            case "array", int():
                return self.arrays[content]
            case "scalar", [str(dtype), int() | float() | {"float": _} as number] if (
                np.dtype(dtype).kind in "biuf"
            ):
                return np.dtype(dtype).type(self.decode(number))
            case "float", "inf" | "-inf" | "nan":
                return float(content)
            case "fraction", [int(numerator), int(denominator)]:
                return Fraction(numerator, denominator)
            case "tuple", list():
                return tuple(self.decode(content))
            case "dict", list():
                return dict(self.decode(content))
            case "objects", list():
                return np.array(self.decode(content), object)
            case "sparse", [_, _, _, _]:  # this format checks its indices, and allocates nothing by its shape
                data, rows, columns, shape = self.decode(content)
                return sparse.coo_array((data, (rows, columns)), shape=shape)
            case "generator", _:
                state = self.decode(content)
                bits = _bit_generator(state)
                bits.state = state
                return np.random.Generator(bits)
            case "random_state", _:
                state = self.decode(content)
                random_state = np.random.RandomState(_bit_generator(state))
                random_state.set_state(state)
                return random_state
        raise ValueError(f"it holds an unknown {kind!r}")


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    """One of the kind that `state` is for. NumPy trusts the positions in a state, so they are checked."""
    if not 0 <= state["state"].get("pos", 0) <= 624 or not 0 <= state.get("buffer_pos", 0) <= 4:
        raise ValueError("a random state is out of range")
    return _BIT_GENERATORS[state["bit_generator"]]()
