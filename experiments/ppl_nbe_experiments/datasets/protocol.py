"""The paper's protocol: from a table to folds of binned training, hold-out and test rows."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

import ppl_nbe as nbe
from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.encoding import decode, encode
from ppl_nbe.tables.frames import as_frame
from ppl_nbe.tables.schema import MISSING, Schema
from ppl_nbe.tables.splits import Split, evaluation_splits, hold_out


class Fold(NamedTuple):
    """Three disjoint sets of rows, with the same categorical columns and no empty cell.

    A learner gets `fit(fold.train, validation=fold.hold_out)`, and is scored on `fold.test`.
    """

    train: pd.DataFrame
    hold_out: pd.DataFrame
    test: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Dataset:
    """A raw table, and how to bin and split it.

    Attributes:
        table: All the rows or, with `test`, the training rows.
        test: The test rows of a standard partition.
        validation: Its hold-out rows. Without them, some training rows are drawn.
        categorical, continuous: Column types, as in `infer_schema`.
        bins, ties: How continuous columns are cut, as in `Discretizer`.
    """

    table: Any
    test: Any = None
    validation: Any = None
    categorical: Columns = None
    continuous: Columns = None
    bins: int = 5
    ties: Literal["separate", "paper"] = "separate"

    def folds(self, seed: int = 0, most: int | None = None) -> list[Fold]:
        """The standard partition; else ten folds under 2,000 rows; else a tenth for test.

        Bins are learned from training and hold-out rows only. Each column's type and list of
        states, `MISSING` included, are declared from the whole table, so that no test row has an
        unknown state.

        Examples:
            >>> [fold] = Dataset(pd.DataFrame({"x": np.arange(100) / 7})).folds(most=1)
            >>> [len(rows) for rows in fold], fold.train["x"].nunique()
            ([60, 30, 10], 5)
        """
        parts = [as_frame(p) for p in (self.table, self.validation, self.test) if p is not None]
        whole = _stack(parts)
        schema = nbe.infer_schema(
            whole, categorical=self.categorical, continuous=self.continuous, missing="state"
        )
        rows = encode(schema, whole)
        declared = declared_columns(schema, rows.codes)
        numbers = decode(schema, rows.codes, rows.values)[[v.name for v in schema.continuous]]

        folds = []
        for train, held, test in self._positions([len(part) for part in parts], seed)[:most]:
            columns = declared | self._binned(numbers, np.concatenate([train, held]))
            binned = pd.DataFrame({name: columns[name] for name in schema.names})
            folds.append(Fold(binned.take(train), binned.take(held), binned.take(test)))
        return folds

    def _positions(self, sizes: list[int], seed: int) -> list[tuple[np.ndarray, ...]]:
        """For each fold, the positions of its three sets among the stacked rows."""
        given = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        if self.test is None:
            splits = evaluation_splits(sizes[0], seed)
        else:
            splits = [Split(given[0], given[-1])]
        if self.validation is not None:
            return [(split.kept, given[1], split.held) for split in splits]
        positions: list[tuple[np.ndarray, ...]] = []
        for fold, split in enumerate(splits):
            inner = hold_out(len(split.kept), np.random.SeedSequence(seed, spawn_key=(fold,)))
            positions.append((split.kept[inner.kept], split.kept[inner.held], split.held))
        return positions

    def _binned(self, numbers: pd.DataFrame, training: np.ndarray) -> dict[Any, pd.Series]:
        """Every row's bins, with edges from the training rows."""
        seen = numbers.take(training).dropna(axis="columns", how="all")
        binned = pd.DataFrame(index=numbers.index)
        if not seen.empty:
            discretizer = nbe.Discretizer(bins=self.bins, ties=self.ties, continuous="all")
            binned = discretizer.fit(seen).transform(numbers[seen.columns])
        columns = {}
        for name, values in numbers.items():
            # Where training rows offer no edges, one bin holds every value.
            one_bin = name not in binned
            column = pd.Series("any", values.index, "category") if one_bin else binned[name]
            if values.hasnans:
                column = column.cat.add_categories(MISSING).mask(values.isna(), MISSING)
            columns[name] = column
        return columns


def declared_columns(schema: Schema, codes: np.ndarray) -> dict[Any, pd.Categorical]:
    """Columns that list every state of their variable, `MISSING` included, seen or not."""
    return {
        variable.name: pd.Categorical.from_codes(column, variable.index.rename(None))
        for variable, column in zip(schema.categorical, codes, strict=True)
    }


def _stack(parts: list[pd.DataFrame]) -> pd.DataFrame:
    for part in parts[1:]:
        if unshared := set(part.columns) ^ set(parts[0].columns):
            names = listing(sorted(unshared, key=str))
            raise InputError(f"the parts of the table must have the same columns; {names} differ")
        if part.empty:
            raise InputError("the test rows and the hold-out rows, where given, cannot be empty")
    return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
