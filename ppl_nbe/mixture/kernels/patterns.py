"""P(component | row) for rows of a few categorical columns, with no logarithm or exponential.

Neighbouring columns are put in groups that can show few *patterns* of states. Each pattern's
probability under every component is multiplied out once. A row then costs one product a group.
"""

from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe.runtime.simd import LINE_BYTES, load, store, total

_LANES = LINE_BYTES // 8
_TILE = 4  # Cache lines multiplied at once.

# Factors are at most 1, so what underflows is under 1e-308: nothing beside a row as likely as this.
_LEAST_PROBABILITY = 1e-150


class Patterns(NamedTuple):
    """The pattern that each row shows in each group of columns.

    Attributes:
        columns: (observed columns, 3): each one's position, its lowest code, and its span of codes.
        starts: (groups + 1,) each group's first place in `columns`.
        firsts: (groups + 1,) the number of each group's first pattern. Its first column varies
            fastest.
        keys: (groups, rows) the numbers of the rows' patterns.
    """

    columns: np.ndarray
    starts: np.ndarray
    firsts: np.ndarray
    keys: np.ndarray


@kernel
def find_patterns(codes: np.ndarray, most_patterns: int, most_groups: int) -> Patterns:
    """Group the columns that are observed in any row. If they need more groups, give none."""
    columns = np.empty((len(codes), 3), np.int64)
    starts, firsts = np.zeros(most_groups + 1, np.int64), np.zeros(most_groups + 1, np.int64)
    count, groups, size = 0, 1, 1
    for column in range(len(codes)):
        low, high = _extremes(codes[column])
        if high < 0:
            continue
        span = high - low + 1
        if size > 1 and size * span > most_patterns:
            if groups == most_groups:
                return Patterns(columns[:0], starts[:1], firsts[:1], np.empty((0, 0), np.uint32))
            starts[groups], firsts[groups] = count, firsts[groups - 1] + size
            groups, size = groups + 1, 1
        columns[count, 0], columns[count, 1], columns[count, 2] = column, low, span
        count, size = count + 1, size * span
    starts[groups], firsts[groups] = count, firsts[groups - 1] + size
    keys = np.empty((groups, codes.shape[1]), np.uint32)
    for group in range(groups):
        _number(codes, columns[starts[group] : starts[group + 1]], firsts[group], keys[group])
    return Patterns(columns[:count], starts[: groups + 1], firsts[: groups + 1], keys)


@allocation_free
def multiply_out(
    patterns: Patterns,
    bounds: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write P(pattern | c) to the aligned zeros `out`; for the first group, P(pattern, c).

    `probabilities` is the aligned (slots, components) table, and `bounds` each column's first slot.
    """
    for group in range(len(patterns.keys)):
        first, size = patterns.firsts[group], 1
        for c in range(len(weights)):
            out[first, c] = 1.0 if group else weights[c]
        for place in range(patterns.starts[group], patterns.starts[group + 1]):
            column, low, span = patterns.columns[place]
            for code in range(low + span - 1, low - 1, -1):
                for row in range(first, first + size):
                    for c in range(0, len(weights), _LANES):
                        product = load(out, row, c, 1)
                        if code >= 0:
                            product *= load(probabilities, bounds[column] + code, c, 1)
                        store(out, row + (code - low) * size, c, product)
            size *= span


@allocation_free
def multiply_rows(
    table: np.ndarray, size: int, keys: np.ndarray, start: int, out: np.ndarray, totals: np.ndarray
) -> bool:
    """For the rows from `start` on, write P(c | row) to `out` and P(row) to `totals`.

    Returns whether all are likely enough for that to be exact.
    """
    tiled, likely = size - size % (_TILE * _LANES), True
    for i in range(len(totals)):
        mass = 0.0
        if tiled:
            sums = _product(table, keys, start + i, out, i, 0, _TILE)
            for c in range(_TILE * _LANES, tiled, _TILE * _LANES):
                sums += _product(table, keys, start + i, out, i, c, _TILE)
            mass = total(sums)
        for c in range(tiled, size, _LANES):
            mass += total(_product(table, keys, start + i, out, i, c, 1))
        totals[i], scale = mass, 1 / mass
        likely &= mass > _LEAST_PROBABILITY
        for c in range(0, size, _LANES):
            store(out, i, c, load(out, i, c, 1) * scale)
    return likely


@folded
def _product(
    table: np.ndarray, keys: np.ndarray, row: int, out: np.ndarray, i: int, c: int, lines: int
) -> Any:
    product = load(table, keys[0, row], c, lines)
    for group in range(1, len(keys)):
        product *= load(table, keys[group, row], c, lines)
    store(out, i, c, product)
    return product


@folded
def _extremes(codes: np.ndarray) -> tuple[int, int]:
    low = high = codes[0]
    for row in range(len(codes)):
        low, high = min(low, codes[row]), max(high, codes[row])
    return low, high


@folded
def _number(codes: np.ndarray, columns: np.ndarray, first: int, keys: np.ndarray) -> None:
    keys[:], stride = first, 1
    for place in range(len(columns)):
        column, low, span = columns[place]
        for row in range(len(keys)):
            keys[row] += np.uint32(stride) * np.uint32(codes[column, row] - low)
        stride *= span
