"""One run of the default learner: EM that tunes its own smoothing as it goes."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.smoothing import Smoothing, Targets
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components

_HELD_SHARE = 0.2
_MOST_HELD = 200_000
_MOST_CYCLES = 20
_PLAIN_STEPS = 2  # Between tunings, which cost several steps each.
_LEAST_ROWS = 0.05  # A component with less than this of one row is dropped.
_LAST_STEPS = 2


class Member(NamedTuple):
    """A mixture, and the smoothing that it was found to need."""

    model: Components
    smoothing: Smoothing


def run(data: TrainingSet, size: int, marginals: Components, rng: np.random.Generator) -> Member:
    """Seed components from random rows, and run EM until a held-out fifth gains no more."""
    train, hold_out = data.split(min(math.ceil(_HELD_SHARE * len(data)), _MOST_HELD), rng)
    _, seeds = train.split(min(size, len(train)), rng)
    # Soft seeds find broad structure, and sharp ones small groups. An average wants both.
    model = em.seed(seeds, marginals, pull=rng.uniform(0.15, 0.85), spread=0.5)
    smoothing = Smoothing.initial(data)
    best, best_score, stalls = Member(model, smoothing), -math.inf, 0
    tolerance = negligible(marginals) / 3
    for _ in range(_MOST_CYCLES):
        seen = _living(train, model)
        targets = Targets.of(train, seen, marginals)
        held, score = em.expect(hold_out, em.maximize(train, seen, smoothing.prior(train, targets)))
        smoothing = smoothing.tuned(train, targets, seen, held)
        prior = smoothing.prior(train, targets)
        model = em.maximize(train, seen, prior)
        stalls = 0 if score > best_score + tolerance else stalls + 1
        if score > best_score:
            best, best_score = Member(model, smoothing), score
        if stalls == 2:
            break
        for _ in range(_PLAIN_STEPS):
            model = em.step(train, model, prior)
    return best


def finish(member: Member, data: TrainingSet, marginals: Components) -> Components:
    """A few last steps, on all the rows that may enter the parameters."""
    model = member.model
    for _ in range(_LAST_STEPS):
        seen = _living(data, model)
        prior = member.smoothing.prior(data, Targets.of(data, seen, marginals))
        model = em.maximize(data, seen, prior)
    return model


def negligible(marginals: Components) -> float:
    """A change in mean log likelihood that is too small to work for.

    A row's log likelihood is a sum over columns, so its spread grows with the root of their number.
    """
    return 0.002 * math.sqrt(width(marginals))


def width(marginals: Components) -> float:
    """The columns that a table amounts to: one for each nat of entropy, and for each Gaussian.

    A thousand columns that are nearly always zero amount to a few.
    """
    probabilities = marginals.probabilities
    return max(1.0, len(marginals.means) - float((probabilities * np.log(probabilities)).sum()))


def _living(data: TrainingSet, model: Components) -> em.Statistics:
    """The E step, less the components that no row wants."""
    statistics, _ = em.expect(data, model)
    living = statistics.totals >= _LEAST_ROWS * data.total_weight / len(data)
    if living.all():
        return statistics
    return em.Statistics(*(array.compress(living, axis=-1) for array in statistics))
