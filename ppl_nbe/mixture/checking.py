"""Holding a model's pairwise answers against a table's own rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.mixture.answers import NO_EVIDENCE
from ppl_nbe.mixture.engine import CompleteEngine
from ppl_nbe.queries.leaf_evidence import at_leaves
from ppl_nbe.queries.query import Evidence
from ppl_nbe.runtime.threads import blocks
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.profile import equal_shares
from ppl_nbe.tables.schema import Categorical, Continuous
from ppl_nbe.tables.weights import are_whole

_LEAST_ROWS = 20  # Under a condition. Fewer have no share worth matching.
_MOST_ROWS = 200_000
_MOST_STATES = 100
_MOST_WORK = 1e10  # Past it, only some of the conditions are tried.
_BLOCK = 2_048

COLUMNS = ["given", "value", "variable", "state", "rows", "share", "model", "off"]


class Event(NamedTuple):
    """That one variable is in a state or a range. With no label: that it has any value."""

    position: int
    label: Any
    evidence: Evidence
    rows: np.ndarray


def check(engine: CompleteEngine, rows: Rows, weights: np.ndarray, most: int) -> pd.DataFrame:
    """The worst answer for each ordered pair of variables, the `most` worst of them first."""
    if len(rows) > _MOST_ROWS:
        chosen = np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False)
        rows, weights = rows.take(chosen), weights[chosen]
    schema, events = engine.schema, []
    for position, (variable, rank) in enumerate(zip(schema, schema.ranks, strict=True)):
        if isinstance(variable, Categorical):
            events += _states(position, variable, rows.codes[rank], weights)
        else:
            events += _fifths(position, variable, rows.values[rank], weights)
    evidence = [at_leaves(schema, event.evidence) for event in events]
    owners = np.array([event.position for event in events])
    wholes = owners.searchsorted(owners)  # Each variable's first event is that it has a value.

    found, bits = [], np.array([event.rows for event in events])
    size = min(_BLOCK, 1 + int(_MOST_WORK / 10 / (engine.work + 1)))
    for first in blocks(len(events), size)[:: 1 + int(len(events) * engine.work / _MOST_WORK)]:
        counts, joints = pair_counts(bits, first, weights), engine.together(evidence, first)
        seen = counts[:, wholes]
        squares = seen if are_whole(weights) else pair_counts(bits, first, weights**2)[:, wholes]
        with np.errstate(divide="ignore", invalid="ignore"):
            worth = np.nan_to_num(seen**2 / squares)  # In rows of equal weight.
            shares, answers = counts / seen, np.nan_to_num(joints / joints[:, wholes])
            variances = np.maximum(shares * (1 - shares), answers * (1 - answers)).clip(0) / worth
        gaps = np.abs(answers - shares)
        excess = gaps - 4 * np.sqrt(variances) - (gaps < 0.01)  # What is right anyway comes last.
        proper = wholes != np.arange(len(events))
        asked = (
            (worth >= _LEAST_ROWS) & (owners[first, None] != owners) & proper[first, None] & proper
        )
        excess = np.where(asked, excess + 1e-9 * shares, -np.inf)
        for a, b in _worst_of_each_pair(excess, owners[first], owners, most):
            one, other = events[first][a], events[b]
            names = schema.names[one.position], one.label, schema.names[other.position], other.label
            figures = round(worth[a, b]), shares[a, b], answers[a, b], excess[a, b] > 0.05
            found.append((excess[a, b], (*names, *figures)))
    table = pd.DataFrame([row for _, row in sorted(found, key=lambda f: -f[0])], columns=COLUMNS)
    table = table.drop_duplicates(["given", "variable"], ignore_index=True)
    return table[:most].astype({"off": bool})


def _states(
    position: int, variable: Categorical, codes: np.ndarray, weights: np.ndarray
) -> list[Event]:
    """The event that the variable is observed, and one for each of its commoner states."""
    totals = np.bincount(codes + 1, weights, len(variable.states) + 1)[1:]
    commonest = np.argsort(-totals, kind="stable")[:_MOST_STATES]

    def event(label: Any, likelihood: np.ndarray, rows: np.ndarray) -> Event:
        evidence = NO_EVIDENCE._replace(likelihoods={position: likelihood.astype(float)})
        return Event(position, label, evidence, np.packbits(rows))

    each = np.arange(len(totals))
    states = [event(variable.states[code], each == code, codes == code) for code in commonest]
    return [event(None, each >= 0, codes >= 0), *states]


def _fifths(
    position: int, variable: Continuous, values: np.ndarray, weights: np.ndarray
) -> list[Event]:
    """The event that the variable has a value, and one for each fifth of its values."""
    grid, present = variable.grid, values < BLANK
    values = grid.nearest(values)
    distinct, places = np.unique(values[present], return_inverse=True)
    cuts = equal_shares(np.bincount(places, weights[present]), 5)

    def event(label: Any, low: float, high: float) -> Event:
        evidence = NO_EVIDENCE._replace(intervals={position: (low, high)})
        inside = present & (values >= low) & (values <= high)
        return Event(position, label, evidence, np.packbits(inside))

    events = [event(None, -np.inf, np.inf)]
    edges = [-np.inf, *(distinct[cuts - 1] + distinct[cuts]) / 2, np.inf]
    for fifth, part in enumerate(np.split(distinct, cuts) if len(cuts) else []):
        label = " to ".join(dict.fromkeys(map(variable.text, part[[0, -1]])))
        events.append(event(label, grid.ceiling(edges[fifth]), grid.before(edges[fifth + 1])))
    return events


def pair_counts(bits: np.ndarray, first: slice, weights: np.ndarray) -> np.ndarray:
    """The weight of the rows in each of `bits[first]` and each of `bits`, the packed events."""
    counts = 0.0
    for part in blocks(bits.shape[1], _BLOCK // 8):
        chosen = weights[8 * part.start : 8 * part.stop].astype(np.float32)
        inside = np.unpackbits(bits[:, part], axis=1, count=len(chosen)).astype(np.float32)
        counts += (inside[first] * chosen @ inside.T).astype(float)
    return np.asarray(counts)


def _worst_of_each_pair(
    excess: np.ndarray, left: np.ndarray, right: np.ndarray, most: int
) -> list[tuple[int, int]]:
    """The cell with the most excess in each block of one variable's rows and another's columns."""
    starts = [np.flatnonzero(np.diff(owners, prepend=-1)) for owners in (left, right)]
    peaks = np.maximum.reduceat(np.maximum.reduceat(excess, starts[0]), starts[1], axis=1)
    cells = []
    for i, j in zip(*np.unravel_index(np.argsort(-peaks, None)[:most], peaks.shape), strict=True):
        if peaks[i, j] > -np.inf:
            a, b = starts[0][i], starts[1][j]
            block = excess[a:, b:][np.ix_(left[a:] == left[a], right[b:] == right[b])]
            cells.append(np.unravel_index(block.argmax(), block.shape) + np.array([a, b]))
    return [(int(a), int(b)) for a, b in cells]
