"""The answer to a query, and how far to trust it."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from ppl_nbe.queries.query import Query, state_codes
from ppl_nbe.tables.schema import Categorical, Schema


@dataclass(slots=True, repr=False, eq=False)
class Answer:
    """A distribution over the states of one or more categorical variables.

    Attributes:
        variables: The variables asked for. With `at=`, each has only the state asked for.
        table: The probabilities, with an axis a variable.
        exact: Whether the method is free of approximation.
        converged: Whether it passed its convergence checks; None if they could not be run.
        table_stderr: The Monte Carlo standard error of each cell; None unless sampled.
        note: Why the answer is not known to have converged.
    """

    variables: tuple[Categorical, ...]
    table: np.ndarray
    exact: bool
    converged: bool | None
    table_stderr: np.ndarray | None = None
    note: str = ""

    @property
    def probabilities(self) -> pd.Series:
        """The probabilities, indexed by state: by a MultiIndex for a joint."""
        return pd.Series(self.table.ravel(), state_index(self.variables), name="probability")

    @property
    def stderr(self) -> pd.Series | None:
        """The standard errors of a sampled answer, indexed like `probabilities`."""
        if self.table_stderr is None:
            return None
        return pd.Series(self.table_stderr.ravel(), state_index(self.variables), name="stderr")

    @property
    def verdict(self) -> str:
        """How far to trust the answer, in words."""
        return verdict_in_words(self.exact, self.converged, self.note)

    def __getitem__(self, states: Any) -> float:
        """The probability of one state, or of a tuple of states for a joint."""
        return float(self.table[state_codes(self.variables, states)])

    def to_frame(self) -> pd.DataFrame:
        """The probabilities beside their standard errors, if there are any."""
        return pd.concat([self.probabilities, self.stderr], axis="columns")

    def __repr__(self) -> str:
        return f"{self.to_frame()!r}\n({self.verdict})"

    def _repr_html_(self) -> str:
        return f"{self.to_frame().to_html(max_rows=60)}<p>{html.escape(self.verdict)}</p>"


def verdict_in_words(exact: bool, converged: bool | None, note: str) -> str:
    """How far to trust a result."""
    if exact:
        return "exact"
    outcome = {True: "converged", False: "NOT converged", None: "accuracy unchecked"}
    return f"approximate, {outcome[converged]}" + (f": {note}" if note else "")


def trust(exact: bool, converged: bool | None) -> int:
    """A rank for verdicts, by which the worst of several is the least."""
    return exact + {False: 0, None: 1, True: 2}[converged]


def asked_variables(schema: Schema, query: Query) -> tuple[Categorical, ...]:
    """The `variables` of the answer to a query."""
    variables = schema.categorical_at(query.targets)
    if query.at is None:
        return variables
    return tuple(map(Categorical.only, variables, query.at))


def exact_answer(schema: Schema, query: Query, table: np.ndarray) -> Answer:
    """The exact answer to a query, from its flattened table."""
    targets = query.targets
    if len(targets) == 1 and query.at is None:
        return Answer(cast("Any", (schema.variables[targets[0]],)), table, True, True)
    variables = asked_variables(schema, query)
    return Answer(variables, table.reshape([len(v.states) for v in variables]), True, True)


def state_index(variables: Sequence[Categorical]) -> pd.Index:
    """The configurations of some variables, the last varying fastest."""
    if len(variables) == 1:
        return variables[0].index.copy()
    return pd.MultiIndex.from_product([variable.index for variable in variables])
