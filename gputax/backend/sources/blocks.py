"""`Rows` over any source of blocks."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from gputax.backend import memory
from gputax.backend.base import Backend, Sweep
from gputax.backend.inputs import as_array, working_dtype
from gputax.backend.moments import Array, Assignment, Clusters, Form, Moments
from gputax.backend.rows import Result, Rows
from gputax.backend.rules import Rule
from gputax.backend.table import Table


@dataclass
class Block:
    """Some rows on their backend. One that is kept from pass to pass also keeps its last sweep."""

    backend: Backend
    start: int
    values: Array
    weights: Any
    sweep: tuple[str, Sweep] | None = None


class Source(ABC):
    def __init__(self, array: Any, weights: Any) -> None:
        self.array, self.weights = array, weights

    @abstractmethod
    def each(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        """In the order of the rows. A result must not refer to its block's values."""

    @abstractmethod
    def labels(self, label: Callable[[Table], Array]) -> Array: ...

    @abstractmethod
    def close(self) -> None: ...


class _Recipe(NamedTuple):
    """How a block becomes a table: its parent's table after a step, with the extent of all the rows."""

    low: np.ndarray
    high: np.ndarray
    weight_unit: float
    parent: _Recipe | None = None
    step: Callable[[Table], Table] | None = None

    def __call__(self, block: Block) -> Table:
        if self.parent and self.step:
            return replace(self.step(self.parent(block)), low=self.low, high=self.high)
        table = Table(block.backend, block.values, self.low, self.high, block.values.dtype, start=block.start)
        return table.weighted(block.weights, self.weight_unit)


class _Survey(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    dtype: np.dtype
    weighted: bool
    backends: frozenset[str]

    @classmethod
    def of(cls, table: Table) -> _Survey:
        return cls(table.low, table.high, table.dtype, table.is_weighted, frozenset([table.backend.name]))

    def joined(self, other: _Survey) -> _Survey:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Survey(low, high, self.dtype, self.weighted or other.weighted, self.backends | other.backends)


class Blocks(Rows):
    def __init__(self, source: Source, backend: Backend, recipe: _Recipe, survey: _Survey) -> None:
        """`backend` takes the samples and the small matrices."""
        self.source, self.backend, self.recipe, self.survey = source, backend, recipe, survey
        self.low, self.high, self.weight_unit = recipe.low, recipe.high, recipe.weight_unit
        self.result_dtype = working_dtype(source.array)

    @classmethod
    def of(cls, source: Source, backend: Backend, weight_unit: float) -> Blocks:
        """One pass checks the values."""
        surveys = source.each(
            lambda block: _Survey.of(Table.of(block.values, block.backend, start=block.start))
        )
        survey = reduce(_Survey.joined, surveys)._replace(weighted=source.weights is not None)
        return cls(source, backend, _Recipe(survey.low, survey.high, weight_unit), survey)

    def __len__(self) -> int:
        return self.source.array.shape[0]

    @property
    def dtype(self) -> np.dtype:
        return self.survey.dtype

    @property
    def is_weighted(self) -> bool:
        return self.survey.weighted

    @property
    def backend_name(self) -> str:
        return min(self.survey.backends)

    def each(self, work: Callable[[Table], Result]) -> Iterable[Result]:
        recipe = self.recipe
        return self.source.each(lambda block: work(recipe(block)))

    def mapped(self, step: Callable[[Table], Table], moves: bool = True) -> Blocks:
        if moves:
            survey = reduce(_Survey.joined, self.each(lambda table: _Survey.of(step(table))))
        else:
            one = Block(
                self.backend, 0, self.backend.take(self._raw(np.zeros(1, int)), self.result_dtype), None
            )
            survey = self.survey._replace(dtype=step(self.recipe(one)).dtype)
        return Blocks(
            self.source,
            self.backend,
            _Recipe(survey.low, survey.high, self.weight_unit, self.recipe, step),
            survey,
        )

    def _raw(self, ascending: np.ndarray) -> Array:
        return as_array(self.source.array[ascending], "X")

    def rows(self, indices: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(indices, return_inverse=True)
        values = self.backend.take(self._raw(distinct), self.result_dtype)
        return self.recipe(Block(self.backend, 0, values, None)).rows(places)

    def gathered(self) -> Table:
        memory.require(
            3 * len(self) * self.d * self.dtype.itemsize, f"Holding all {len(self):,} rows at once"
        )
        values = self.backend.take(as_array(self.source.array, "X"), self.result_dtype)
        return self.recipe(Block(self.backend, 0, values, self.source.weights))

    def sweep(self, k: int, rule: Rule | None = None, form: Form = Form.ROUND) -> Sweep:
        return _BlockSweep(self.source, _Plan(uuid4().hex, self.recipe, self.pivot, (k, rule, form)))

    def labelled(self, labels: Array, label: Callable[[Table], Array]) -> Array:
        return self.source.labels(label)


class _Plan(NamedTuple):
    name: str
    recipe: _Recipe
    pivot: np.ndarray
    arguments: tuple[int, Rule | None, Form]

    def sweep_of(self, block: Block) -> Sweep:
        """A sweep's state only saves work, so a block that has lost it gives the same result."""
        if block.sweep is None or block.sweep[0] != self.name:
            block.sweep = None  # freed first
            block.sweep = self.name, self.recipe(block).about(self.pivot).sweep(*self.arguments)
        return block.sweep[1]


class _BlockSweep(Sweep):
    def __init__(self, source: Source, plan: _Plan) -> None:
        self.source, self.plan = source, plan

    def moments(self, clusters: Clusters) -> Moments:
        plan = self.plan
        return reduce(operator.add, self.source.each(lambda block: plan.sweep_of(block).moments(clusters)))

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        plan = self.plan
        return Assignment(
            None, sum(self.source.each(lambda block: plan.sweep_of(block).assign(clusters).cost))
        )
