"""Learning from rows of which a few have most of the weight.

Taken as they are, such rows say no more than those few, and the links that all the others show
are lost. So the model is learned with the largest weights capped. Where the heavy rows differ from
the others by more than chance, the model is then raked to the shares that the full weights give.
"""

import numpy as np

from ppl_nbe.learning.linked.tilting import tilted_tables
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.linked.model import LinkedMixture, Member
from ppl_nbe.tables.weights import are_whole

_LEAST_SHIFT = 0.03  # In total variation.
_NUMERIC_GROUPS = 5
_ROUNDS = 50
_MET = 1e-3  # With links a round is dear, so raking ends once every share is this close.

Shares = dict[int, tuple[np.ndarray, np.ndarray]]
"""For some columns: the group that each of its slots is in, and the share of each group."""


def capped(weights: np.ndarray) -> np.ndarray:
    """The weights themselves; or, if they are lopsided, held to a multiple of their new mean, 1.

    They are lopsided if one row has over 1% and 20 rows' worth, or if they say less than 200 equal
    rows and a tenth of their own number. The multiple is 5, or a thousandth of the rows.
    """
    rows, shares = len(weights), weights / weights.sum()
    even = shares.max() <= max(0.01, 20 / rows) and 1 / (shares @ shares) >= min(200, rows / 10)
    if even or are_whole(weights):
        return weights
    multiple, descending = max(5, rows / 1_000), np.sort(shares)[::-1]
    # With the k heaviest rows at the cap c, c = multiple × (k c + the rest) / rows.
    k = np.arange(np.ceil(rows / multiple), dtype=int)
    caps = multiple * descending[::-1].cumsum()[::-1][k] / (rows - multiple * k)
    shares = np.minimum(shares, caps[np.argmax(caps >= descending[k])])
    return shares / shares.mean()


def shifted_shares(data: TrainingSet, full_weights: np.ndarray) -> Shares:
    """The shares under the full weights, in the columns where capping clearly changed them.

    The test is Pearson's, of the weight that was taken off against the capped rows. If the heavy
    rows were like any others, its statistic would be chi-squared.
    """
    from scipy.special import chdtri

    kept, full = data.weights / data.total_weight, full_weights / full_weights.sum()
    noise, found = ((full - kept) ** 2).sum(), {}
    for column, variable_size in enumerate(data.schema.sizes):
        codes = data.distinct.codes[column, data.members]
        slots, seen = data.bounds[column + 1] - data.bounds[column], codes >= 0
        before, after = (np.bincount(codes[seen], each[seen], slots) for each in (kept, full))
        if not after.any():
            continue
        before, after = before / before.sum(), after / after.sum()
        groups = np.arange(slots)
        if not variable_size:
            groups = ((before.cumsum() - before / 2) * _NUMERIC_GROUPS).astype(int)
        before, after = np.bincount(groups, before), np.bincount(groups, after)
        gaps, freedom = after - before, max(np.count_nonzero(before) - 1, 1)
        statistic = (gaps**2 / np.maximum(before, 1e-12)).sum() / noise
        if np.abs(gaps).sum() / 2 > _LEAST_SHIFT and statistic > chdtri(
            freedom, 0.01 / len(data.schema)
        ):
            found[column] = groups, np.maximum(after, 1e-3 * before + 1e-12)
    return found


def raked(model: Components, bounds: np.ndarray, shares: Shares) -> Components:
    """P(x) times a factor for each group of those columns, such that the groups have their shares.

    It is the nearest model with those shares, and leaves every other conditional as it was.
    """
    weights, tables = model.weights.copy(), model.tables.probabilities.copy()
    for _ in range(_ROUNDS):
        for column, (groups, wanted) in shares.items():
            table = tables[bounds[column] : bounds[column + 1]]
            table *= (wanted[groups] / np.bincount(groups, table @ weights)[groups])[:, None]
            weights *= table.sum(axis=0)
            table /= table.sum(axis=0)
    return Components.of_tables(weights / weights.sum(), tables)


def raked_with_links(model: LinkedMixture, shares: Shares) -> LinkedMixture:
    """`raked`, for a mixture in which a column's factor also moves its ancestors."""
    bounds = model.schema.leaves.bounds
    cuts, ones = np.cumsum([len(m.weights) for m in model.members])[:-1], np.ones(bounds[-1])
    for _ in range(_ROUNDS):
        before = model
        for column, (groups, wanted) in shares.items():
            own, of_slots = slice(*bounds[column : column + 2]), np.zeros(bounds[-1], np.int64)
            table, of_slots[own] = model.engine.component_marginals[own], 1 + groups
            found = np.bincount(groups, table @ model.weights)
            if np.abs(found - wanted).max() < _MET:
                continue
            factors = np.r_[1, wanted / np.maximum(found, 1e-300)]
            weights = model.weights * (factors[1 + groups] @ table)
            tilts = of_slots, factors[:, None], np.ones((len(factors),) * 2), ones
            parts = zip(model.members, np.split(weights / weights.sum(), cuts), strict=True)
            members = [Member(m.graph, part, tilted_tables(m, *tilts)) for m, part in parts]
            model = LinkedMixture(model.schema, members)
        if model is before:
            break
    return model
