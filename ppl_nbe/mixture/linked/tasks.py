"""What is done with the two passes, for each row of a (rows, variables) array of codes.

Members take their turns one after another, so an answer is kept as a sum over those seen so far,
in units of the likeliest component so far: see `weigh`.
"""

import numpy as np

from ppl_nbe.mixture.linked.graph import NO_PARENT
from ppl_nbe.mixture.linked.layout import LANES, Packed, Scratch, View, view
from ppl_nbe.mixture.linked.passes import add_row, collect, spread, states_left, table_rows
from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe.runtime.simd import exp, load, store


@kernel
def log_joints(
    packed: Packed,
    scratch: Scratch,
    codes: np.ndarray,
    soft: np.ndarray,
    named: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write log P(row, c) to the (rows, padded components) `out`."""
    for m in range(len(packed.order)):
        v, first = view(packed, scratch, m), packed.starts[2, m]
        for row in range(len(codes)):
            collect(v, codes[row], soft, named)
            for c in range(0, v.total.shape[1], LANES):
                store(out, row, first + c, load(v.total, 0, c, 1))


@kernel
def marginals(
    packed: Packed, scratch: Scratch, codes: np.ndarray, soft: np.ndarray, named: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(rows, slots) P(state | row) for the free variables that are `named`; and each log P(row).

    `soft` has a row for each of `codes`, or one for all.
    """
    out, sums = np.zeros((len(codes), packed.firsts[-1])), new_sums(len(codes))
    for m in range(len(packed.order)):
        v = view(packed, scratch, m)
        for row in range(len(codes)):
            count, _ = collect(v, codes[row], soft[row % len(soft)], named)
            if weigh(v.total, sums[row], out[row]):
                spread(v, codes[row], count)
                _add_marginals(v, codes[row], count, out[row])
    return out, finish(sums, out)


@kernel
def add_expected_counts(
    packed: Packed, scratch: Scratch, codes: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The E step of one member, for rows with gaps. Return each log P(row).

    `counts` is laid out like the member's `logs`. A gap that nothing observed hangs on would add
    only what the tables already say, and is left out.
    """
    v, sums = view(packed, scratch, len(packed.order) - 1), new_sums(len(codes))
    soft, named = np.zeros(packed.firsts[-1]), np.zeros(codes.shape[1], np.bool_)
    for row in range(len(codes)):
        own = codes[row]
        count, observed = collect(v, own, soft, named)
        if not weigh(v.total, sums[row], soft[:0]):
            continue
        v.total[:] *= weights[row] / sums[row, 1]
        add_row(counts, len(counts) - 1, v.total, 0)
        for looked_up in v.looked_up[:observed]:
            add_row(counts, looked_up, v.total, 0)
        spread(v, own, count)
        for i in v.active[:count]:
            states = states_left(v, own, i)
            for q in range(table_rows(v, own, i)):
                for state in range(states):
                    entry = v.clique_at[i] + q * states + state
                    add_row(counts, v.indices[q] + state, v.work, entry)
    return sums[:, 0] + np.log(sums[:, 1])


@kernel
def priors_and_marginals(packed: Packed, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
    """With no evidence: `Packed.priors`, and the (slots, padded components) P(state | c)."""
    slots, variables, starts = packed.firsts[-1], packed.order.shape[1], packed.starts
    priors, tables = np.empty(starts[1, -1]), np.zeros((slots, starts[2, -1]))
    codes, named = np.full(variables, -1, np.int16), np.ones(variables, np.bool_)
    for m in range(len(packed.order)):
        v = view(packed, scratch, m)
        count, _ = collect(v, codes, np.zeros(slots), named)
        v.total[:] = 1.0
        spread(v, codes, count)
        width = v.total.shape[1]
        for i in range(variables):
            states = states_left(v, codes, i)
            for q in range(v.free[i]):
                first = starts[1, m] + (v.heads[i] + q) * width
                for c in range(width):
                    priors[first + c] = np.log(v.work[v.message_at[i] + q, c])
                for state in range(states):
                    for c in range(width):
                        share = v.work[v.clique_at[i] + q * states + state, c]
                        tables[v.firsts[i] + state, starts[2, m] + c] += share
    return priors, tables


@kernel
def draw(
    packed: Packed,
    scratch: Scratch,
    codes: np.ndarray,
    soft: np.ndarray,
    order: np.ndarray,
    chosen: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """Draw each row's gaps, in place, from its `chosen` one of the padded components.

    `order` sorts the rows by that, so that a component's tables stay in the cache.
    """
    named, known = np.ones(codes.shape[1], np.bool_), np.empty(codes.shape[1], np.int16)
    place = 0
    for m in range(len(packed.order)):
        v, first, count = view(packed, scratch, m), packed.starts[2, m], -1
        while place < len(order) and chosen[order[place]] < packed.starts[2, m + 1]:
            row, place = order[place], place + 1
            if count < 0 or _differ(codes[row], known):  # A sample's rows share one pass.
                known[:] = codes[row]
                count, _ = collect(v, known, soft, named)
            _draw_row(v, known, count, chosen[row] - first, uniforms[row], codes[row])


@kernel
def new_sums(rows: int) -> np.ndarray:
    """For each row: the greatest log P(row, c) so far, and P(row) so far in units of that."""
    sums = np.zeros((rows, 2))
    sums[:, 0] = -np.inf
    return sums


@allocation_free
def weigh(total: np.ndarray, sums: np.ndarray, answer: np.ndarray) -> bool:
    """Turn a member's log P(row, c) into weights, in the units of a row's `sums` and `answer`.

    Returns whether any is above zero.
    """
    peak = sums[0]
    for log_joint in total[0]:
        peak = max(peak, log_joint)
    if peak > sums[0]:
        shrink = np.exp(sums[0] - peak)
        sums[0], sums[1] = peak, sums[1] * shrink
        for cell in range(len(answer)):
            answer[cell] *= shrink
    for c in range(0, total.shape[1], LANES):
        store(total, 0, c, exp(load(total, 0, c, 1) - peak))
    mass = _sum(total[0])
    sums[1] += mass
    return mass > 0


@kernel
def finish(sums: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Make the answers conditional on their rows, and return each log P(row)."""
    logs = np.empty(len(sums))
    for row in range(len(sums)):
        logs[row] = sums[row, 0] + np.log(sums[row, 1])
        for cell in range(answers.shape[1]):
            answers[row, cell] /= max(sums[row, 1], 1.0)
    return logs


@folded
def _sum(numbers: np.ndarray) -> float:
    total = 0.0
    for i in range(len(numbers)):
        total += numbers[i]
    return total


@folded
def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    differ = False
    for i in range(len(one)):
        differ |= one[i] != other[i]
    return differ


@allocation_free
def _add_marginals(v: View, codes: np.ndarray, count: int, out: np.ndarray) -> None:
    for i in v.active[:count]:
        if codes[i] < 0:
            states, first = states_left(v, codes, i), v.clique_at[i]
            for state in range(states):
                for q in range(1, v.free[i]):
                    add_row(v.work, first + state, v.work, first + q * states + state)
                out[v.firsts[i] + state] += _sum(v.work[first + state])


@folded
def _draw_row(
    v: View, known: np.ndarray, count: int, c: int, uniforms: np.ndarray, codes: np.ndarray
) -> None:
    for i in v.active[:count]:
        if known[i] >= 0:
            continue
        q, states = 0, states_left(v, known, i)
        for parent in v.parents[i]:
            if parent != NO_PARENT and known[parent] < 0:
                q = q * v.spans[parent] + v.levels[v.firsts[parent] + codes[parent]]
        left, drawn, first = uniforms[i], 0, v.clique_at[i] + q * states
        for row in range(first, first + states):  # No branch: it could not be predicted.
            share = v.work[np.uint64(row), np.uint64(c)]
            drawn = max(drawn, (row - first) * ((share > 0) & (left >= 0)))
            left -= share
        codes[i] = drawn
