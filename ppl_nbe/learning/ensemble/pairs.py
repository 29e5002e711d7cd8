"""A model's two-way tables held against the rows' own, and a descent on the gaps between them.

A likelihood cares little for a link in a hundredth of the rows, and averaging blurs every link a
little. Only a gap that is past both chance and a fixed margin is worked on, which leaves most
models as they are.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ppl_nbe.learning.ensemble.steps import numbered
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.checking import pair_counts

Model = TypeVar("Model")

_MOST_STATES = 100
_MARGIN = 0.01  # Of the rarer group's rows.
_STRONG = 0.4  # How far a strong link moves a probability.
_MET = 0.1  # The chi-squared of gaps that are too small to work on.


class Groups(NamedTuple):
    """What two-way tables count: a column's common states, or equal parts of a numeric one.

    Attributes:
        of_slots: (slots,) the group of each.
        columns: (groups,) the column of each.
        bounds: Each column's first slot, and then the number of slots.
    """

    of_slots: np.ndarray
    columns: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, marginals: Marginals, rows: int, steps: np.ndarray, parts: int) -> "Groups":
        shares, bounds = marginals.probabilities[:, 0], marginals.bounds
        keys = np.arange(len(shares)) - np.repeat(bounds[:-1], np.diff(bounds))
        for start, stop in pairwise(bounds):
            if stop - start > 2:
                rare = shares[start:stop] * rows < 5
                rare[np.argsort(-shares[start:stop], kind="stable")[_MOST_STATES:]] = True
                keys[start:stop][rare] = -1
        for start, stop in marginals.spans:
            own = shares[start:stop]
            places = ((own.cumsum() - own / 2) / own.sum() * parts).astype(int)
            keys[start:stop] = numbered(places, steps[start:stop])
        columns = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        distinct, groups = np.unique(columns * 2**20 + keys + 1, return_inverse=True)
        return cls(groups, distinct >> 20, bounds)

    def of_codes(self, codes: np.ndarray) -> np.ndarray:
        """(columns, rows): the group of each cell of some complete rows."""
        return self.of_slots[codes + self.bounds[:-1, None]]

    def counts(self, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(groups, groups): the weight of the complete rows that are in both."""
        cells = self.of_codes(codes)
        bits = [np.packbits(cells[column] == group) for group, column in enumerate(self.columns)]
        return pair_counts(np.array(bits), slice(None), weights).astype(np.float32)

    def summed(self, tables: np.ndarray) -> np.ndarray:
        """(groups, components), from (slots, components)."""
        order = np.argsort(self.of_slots, kind="stable")
        firsts = self.of_slots[order].searchsorted(np.arange(len(self.columns)))
        return np.add.reduceat(tables[order], firsts).astype(np.float32)


class TwoWay(NamedTuple):
    """The rows' two-way tables.

    Attributes:
        counts: (groups, groups) the rows in both, scaled so that their noise is Poisson's.
        leeways, margins: (groups, groups) the gap to overlook, in standard deviations and in rows.
            It is infinite within one column.
    """

    groups: Groups
    counts: np.ndarray
    leeways: np.ndarray
    margins: np.ndarray
    rows: float

    @classmethod
    def of(cls, groups: Groups, codes: np.ndarray, rows: TrainingSet) -> "TwoWay":
        """`codes` are the distinct rows, with any gaps filled."""
        total = rows.effective_size
        counts = groups.counts(codes, rows.tally[1] * total / rows.total_weight)
        sizes = counts.diagonal()
        rarer, independent = np.minimum.outer(sizes, sizes), np.outer(sizes, sizes / total)
        lifts = np.abs(counts - independent)
        # A gap that is picked for its size may be chance. A strong link is not picked by its gap.
        strong = (lifts > _STRONG * rarer) & (lifts > 5 * _deviations(independent, sizes, total))
        leeways = np.where(strong, np.float32(0.75), np.float32(2.5))
        margins = np.where(groups.columns[:, None] == groups.columns, np.inf, _MARGIN * rarer)
        return cls(groups, counts, leeways, margins, total)

    def gaps(self, expected: np.ndarray) -> np.ndarray:
        """By how many rows the counts differ from those `expected`, past what is overlooked."""
        gaps = self.counts - expected
        deviations = _deviations((self.counts + expected) / 2, self.counts.diagonal(), self.rows)
        slack = self.leeways * deviations + self.margins
        return gaps - np.clip(gaps, -slack, slack)

    def pulls(self, chances: np.ndarray, weights: np.ndarray, expected: np.ndarray) -> "Pulls":
        """From each group's chance in each component, and the counts that the model expects.

        A group gains in the components that hold the groups which it meets too seldom.
        """
        gaps = self.gaps(expected)
        shortfalls = (self.counts.diagonal() + 1) / (self.rows * chances @ weights + 1) - 1
        on_pairs = gaps / (expected + 1)
        on_groups = on_pairs @ chances + shortfalls[:, None]
        on_weights = np.einsum("gc,gc->c", chances, on_groups + shortfalls[:, None]) / 2
        widest = float((np.abs(gaps).max(axis=1) / (self.counts.diagonal() + 1)).max())
        return Pulls([on_groups, on_weights, on_pairs], float(np.vdot(on_pairs, gaps)), widest)


class Pulls(NamedTuple):
    """How a model should move to close its gaps.

    Attributes:
        moves: Of the log probabilities of (groups, components), the weights and (groups, groups).
        loss: The gaps' chi-squared.
        widest: The largest gap, as a share of the rarer group.
    """

    moves: list[np.ndarray]
    loss: float
    widest: float


def descend(
    model: Model,
    pulls_on: Callable[[Model], Pulls],
    tilted: Callable[[Model, np.ndarray, np.ndarray, np.ndarray], Model],
    score: Callable[[Model], float],
    marginals: Marginals,
    steps: int,
    close: float = 0.0,
) -> Model:
    """Lower the gaps' chi-squared, with steps that adapt, until the widest is `close`.

    `tilted` multiplies a model's groups, weights and pairs by factors. Where pairs ask for more
    than the model can give, they may cost only a little of its `score`.
    """
    pulls = pulls_on(model)
    if pulls.loss < _MET or pulls.widest < close:
        return model
    size, direction, lowest_score = 0.1, pulls.moves, score(model) - 3 * marginals.negligible
    for _ in range(steps):
        trial = tilted(model, *(np.exp(np.clip(size * pull, -0.5, 0.5)) for pull in direction))
        if score(trial) > lowest_score and (new := pulls_on(trial)).loss < pulls.loss:
            model, pulls, size = trial, new, 1.2 * size
            direction = [0.7 * old + more for old, more in zip(direction, new.moves, strict=True)]
        else:
            size, direction = size / 3, pulls.moves
        if pulls.loss < _MET or pulls.widest < close or size < 1e-3:
            break
    return model


def reweighted(weights: np.ndarray, factors: np.ndarray, least: float) -> np.ndarray:
    """Only what a weight has above the `least` is multiplied. The sum stays as it is."""
    spare = np.maximum(weights - least, 1e-20)
    return weights + spare * (factors / np.average(factors, weights=spare) - 1)


def _deviations(both: np.ndarray, sizes: np.ndarray, rows: float) -> np.ndarray:
    """The standard deviation of a cell of a two-by-two table whose margins are fixed."""
    first, second = sizes[:, None] - both, sizes - both
    cells = both, first, second, rows - both - first - second
    return sum(1 / (np.maximum(cell, 0) + 1) for cell in cells) ** -0.5
