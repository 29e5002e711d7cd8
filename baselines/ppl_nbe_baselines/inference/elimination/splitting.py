"""Weighted mini-buckets (Liu and Ihler, 2011): an elimination whose large buckets are split.

By Hölder's inequality, Σ_v Π_r f_r ≤ Π_r (Σ_v f_r^(1 / w_r))^w_r for weights that sum to one. So
the result is an upper bound, for any weights and any *shifts*: a factor of v in each mini-bucket,
whose product is one. Both are tuned to lower it. Weights that sum to zero bound a maximum.
"""

import math
import time
from contextlib import suppress
from itertools import pairwise

import numpy as np

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe_baselines.inference.elimination.buckets import fill_buckets
from ppl_nbe_baselines.inference.elimination.ordering import Order
from ppl_nbe_baselines.inference.elimination.passes import (
    Elimination,
    empty_beliefs,
    pass_back,
    send_messages,
)
from ppl_nbe_baselines.inference.graph import FactorGraph, first_slots, logarithms, with_unaries

_MOST_LOG_WEIGHT = 5.0


class SplitBuckets:
    """The mini-buckets of a graph of tables, for some order of its variables.

    Attributes:
        elimination: The last pass forward. Its `log_total` is the bound.
        is_split: Whether any bucket is. If none is, all is exact.
    """

    def __init__(self, graph: FactorGraph, variables: list[int], cells: float, i_bound: float):
        order, steps = _largest_split(graph, variables, cells, i_bound)
        self._steps = np.flatnonzero(np.bincount(order.variables)[order.variables] > 1)
        self._variables, self.is_split = order.variables[self._steps], len(self._steps) > 0
        sizes, given = graph.sizes[self._variables], len(graph.roots)
        shifted = with_unaries(graph, self._variables, np.ones(sizes.sum()))
        shifted = shifted._replace(values=logarithms(shifted.values))
        extended, buckets = fill_buckets(shifted, order, steps=np.insert(steps, given, self._steps))
        self.elimination = Elimination(extended, buckets, np.zeros(len(order.variables)), True)
        places = first_slots(graph.sizes[order.variables])[:-1]
        self._beliefs = empty_beliefs(self.elimination, places)
        self._slots = _spans(
            first_slots(graph.sizes)[order.variables], graph.sizes[order.variables]
        )
        self._shifts = extended.values[len(graph.values) : len(shifted.values)]
        self._shift_places = _spans(places[self._steps], sizes)
        self._parameters = np.zeros(len(self._shifts) + len(self._steps))

    def bound(self, totals: np.ndarray) -> float:
        """Pass forward, with each variable's weights summing to its entry in `totals`."""
        graph, buckets, _, _ = self.elimination
        shifts, log_weights = np.split(self._parameters, [len(self._shifts)])
        self._shifts[:] = self._centred(shifts)
        weights = np.exp(log_weights)
        buckets.powers[:] = totals[buckets.variables]
        buckets.powers[self._steps] *= weights / _group_sums(weights, self._variables)
        self.elimination = send_messages(graph, buckets, True)
        if (bound := self.elimination.log_total) == -math.inf:
            raise ImpossibleEvidence
        return bound

    def beliefs(self) -> np.ndarray:
        """(slots,) the mean of each variable's marginals in its mini-buckets, after `bound`."""
        graph, buckets, _, _ = self.elimination
        pass_back(self.elimination, self._beliefs)
        weights = np.repeat(buckets.powers, graph.sizes[buckets.variables])
        return np.bincount(self._slots, weights * self._beliefs.marginals).astype(float)

    def tighten(self, totals: np.ndarray, passes: int, deadline: float = math.inf) -> None:
        """Lower the bound by L-BFGS, in at most so many passes forward and back."""
        if not (self.is_split and passes):
            return
        from scipy.optimize import minimize

        tried: list[float] = []
        best = self._parameters

        def bound_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            if len(tried) == passes or time.perf_counter() > deadline:
                raise StopIteration
            self._parameters = parameters.copy()
            tried.append(self.bound(totals))
            best = self._parameters if tried[-1] == min(tried) else best
            return tried[-1], self._gradient(totals)

        limits = [(-math.inf, math.inf)] * len(self._shifts)
        limits += [(-_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)] * len(self._steps)
        with suppress(StopIteration):
            minimize(bound_and_gradient, best, jac=True, method="L-BFGS-B", bounds=limits)
        self._parameters = best

    def _gradient(self, totals: np.ndarray) -> np.ndarray:
        """The bound's slope in a shift is a marginal, and in a weight it is an entropy."""
        pass_back(self.elimination, self._beliefs)
        weights = self.elimination.buckets.powers[self._steps]
        weighted = weights * self._beliefs.entropies[self._steps]
        means = _group_sums(weighted, self._variables) / totals[self._variables]
        by_shift = self._centred(self._beliefs.marginals[self._shift_places])
        return np.concatenate([by_shift, weighted - weights * means])

    def _centred(self, values: np.ndarray) -> np.ndarray:
        """A value for each shift, less the mean over the shifts of the same state."""
        slots = self._slots[self._shift_places]
        return values - _group_sums(values, slots) / np.bincount(slots)[slots]


