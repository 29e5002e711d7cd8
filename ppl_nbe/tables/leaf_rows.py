"""Rows as a mixture's leaves see them: a numeric column with a shape is the code of its cell."""

from collections.abc import Mapping

import numpy as np

from ppl_nbe.tables.encoding import UNOBSERVED, Rows
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.grid import Interval
from ppl_nbe.tables.schema import Categorical, Schema


def to_leaves(schema: Schema, rows: Rows) -> tuple[Rows, np.ndarray]:
    """The rows under `schema.leaves`, and the log density of each within its cells."""
    leaves, logs = schema.leaves, np.zeros(len(rows))
    if leaves is schema:
        return rows, logs
    codes = np.empty((len(leaves.categorical), len(rows)), np.int16)
    values = np.empty((len(leaves.continuous), len(rows)))
    for variable, rank, leaf in zip(schema, schema.ranks, leaves.ranks, strict=True):
        if isinstance(variable, Categorical):
            codes[leaf] = rows.codes[rank]
        elif variable.cells:
            variable.cells.encode(rows.values[rank], codes[leaf], logs)
        else:
            values[leaf] = rows.values[rank]
    return Rows(codes, values, rows.impossible), logs


def repeated(schema: Schema, slots: np.ndarray, values: Mapping[int, float], count: int) -> Rows:
    """Copies of the row that has these states and values, and gaps elsewhere."""
    codes = np.full((len(schema.categorical), count), UNOBSERVED, np.int16)
    numbers, owners = np.full((len(schema.continuous), count), np.nan), schema.owners[slots]
    codes[schema.ranks[owners]] = (slots - schema.offsets[owners])[:, None]
    for position, value in values.items():
        numbers[schema.ranks[position]] = value
    return Rows(codes, numbers, np.zeros(count, bool))


def fill_from_leaves(
    schema: Schema,
    rows: Rows,
    drawn: Rows,
    intervals: Mapping[int, Interval],
    rng: np.random.Generator,
) -> None:
    """Fill the gaps in `rows` from complete rows of leaves, with a value drawn within each cell."""
    for position, (variable, rank) in enumerate(zip(schema, schema.ranks, strict=True)):
        leaf = schema.leaves.ranks[position]
        if isinstance(variable, Categorical):
            rows.codes[rank] = drawn.codes[leaf]
            continue
        gaps = np.isnan(rows.values[rank])
        rows.values[rank, rows.values[rank] == BLANK] = np.nan
        if variable.cells:
            cells = drawn.codes[leaf, gaps]
            rows.values[rank, gaps] = variable.cells.draw(cells, intervals.get(position), rng)
        else:
            rows.values[rank, gaps] = drawn.values[leaf, gaps]
