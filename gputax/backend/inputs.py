"""Turns what users pass into a NumPy or CuPy array of real numbers, without copying where it can."""

import sys
from typing import Any

import numpy as np

from gputax.backend.moments import Array
from gputax.checks import check_choice

_DLPACK_CUDA = (2, 13)  # device memory and managed memory


def on_device(data: Any) -> bool:
    if hasattr(data, "__dlpack_device__") and not isinstance(data, np.ndarray):
        return data.__dlpack_device__()[0] in _DLPACK_CUDA
    return False


def as_array(data: Any, name: str) -> Array:
    if "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor):
        data = data.detach()
        data = data.float() if data.dtype == sys.modules["torch"].bfloat16 else data
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        raise TypeError(f"{name} is sparse, but dense data is required: use {name}.toarray().")
    if on_device(data):
        from gputax.backend.selection import cuda

        array = cuda().adopt(data)
    elif isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values, the first at {np.argwhere(data.mask)[0].tolist()}.")
    else:
        array = _numbers(data, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _numbers(data: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(data)
        if array.dtype == object and hasattr(data, "isna"):
            return data.to_numpy(dtype=float, na_value=np.nan)  # pandas' nullable columns
        return array.astype(float) if array.dtype == object else array
    except ValueError as error:
        raise ValueError(f"{name} must hold real numbers, in rows of one length: {error}") from None


def as_matrix(data: Any, name: str = "X") -> Array:
    array = as_array(data, name)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features, but its shape is {array.shape}. Reshape your data with "
            "reshape(-1, 1) if it has one feature, or with reshape(1, -1) if it is one row."
        )
    if 0 in array.shape:
        missing = "rows: 0 sample(s)" if len(array) == 0 else "columns: 0 feature(s)"
        raise ValueError(f"{name} has no {missing} (shape={array.shape}) while a minimum of 1 is required.")
    return array


def oriented(array: Array, between: str, natural: str) -> Array:
    """The array, transposed if its user compares the other side than `natural`."""
    return array if check_choice("between", between, ("rows", "columns")) == natural else array.T


def as_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def as_parameter(data: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A small argument, such as starting centres, as a finite float64 array on the host."""
    array = as_host(as_array(data, name)).astype(float)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def working_dtype(array: Array) -> np.dtype:
    narrow = array.dtype.itemsize <= {"f": 4, "i": 2, "u": 2, "b": 0}[array.dtype.kind]
    return np.dtype(np.float32 if narrow else np.float64)
