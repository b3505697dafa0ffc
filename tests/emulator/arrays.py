"""Device arrays in host memory. Like CuPy's, they do not mix with NumPy's or turn into them unasked."""

import weakref
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

GUARD = 256  # bytes either side of an allocation, all ones: NaN if read, and checked after each launch
_METHODS = {
    "all",
    "any",
    "argmax",
    "argmin",
    "astype",
    "max",
    "mean",
    "min",
    "ravel",
    "reshape",
    "sum",
    "take",
    "transpose",
    "view",
}
_PLAIN = {"dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size"}


class Device:
    compute_capability = "86"
    attributes = {"MultiProcessorCount": 1}  # noqa: RUF012

    def __init__(self, id=0):
        self.id = id

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class Stream:
    """Its copies land only when it is waited for."""

    def __init__(self, non_blocking=False):
        self.queued = []

    def synchronize(self):
        while self.queued:
            np.copyto(*self.queued.pop(0), "no")


class Pool:
    """Counts the allocations. As in CuPy's pool, what is dropped stays held until it is freed."""

    def __init__(self):
        self.used = self.held = self.peak = 0

    def count(self, size):
        self.used += size
        self.held, self.peak = max(self.held, self.used), max(self.peak, self.used)

    def total_bytes(self):
        return self.held

    def free_bytes(self):
        return self.held - self.used

    def free_all_blocks(self):
        self.held = self.used


POOL = Pool()


def unwrapped(value, host_allowed=False):
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("A NumPy array was passed where CuPy needs a device array.")
    if isinstance(value, list | tuple):
        return type(value)(unwrapped(each, host_allowed) for each in value)
    return value.host if isinstance(value, ndarray) else value


def wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(wrapped, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function):
    def call(*arguments, **keywords):
        with np.errstate(all="ignore"):
            return wrapped(
                function(*unwrapped(arguments), **{key: unwrapped(keywords[key]) for key in keywords})
            )

    return call


class ndarray(NDArrayOperatorsMixin):
    device = Device()

    def __init__(self, host):
        self.host = host

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        return on_device(getattr(ufunc, method))(*arguments, **keywords)

    def __getattr__(self, name):
        if name in _METHODS:
            return on_device(getattr(self.host, name))
        if name in _PLAIN:
            return getattr(self.host, name)
        raise AttributeError(name)

    def __getitem__(self, key):
        return wrapped(self.host[unwrapped(key, host_allowed=True)])

    def __setitem__(self, key, value):
        self.host[unwrapped(key, host_allowed=True)] = unwrapped(value)

    def __dlpack_device__(self):
        return 2, 0

    def __len__(self):
        return len(self.host)

    def __bool__(self):
        return bool(self.host)

    def __int__(self):
        return int(self.host)

    def __float__(self):
        return float(self.host)

    @property
    def T(self):
        return ndarray(self.host.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def copy(self):
        return full(self.shape, self.host)

    def get(self):
        return np.array(self.host, order="C")

    def set(self, given, stream):
        assert given.shape == self.shape and given.flags.c_contiguous
        self.host[...] = np.ones((), self.dtype) if self.dtype.kind != "f" else np.nan
        stream.queued.append((self.host, given))

    def guards_hold(self):
        owner = self.host.base
        return not isinstance(owner, _Guarded) or (owner[:GUARD].min() == owner[-GUARD:].min() == 255)


class _Guarded(np.ndarray):
    pass


def empty(shape, dtype=float):
    owner = _Guarded(int(np.prod(shape)) * np.dtype(dtype).itemsize + 2 * GUARD, np.uint8)
    owner.fill(255)
    POOL.count(owner.size)
    weakref.finalize(owner, POOL.count, -owner.size)
    return ndarray(np.ndarray(shape, dtype, owner, GUARD))


def full(shape, value, dtype=None):
    array = empty(shape, np.asarray(value).dtype if dtype is None else dtype)
    array.host[...] = value
    return array


def asarray(given, dtype=None):
    if isinstance(given, ndarray):
        return given if dtype in (None, given.dtype) else given.astype(dtype)
    given = np.asarray(given, dtype)
    return full(given.shape, given)
