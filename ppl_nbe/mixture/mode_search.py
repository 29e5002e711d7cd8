"""The best states of some variables in a mixture, by branch and bound.

Each component alone has a mode that max-product finds. No assignment can beat the sum of those
modes' probabilities, and the same holds with some variables fixed: that is the bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.terms import Part, finite
from ppl_nbe.runtime.jit import kernel

_STARTS = 64  # Components whose own modes are tried first.
_WORK = 1e9  # Multiplications before the search gives up: about half a second.


class Steps(NamedTuple):
    """What fixing each variable, in the order of the search, multiplies the components' bounds by.

    Attributes:
        slots: (variables + 1,) the first slot of the variable at each depth.
        firsts: (variables + 1,) its first step.
        steps: (steps, 5): where its table starts in `ratios`, its first component and their count,
            and the range of its `lookups`.
        lookups: (lookups, 2): the depth of a variable that a step reads, and its place in `shifts`.
        shifts: How far each state of such a variable moves along the table.
    """

    slots: np.ndarray
    firsts: np.ndarray
    steps: np.ndarray
    lookups: np.ndarray
    shifts: np.ndarray
    ratios: np.ndarray


def best_codes(parts: Sequence[Part]) -> tuple[dict[int, int], float]:
    """The best assignment found, and how many times as probable another may be: 1 if proved.

    Args:
        parts: Over the same variables, as `eliminate` leaves them with `np.max`, so that each
            component's weight is that of its own mode.
    """
    peak = max(part.log_weights.max() for part in parts)
    parts = [part._replace(log_weights=part.log_weights - peak) for part in parts]
    weights = np.exp(np.concatenate([part.log_weights for part in parts]))
    starts = _own_modes(parts, np.argsort(-weights, kind="stable")[:_STARTS])
    scores = sum(
        np.exp(p.log_weights + sum(term.at(starts).logs for term in p.terms.values())).sum(axis=1)
        for p in parts
    )
    order = sorted(starts, key=lambda variable: _agreement(parts, variable))
    codes = np.array([starts[variable][np.argmax(scores)] for variable in order])
    slack = _search(_steps(parts, order), weights, codes, np.max(scores), _WORK)
    return dict(zip(order, codes.tolist(), strict=True)), slack


def _own_modes(parts: Sequence[Part], components: np.ndarray) -> dict[int, np.ndarray]:
    """For each variable, its state in each of these components' modes."""
    modes = []
    for part in parts:
        own = components[(components >= 0) & (components < len(part.log_weights))]
        codes: dict[int, np.ndarray] = {}
        for variable, (axes, logs) in part.terms.items():
            parents = [places[codes[v]] for v, places in axes.items() if v != variable]
            codes[variable] = np.moveaxis(logs, -1, 0)[(own, *parents)].argmax(axis=1)
        modes.append(codes)
        components = components - len(part.log_weights)
    return {variable: np.concatenate([own[variable] for own in modes]) for variable in modes[0]}


def _agreement(parts: Sequence[Part], variable: int) -> float:
    """How high the bound stays once the variable is fixed. The search takes the lowest first."""
    bounds = 0
    for log_weights, terms in parts:
        logs = terms[variable].logs
        bounds = bounds + np.exp(logs.reshape(-1, *logs.shape[-2:]).max(axis=0) + log_weights).sum(
            1
        )
    return float(np.max(bounds))


def _steps(parts: Sequence[Part], order: list[int]) -> Steps:
    """A term counts at its greatest over the variables not yet fixed, so each of them is a step."""
    depths = {variable: depth for depth, variable in enumerate(order)}
    steps: list[list[list[int]]] = [[] for _ in order]
    lookups: list[tuple[int, int]] = []
    shifts: list[int] = []
    ratios, cells, first = [], 0, 0
    for part in parts:
        count = len(part.log_weights)
        for term in part.terms.values():
            axes = {v: term.axes[v] for v in sorted(term.axes, key=depths.__getitem__)}
            logs = term.along(axes)
            while axes:
                ceiling = logs.max(axis=-2)
                table = np.ascontiguousarray(np.exp(logs - finite(ceiling)[..., None, :]))
                own = len(lookups), len(lookups) + len(axes)
                for axis, (variable, places) in enumerate(axes.items()):
                    lookups.append((depths[variable], len(shifts)))
                    shifts += (places * (table.size // np.prod(table.shape[: axis + 1]))).tolist()
                steps[depths[axes.popitem()[0]]].append([cells, first, count, *own])
                ratios.append(table.ravel())
                logs, cells = ceiling, cells + table.size
        first += count
    return Steps(
        np.cumsum([0, *(len(parts[0].terms[variable].axes[variable]) for variable in order)]),
        np.cumsum([0, *map(len, steps)]),
        np.concatenate(steps),
        np.array(lookups),
        np.array(shifts),
        np.concatenate(ratios),
    )


@kernel
def _search(
    steps: Steps, weights: np.ndarray, best_codes: np.ndarray, best: float, work: float
) -> float:
    """Depth first, the highest bound first. Improve `best_codes`, and return the slack."""
    slots, codes = steps.slots, np.zeros(len(best_codes), np.int64)
    scores, bounds = np.empty((slots[-1], len(weights))), np.zeros(slots[-1])
    work -= _expand(steps, 0, codes, weights, scores, bounds)
    depth = 0
    while depth >= 0 and work > 0:
        codes[depth] = bounds[slots[depth] : slots[depth + 1]].argmax()
        slot = slots[depth] + codes[depth]
        bound, bounds[slot] = bounds[slot], 0
        if bound <= best * (1 + 1e-10):
            depth -= 1
        elif depth == len(codes) - 1:
            best, best_codes[:] = bound, codes
        else:
            depth += 1
            work -= _expand(steps, depth, codes, scores[slot], scores, bounds)
    slack = bounds.max() / best
    return slack if slack > 1 + 1e-10 else 1.0


@kernel
def _expand(
    steps: Steps,
    depth: int,
    codes: np.ndarray,
    before: np.ndarray,
    scores: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Bound each state of the variable at this depth, component by component. Return the work."""
    work = 0
    for state in range(steps.slots[depth + 1] - steps.slots[depth]):
        codes[depth], after = state, scores[steps.slots[depth] + state]
        for c in range(len(before)):
            after[c] = before[c]
        for step in range(steps.firsts[depth], steps.firsts[depth + 1]):
            place, first, count, start, stop = steps.steps[step]
            for lookup in range(start, stop):
                place += steps.shifts[steps.lookups[lookup, 1] + codes[steps.lookups[lookup, 0]]]
            own, ratios = after[first : first + count], steps.ratios[place : place + count]
            for c in range(count):
                own[c] *= ratios[c]
            work += count + 32
        total = 0.0
        for c in range(len(after)):
            total += after[c]
        bounds[steps.slots[depth] + state] = total
        work += len(after)
    return work
