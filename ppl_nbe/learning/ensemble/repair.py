"""Mending the links between pairs of columns that likelihood alone leaves too weak.

A likelihood cares little for a link in a hundredth of the rows, and averaging and merging blur
every link a little. So the model's two-way tables are held against the rows' own. Only a gap that
is past both chance and a fixed margin is worked on, which leaves most models as they are.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.compaction import sharpened
from ppl_nbe.learning.ensemble.steps import numbered, sharp_steps
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.answers import NO_EVIDENCE
from ppl_nbe.mixture.checking import pair_counts
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.mixture.leaves.tables import normalized
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.tables.encoding import Rows

_MOST_GROUPS = 4_096  # The work is quadratic in them.
_MOST_STATES = 100
_MARGIN = 0.01  # Of the rarer group's rows.
_STRONG = 0.4  # How far a strong link moves a probability.
_MET = 0.1  # The chi-squared of gaps that are too small to work on.
_TILTS = 18
_BIRTHS = 8


class TwoWay(NamedTuple):
    """The rows' two-way tables, over *groups*: common states, or tenths of a numeric column.

    Attributes:
        groups: (slots,) the group of each.
        members: (groups, slots) sparse, the same as a matrix.
        counts: (groups, groups) the rows in both, scaled so that their noise is Poisson's.
        leeways, margins: (groups, groups) the gap to overlook, in standard deviations and in rows.
            It is infinite within one column.
    """

    groups: np.ndarray
    members: Any
    counts: np.ndarray
    leeways: np.ndarray
    margins: np.ndarray
    rows: float

    def gaps(self, model: Components) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each group's chance in each component, the expected counts, and the gaps past slack."""
        tables = (self.members @ model.tables.probabilities).astype(np.float32)
        expected = tables * (self.rows * model.weights).astype(np.float32) @ tables.T
        gaps = self.counts - expected
        deviations = _deviations((self.counts + expected) / 2, self.counts.diagonal(), self.rows)
        slack = self.leeways * deviations + self.margins
        return tables, expected + 1, gaps - np.clip(gaps, -slack, slack)

    def pulls(self, model: Components) -> tuple[np.ndarray, float]:
        """How each group, and last the weight, should move in each component; and the chi-squared.

        A group gains in the components that hold the groups which it meets too seldom.
        """
        tables, expected, gaps = self.gaps(model)
        shortfalls = (self.counts.diagonal() + 1) / (self.rows * tables @ model.weights + 1) - 1
        ratios = gaps / expected
        pulls = ratios @ tables + shortfalls[:, None]
        on_weights = np.einsum("gc,gc->c", tables, pulls + shortfalls[:, None]) / 2
        return np.vstack([pulls, on_weights]), float(np.vdot(ratios, gaps))


def repair(
    model: Components,
    rows: TrainingSet,
    sample: TrainingSet,
    marginals: Marginals,
    most: int,
    least: float,
    rng: np.random.Generator,
) -> Components:
    """Tilt the components toward the rows' pairs, and add one for each link still missed."""
    if len(_groups(marginals, len(rows), np.zeros(rows.bounds[-1], bool))[1]) > _MOST_GROUPS:
        return model
    every_pair = np.ones((len(rows.schema),) * 2, bool)
    steps = sharp_steps(rows.at_most(20_000, rng), marginals, every_pair)
    groups, owners = _groups(marginals, len(rows), steps)
    codes = groups[completed(model, rows, rng).codes + rows.bounds[:-1, None]]
    found = _two_way(codes, rows, groups, owners)
    model = _tilted(model, found, sample, marginals, least)
    born = []
    for pair, share in _missed(model, found, min(_BIRTHS, most - model.size), least, owners):
        inside = np.zeros(len(rows.distinct), bool)
        inside[rows.tally[0]] = (codes[owners[pair]] == pair[:, None]).all(axis=0)
        prior = em.Prior(marginals.model, np.ones(len(codes)))
        born.append((em.step(rows.where(inside), marginals.model, prior), share))
    if not born:
        return model
    models, shares = zip(*born, strict=True)
    model = blend([model, *models], [1.0, *shares])
    return _tilted(sharpened(sharpened(model, rows), rows), found, sample, marginals, least)


def with_marginals(model: Components, marginals: Marginals) -> Components:
    """The tables scaled so that each column's marginal is that of the rows."""
    tables, overall, bounds = model.tables.probabilities, marginals.probabilities, marginals.bounds
    for _ in range(5):
        scaled = tables * (overall / (tables @ model.weights)[:, None])
        tables = normalized(scaled, bounds)
    return Components.of_tables(model.weights, tables)


