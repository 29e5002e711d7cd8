"""One run of the default learner: EM that tunes its own smoothing as it goes."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.ranks import bell_curves
from ppl_nbe.learning.ensemble.smoothing import Smoothing
from ppl_nbe.learning.ensemble.targets import Marginals, targets_of
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components

_HELD_SHARE = 0.2
_MOST_HELD = 200_000
_MOST_CYCLES = 20
_PLAIN_STEPS = 2  # Between tunings, which cost several steps each.
_LEAST_ROWS = 0.05  # A component with less than this of one row is dropped.
_LAST_STEPS = 2
_CLEAR_GAIN = 0.1  # In nats a row. With less, chance decides which runs look better.


class Member(NamedTuple):
    """A mixture, the smoothing that it was found to need, and its gain over the marginals."""

    model: Components
    smoothing: Smoothing
    gain: float


def run(
    data: TrainingSet, size: int, annealed: bool, marginals: Marginals, rng: np.random.Generator
) -> Member:
    """Seed components from random rows, and run EM until a held-out fifth gains no more.

    Where many columns agree, a row's first component is nearly certain, and EM never moves it.
    An `annealed` run starts with softened responsibilities, and sharpens them step by step.
    """
    train, hold_out = data.split(min(math.ceil(_HELD_SHARE * len(data)), _MOST_HELD), rng)
    _, seeds = train.split(min(size, len(train)), rng)
    # Soft seeds find broad structure, and sharp ones small groups. An average wants both.
    model = seed(seeds, marginals, pull=rng.uniform(0.15, 0.85))
    first = rng.uniform(0.2, 0.5) if annealed else 1.0
    smoothing = Smoothing(np.ones((len(data.schema), 3)))
    smoothing.strengths[marginals.ranked] = 0.5, 20, 2  # Too many cells to count freely.
    best, best_score, stalls = Member(model, smoothing, 0.0), -math.inf, 0
    baseline = em.score(hold_out, marginals.model)
    tolerance = marginals.negligible / 3
    patience = 3 if marginals.width < 8 else 2  # With few columns, EM leaves a plateau slowly.
    for cycle in range(_MOST_CYCLES):
        sharpness = min(first + 0.1 * cycle, 1.0)
        seen = _living(train, model, sharpness)
        targets = targets_of(seen, marginals)
        held, score = em.expect(
            hold_out, em.maximize(train, seen, smoothing.prior(data.bounds, targets))
        )
        smoothing = smoothing.tuned(data.bounds, targets, seen.counts, held.counts, data.bounds)
        prior = smoothing.prior(data.bounds, targets)
        model = em.maximize(train, seen, prior)
        stalls = 0 if score > best_score + tolerance or sharpness < 1 else stalls + 1
        if score > best_score:
            best, best_score = Member(model, smoothing, score - baseline), score
        if stalls == patience:
            break
        for _ in range(_PLAIN_STEPS):
            model = em.maximize(train, em.expect(train, model, sharpness)[0], prior)
    return best


def successful(gains: list[float]) -> np.ndarray:
    """Which runs gained at least half as much as the better ones. The rest would only blur."""
    usual = np.quantile(gains, 0.75)
    return np.array(gains) >= (usual / 2 if usual > _CLEAR_GAIN else -np.inf)


def finish(member: Member, data: TrainingSet, marginals: Marginals) -> Components:
    """A few last steps, on all the rows that may enter the parameters."""
    model = member.model
    for _ in range(_LAST_STEPS):
        seen = _living(data, model)
        prior = member.smoothing.prior(data.bounds, targets_of(seen, marginals))
        model = em.maximize(data, seen, prior)
    return model


def seed(rows: TrainingSet, marginals: Marginals, pull: float) -> Components:
    """A component on each row. In a numeric column it is a bell curve around the row's cell."""
    model = em.seed(rows, marginals.model, pull, spread=1)
    codes = rows.distinct.codes[np.ix_(marginals.ranked, rows.members)]
    slots = marginals.spans[:, :1] + codes
    known = (codes >= 0) & (slots < marginals.spans[:, 1:])
    means, variances = marginals.scores[slots] * known, np.where(known, 1 - pull, 1.0)
    overall = marginals.probabilities[:, 0]
    bell_curves(overall, marginals.spans, marginals.scores, means, variances, *model.tables, None)
    return model


def _living(data: TrainingSet, model: Components, sharpness: float = 1.0) -> em.Statistics:
    """The E step, less the components that no row wants."""
    statistics, _ = em.expect(data, model, sharpness)
    living = statistics.totals >= _LEAST_ROWS * data.total_weight / len(data)
    return statistics if living.all() else statistics.where(living)
