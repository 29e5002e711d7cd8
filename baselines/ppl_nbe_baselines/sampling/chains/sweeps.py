"""The kernel of Gibbs and Metropolis-Hastings sampling."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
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
    Candidates,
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


class Factors(NamedTuple):
    """The parts of a `FactorGraph` that a schedule points into.

    `values` may be logarithms, and the chains may then run on the product to a `power`.
    """

    roots: np.ndarray
    nodes: np.ndarray
    values: np.ndarray
    in_logs: bool
    power: float


class Record(NamedTuple):
    """Where the chains are, and what they have drawn.

    Attributes:
        states: (chains, variables) the current states.
        counters: (chains,) uint64; the random streams.
        codes: (targets, chains, draws) int32; the targets' states after each sweep.
        partial_counts: (chains, draws / GRAIN, targets' slots) the sum of each target's cumulative
            conditional distribution at the moments it was resampled. Its last slot is unused.
        visits: (chains, sites' slots) how often each state was seen.
        visit_every: Visits are counted once in this many draws, a power of two.
        held: (chains, variables) which are not resampled; empty if none.
    """

    states: np.ndarray
    counters: np.ndarray
    codes: np.ndarray
    partial_counts: np.ndarray
    visits: np.ndarray
    visit_every: int
    held: np.ndarray


class _Paths(NamedTuple):
    """Where each use's variable is first tested on its tree's path, and each tree's leaf."""

    forks: np.ndarray
    leaves: np.ndarray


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
    steps, blankets, trees = schedule.steps, schedule.blankets, schedule.trees
    step_count, holding = len(steps) // FIELDS - 1, len(record.held) > 0
    # A chain works on a copy, so that threads never write to the same cache line.
    state, rows = integers(record.states.shape[1], ZERO), integers(step_count, ZERO)
    chances = reals(step_count * min(1 + 256 // max(step_count, 1), last_draw - first_draw), 0.0)
    paths = _Paths(integers(len(trees), UNSET), integers(len(factors.roots), UNSET))
    for chain in range(first_chain, last_chain):
        for variable in range(len(state)):
            state[variable] = record.states[chain, variable]
        _start_paths(factors, schedule, state, paths)
        counter, used = record.counters[chain], len(chances)

        for draw in range(first_draw, last_draw):
            if used == len(chances):
                for index in range(len(chances)):
                    chances[index] = uniform(counter + unsigned(index) * STEP)
                counter, used = counter + unsigned(len(chances)) * STEP, 0
            for turn in range(step_count):
                step = turn * FIELDS
                variable, size = steps[step + VARIABLE], steps[step + STATES]
                if holding and record.held[chain, variable]:
                    continue
                row, pair = steps[step + ROW], steps[step + BLANKET]
                while blankets[unsigned(pair)] != NONE:
                    row += state[unsigned(blankets[unsigned(pair)])] * blankets[unsigned(pair + 1)]
                    pair += 2
                rows[turn], chance = row, chances[unsigned(used + turn)]
                current, remembered = state[unsigned(variable)], steps[step + REMEMBERED]
                if not remembered or memo[unsigned(row + size - 1)] == 0:
                    candidates = ZERO, ZERO + 1, size
                    if metropolis and not remembered:
                        candidates = current, int(chance * size) - current, ZERO + 2
                    _weigh(factors, schedule, step, state, paths, candidates, memo, row)

                if metropolis:
                    # The whole part of one number picks the proposal, and its fraction tests it.
                    proposed = int(chance * size)
                    here, there = (current, proposed) if remembered else (0, 1)
                    moves = accepts(memo, row, here, there, chance * size - proposed)
                    code = proposed if moves else current
                else:
                    code = choose(memo, row, size, chance)
                if len(trees) and turn < schedule.sites and code != current:
                    _move_paths(factors, schedule, step, code, state, paths)
                state[unsigned(variable)] = code
            used += step_count
            if draw >= 0:
                _record(schedule, record, memo, rows, state, metropolis, chain, draw)
        record.counters[chain] = counter - unsigned(len(chances) - used) * STEP
        for variable in range(len(state)):
            record.states[chain, variable] = state[variable]


@folded
def _start_paths(factors: Factors, schedule: Schedule, state: np.ndarray, paths: _Paths) -> None:
    """Follow each tree of the sites down to its leaf. A tree of the block is read from its root."""
    roots, trees, tree_uses = factors.roots, schedule.trees, schedule.tree_uses
    for use in range(len(trees)):
        paths.forks[use] = NONE if tree_uses[roots[trees[use]]] != NONE else roots[trees[use]]
    for tree in range(len(roots) if len(trees) else 0):
        if roots[tree] != NONE and tree_uses[roots[tree]] != NONE:
            paths.leaves[tree] = enter_path(
                factors.nodes, tree_uses, roots[tree], state, paths.forks
            )


@folded
def _weigh(
    factors: Factors,
    schedule: Schedule,
    step: int,
    state: np.ndarray,
    paths: _Paths,
    candidates: Candidates,
    memo: np.ndarray,
    row: int,
) -> None:
    """Put in the memo the cumulative conditional distribution over a step's candidates."""
    (_, nodes, values, in_logs, power), steps = factors, schedule.steps
    first, last = steps[step + TABLES], steps[step + FIELDS + TABLES]
    weigh_by_tables(schedule.tables, first, last, values, in_logs, state, candidates, memo, row)
    for use in range(steps[step + TREES], steps[step + FIELDS + TREES]):
        fork, variable = paths.forks[unsigned(use)], steps[step + VARIABLE]
        if fork != NONE:
            leaf = paths.leaves[unsigned(schedule.trees[unsigned(use)])]
            weigh_by_tree(
                nodes, fork, leaf, values, in_logs, state, variable, candidates, memo, row
            )
    accumulate(memo, row, candidates[2], in_logs, power)


@folded
def _move_paths(
    factors: Factors, schedule: Schedule, step: int, code: int, state: np.ndarray, paths: _Paths
) -> None:
    """Reroute each tree that now tests a step's variable, for its new state."""
    steps, tree_uses, forks = schedule.steps, schedule.tree_uses, paths.forks
    variable = unsigned(steps[step + VARIABLE])
    current = state[variable]
    for use in range(steps[step + TREES], steps[step + FIELDS + TREES]):
        fork = forks[unsigned(use)]
        if fork != NONE:
            state[variable] = current
            leave_path(factors.nodes, tree_uses, fork, state, forks)
            state[variable] = code
            tree = unsigned(schedule.trees[unsigned(use)])
            paths.leaves[tree] = enter_path(factors.nodes, tree_uses, fork, state, forks)


@folded
def _record(
    schedule: Schedule,
    record: Record,
    memo: np.ndarray,
    rows: np.ndarray,
    state: np.ndarray,
    metropolis: bool,
    chain: int,
    draw: int,
) -> None:
    """Note the targets' states and the conditionals that they came from, which are at `rows`."""
    steps, targets, slot = schedule.steps, schedule.targets, ZERO
    tallies = record.partial_counts[unsigned(chain), unsigned(draw // GRAIN)]
    for index in range(len(targets)):
        step, row = targets[index] * FIELDS, rows[unsigned(targets[index])]
        code = state[unsigned(steps[unsigned(step + VARIABLE)])]
        size = steps[unsigned(step + STATES)]
        record.codes[index, unsigned(chain), unsigned(draw)] = code
        if metropolis:
            for j in range(code, size - 1):
                tallies[unsigned(slot + j)] += 1.0
        else:
            add_partial_counts(memo, row, size, tallies, slot)
        slot += size
    if draw & (record.visit_every - 1) == 0:
        slot = 0
        for step in range(0, schedule.sites * FIELDS, FIELDS):
            record.visits[chain, slot + state[steps[step + VARIABLE]]] += 1
            slot += steps[step + STATES]
