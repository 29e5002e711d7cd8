"""The kernel of Gibbs and Metropolis-Hastings sampling."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.inference.graph import NONE
from ppl_nbe_baselines.inference.streams import STEP, uniform
from ppl_nbe_baselines.sampling.chains.schedule import (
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
from ppl_nbe_baselines.sampling.chains.updates import (
    accepts,
    accumulate,
    add_partial_counts,
    choose,
    enter_path,
    leave_path,
    weigh_by_tables,
    weigh_by_tree,
)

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
    step_count, draws = len(steps) // FIELDS - 1, codes.shape[2]
    _, grains, slots = partial_counts.shape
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
                leaves[tree] = enter_path(nodes, readings, roots[tree], state, forks)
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

                remembered = steps[step + REMEMBERED]
                if not remembered or memo[unsigned(row + size - 1)] == 0:
                    candidates = ZERO, ZERO + 1, size
                    if metropolis and not remembered:
                        candidates = current, int(chance * size) - current, ZERO + 2
                    first, last = steps[step + TABLES], steps[step + FIELDS + TABLES]
                    weigh_by_tables(
                        tables, first, last, values, in_logs, state, candidates, memo, row
                    )
                    for reading in range(steps[step + TREES], steps[step + FIELDS + TREES]):
                        fork = forks[unsigned(reading)]
                        if fork != NONE:
                            leaf = leaves[unsigned(trees[unsigned(reading)])]
                            weigh_by_tree(
                                nodes, fork, leaf, values, in_logs, state, variable, candidates,
                                memo, row,
                            )  # fmt: skip
                    accumulate(memo, row, candidates[2], in_logs)

                if metropolis:
                    # The whole part of one number picks the proposal, and its fraction tests it.
                    proposed = int(chance * size)
                    here, there = (current, proposed) if remembered else (0, 1)
                    moves = accepts(memo, row, here, there, chance * size - proposed)
                    code = proposed if moves else current
                else:
                    code = choose(memo, row, size, chance)

                if len(trees) and turn < walkers and code != current:
                    for reading in range(steps[step + TREES], steps[step + FIELDS + TREES]):
                        fork = forks[unsigned(reading)]
                        if fork != NONE:
                            state[unsigned(variable)] = current
                            leave_path(nodes, readings, fork, state, forks)
                            state[unsigned(variable)] = code
                            tree = unsigned(trees[unsigned(reading)])
                            leaves[tree] = enter_path(nodes, readings, fork, state, forks)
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
                    add_partial_counts(memo, row, size, tallies, slot)
                slot, place = slot + size, place + len(states) * draws
            if draw % VISIT_EVERY == 0:
                slot = 0
                for step in range(0, walkers * FIELDS, FIELDS):
                    visits[chain, slot + state[steps[step + VARIABLE]]] += 1
                    slot += steps[step + STATES]
        counters[chain] = counter - unsigned(len(chances) - used) * STEP
        for variable in range(len(state)):
            states[chain, variable] = state[variable]
