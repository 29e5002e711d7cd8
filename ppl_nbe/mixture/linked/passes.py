"""The two passes over one member's tree of cliques, with the component as the vector axis.

`collect` sums out the free variables from the leaves up, in logarithms. It leaves each clique
holding P(state | free parents, evidence, c), so that what remains is an ordinary Bayesian network.
`spread` multiplies that out from the roots down.

The evidence is one row of `codes`, negative where free. For the free variables, `soft` has a log
likelihood for each slot, and `named` marks those that have a likelihood or are asked about.
"""

import numpy as np

from ppl_nbe.mixture.kernels.conditionals import sum_terms
from ppl_nbe.mixture.linked.graph import NO_PARENT
from ppl_nbe.mixture.linked.layout import LANES, View
from ppl_nbe.runtime.jit import allocation_free, folded
from ppl_nbe.runtime.simd import exp, load, log, maximum, store

# An active variable's role: it has no free parent; or it hangs on its anchor; or its parents are
# above everything named, so that their prior stands for them. A trunk is one of those parents.
ROOT, HANGS, TOP, TRUNK = -1, -2, -3, -4


@allocation_free
def collect(v: View, codes: np.ndarray, soft: np.ndarray, named: np.ndarray) -> tuple[int, int]:
    """Write log P(evidence, c) to `v.total`. Return how many are `active` and `looked_up`."""
    count, observed = _plan(v, codes, named)
    sum_terms(v.logs, v.looked_up[:observed], v.total)
    _find_informed(v, codes, soft, count)
    row = len(v.total)
    for i in v.active[:count]:
        v.clique_at[i], v.free[i] = row, table_rows(v, codes, i)
        v.message_at[i] = _load_clique(v, codes, soft, i)
        row = v.message_at[i] + v.free[i]
    for i in v.active[:count][::-1]:
        states, at = states_left(v, codes, i), v.message_at[i]
        if v.informed[i]:
            for q in range(v.free[i]):
                _normalize(v.work, v.clique_at[i] + q * states, states, at + q, False)
        if v.roles[i] != HANGS:
            _close_tree(v, i)
        elif v.informed[i]:
            into = v.clique_at[v.parents[i, 0]]
            for entry in range(project(v, codes, i, v.indices)):
                add_row(v.work, into + entry, v.work, at + v.indices[entry])
    return count, observed


@allocation_free
def spread(v: View, codes: np.ndarray, count: int) -> None:
    """After `collect`: make each clique `v.total` × P(state, free parents | evidence, c)."""
    for i in v.active[:count]:
        states, at = states_left(v, codes, i), v.message_at[i]
        if v.roles[i] == HANGS:
            v.work[at : at + v.free[i]] = 0.0
            above = v.clique_at[v.parents[i, 0]]
            for entry in range(project(v, codes, i, v.indices)):
                add_row(v.work, at + v.indices[entry], v.work, above + entry)
        for q in range(v.free[i]):
            if v.roles[i] != HANGS:
                _scale_row(v.work, at + q, v.total, len(v.total) - 1)
            for state in range(states):
                _scale_row(v.work, v.clique_at[i] + q * states + state, v.work, at + q)


@folded
def states_left(v: View, codes: np.ndarray, i: int) -> int:
    return 1 if codes[i] >= 0 else v.firsts[i + 1] - v.firsts[i]


@folded
def table_rows(v: View, codes: np.ndarray, i: int) -> int:
    """List in `v.indices` the first table row for each configuration of i's free parents."""
    count, v.indices[0] = 1, 0
    for parent in v.parents[i]:
        if parent == NO_PARENT:
            break
        span = v.spans[parent]
        for q in range(count):
            v.indices[q] *= span
            if codes[parent] >= 0:
                v.indices[q] += v.levels[v.firsts[parent] + codes[parent]]
        if codes[parent] < 0:
            count = _extend(v.indices, count, span, 1)
    for q in range(count):
        v.indices[q] = v.offsets[i] + v.indices[q] * (v.firsts[i + 1] - v.firsts[i])
        v.indices[q] += max(codes[i], 0)
    return count


@folded
def project(v: View, codes: np.ndarray, i: int, out: np.ndarray) -> int:
    """For each row of the anchor's clique, list the configuration of i's free parents in it."""
    anchor, count, out[0] = v.parents[i, 0], 1, 0
    for parent in v.parents[anchor]:
        if parent != NO_PARENT and codes[parent] < 0:
            count = _extend(out, count, v.spans[parent], _stride(v, codes, i, parent))
    if codes[anchor] >= 0:
        return count
    stride, levels = _stride(v, codes, i, anchor), v.levels[v.firsts[anchor] : v.firsts[anchor + 1]]
    for q in range(count - 1, -1, -1):
        base = out[q]
        for state in range(len(levels)):
            out[q * len(levels) + state] = base + stride * levels[state]
    return count * len(levels)


@folded
def add_row(into: np.ndarray, row: int, other: np.ndarray, other_row: int) -> None:
    for c in range(0, into.shape[1], LANES):
        store(into, row, c, load(into, row, c, 1) + load(other, other_row, c, 1))


