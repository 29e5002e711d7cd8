"""The kernel of Gibbs and Metropolis-Hastings sampling."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.graph import NONE, UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.sampling.schedule import (
    BLANKET,
    MEMO,
    STATES,
    TABLES,
    TALLY,
    TREES,
    VARIABLE,
    VISITS,
    Schedule,
)
from ppl_nbe_baselines.sampling.streams import STEP, uniform

GRAIN = 32
"""Draws that share a row of `Record.partial_counts`."""


class Factors(NamedTuple):
    """The parts of a `FactorGraph` that a schedule points into. `values` may be logarithms."""

    roots: np.ndarray
    nodes: np.ndarray
    values: np.ndarray
    in_logs: bool


class Record(NamedTuple):
    """Where the chains are, and what they have drawn.

    Attributes:
        states: (chains, variables) the current states.
        counters: (chains,) uint64; the random streams.
        codes: (targets, chains, draws) int32; the targets' states after each sweep.
        partial_counts: (chains, draws / GRAIN, targets' slots) the sum of each target's cumulative
            conditional distribution at the moments it was resampled.
        visits: (chains, walkers' slots) how many draws had each state.
    """

    states: np.ndarray
    counters: np.ndarray
    codes: np.ndarray
    partial_counts: np.ndarray
    visits: np.ndarray


@kernel
def sweep(
    factors: Factors,
    schedule: Schedule,
    record: Record,
    memo: np.ndarray,
    metropolis: bool,
    first_chain: int,
    last_chain: int,
    first_draw: int,
    last_draw: int,
) -> None:
    """Advance some chains through some draws. Those numbered below zero are burn-in.

    Gibbs draws each variable from P(x_v | rest) ∝ Π factors of v. Metropolis-Hastings proposes a
    state uniformly, and accepts it with probability min(1, P(proposed | rest) / P(current | rest)).

    `memo` starts as zeros, and gathers the cumulative conditionals that have been needed so far.
    """
    roots, nodes, values, in_logs = factors
    steps, blankets, tables, trees, targets, _, _ = schedule
    states, counters, codes, partial_counts, all_visits = record
    # A chain works on copies, so that threads never write to the same cache line.
    state, visits = integers(states.shape[1], ZERO), integers(all_visits.shape[1], ZERO)
    tally = reals(partial_counts.shape[2], 0.0)
    for chain in range(first_chain, last_chain):
        counter = counters[chain]
        for variable in range(len(state)):
            state[variable] = states[chain, variable]
        # For each tree, a bit (number mod 64) for every variable that its current path may test.
        paths = integers(len(roots), UNSET)
        for draw in range(first_draw, last_draw):
            if draw >= 0 and (draw == first_draw or draw % GRAIN == 0):
                for slot in range(len(tally)):
                    tally[slot] = partial_counts[chain, draw // GRAIN, slot]
            for step in range(len(steps) - 1):
                variable, size = unsigned(steps[step, VARIABLE]), steps[step, STATES]
                current, bit = state[variable], 1 << (steps[step, VARIABLE] & 63)
                counter += STEP
                chance = uniform(counter)
                proposed = current
                if metropolis:
                    proposed = min(int(chance * size), size - 1)
                    chance = chance * size - proposed

                # The states to weigh are `lowest + jump * j`, for j below `count`.
                row, lowest, jump, count = steps[step, MEMO], 0, 1, size
                for pair in range(steps[step, BLANKET], steps[step + 1, BLANKET], 2):
                    row += state[unsigned(blankets[unsigned(pair)])] * blankets[unsigned(pair + 1)]
                if row == NONE or memo[unsigned(row + size - 1)] == 0:
                    if row == NONE and metropolis:
                        lowest, jump, count = current, proposed - current, 2
                    row = max(row, 0)
                    for j in range(count):
                        memo[unsigned(row + j)] = 0.0 if in_logs else 1.0
                    place = steps[step, TABLES]
                    while place < steps[step + 1, TABLES]:
                        stride = tables[unsigned(place + 1)]
                        cell = tables[unsigned(place)] + lowest * stride
                        end = place + 3 + 2 * tables[unsigned(place + 2)]
                        for pair in range(place + 3, end, 2):
                            other = unsigned(tables[unsigned(pair)])
                            cell += state[other] * tables[unsigned(pair + 1)]
                        for j in range(count):
                            at, value = unsigned(row + j), values[unsigned(cell)]
                            memo[at] = memo[at] + value if in_logs else memo[at] * value
                            cell += jump * stride
                        place = end
                    for place in range(steps[step, TREES], steps[step + 1, TREES]):
                        tree = unsigned(trees[unsigned(place)])
                        if not paths[tree] & bit:
                            continue
                        fork, path = roots[tree], 0
                        while fork >= 0 and nodes[unsigned(fork)] != steps[step, VARIABLE]:
                            tested = nodes[unsigned(fork)]
                            path |= 1 << (tested & 63)
                            fork = nodes[unsigned(fork + 1 + state[unsigned(tested)])]
                        for j in range(count if fork >= 0 else 0):
                            node, state[variable] = fork, lowest + jump * j
                            while node >= 0:
                                tested = nodes[unsigned(node)]
                                path |= 1 << (tested & 63)
                                node = nodes[unsigned(node + 1 + state[unsigned(tested)])]
                            at, value = unsigned(row + j), values[unsigned(~node)]
                            memo[at] = memo[at] + value if in_logs else memo[at] * value
                        paths[tree] = path
                    high, total = -math.inf, 0.0
                    for j in range(count if in_logs else 0):
                        high = max(high, memo[row + j])
                    for j in range(count):
                        at = unsigned(row + j)
                        total += math.exp(memo[at] - high) if in_logs else memo[at]
                        memo[at] = total
                    for j in range(count):
                        memo[unsigned(row + j)] /= total

                code = 0
                if metropolis:
                    here, there = (0, 1) if steps[step, MEMO] == NONE else (current, proposed)
                    stay = memo[row + here] - (memo[row + here - 1] if here else 0.0)
                    move = memo[row + there] - (memo[row + there - 1] if there else 0.0)
                    code = proposed if chance * stay < move else current
                else:
                    for j in range(size - 1):
                        code += chance >= memo[unsigned(row + j)]
                state[variable] = code
                for place in range(steps[step, TREES], steps[step + 1, TREES]):
                    if code == current:
                        break
                    if paths[unsigned(trees[unsigned(place)])] & bit:
                        paths[unsigned(trees[unsigned(place)])] = UNSET
                if draw >= 0:
                    if steps[step, VISITS] != NONE:
                        visits[unsigned(steps[step, VISITS] + code)] += 1
                    for j in range(size if steps[step, TALLY] != NONE else 0):
                        share = 1.0 * (j >= code) if metropolis else memo[unsigned(row + j)]
                        tally[unsigned(steps[step, TALLY] + j)] += share
            if draw >= 0:
                for index in range(len(targets)):
                    codes[index, chain, draw] = state[unsigned(targets[index])]
                if draw == last_draw - 1 or draw % GRAIN == GRAIN - 1:
                    for slot in range(len(tally)):
                        partial_counts[chain, draw // GRAIN, slot] = tally[slot]
        counters[chain] = counter
        for variable in range(len(state)):
            states[chain, variable] = state[variable]
        for slot in range(len(visits)):
            all_visits[chain, slot] += visits[slot]
            visits[slot] = 0
