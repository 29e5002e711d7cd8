"""What a learner settles about each column before EM: its grid, its shape, and its empty cells."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.threads import parallel_map
from ppl_nbe.tables.encoding import UNOBSERVED, Rows
from ppl_nbe.tables.leaf_rows import to_leaves
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.profile import Histogram, learn_grid, learn_shape
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema, Variable
from ppl_nbe.tables.weights import repeats

Missing = Literal["auto", "marginalize", "state"]

_FALSE_ALARMS = 1e-3  # The most chance that gaps which fall at random are taken to be informative.
_MOST_WORK = 2e8  # Cells read in looking for gaps or thresholds. Past it, rows are skipped.
_RUN, _MOST_THRESHOLDS = 12, 12


def settle(
    schema: Schema, rows: Rows, weights: np.ndarray, missing: Missing, shapes: bool
) -> Schema:
    """The schema with each numeric column's grid, and its shape if `shapes`.

    Emptiness becomes a state in every column that has gaps if `missing` is "state"; and with "auto"
    in those where it says something about another column. A Gaussian has no such state.
    """
    gappy = np.zeros(len(schema), bool)
    if missing != "marginalize":
        gappy[schema.sizes > 0] = (rows.codes == UNOBSERVED).any(axis=1)
        gappy[schema.sizes == 0] = np.isnan(rows.values).any(axis=1) & shapes
    tested, counts = missing == "auto" and gappy.any(), repeats(weights)
    stride = 1 + int(max(rows.values.size * len(rows.codes) / _MOST_WORK, len(rows) / 100_000))

    def numeric(variable: Continuous) -> Continuous:
        values = rows.values[schema.ranks[schema.position(variable.name)]]
        found = Histogram.of(values, counts, weights)
        _require_squarable(variable, found.values)
        variable = replace(variable, grid=learn_grid(found, variable.resolution))
        if not (shapes or tested):
            return variable
        cuts = thresholds(values[::stride], rows.codes[:, ::stride])
        return replace(variable, shape=learn_shape(found, variable.grid, cuts))

    learned = iter(parallel_map(numeric, schema.continuous))
    variables = [next(learned) if isinstance(v, Continuous) else v for v in schema]
    if tested:
        shaped = Schema(tuple(variables))
        gappy = informative_gaps(
            to_leaves(shaped, rows)[0].codes, shaped.leaves.bounds, counts, gappy
        )
    if not shapes:
        variables = [replace(v, shape=None) if isinstance(v, Continuous) else v for v in variables]
    variables = [_with_missing(v) if g else v for v, g in zip(variables, gappy, strict=True)]
    return Schema(tuple(variables), schema.ignored)


def mark_empty_cells(schema: Schema, rows: Rows) -> None:
    """Put the gaps in rows that were encoded before `settle` into the states that it has added."""
    for variable, rank in zip(schema, schema.ranks, strict=True):
        if variable.has_missing and isinstance(variable, Categorical):
            rows.codes[rank, rows.codes[rank] == UNOBSERVED] = variable.code(MISSING)
        elif variable.has_missing:
            rows.values[rank, np.isnan(rows.values[rank])] = BLANK


def thresholds(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The values of a numeric column at which another changes state for good, as at an age of 18.

    In the values' order, a run of rows in one state meets a run in another. A cell that lay across
    such a value would blur the link.
    """
    known = np.isfinite(values).sum()
    if known <= 2 * _RUN or not len(codes):
        return np.empty(0)
    order = np.argsort(values, kind="stable")[:known]
    values, codes = values[order], codes.take(order, axis=1)
    changes = np.diff(codes, prepend=codes[:, :1]) != 0
    running = changes.cumsum(axis=1, dtype=np.int32)
    alone = running[:, 2 * _RUN - 1 :] - running[:, : 1 - 2 * _RUN] == 1
    votes = (alone & changes[:, _RUN : 1 - _RUN]).sum(axis=0) * (np.diff(values) > 0)[
        _RUN - 1 : 1 - _RUN
    ]
    places = np.flatnonzero(votes)
    return values[_RUN + places] if len(places) <= _MOST_THRESHOLDS else np.empty(0)


def informative_gaps(
    codes: np.ndarray, bounds: np.ndarray, counts: np.ndarray, gappy: np.ndarray
) -> np.ndarray:
    """Which `gappy` columns are empty more often under some states of another column.

    The test is a Bayes factor: a rate of gaps for each state, from a beta prior around the overall
    rate, against that one rate. Where gaps fall at random it exceeds t with a chance below 1 / t,
    however few the rows.
    """
    from scipy.special import betaln, xlog1py, xlogy

    gaps = sum(np.count_nonzero(column == UNOBSERVED) for column in codes)
    looked_at = np.arange(0, len(counts), 1 + int(gaps * len(codes) / _MOST_WORK))
    n, found = _tally(codes, bounds, counts, looked_at), np.zeros(len(gappy), bool)
    for column in np.flatnonzero(gappy):
        k = _tally(codes, bounds, counts, looked_at[codes[column, looked_at] == UNOBSERVED])
        totals = [np.add.reduceat(array, bounds[:-1]) for array in (k, n)]
        rate = np.repeat((totals[0] + 0.5) / (totals[1] + 1), np.diff(bounds))
        a = np.array([[0.3], [10]]) * rate / np.minimum(rate, 1 - rate)
        b = a * (1 - rate) / rate
        logs = betaln(a + k, b + n - k) - betaln(a, b) - xlogy(k, rate) - xlog1py(n - k, -rate)
        factors = np.add.reduceat(logs, bounds[:-1], axis=1)
        found[column] = factors.max() > np.log(factors.size * gappy.sum() / _FALSE_ALARMS)
    return found


@kernel
def _tally(
    codes: np.ndarray, bounds: np.ndarray, counts: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """(slots,): the `counts` of those of the `rows` that are in each."""
    totals = np.zeros(bounds[-1])
    for column in range(len(codes)):
        for row in rows:
            if codes[column, row] != UNOBSERVED:
                totals[bounds[column] + codes[column, row]] += counts[row]
    return totals


def _with_missing(variable: Variable) -> Variable:
    if isinstance(variable, Categorical):
        return (
            variable
            if variable.has_missing
            else replace(variable, states=(*variable.states, MISSING))
        )
    return replace(variable, shape=variable.shape and replace(variable.shape, has_missing=True))


def _require_squarable(variable: Continuous, values: np.ndarray) -> None:
    """Refuse a column whose variances would not fit in a float."""
    largest = np.abs(values).max()
    if largest > 1e130 or 0 < largest < 1e-130:
        size = "large" if largest > 1 else "small"
        raise InputError(f"the column {variable.name!r} has values too {size} to square")
