"""Estimates from recorded chains, with standard errors by batch means."""

import math

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.graph import reals, unsigned
from ppl_nbe_baselines.sampling.sampler import Question, joint_codes
from ppl_nbe_baselines.sampling.sweeps import GRAIN, Record

_BATCHES = 32
"""About this many in all, so that each is long beside the chain's memory once the ESS is 400."""


def marginal_shares(record: Record, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """(targets' slots,) the mean of each state's conditional probability, and its variance."""
    return _from_partial_counts(record.partial_counts, np.array(sizes), record.codes.shape[2])


def joint_shares(
    record: Record, question: Question, order: list[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """(cells,) the share of draws in each cell of the joint, and its variance.

    Given the `order` in which a sweep resamples the targets, the configuration is counted after
    each of those updates, as in the paper, and not only at the end of the sweep.
    """
    codes = record.codes
    moments = [joint_codes(codes, question)]
    if order is not None:
        mixed = np.concatenate([codes[..., :1], codes[..., :-1]], axis=2)
        for target in order[:-1]:
            mixed[target] = codes[target]
            moments.append(joint_codes(mixed, question))
    cells = 2 if question.at is not None else math.prod(question.sizes)
    shares, variances = np.zeros(cells), np.zeros(cells)
    _from_cells(np.array(moments), shares, variances, np.zeros(cells))
    return shares, variances


@kernel
def _from_partial_counts(
    counts: np.ndarray, sizes: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Var(mean) = B / (B - 1) Σ_b (sum_b - n_b mean)² / N², over B batches of n_b draws."""
    chains, rows, slots = counts.shape
    each = min(rows, max(2, _BATCHES // chains))
    means, variances, sums = reals(slots, 0.0), reals(slots, 0.0), reals(chains * each, 0.0)
    slot = 0
    for size in sizes:
        for code in range(size):
            for batch in range(len(sums)):
                chain, part, total = batch // each, batch % each, 0.0
                for row in range(part * rows // each, (part + 1) * rows // each):
                    total += counts[chain, row, slot] - (
                        counts[chain, row, slot - 1] if code else 0
                    )
                sums[batch] = max(total, 0.0)
                means[slot] += sums[batch] / (chains * draws)
            for batch in range(len(sums)):
                first, last = batch % each * rows // each, (batch % each + 1) * rows // each
                length = min(last * GRAIN, draws) - first * GRAIN
                variances[slot] += (sums[batch] - length * means[slot]) ** 2
            variances[slot] *= len(sums) / max(len(sums) - 1, 1) / float(chains * draws) ** 2
            slot += 1
    return means, variances


@kernel
def _from_cells(
    cells: np.ndarray, means: np.ndarray, variances: np.ndarray, counts: np.ndarray
) -> None:
    """The same from (moments, chains, draws) cells, into zeroed arrays with an entry a cell."""
    moments, chains, draws = cells.shape
    each = min(draws, max(2, _BATCHES // chains))
    batches = chains * each
    for batch in range(batches):
        chain, part = batch // each, batch % each
        first, last = part * draws // each, (part + 1) * draws // each
        for moment in range(moments):
            for cell in cells[moment, chain, first:last]:
                counts[unsigned(cell)] += 1
        for moment in range(moments):
            for cell in cells[moment, chain, first:last]:
                if counts[unsigned(cell)]:
                    means[cell] += counts[cell] / (moments * chains * draws)
                    variances[cell] += (counts[cell] / (moments * (last - first))) ** 2
                    counts[cell] = 0
    for cell in range(len(means)):
        if means[cell]:
            spread = max(variances[cell] / batches - means[cell] ** 2, 0.0)
            variances[cell] = spread / max(batches - 1, 1)