@folded
def _scale_row(into: np.ndarray, row: int, other: np.ndarray, other_row: int) -> None:
    for c in range(0, into.shape[1], LANES):
        store(into, row, c, load(into, row, c, 1) * load(other, other_row, c, 1))


@folded
def _plan(v: View, codes: np.ndarray, named: np.ndarray) -> tuple[int, int]:
    """Find the part of the graph that joins what is observed or named. The rest sums to one.

    Until a variable is given its role, `v.roles` counts the variables that hang on it.
    """
    v.roles[:] = 0
    count = observed = 0
    for i in v.order[::-1]:
        if codes[i] < 0 and not named[i] and not v.roles[i]:
            continue
        configuration, hangs = 0, False
        for parent in v.parents[i]:
            if parent == NO_PARENT:
                break
            hangs |= codes[parent] < 0
            level = v.levels[v.firsts[parent] + max(codes[parent], 0)]
            configuration = configuration * v.spans[parent] + level
        if hangs or codes[i] < 0:
            v.roles[v.parents[i, 0]] += hangs
            count += 1
            v.active[len(v.order) - count], v.free[i] = i, hangs
        else:
            size = v.firsts[i + 1] - v.firsts[i]
            v.looked_up[observed] = v.offsets[i] + configuration * size + codes[i]
            observed += 1
    kept = 0
    for i in v.active[len(v.order) - count :]:
        anchor = v.parents[i, 0]
        highest = anchor == NO_PARENT or v.roles[anchor] == TRUNK
        if highest and len(v.priors) and codes[i] < 0 and not named[i] and v.roles[i] == 1:
            v.roles[i] = TRUNK
        else:
            v.roles[i] = ROOT if not v.free[i] else TOP if highest else HANGS
            v.active[kept] = i
            kept += 1
    return kept, observed


@folded
def _find_informed(v: View, codes: np.ndarray, soft: np.ndarray, count: int) -> None:
    for i in v.active[:count]:
        v.informed[i] = codes[i] >= 0
        for slot in range(v.firsts[i], v.firsts[i + 1] * (codes[i] < 0)):
            v.informed[i] |= soft[slot] != 0
    for i in v.active[:count][::-1]:
        if v.roles[i] == HANGS:
            v.informed[v.parents[i, 0]] |= v.informed[i]


@folded
def _load_clique(v: View, codes: np.ndarray, soft: np.ndarray, i: int) -> int:
    """Copy i's rows of the table, listed in `v.indices`, to its clique. Return the next row.

    With no evidence on it or below it, the table is already the posterior, and needs no logs.
    """
    row, informed, states = v.clique_at[i], v.informed[i], states_left(v, codes, i)
    for first in v.indices[: v.free[i]]:
        for state in range(states):
            likelihood = soft[v.firsts[i] + state] if codes[i] < 0 else 0.0
            for c in range(0, v.logs.shape[1], LANES):
                logs = load(v.logs, first + state, c, 1)
                store(v.work, row, c, logs + likelihood if informed else exp(logs))
            row += 1
    return row


@folded
def _close_tree(v: View, i: int) -> None:
    """At the highest clique of a tree: add to `v.total`, and leave P(its parents | evidence, c)."""
    at = v.message_at[i]
    if not v.informed[i]:
        v.work[at : at + v.free[i]] = 0.0
    if v.roles[i] == TOP:
        for q in range(v.free[i]):
            add_row(v.work, at + q, v.priors, v.heads[i] + q)
    _normalize(v.work, at, v.free[i], len(v.total) - 1, True)


@folded
def _normalize(logs: np.ndarray, first: int, count: int, row: int, add: bool) -> None:
    """Turn some rows of logs into shares of their sum. Write or `add` its log to another row."""
    for c in range(0, logs.shape[1], LANES):
        peak = load(logs, first, c, 1)
        for other in range(first + 1, first + count):
            peak = maximum(peak, load(logs, other, c, 1))
        if count == 1:
            logs[first, c : c + LANES] = 1.0
        else:
            total = exp(load(logs, first, c, 1) - peak)
            store(logs, first, c, total)
            for other in range(first + 1, first + count):
                share = exp(load(logs, other, c, 1) - peak)
                store(logs, other, c, share)
                total += share
            total = maximum(total, 1.0)  # The peak alone gives 1, unless all are impossible.
            peak += log(total)
            scale = total / (total * total)
            for other in range(first, first + count):
                store(logs, other, c, load(logs, other, c, 1) * scale)
        store(logs, row, c, peak + load(logs, row, c, 1) if add else peak)


@folded
def _extend(configurations: np.ndarray, count: int, span: int, stride: int) -> int:
    """Give a list of configurations one more variable, which varies fastest."""
    for q in range(count - 1, -1, -1):
        base = configurations[q]
        for level in range(span):
            configurations[q * span + level] = base + stride * level
    return count * span


@folded
def _stride(v: View, codes: np.ndarray, i: int, parent: int) -> int:
    """The step of a free variable in the configurations of i's free parents; 0 if it is none."""
    stride = 0
    for other in v.parents[i]:
        if other == parent:
            stride = 1
        elif other != NO_PARENT and codes[other] < 0:
            stride *= v.spans[other]
    return stride
