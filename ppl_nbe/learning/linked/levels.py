"""How finely each column is seen when it is a parent."""

import numpy as np

from ppl_nbe.learning.ensemble.steps import numbered
from ppl_nbe.learning.ensemble.targets import Marginals

_MOST_STATE_LEVELS = 128  # Two such columns fill the largest table.
_FEWEST_LEVELS, _MOST_LEVELS = 8, 20
_FINENESS = 4.0


def parent_levels(
    marginals: Marginals, counts: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(slots,): the level of each.

    A state is its own level, unless it is very rare. A numeric column is cut into about `counts`
    levels, at places that differ from run to run, so that an average of runs is smooth. It is also
    cut at its `steps`.
    """
    from scipy.special import ndtr

    shares, bounds = marginals.probabilities[:, 0], marginals.bounds
    levels = np.arange(len(shares)) - np.repeat(bounds[:-1], np.diff(bounds))
    for column in np.flatnonzero(np.diff(bounds) > _MOST_STATE_LEVELS):
        own = slice(*bounds[column : column + 2])
        places = np.argsort(np.argsort(-shares[own], kind="stable"))
        levels[own] = np.minimum(places, _MOST_STATE_LEVELS - 1)
    for column, (start, stop), count in zip(marginals.ranked, marginals.spans, counts, strict=True):
        # Levels that are wider in the middle than equal shares would be lose least of the rank.
        places = ndtr(marginals.scores[start:stop] / 1.4) * count + rng.uniform(-0.5, 0.5)
        cuts = np.r_[np.clip(places, 0, count - 1).astype(int), count]  # The last is for emptiness.
        own = slice(start, bounds[column + 1])
        levels[own] = numbered(cuts[: own.stop - start], steps[own])
    return levels


def level_counts(correlations: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """For each numeric column, levels that are narrow beside its closest fellow's scatter."""
    closest = np.abs(correlations - np.eye(len(correlations)))[np.ix_(ranked, ranked)]
    unexplained = np.maximum(1 - closest.max(axis=1, initial=0) ** 2, 1e-6)
    return np.clip(_FINENESS / np.sqrt(unexplained), _FEWEST_LEVELS, _MOST_LEVELS).astype(int)


def coarser(levels: np.ndarray, marginals: Marginals, most: int, steps: np.ndarray) -> np.ndarray:
    """The levels, with those of each numeric column joined into about `most`, but not at steps."""
    coarse, shares = levels.copy(), marginals.probabilities[:, 0]
    for column, (start, stop) in zip(marginals.ranked, marginals.spans, strict=True):
        masses = np.bincount(levels[start:stop], shares[start:stop])
        groups = np.r_[((masses.cumsum() - masses / 2) / masses.sum() * most).astype(int), most]
        own = slice(start, marginals.bounds[column + 1])
        coarse[own] = numbered(groups[levels[own]], steps[own])
    return coarse
