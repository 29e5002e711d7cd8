"""Going back through the buckets to choose a state for each variable: the best, or at random."""

import math

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import reals, unsigned
from ppl_nbe_baselines.inference.elimination.buckets import Buckets
from ppl_nbe_baselines.inference.elimination.passes import Elimination
from ppl_nbe_baselines.inference.graph import FactorGraph, cell_of
from ppl_nbe_baselines.inference.streams import STEP, uniform


def best_state(elimination: Elimination) -> np.ndarray:
    """(variables,) in turn, the state that is best given the states chosen before it."""
    graph, buckets, _, in_logs = elimination
    state = np.zeros(len(graph.sizes), np.int64)
    _choose_best(graph, buckets, in_logs, state)
    return state


@kernel
def _choose_best(graph: FactorGraph, buckets: Buckets, in_logs: bool, state: np.ndarray) -> None:
    last = len(buckets.variables)
    while last:
        variable, first = buckets.variables[last - 1], _first_step(buckets.variables, last)
        best, chosen = -math.inf, 0
        for code in range(graph.sizes[variable]):
            state[variable], total = code, 0.0
            for factor in buckets.inputs[buckets.firsts[first] : buckets.firsts[last]]:
                value = graph.values[cell_of(graph, factor, state)]
                total += value if in_logs else math.log(value)
            if total > best:
                best, chosen = total, code
        state[variable], last = chosen, first


@kernel
def draw_states(
    graph: FactorGraph, buckets: Buckets, counter: np.uint64, states: np.ndarray
) -> np.ndarray:
    """Fill (draws, variables) `states` from an elimination in logs; return each one's log chance.

    A variable's steps r each give q_r(x) ∝ (Π inputs)^(1 / power), and it is drawn from
    Σ power × q_r, less the states that any step rules out. With one step, that is its posterior.
    A draw that comes to a variable with no state left has the log chance +inf, and so no weight.
    """
    log_chances, last = reals(len(states), 0.0), len(buckets.variables)
    while last:
        variable, first = buckets.variables[last - 1], _first_step(buckets.variables, last)
        size = graph.sizes[variable]
        mixture, terms = reals(size, 0.0), reals(size, 0.0)
        for draw in range(len(states)):
            state = states[draw]
            state[variable], counter = 0, counter + STEP
            if size == 1 or log_chances[draw] == math.inf:
                continue
            for code in range(size):
                mixture[code] = 0.0
            for step in range(first, last):
                _sum_inputs(graph, buckets, step, state, terms)
                _add_share(terms, buckets.powers[step], mixture)
            state[variable], chance = _pick(mixture, uniform(counter))
            log_chances[draw] += math.log(chance) if chance > 0 else math.inf
        last = first
    return log_chances


@folded
def _first_step(variables: np.ndarray, last: int) -> int:
    """Where the steps begin that end at `last` and have one variable."""
    first = last - 1
    while first and variables[first - 1] == variables[first]:
        first -= 1
    return first


@folded
def _sum_inputs(
    graph: FactorGraph, buckets: Buckets, step: int, state: np.ndarray, terms: np.ndarray
) -> None:
    """The log of a step's product for each state of its variable, which is at 0 in `state`."""
    variable = buckets.variables[step]
    for code in range(len(terms)):
        terms[code] = 0.0
    for place in range(buckets.firsts[step], buckets.firsts[step + 1]):
        factor = buckets.inputs[unsigned(place)]
        cell, stride = graph.starts[unsigned(factor)], 0
        for edge in range(graph.bounds[unsigned(factor)], graph.bounds[unsigned(factor + 1)]):
            other, own = graph.scopes[unsigned(edge)], graph.strides[unsigned(edge)]
            cell, stride = cell + own * state[unsigned(other)], own if other == variable else stride
        for code in range(len(terms)):
            terms[code] += graph.values[unsigned(cell + code * stride)]


@folded
def _add_share(terms: np.ndarray, power: float, mixture: np.ndarray) -> None:
    """Add power × q_r to the mixture, and make it -inf where the step rules a state out."""
    high, total = -math.inf, 0.0
    for code in range(len(terms)):
        high = max(high, terms[code])
    for code in range(len(terms)):
        if terms[code] == -math.inf:
            mixture[code], terms[code] = -math.inf, 0.0
        else:
            terms[code] = 1.0 if terms[code] == high else math.exp((terms[code] - high) / power)
            total += terms[code]
    for code in range(len(terms) if total else 0):
        mixture[code] += power * terms[code] / total


@folded
def _pick(weights: np.ndarray, chance: float) -> tuple[int, float]:
    """A state drawn by the positive weights, and its share of them: NaN if there are none."""
    total, chosen = 0.0, 0
    for code in range(len(weights)):
        total += max(weights[code], 0.0)
    left = chance * total
    for code in range(len(weights)):
        if weights[code] > 0 and left >= 0:
            chosen, left = code, left - weights[code]
    return chosen, max(weights[chosen], 0.0) / total
