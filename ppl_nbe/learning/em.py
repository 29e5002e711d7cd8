"""Expectation and maximisation: the two steps that every learner here is made of."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.counts import BLOCK, Sums, accumulate, add_slot_counts
from ppl_nbe.mixture.kernels.posterior import LogTables, fill_posteriors, log_terms, tabulate
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.simd import aligned_zeros
from ppl_nbe.runtime.threads import blocks, parallel_map, parallel_stream

# Rows a task. Their sums are float32, and tasks' sums are added in float64 and in a fixed order.
_TASK_ROWS = 4096

# In the E step no cell is less likely than e to this power. Its term can then be added and taken
# away again in float32, even with no smoothing.
_LOG_FLOOR = -60.0


class Statistics(NamedTuple):
    """What the rows say of each component, each row counted by its weight and responsibility.

    Attributes:
        totals: (components,) the rows.
        counts: (slots, components) the rows in each state.
        observed: (continuous variables, components) the rows with a value.
        means: (continuous variables, components) the mean of those values.
        scatter: (continuous variables, components) their summed squared distance from it.
    """

    totals: np.ndarray
    counts: np.ndarray
    observed: np.ndarray
    means: np.ndarray
    scatter: np.ndarray


class Prior(NamedTuple):
    """Imaginary rows that join each component's own. A last axis of length 1 serves all components.

    Attributes:
        toward: The distribution of those rows.
        strengths: (columns,) their number for each column, the categorical ones first.
    """

    toward: Components
    strengths: np.ndarray


def expect(data: TrainingSet, components: Components) -> tuple[Statistics, float]:
    """The E step: the components' statistics, and the rows' mean log likelihood."""
    tables = _tables(data, components)
    present, weights = data.tally
    slots, gaussians, size = len(components.probabilities), len(components.means), components.size
    log_likelihoods = np.empty(len(present))

    def gather(task: slice) -> Sums:
        memory = aligned_zeros(2 * gaussians + len(tables.terms) + BLOCK, size, np.float32)
        sums = Sums(
            memory[2 * gaussians : -BLOCK], memory[:gaussians], memory[gaussians : 2 * gaussians]
        )
        scratch = memory[-BLOCK:]
        accumulate(
            tables, data.sparse, present[task], weights[task], scratch, log_likelihoods[task], sums
        )
        return sums

    counts = np.zeros((slots + gaussians + 1, size))
    shortfalls, squares = np.zeros((gaussians, size)), np.zeros((gaussians, size))
    for sums in parallel_stream(gather, _tasks(len(present))):
        add_slot_counts(data.sparse, sums.changes, counts)
        if gaussians:
            shortfalls += sums.shortfalls[:, :size]
            squares += sums.squares[:, :size]

    observed, means, scatter = counts[slots:-1], components.means, squares
    if gaussians:
        shift = shortfalls / np.maximum(observed, 1e-30)
        means, scatter = tables.means[:, :size] - shift, np.maximum(squares - shift * shortfalls, 0)
    statistics = Statistics(counts[-1], counts[:slots], observed, means, scatter)
    return statistics, _mean(data, log_likelihoods)


def maximize(data: TrainingSet, statistics: Statistics, prior: Prior) -> Components:
    """The M step: the components that best fit the rows and the prior's imaginary rows."""
    toward, columns = prior.toward, len(data.schema.categorical)
    # A trace of the prior is the answer where a component has seen nothing.
    strengths = np.maximum(prior.strengths, 1e-12)
    probabilities = smooth(statistics.counts, data.schema.bounds, toward.probabilities, strengths)
    gaussians = statistics.means, statistics.scatter
    if len(statistics.means):
        gaussians = fit_gaussians(data, statistics, toward, strengths[columns:, None])
    return Components(statistics.totals / statistics.totals.sum(), probabilities, *gaussians)


