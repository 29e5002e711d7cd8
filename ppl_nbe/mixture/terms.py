"""Either kind of mixture as sums of log tables, and the elimination of variables from them.

This is the plain form that conversions and the search for modes work from. Queries have kernels.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.errors import Declined

SPARE_CELLS = 2**23
"""How many more cells than its tables hold an elimination may build."""


class Term(NamedTuple):
    """A log table over some variables, with the component last.

    Attributes:
        axes: For each variable in turn, the place of each of its states along its axis. States
            that share a level share a place.
    """

    axes: dict[int, np.ndarray]
    logs: np.ndarray

    def at(self, codes: Mapping[int, Any]) -> "Term":
        """With the variables in `codes` fixed."""
        index = [places[codes[v]] if v in codes else slice(None) for v, places in self.axes.items()]
        return Term({v: p for v, p in self.axes.items() if v not in codes}, self.logs[tuple(index)])

    def along(self, axes: dict[int, np.ndarray]) -> np.ndarray:
        """The logs, to broadcast over these axes. Each is the term's own, or has every state."""
        logs, own = self.logs, list(self.axes)
        for axis, (variable, places) in enumerate(self.axes.items()):
            if not np.array_equal(places, axes[variable]):
                logs = logs.take(places, axis)
        logs = logs.transpose([*(own.index(v) for v in axes if v in self.axes), len(own)])
        return np.expand_dims(logs, [axis for axis, v in enumerate(axes) if v not in self.axes])


class Part(NamedTuple):
    """Components that share a graph: log P(c) + Σ terms.

    Attributes:
        terms: log P(variable | parents, c) by variable, parents first. Its own axis is its last.
    """

    log_weights: np.ndarray
    terms: dict[int, Term]


def parts_of(mixture: Any) -> list[Part]:
    """A part for each member of a mixture with links, and one for a naive Bayes mixture.

    Gaussian leaves have no table, and are left out.
    """
    states = [np.arange(size) for size in mixture.schema.leaves.sizes]
    with np.errstate(divide="ignore"):
        if not hasattr(mixture, "members"):
            tables = {v: np.log(mixture.table(v)) for v, own in enumerate(states) if len(own)}
            terms = {v: Term({v: states[v]}, logs) for v, logs in tables.items()}
            return [Part(np.log(mixture.weights), terms)]
        parts = []
        for member in mixture.members:
            graph, terms = member.graph, {}
            for v in graph.order.tolist():
                axes = {parent: graph.levels_of(parent) for parent in graph.parents_of(v)}
                terms[v] = Term(axes | {v: states[v]}, np.log(member.table(v)))
            parts.append(Part(np.log(member.weights), terms))
        return parts


def with_ancestors(parents: Mapping[int, Iterable[int]], variables: Iterable[int]) -> list[int]:
    """These variables and their ancestors, parents first as in `parents`. The rest sum to one."""
    needed = set(variables)
    for variable in reversed(list(parents)):
        if variable in needed:
            needed.update(parents[variable])
    return [variable for variable in parents if variable in needed]


def eliminate(
    terms: Sequence[Term], order: Sequence[int], reduce: Callable[..., np.ndarray]
) -> tuple[dict[int, Term], list[Term]]:
    """Take variables out of a sum of terms, the last of `order` first.

    Args:
        reduce: `np.max`, or `log_sum` to sum them out.

    Returns:
        For each variable, its term given those before it: the reduction over it gives 0, or -inf
        where they are impossible. And the terms that are left. Together they equal `terms`.

    Raises:
        Declined: The tables would grow by more than `SPARE_CELLS`.
    """
    ranks = {variable: rank for rank, variable in enumerate(order)}
    buckets: dict[int, list[Term]] = defaultdict(list)

    def file(term: Term) -> None:
        buckets[max((ranks.get(variable, -1) for variable in term.axes), default=-1)].append(term)

    for term in terms:
        file(term)
    room, conditionals = SPARE_CELLS + sum(term.logs.size for term in terms), {}
    for rank, variable in reversed(list(enumerate(order))):
        bucket = buckets.pop(rank)
        axes = _common_axes(bucket, variable)
        components = max(term.logs.shape[-1] for term in bucket)
        room -= math.prod(int(places.max()) + 1 for places in axes.values()) * components
        if room < 0:
            raise Declined(f"the tables would grow by over {SPARE_CELLS:,} cells")
        logs: Any = sum(term.along(axes) for term in bucket)
        message = reduce(logs, axis=-2)
        conditionals[variable] = Term(axes, logs - finite(message)[..., None, :])
        file(Term({v: places for v, places in axes.items() if v != variable}, message))
    return {variable: conditionals[variable] for variable in order}, buckets[-1]


def log_sum(logs: np.ndarray, axis: int) -> np.ndarray:
    """log Σ exp along an axis. It needs no import of SciPy, which a command would wait for."""
    peak = finite(logs.max(axis, keepdims=True))
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - peak).sum(axis)) + peak.squeeze(axis)


def finite(logs: np.ndarray) -> np.ndarray:
    """0 for -inf, so that taking it from -inf gives -inf."""
    return np.where(logs > -np.inf, logs, 0)


def _common_axes(terms: list[Term], last: int) -> dict[int, np.ndarray]:
    """A variable keeps its levels, unless the terms differ about them."""
    axes: dict[int, np.ndarray] = {}
    for term in terms:
        for variable, places in term.axes.items():
            if not np.array_equal(axes.setdefault(variable, places), places):
                axes[variable] = np.arange(len(places))
    own = axes.pop(last)
    return axes | {last: own}
