"""One query's P(component | evidence), and small joints given it.

`probabilities` is the aligned (slots, components) table.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.kernels.posterior import normalize
from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe.runtime.simd import LINE_BYTES, load, store, total

_LANES = LINE_BYTES // 8


@kernel
def condition(logs: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, float]:
    """P(c | slots) as a (1, padded) array, and log P(slots), from a mixture's `log_terms`."""
    size = logs.shape[1]
    posterior, log_evidence = np.empty((1, size)), np.empty(1)
    sum_terms(logs, slots, posterior)
    normalize(posterior, len(posterior), size, log_evidence)
    return posterior, log_evidence[0]


@allocation_free
def sum_terms(logs: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    """out[0] = logs[-1] + Σ logs[slots]."""
    size = logs.shape[1]
    tiled = size - size % (4 * _LANES)
    for c in range(0, tiled, 4 * _LANES):
        _sum_terms(logs, slots, out, c, 4)
    for c in range(tiled, size, _LANES):
        _sum_terms(logs, slots, out, c, 1)


@folded
def _sum_terms(logs: np.ndarray, slots: np.ndarray, out: np.ndarray, c: int, lines: int) -> None:
    joint = load(logs, len(logs) - 1, c, lines)
    for slot in slots:
        joint += load(logs, slot, c, lines)
    store(out, 0, c, joint)


@kernel
def conditional_joint(
    logs: np.ndarray,
    probabilities: np.ndarray,
    slots: np.ndarray,
    spans: np.ndarray,
    out: np.ndarray,
) -> float:
    """Write to `out` the flattened joint, given `slots`, of some variables. Return log P(slots).

    `spans` has each variable's first slot, and its number of states.
    """
    posterior, log_evidence = condition(logs, slots)
    first, states = spans[-1, 0], spans[-1, 1]
    product = np.empty_like(posterior) if len(spans) > 1 else posterior
    for configuration in range(len(out) // states):
        rest, source = configuration, posterior
        for variable in range(len(spans) - 2, -1, -1):
            rest, state = divmod(rest, spans[variable, 1])
            for c in range(product.shape[1]):
                product[0, c] = source[0, c] * probabilities[spans[variable, 0] + state, c]
            source = product
        for state in range(states):
            out[configuration * states + state] = _dot(product, 0, probabilities, first + state)
    return log_evidence


class Guesses(NamedTuple):
    """What `fill_gaps` needs of a mixture. The tables are aligned, with a column a component.

    Attributes:
        probabilities: (slots, padded), with 0 for a state that is never a guess.
        starts, stops: The slots of each categorical variable.
        sums: (continuous variables, padded) E[x; it has a value | c].
        present: (continuous variables, padded) P(it has a value | c).
    """

    probabilities: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    sums: np.ndarray
    present: np.ndarray


@kernel
def fill_gaps(
    posteriors: np.ndarray,
    first_row: int,
    guesses: Guesses,
    codes: np.ndarray,
    values: np.ndarray,
) -> None:
    """In a block of `Rows`, replace each unobserved code by its mode and each NaN by its mean."""
    probabilities, starts, stops, sums, present = guesses
    gaps = np.empty(len(posteriors), np.int64)
    for column in range(len(codes)):
        cells, found = codes[column, first_row:], 0
        for i in range(len(posteriors)):
            gaps[found] = i
            found += cells[i] < 0
        for i in gaps[:found]:
            best, mode = -1.0, 0
            for slot in range(starts[column], stops[column]):
                probability = _dot(posteriors, i, probabilities, slot)
                mode += (probability > best) * (slot - mode)
                best = max(best, probability)
            cells[i] = mode - starts[column]
    for column in range(len(values)):
        for i in range(len(posteriors)):
            if np.isnan(values[column, first_row + i]):
                weighted = _dot(posteriors, i, sums, column)
                values[column, first_row + i] = weighted / _dot(posteriors, i, present, column)


@folded
def _dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    """left[i] · right[j]. An aligned row has an odd number of lines: one, and then pairs."""
    first = load(left, i, 0, 1) * load(right, j, 0, 1)
    second = first * 0.0
    for c in range(_LANES, right.shape[1], 2 * _LANES):
        first += load(left, i, c, 1) * load(right, j, c, 1)
        second += load(left, i, c + _LANES, 1) * load(right, j, c + _LANES, 1)
    return total(first + second)