def fit_gaussians(
    data: TrainingSet, statistics: Statistics, toward: Components, imagined: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of each component's values together with `imagined` rows."""
    share = imagined / (statistics.observed + imagined)
    gap = toward.means - statistics.means
    means = statistics.means + share * gap
    variances = share * (statistics.scatter / imagined + toward.variances + (1 - share) * gap**2)
    # float32 cannot tell apart values that agree to seven digits.
    return means, np.maximum(variances, np.maximum(data.variance_floors, (1e-6 * means) ** 2))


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
    return _mean(data, log_likelihoods(data, components))


def marginals(data: TrainingSet, pseudo_count: float = 0.1) -> Components:
    """The mixture of one component: each column's own distribution.

    The pseudo-count for each state keeps a state that is declared, but in no row, possible.
    """
    sizes, gaussians = np.diff(data.schema.bounds), len(data.schema.continuous)
    uniform = np.repeat(1 / sizes, sizes)[:, None]
    flat = Components(np.ones(1), uniform, np.zeros((gaussians, 1)), np.ones((gaussians, 1)))
    return step(data, flat, Prior(flat, np.r_[pseudo_count * sizes, np.zeros(gaussians)]))


def marginal_prior(data: TrainingSet, strength: float) -> Prior:
    """`strength` imaginary rows a component, spread by each column's marginal."""
    return Prior(marginals(data), np.full(len(data.schema), float(strength)))


def seed(data: TrainingSet, toward: Components, pull: float, spread: float) -> Components:
    """A component on each of these rows, with equal weights.

    A row's state gets `pull` of the probability and `toward` shares out the rest. A Gaussian sits
    on the row's value, with `spread` times the variance of `toward`. Empty cells follow `toward`.
    """
    seeds = data.distinct.take(data.members)
    bounds = data.schema.bounds
    pulls = np.where(seeds.codes >= 0, pull, 0.0)
    probabilities = toward.probabilities * np.repeat(1 - pulls, np.diff(bounds), axis=0)
    probabilities[bounds[:-1, None] + np.maximum(seeds.codes, 0), np.arange(len(seeds))] += pulls
    empty = np.isnan(seeds.values)
    means = np.where(empty, toward.means, seeds.values)
    variances = np.maximum(toward.variances * np.where(empty, 1, spread), data.variance_floors)
    return Components(np.full(len(seeds), 1 / len(seeds)), probabilities, means, variances)


def _tables(data: TrainingSet, components: Components) -> LogTables:
    logs = log_terms(components, np.float32)
    return tabulate(data.sparse, logs, components.means, components.variances, _LOG_FLOOR)


def _tasks(rows: int) -> list[slice]:
    """Equal slices of the rows: an even number of them, if there are enough rows to share."""
    count = 1 if rows < _TASK_ROWS // 2 else 2 * -(-rows // (2 * _TASK_ROWS))
    return blocks(rows, -(-rows // count))


def _mean(data: TrainingSet, log_likelihoods: np.ndarray) -> float:
    """The weighted mean of log likelihoods, with densities turned back into the original units."""
    return float((data.tally[1] * log_likelihoods).sum()) / data.total_weight - data.log_scale


@kernel
def smooth(
    counts: np.ndarray, bounds: np.ndarray, toward: np.ndarray, strengths: np.ndarray
) -> np.ndarray:
    """(counts + strength × toward) / (the column's counts + strength), as (slots, components)."""
    size = counts.shape[1]
    result, scales = np.empty(counts.shape), np.empty(size)
    for column in range(len(bounds) - 1):
        slots, strength = range(bounds[column], bounds[column + 1]), strengths[column]
        for c in range(size):
            scales[c] = strength
        for slot in slots:
            for c in range(size):
                scales[c] += counts[slot, c]
        for c in range(size):
            scales[c] = 1 / scales[c]
        for slot in slots:
            if toward.shape[1] == size:
                for c in range(size):
                    result[slot, c] = (counts[slot, c] + strength * toward[slot, c]) * scales[c]
            else:
                for c in range(size):
                    result[slot, c] = (counts[slot, c] + strength * toward[slot, 0]) * scales[c]
    return result
