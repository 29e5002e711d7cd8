"""Expectation and maximisation: the two steps that every learner here is made of."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.counts import (
    BLOCK,
    TASK_ROWS,
    accumulate,
    add_slot_counts,
    training_tables,
)
from ppl_nbe.mixture.kernels.posterior import LogTables, fill_posteriors
from ppl_nbe.mixture.leaves.gaussians import Gaussians, Moments
from ppl_nbe.mixture.leaves.tables import Tables
from ppl_nbe.runtime.simd import aligned_zeros
from ppl_nbe.runtime.threads import blocks, parallel_map, parallel_stream

_NEGLIGIBLE = 1e-7  # A responsibility that float32 sums would lose anyway.


class Statistics(NamedTuple):
    """What the rows say of each component, each row counted by its weight and responsibility.

    Attributes:
        totals: (components,) the rows.
        counts: (slots, components) the rows in each state.
        moments: Those of the Gaussians' values.
    """

    totals: np.ndarray
    counts: np.ndarray
    moments: Moments


class Prior(NamedTuple):
    """Imaginary rows that join each component's own. A last axis of length 1 serves all components.

    Attributes:
        toward: The distribution of those rows.
        strengths: (columns,) their number for each column, the tables first.
    """

    toward: Components
    strengths: np.ndarray


def expect(data: TrainingSet, components: Components) -> tuple[Statistics, float]:
    """The E step: the components' statistics, and the rows' mean log likelihood."""
    tables = _tables(data, components)
    present, weights = data.tally
    slots, gaussians, size = data.bounds[-1], len(tables.means), components.size

    def gather(task: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        return accumulate(tables, data.sparse, present[task], weights[task], _NEGLIGIBLE)

    counts, total = np.zeros((slots + gaussians + 1, size)), 0.0
    shortfalls, squares = np.zeros((gaussians, size)), np.zeros((gaussians, size))
    for changes, firsts, seconds, logs in parallel_stream(gather, _tasks(len(present))):
        add_slot_counts(data.sparse, changes, counts)
        total += logs
        if gaussians:
            shortfalls += firsts[:, :size]
            squares += seconds[:, :size]

    moments = Moments.from_sums(counts[slots:-1], tables.means[:, :size], shortfalls, squares)
    return Statistics(counts[-1], counts[:slots], moments), _mean(data, total)


def maximize(data: TrainingSet, statistics: Statistics, prior: Prior) -> Components:
    """The M step: the components that best fit the rows and the prior's imaginary rows."""
    toward, tabled = prior.toward, len(data.bounds) - 1
    # A trace of the prior is the answer where a component has seen nothing.
    strengths = np.maximum(prior.strengths, 1e-12)
    return Components(
        statistics.totals / statistics.totals.sum(),
        toward.tables.fitted(statistics.counts, strengths, data.bounds),
        toward.gaussians.fitted(statistics.moments, strengths[tabled:], data.units.floors),
    )


def step(data: TrainingSet, components: Components, prior: Prior) -> Components:
    """One step of EM."""
    return maximize(data, expect(data, components)[0], prior)


def log_likelihoods(data: TrainingSet, components: Components) -> np.ndarray:
    """log P(row) in standard units, for each distinct row of `data.tally`."""
    tables = _tables(data, components)
    present, _ = data.tally
    result = np.empty(len(present))

    def score(task: slice) -> None:
        scratch = aligned_zeros(BLOCK, components.size, np.float32)
        for block in blocks(task.stop - task.start, BLOCK):
            fill_posteriors(tables, data.sparse, present[task][block], scratch, result[task][block])

    parallel_map(score, _tasks(len(present)))
    return result


def score(data: TrainingSet, components: Components) -> float:
    """The mean log likelihood of the rows."""
    return _mean(data, (data.tally[1] * log_likelihoods(data, components)).sum())


def marginals(data: TrainingSet, pseudo_count: float = 0.1) -> Components:
    """The mixture of one component: each column's own distribution.

    The pseudo-count for each state keeps a state that is declared, but in no row, possible.
    """
    gaussians = len(data.distinct.values)
    flat = Components(np.ones(1), Tables.uniform(data.bounds), Gaussians.standard(gaussians))
    seen, _ = expect(data, flat)
    strengths = np.r_[pseudo_count * np.diff(data.bounds), np.zeros(gaussians)]
    if not pseudo_count:
        flat = flat._replace(tables=flat.tables.only_where(seen.counts > 0, data.bounds))
    return maximize(data, seen, Prior(flat, strengths))


def marginal_prior(data: TrainingSet, strength: float) -> Prior:
    """`strength` imaginary rows a component, spread by each column's marginal."""
    return Prior(marginals(data, 0.1 * bool(strength)), np.full(len(data.schema), float(strength)))


def seed(data: TrainingSet, toward: Components, pull: float, spread: float) -> Components:
    """A component on each of these rows, with equal weights.

    A row's state gets `pull` of the probability and `toward` shares out the rest. A Gaussian sits
    on the row's value, with `spread` times the variance of `toward`. Empty cells follow `toward`.
    """
    seeds = data.distinct.take(data.members)
    return Components(
        np.full(len(seeds), 1 / len(seeds)),
        toward.tables.seeded(seeds.codes, pull, data.bounds),
        toward.gaussians.seeded(seeds.values, spread, data.units.floors),
    )


def _tables(data: TrainingSet, components: Components) -> LogTables:
    return training_tables(data.sparse, *map(np.ascontiguousarray, components.arrays))


def _tasks(rows: int) -> list[slice]:
    """Equal slices of the rows: an even number of them, if there are enough rows to share."""
    count = 1 if rows < TASK_ROWS // 2 else 2 * -(-rows // (2 * TASK_ROWS))
    return blocks(rows, -(-rows // count))


def _mean(data: TrainingSet, total: float) -> float:
    """The mean of summed log likelihoods, with densities turned back into the original units."""
    return float(total) / data.total_weight - data.log_scale
