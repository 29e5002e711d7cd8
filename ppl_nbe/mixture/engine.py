"""What every engine of a mixture shares: the way from recorded values to the leaves, and back."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.kernels.patterns import find_patterns
from ppl_nbe.mixture.modes import most_probable
from ppl_nbe.queries.answer import exact_answer
from ppl_nbe.queries.engine import Engine
from ppl_nbe.queries.leaf_evidence import as_recorded, at_leaves
from ppl_nbe.queries.query import Evidence, Query, joint_cells
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.leaf_rows import to_leaves
from ppl_nbe.tables.schema import Categorical

Use = Callable[[slice, np.ndarray], None]
"""Called, from any thread, with a block of rows and an array that has a row for each."""


class MixtureEngine(Engine):
    """An engine whose subclass sees only `leaves`: evidence and rows that hold states and cells."""

    def __init__(self, mixture: Any):
        self.mixture = mixture_of(mixture)
        self.schema = self.mixture.schema
        self.leaves = self.schema.leaves
        every_slot = Evidence(np.arange(self.schema.offsets[-1]))
        self._leaf_slots = at_leaves(self.schema, every_slot).slots

    @abstractmethod
    def log_evidence(self, evidence: Evidence) -> float:
        """log P(evidence)."""

    @abstractmethod
    def joint(self, query: Query) -> np.ndarray:
        """The flattened posterior over the targets' parts, or its one cell `at`."""

    @abstractmethod
    def joints(self, targets: tuple[int, ...], rows: Rows, use: Use) -> None:
        """Call `use` with the `joint` given each row. An impossible row's is zeros or NaN."""

    def each(self, targets: list[int], evidence: Evidence) -> list[np.ndarray]:
        """The `joint` of each target alone."""
        return [self.joint(Query((target,), evidence)) for target in targets]

    def answer(self, query: Query) -> Any:
        """An `Answer`, or a `Density` for a continuous target."""
        if self.leaves is self.schema:
            return self._labelled(query, self.joint(query))
        targets, evidence, at = query
        return self._labelled(query, self.joint(Query(targets, self._at_leaves(evidence), at)))

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Any]:
        tables = self.each(targets, self._at_leaves(evidence))
        queries = [Query((target,), evidence) for target in targets]
        return list(map(self._labelled, queries, tables))

    def answer_partition(self, evidence: Evidence) -> Estimate:
        evidence, log_factor = as_recorded(self.schema, evidence)
        return Estimate.exactly(self.log_evidence(evidence) + log_factor)

    def answer_rows(self, targets: tuple[int, ...], rows: Rows) -> np.ndarray:
        rows, positions = _few_patterns(to_leaves(self.schema, rows)[0])
        cells = joint_cells(self.schema, targets)
        answers, leaf = np.empty((len(rows), cells or 2)), self.mixture.leaves[targets[0]]

        def keep(block: slice, tables: np.ndarray) -> None:
            answers[block] = tables if cells else leaf.moments(tables)
            if not tables.all():
                answers[block][~(tables.sum(axis=1) > 0)] = np.nan

        self.joints(targets, rows, keep)
        answers[rows.impossible] = np.nan
        return answers if positions is None else answers.take(positions, axis=0)

    def _at_leaves(self, evidence: Evidence) -> Evidence:
        if evidence.is_plain:
            return Evidence(self._leaf_slots[evidence.slots])
        return at_leaves(self.schema, evidence)

    def _labelled(self, query: Query, table: np.ndarray) -> Any:
        if not isinstance(self.schema.variables[target := query.targets[0]], Categorical):
            return self.mixture.leaves[target].density(table, query)
        return exact_answer(self.schema, query, table)


def mixture_of(model: Any) -> Any:
    """A mixture as it is, or the one that an estimator has learned."""
    mixture: Any = getattr(model, "mixture_", model)
    if not hasattr(type(mixture), "leaves"):
        raise InputError(
            f"expected a Mixture or a fitted estimator, not this {type(model).__name__}"
        )
    return mixture


def _few_patterns(rows: Rows) -> tuple[Rows, np.ndarray | None]:
    """The distinct rows and each row's place among them, if few patterns are possible."""
    if len(rows) < 1_000 or rows.impossible.any() or not np.isnan(rows.values).all():
        return rows, None
    patterns = find_patterns(np.ascontiguousarray(rows.codes), len(rows) // 2, 1)
    if not len(patterns.keys):
        return rows, None
    keys, example = patterns.keys[0].astype(np.intp), np.full(patterns.firsts[-1], -1)
    example[keys] = np.arange(len(rows))
    return rows.take(example[example >= 0]), (np.cumsum(example >= 0) - 1).take(keys)


class CompleteEngine(MixtureEngine):
    """An engine that can also score, fill in and draw rows: all that `MixtureMethods` needs."""

    work = 0
    """The steps that `together` takes for each of its first events, if that is many."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mixture,)  # Pickle would lose the arrays' alignment.

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        return most_probable(self, targets, evidence)

    @abstractmethod
    def scan(self, rows: Rows, use: Use | None = None) -> np.ndarray:
        """log P(row) for each row. `use` is called with their P(component | row)."""

    @abstractmethod
    def fill(self, rows: Rows, recorded: Rows) -> np.ndarray:
        """Fill each gap in the `recorded` form of the rows by its mode or mean. Return log P(row).

        That a cell is missing is no guess at what it held, so each is taken to have a value.
        """

    @abstractmethod
    def draw_gaps(self, rows: Rows, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        """Draw each row's gaps together, in place, under some likelihoods. Return log P(row)."""

    @abstractmethod
    def draw(self, rows: Rows, evidence: Evidence, rng: np.random.Generator) -> None:
        """Fill rows that hold the evidence's slots and nothing else with independent draws."""

    @abstractmethod
    def together(self, events: list[Evidence], first: slice) -> np.ndarray:
        """P(a and b) for a in `events[first]` and b in `events`, if they are of two variables.

        Each event is one likelihood or interval.
        """
