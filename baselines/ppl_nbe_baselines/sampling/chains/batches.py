"""Estimates from recorded chains, with standard errors by batch means."""

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import reals, unsigned
from ppl_nbe_baselines.sampling.chains.sweeps import GRAIN, Record
from ppl_nbe_baselines.sampling.estimates import Estimand

_BATCHES = 32
"""About this many in all, so that each is long beside the chain's memory once the ESS is 400."""


def marginal_shares(record: Record, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """(targets' slots,) the mean of each state's conditional probability, and its variance."""
    return _from_partial_counts(record.partial_counts, np.array(sizes), record.codes.shape[2])


def joint_shares(
    record: Record, estimand: Estimand, order: list[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """(cells,) the share of draws in each cell of the joint, and its variance.

    Given the `order` in which a sweep resamples the targets, the configuration is counted after
    each of those updates, as in the paper, and not only at the end of the sweep.
    """
    codes = record.codes
    moments = [estimand.cells_of(codes)]
    if order is not None:
        mixed = np.concatenate([codes[..., :1], codes[..., :-1]], axis=2)
        for target in order[:-1]:
            mixed[target] = codes[target]
            moments.append(estimand.cells_of(mixed))
    (cells,) = estimand.cells
    shares, variances = np.zeros(cells), np.zeros(cells)
    _from_cells(np.concatenate(moments), shares, variances, np.zeros(cells))
    return shares, variances


@kernel
def _from_partial_counts(
    counts: np.ndarray, sizes: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Var(mean) = B / (B - 1) Σ_b (sum_b - n_b mean)² / N², over B batches of n_b draws."""
    chains, rows, slots = counts.shape
    each = min(rows, max(2, _BATCHES // chains))
    batches, total = chains * each, float(chains * draws)
    means, variances = reals(slots, 0.0), reals(slots, 0.0)
    sums, lengths = reals(batches * slots, 0.0), reals(batches, 0.0)
    for batch in range(batches):
        chain, part, own = batch // each, batch % each, batch * slots
        for row in range(part * rows // each, (part + 1) * rows // each):
            lengths[batch] += min(GRAIN, draws - row * GRAIN)
            for slot in range(slots):
                sums[unsigned(own + slot)] += counts[chain, row, slot]
        slot = 0
        for size in sizes:  # From cumulative sums to each state's own.
            below, sums[own + slot + size - 1] = 0.0, lengths[batch]
            for _ in range(size):
                sums[own + slot], below = max(sums[own + slot] - below, 0.0), sums[own + slot]
                means[slot] += sums[own + slot] / total
                slot += 1
    for batch in range(batches):
        for slot in range(slots):
            deviation = (sums[batch * slots + slot] - lengths[batch] * means[slot]) / total
            variances[slot] += deviation**2 * batches / max(batches - 1, 1)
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