def _deviations(both: np.ndarray, sizes: np.ndarray, rows: float) -> np.ndarray:
    """The standard deviation of a cell of a two-by-two table whose margins are fixed."""
    first, second = sizes[:, None] - both, sizes - both
    cells = both, first, second, rows - both - first - second
    return sum(1 / (np.maximum(cell, 0) + 1) for cell in cells) ** -0.5


def _groups(marginals: Marginals, rows: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The group of each slot, and the column of each group."""
    shares, bounds = marginals.probabilities[:, 0], marginals.bounds
    keys = np.arange(len(shares)) - np.repeat(bounds[:-1], np.diff(bounds))
    for start, stop in pairwise(bounds):
        if stop - start > 2:
            rare = shares[start:stop] * rows < 5
            rare[np.argsort(-shares[start:stop], kind="stable")[_MOST_STATES:]] = True
            keys[start:stop][rare] = -1
    for start, stop in marginals.spans:
        own = shares[start:stop]
        tenths = ((own.cumsum() - own / 2) / own.sum() * 10).astype(int)
        keys[start:stop] = numbered(tenths, steps[start:stop])
    columns = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    distinct, groups = np.unique(columns * 2**20 + keys + 1, return_inverse=True)
    return groups, distinct >> 20


def completed(model: Components, rows: TrainingSet, rng: np.random.Generator) -> Rows:
    """The distinct rows, with gaps drawn from the model: to leave them out could bias pairs."""
    present = rows.distinct.take(rows.tally[0])
    if (present.codes < 0).any():
        Mixture(rows.schema.leaves, *model.arrays).engine.draw_gaps(present, NO_EVIDENCE, rng)
    return present


def _two_way(
    codes: np.ndarray, rows: TrainingSet, groups: np.ndarray, owners: np.ndarray
) -> TwoWay:
    from scipy.sparse import csr_array

    bits = np.array([np.packbits(codes[owner] == group) for group, owner in enumerate(owners)])
    weights = rows.tally[1] * rows.effective_size / rows.total_weight
    counts = pair_counts(bits, slice(None), weights).astype(np.float32)
    sizes = counts.diagonal()
    rarer, total = np.minimum.outer(sizes, sizes), rows.effective_size
    independent = np.outer(sizes, sizes / total)
    lifts = np.abs(counts - independent)
    # A gap that is picked for its size may be chance. A strong link is not picked by its gap.
    strong = (lifts > _STRONG * rarer) & (lifts > 5 * _deviations(independent, sizes, total))
    leeways = np.where(strong, np.float32(0.75), np.float32(2.5))
    margins = np.where(owners[:, None] == owners, np.inf, _MARGIN * rarer)
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    return TwoWay(groups, members, counts, leeways, margins, total)


def _tilted(
    model: Components, found: TwoWay, sample: TrainingSet, marginals: Marginals, least: float
) -> Components:
    """Descend the gaps' chi-squared by multiplying the tables, with steps that adapt."""
    pulls, loss = found.pulls(model)
    if loss < _MET:
        return model
    # Where pairs ask for more than a mixture can give, they must not cost the rest too much.
    lowest_score = em.score(sample, model) - 3 * marginals.negligible
    size, direction, bounds = 0.1, pulls, marginals.bounds
    for _ in range(_TILTS):
        tilts = np.exp(np.clip(size * direction, -0.5, 0.5))
        tilted = normalized(model.tables.probabilities * tilts[found.groups], bounds)
        weights = np.maximum(model.weights * tilts[-1], np.minimum(model.weights, least))
        trial = Components.of_tables(weights / weights.sum(), tilted)
        new_pulls, new_loss = found.pulls(trial)
        if new_loss < loss and em.score(sample, trial) > lowest_score:
            model, pulls, loss, direction = trial, new_pulls, new_loss, 0.7 * direction + new_pulls
            size *= 1.2
        else:
            size, direction = size / 3, pulls
        if loss < _MET or size < 1e-3:
            break
    return model


def _missed(
    model: Components, found: TwoWay, most: int, least: float, owners: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    """Pairs of groups that still meet far too seldom, each with the weight that it lacks."""
    _, expected, gaps = found.gaps(model)
    surprises = np.triu(gaps / np.sqrt(expected + found.counts))
    missed: list[tuple[np.ndarray, float]] = []
    while len(missed) < most and surprises.max() > 1:
        pair = np.array(np.unravel_index(surprises.argmax(), surprises.shape))
        lacking = (found.counts - expected)[*pair] / found.rows
        if lacking >= least:
            missed.append((pair, float(lacking)))
        surprises[pair] = surprises[:, pair] = 0
    return missed
