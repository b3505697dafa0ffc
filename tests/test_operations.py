"""Every operation that a formula may use gives NumPy's values on every route; others are refused by name."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gputax.distance import cdist
from gputax.formulas.metrics import METRICS, Metric
from gputax.formulas.operations import COMPOSITES, OPERATIONS, unsigned_power
from gputax.formulas.tracer import trace

FORMULAS = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: 1 - y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / (y + 9),
    "negative": lambda x, y: -x,
    "positive": lambda x, y: +x,
    "fma": lambda x, y: x * y + 3,
    "absolute": lambda x, y: abs(x),
    "floor": lambda x, y: np.floor(x),
    "sign": lambda x, y: np.sign(x),
    "sqrt": lambda x, y: np.sqrt(abs(x)),
    "square": lambda x, y: np.square(x - y),
    "reciprocal": lambda x, y: np.reciprocal(x + 9),
    "minimum": lambda x, y: np.minimum(np.minimum(x, y), np.inf),
    "maximum": lambda x, y: np.maximum(np.maximum(x, y), -np.inf),
    "exp": lambda x, y: np.exp(x),
    "log": lambda x, y: np.log(x + 9),
    "log2": lambda x, y: np.log2(x + 9),
    "log10": lambda x, y: np.log10(x + 9),
    "log1p": lambda x, y: np.log1p(abs(x) * 1e-9) * 1e9 + np.log1p(abs(y)),
    "unsigned_power": lambda x, y: unsigned_power(abs(x), abs(y) + 0.5),
    "power": lambda x, y: (x - y) ** 2 + x**3 + (y - 9) ** -2 + x**0,
    "power of a fraction": lambda x, y: abs(x) ** 0.5 + abs(y) ** 1.7 + 2**y,
    "power of a negative base": lambda x, y: x ** np.floor(abs(y)),
    "less": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "equal": lambda x, y: x == y,
    "not_equal": lambda x, y: 3 * (x != y),
    "logical_and": lambda x, y: ((x > 0) & (y > 0)) + 2.0 * np.logical_and(x, y),
    "logical_or": lambda x, y: ((x > 0) | (y > 0)) * 2.0 + ((x > 1) + (y > 1)),
    "logical_xor": lambda x, y: (x > 0) ^ (y > 0),
    "logical_not": lambda x, y: ~(x > y),
    "where": lambda x, y: np.where(x > y, x, 2) + np.where(y, 1, 5),
}
VALUES = np.array([-3, -2.5, -1, -0.25, 0, 0.5, 1, 1.75, 2, 3])


def test_every_operation_is_tried():
    tried = {name.split()[0] for name in FORMULAS} | {"shared_bits"}  # that is tried by `similarity.binary`
    assert tried == OPERATIONS.keys() | COMPOSITES.keys()


def chosen_formula(x, y, w):
    """One kernel serves all formulas. The weight of the only feature picks one of them."""
    return sum(np.where(w == place, each(x, y), 0) for place, each in enumerate(FORMULAS.values(), 1)), 0


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", FORMULAS)
def test_operations_agree_with_numpy(route, dtype, name, monkeypatch):
    monkeypatch.setitem(METRICS, "new", Metric(chosen_formula))
    column = VALUES[:, None].astype(dtype)
    found = cdist(column, column, "new", w=[list(FORMULAS).index(name) + 1])
    expected = np.broadcast_to(FORMULAS[name](VALUES[:, None], VALUES), found.shape).astype(float)
    tolerance = 2e-6 if dtype == "float32" else 1e-14
    assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize(
    ("term", "known"),
    [(lambda x, y, w: (w * (x - y) ** 2, 0), "sqeuclidean"), (lambda x, y, w: (x != y, 0), None)],
)
def test_a_new_metric_is_one_line(route, term, known, monkeypatch):
    monkeypatch.setitem(METRICS, "new", Metric(term))
    X = np.random.default_rng(0).integers(-3, 3, (40, 5)).astype(float)
    gaps = X[:, None] - X
    assert_allclose(cdist(X, X, "new"), (gaps**2 if known else gaps != 0).sum(axis=2))


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        (lambda x, y: np.tanh(x), "tanh"),
        (lambda x, y: x % y, "remainder"),
        (lambda x, y: np.clip(x, 0, 1), "clip"),
        (lambda x, y: np.add.reduce(x), "add.reduce"),
        (lambda x, y: x & y, "bitwise_and of numbers"),
        (lambda x, y: x.__iadd__(y), "add in place"),
        (lambda x, y: max(x, y), "if, and, or, min or max"),
        (lambda x, y: math.sqrt(x), r"float\(\) or the math module"),
    ],
)
def test_other_operations_are_refused_by_name(route, formula, name, monkeypatch):
    with pytest.raises(TypeError, match=f"cannot use {name}\\."):
        trace(formula, 2)
    monkeypatch.setitem(METRICS, "new", Metric(lambda x, y, w: (formula(x, y), 0)))
    with pytest.raises(TypeError, match=f"cannot use {name}\\."):
        cdist([[1.0]], [[2.0]], "new")
