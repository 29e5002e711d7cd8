"""Mending the links between pairs of columns that a naive Bayes mixture leaves too weak."""

from functools import cache

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.compaction import sharpened
from ppl_nbe.learning.ensemble.pairs import Groups, Pulls, TwoWay, descend, reweighted
from ppl_nbe.learning.ensemble.steps import sharp_steps
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.answers import NO_EVIDENCE
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.mixture.leaves.tables import normalized
from ppl_nbe.mixture.linked.model import LinkedMixture
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.leaf_rows import repeated

_MOST_GROUPS = 4_096  # The work is quadratic in them.
_TILTS = 18
_BIRTHS = 8
_DRAWS = 1_000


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
    columns = len(rows.schema)
    if 2 * columns > _MOST_GROUPS:
        return model
    steps = sharp_steps(rows.at_most(20_000, rng), marginals, np.ones((columns, columns), bool))
    groups = Groups.of(marginals, len(rows), steps, parts=10)
    if len(groups.columns) > _MOST_GROUPS:
        return model
    codes = completed(model, rows, rng).codes
    found = TwoWay.of(groups, codes, rows)
    model = _tilted(model, found, sample, marginals, least)
    born = []
    for pair, share in _missed(model, found, min(_BIRTHS, most - model.size), least):
        inside, both = np.zeros(len(rows.distinct), bool), groups.columns[pair]
        cells = groups.of_slots[codes[both] + rows.bounds[both, None]]
        inside[rows.tally[0]] = (cells == pair[:, None]).all(axis=0)
        prior = em.Prior(marginals.model, np.ones(columns))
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


def completed(model: Components, rows: TrainingSet, rng: np.random.Generator) -> Rows:
    """The distinct rows, with gaps drawn from the model: to leave them out could bias pairs."""
    present = rows.distinct.take(rows.tally[0])
    if (present.codes < 0).any():
        Mixture(rows.schema.leaves, *model.arrays).engine.draw_gaps(present, NO_EVIDENCE, rng)
    return present


def drawn_from(model: Mixture | LinkedMixture, count: int) -> Rows:
    """A fixed sample of the model's own rows, as its leaves see them."""
    rows = repeated(model.schema.leaves, NO_EVIDENCE.slots, {}, count)
    model.engine.draw(rows, NO_EVIDENCE, np.random.default_rng(0))
    return rows


def _expected(model: Components, found: TwoWay) -> tuple[np.ndarray, np.ndarray]:
    """Each group's chance in each component, and the rows that each two groups should share."""
    chances = found.groups.summed(model.tables.probabilities)
    return chances, chances * (found.rows * model.weights).astype(np.float32) @ chances.T


def _tilted(
    start: Components, found: TwoWay, sample: TrainingSet, marginals: Marginals, least: float
) -> Components:
    def pulls_on(model: Components) -> Pulls:
        chances, expected = _expected(model, found)
        return found.pulls(chances, model.weights, expected)

    def tilted(
        model: Components, on_groups: np.ndarray, on_weights: np.ndarray, _: np.ndarray
    ) -> Components:
        tables = model.tables.probabilities * on_groups[found.groups.of_slots]
        weights = reweighted(model.weights, on_weights, least)
        return Components.of_tables(weights, normalized(tables, marginals.bounds))

    @cache
    def own_rows() -> TrainingSet:
        rows = drawn_from(Mixture(sample.schema.leaves, *start.arrays), _DRAWS)
        return TrainingSet.of_leaves(sample.schema, rows, np.ones(_DRAWS))

    def score(model: Components) -> float:
        """Tilts that fit chance raise the training rows' score, but lower that of `own_rows`."""
        return em.score(sample, model) + em.score(own_rows(), model)

    return descend(start, pulls_on, tilted, score, marginals, _TILTS)


def _missed(
    model: Components, found: TwoWay, most: int, least: float
) -> list[tuple[np.ndarray, float]]:
    """Pairs of groups that still meet far too seldom, each with the weight that it lacks."""
    expected = _expected(model, found)[1]
    surprises = np.triu(found.gaps(expected) / np.sqrt(expected + found.counts + 1))
    missed: list[tuple[np.ndarray, float]] = []
    while len(missed) < most and surprises.max() > 1:
        pair = np.array(np.unravel_index(surprises.argmax(), surprises.shape))
        lacking = (found.counts[*pair] - expected[*pair] - 1) / found.rows
        if lacking >= least:
            missed.append((pair, float(lacking)))
        surprises[pair] = surprises[:, pair] = 0
    return missed