def _group_sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, the sum of those in its group."""
    return np.bincount(groups, values)[groups]


def _spans(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Several ranges, end to end."""
    return np.repeat(firsts - first_slots(lengths)[:-1], lengths) + np.arange(lengths.sum())


def _largest_split(
    graph: FactorGraph, variables: list[int], cells: float, i_bound: float
) -> tuple[Order, np.ndarray]:
    """A split whose messages take at most `cells`, and if possible over half of that.

    Their cells are taken to grow in step with the limit on a product, which is kept between the
    largest that is known to fit and the least that is known not to. If none fits, it is the split
    with a mini-bucket for each of the largest factors.
    """
    low, fitting = 1.0, None
    high = limit = max(cells, 1) * graph.sizes.max(initial=1)
    while True:
        split = _split(graph, variables, limit, i_bound)
        if split[0].cells <= cells:
            low, fitting = limit, split
        else:
            high = limit
        if high < 2 * low or cells / 2 < split[0].cells <= cells:
            return fitting or _split(graph, variables, 1, i_bound)
        limit = min(max(0.8 * limit * cells / split[0].cells, 1.4 * low), high / 1.4)


def _split(
    graph: FactorGraph, variables: list[int], most_cells: float, i_bound: float
) -> tuple[Order, np.ndarray]:
    """Steps whose products are within both limits, and the step that takes each factor or message.

    From the largest down, a factor joins the mini-bucket that it enlarges least.
    """
    size_of, edges = graph.sizes.tolist().__getitem__, graph.scopes.tolist()
    scopes = [set(edges[first:last]) for first, last in pairwise(graph.bounds.tolist())]
    buckets: dict[int, list[int]] = {variable: [] for variable in variables}
    rank = {variable: rank for rank, variable in enumerate(variables)}.__getitem__
    for factor, scope in enumerate(scopes):
        buckets[min(scope, key=rank)].append(factor)

    def cells(scope: set[int]) -> int:
        return math.prod(map(size_of, scope))

    taken: list[int] = []
    step_of = {}
    for variable in variables:
        parts: list[set[int]] = []
        for factor in sorted(buckets[variable], key=lambda factor: -cells(scopes[factor])):
            scope, least, chosen = scopes[factor], math.inf, len(parts)
            for index, part in enumerate(parts):
                growth = cells(added := scope - part)
                fits = growth * cells(part) <= most_cells and len(part) + len(added) <= i_bound
                if growth < least and (fits or not added):
                    least, chosen = growth, index
            if chosen == len(parts):
                parts.append(set())
            parts[chosen] |= scope
            step_of[factor] = len(taken) + chosen
        for part in parts or [set()]:
            if separator := part - {variable}:
                buckets[min(separator, key=rank)].append(len(scopes))
            scopes.append(separator)
            taken.append(variable)

    separators = scopes[len(graph.roots) :]
    sizes = list(map(cells, separators))
    order = Order(
        np.array(taken, np.int64),
        np.cumsum([0, *map(len, separators)]),
        np.array([variable for scope in separators for variable in sorted(scope)], np.int64),
        float(sum(size * size_of(variable) for size, variable in zip(sizes, taken, strict=True))),
        float(sum(sizes)),
        True,
    )
    return order, np.array([step_of.get(f, len(taken)) for f in range(len(scopes))], np.int64)
