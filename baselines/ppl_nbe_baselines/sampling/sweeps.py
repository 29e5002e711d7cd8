"""The kernel of Gibbs and Metropolis-Hastings sampling."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.graph import NONE, UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.sampling.schedule import (
    BLANKET,
    FIELDS,
    REMEMBERED,
    ROW,
    STATES,
    TABLES,
    TREES,
    VARIABLE,
    Schedule,
)
from ppl_nbe_baselines.sampling.streams import STEP, uniform

GRAIN = 32
"""Draws that share a row of `Record.partial_counts`."""

VISIT_EVERY = 8
"""Every walker's state is counted in `Record.visits` once in this many draws."""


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
            conditional distribution at the moments it was resampled. Its last slot is unused.
        visits: (chains, walkers' slots) how often each state was seen.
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
    steps, blankets, tables, trees, readings, targets, walkers, _, _ = schedule
    states, counters, codes, partial_counts, visits = record
    step_count, draws, (_, grains, slots) = (
        len(steps) // FIELDS - 1,
        codes.shape[2],
        partial_counts.shape,
    )
    all_codes, tallies = codes.reshape(codes.size), partial_counts.reshape(partial_counts.size)
    # A chain works on a copy, so that threads never write to the same cache line.
    state, rows = integers(states.shape[1], ZERO), integers(step_count, ZERO)
    chances = reals(step_count * (1 + 256 // step_count), 0.0)
    # Where a reading's variable is first tested on the tree's current path, and each tree's leaf.
    forks, leaves = integers(len(trees), UNSET), integers(len(roots), UNSET)
    for chain in range(first_chain, last_chain):
        for variable in range(len(state)):
            state[variable] = states[chain, variable]
        for reading in range(len(trees)):
            of_walkers = readings[roots[trees[reading]]] != NONE
            forks[reading] = NONE if of_walkers else roots[trees[reading]]
        for tree in range(len(roots)):
            if roots[tree] != NONE and readings[roots[tree]] != NONE:
                leaves[tree] = _enter_path(nodes, readings, roots[tree], state, forks)
        counter, used = counters[chain], len(chances)

        for draw in range(first_draw, last_draw):
            if used == len(chances):
                for index in range(len(chances)):
                    chances[index] = uniform(counter + unsigned(index) * STEP)
                counter, used = counter + unsigned(len(chances)) * STEP, 0
            for turn in range(step_count):
                step = turn * FIELDS
                variable, size = steps[step + VARIABLE], steps[step + STATES]
                row, pair = steps[step + ROW], steps[step + BLANKET]
                while blankets[unsigned(pair)] != NONE:
                    row += state[unsigned(blankets[unsigned(pair)])] * blankets[unsigned(pair + 1)]
                    pair += 2
                rows[turn], chance = row, chances[unsigned(used + turn)]
                current = state[unsigned(variable)]

                if not steps[step + REMEMBERED] or memo[unsigned(row + size - 1)] == 0:
                    # The states to weigh are `lowest + jump * j`, for j below `count`.
                    lowest, jump, count = 0, 1, size
                    if metropolis and not steps[step + REMEMBERED]:
                        lowest, jump, count = current, int(chance * size) - current, 2
                    for j in range(count):
                        memo[unsigned(row + j)] = 0.0 if in_logs else 1.0

                    place = steps[step + TABLES]
                    while place < steps[step + FIELDS + TABLES]:
                        cell, stride = tables[unsigned(place)], tables[unsigned(place + 1)]
                        cell, place = cell + lowest * stride, place + 2
                        while tables[unsigned(place)] != NONE:
                            other = unsigned(tables[unsigned(place)])
                            cell += state[other] * tables[unsigned(place + 1)]
                            place += 2
                        place += 1
                        for j in range(count):
                            at, value = unsigned(row + j), values[unsigned(cell)]
                            memo[at] = memo[at] + value if in_logs else memo[at] * value
                            cell += jump * stride

                    for reading in range(steps[step + TREES], steps[step + FIELDS + TREES]):
                        fork = forks[unsigned(reading)]
                        if fork == NONE:
                            continue
                        while nodes[unsigned(fork)] != variable:
                            code = state[unsigned(nodes[unsigned(fork)])]
                            fork = nodes[unsigned(fork + 1 + code)]
                        known, shared, shared_cell = leaves[unsigned(trees[reading])], fork, 0
                        for j in range(count):
                            code = state[unsigned(variable)] = lowest + jump * j
                            branch = node = nodes[unsigned(fork + 1 + code)]
                            if code == current and known != NONE:
                                cell = known
                            elif branch == shared:
                                cell = shared_cell
                            else:
                                while node >= 0:
                                    tested = nodes[unsigned(node)]
                                    branch = fork if tested == variable else branch
                                    node = nodes[unsigned(node + 1 + state[unsigned(tested)])]
                                # States that share a branch share a leaf, unless tested again.
                                shared, cell = branch, ~node
                                shared_cell = cell
                            at, value = unsigned(row + j), values[unsigned(cell)]
                            memo[at] = memo[at] + value if in_logs else memo[at] * value

                    high, total = -math.inf, 0.0
                    for j in range(count if in_logs else 0):
                        high = max(high, memo[row + j])
                    for j in range(count):
                        at = unsigned(row + j)
                        total += math.exp(memo[at] - high) if in_logs else memo[at]
                        memo[at] = total
                    for j in range(count - 1):
                        memo[unsigned(row + j)] /= total
                    memo[unsigned(row + count - 1)] = 1.0

                if metropolis:
                    proposed = int(chance * size)
                    here, there = (current, proposed) if steps[step + REMEMBERED] else (0, 1)
                    stay = memo[row + here] - (memo[row + here - 1] if here else 0.0)
                    move = memo[row + there] - (memo[row + there - 1] if there else 0.0)
                    code = proposed if (chance * size - proposed) * stay < move else current
                else:
                    code = 0 + (chance >= memo[unsigned(row)])
                    if size > 2:  # Spelled out, since most variables have at most four states.
                        code += chance >= memo[unsigned(row + 1)]
                        code += chance >= memo[unsigned(row + 2)]
                        for j in range(3, size - 1):
                            code += chance >= memo[unsigned(row + j)]

                if len(trees) and turn < walkers and code != current:
                    for reading in range(steps[step + TREES], steps[step + FIELDS + TREES]):
                        fork = forks[unsigned(reading)]
                        if fork != NONE:
                            state[unsigned(variable)] = current
                            _leave_path(nodes, readings, fork, state, forks)
                            state[unsigned(variable)] = code
                            tree = unsigned(trees[unsigned(reading)])
                            leaves[tree] = _enter_path(nodes, readings, fork, state, forks)
                state[unsigned(variable)] = code
            used += step_count
            if draw < 0:
                continue

            slot, place = (chain * grains + draw // GRAIN) * slots, chain * draws + draw
            for index in range(len(targets)):
                step, row = targets[index] * FIELDS, rows[unsigned(targets[index])]
                code = state[unsigned(steps[unsigned(step + VARIABLE)])]
                all_codes[unsigned(place)], size = code, steps[unsigned(step + STATES)]
                if metropolis:
                    for j in range(code, size - 1):
                        tallies[unsigned(slot + j)] += 1.0
                else:
                    tallies[unsigned(slot)] += memo[unsigned(row)]
                    if size > 2:
                        tallies[unsigned(slot + 1)] += memo[unsigned(row + 1)]
                        tallies[unsigned(slot + 2)] += memo[unsigned(row + 2)]
                        for j in range(3, size - 1):
                            tallies[unsigned(slot + j)] += memo[unsigned(row + j)]
                slot, place = slot + size, place + len(states) * draws
            if draw % VISIT_EVERY == 0:
                slot = 0
                for step in range(0, walkers * FIELDS, FIELDS):
                    visits[chain, slot + state[steps[step + VARIABLE]]] += 1
                    slot += steps[step + STATES]
        counters[chain] = counter - unsigned(len(chances) - used) * STEP
        for variable in range(len(state)):
            states[chain, variable] = state[variable]


@kernel
def _enter_path(
    nodes: np.ndarray, readings: np.ndarray, node: int, state: np.ndarray, forks: np.ndarray
) -> int:
    """Note the first test of each variable on the way down from a test; return the leaf."""
    while node >= 0:
        reading = unsigned(readings[unsigned(node)])
        forks[reading] = node if forks[reading] == NONE else forks[reading]
        node = nodes[unsigned(node + 1 + state[unsigned(nodes[unsigned(node)])])]
    return ~node


@kernel
def _leave_path(
    nodes: np.ndarray, readings: np.ndarray, node: int, state: np.ndarray, forks: np.ndarray
) -> None:
    """Undo `_enter_path`."""
    while node >= 0:
        reading = unsigned(readings[unsigned(node)])
        forks[reading] = NONE if forks[reading] == node else forks[reading]
        node = nodes[unsigned(node + 1 + state[unsigned(nodes[unsigned(node)])])]
