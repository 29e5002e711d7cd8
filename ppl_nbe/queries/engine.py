"""What every inference engine offers, built on the one method that each must write."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import ConvergenceWarning, Declined, ImpossibleEvidence, listing
from ppl_nbe.limits import MAX_BATCH_CELLS
from ppl_nbe.queries.answer import Answer, state_index
from ppl_nbe.queries.query import (
    Evidence,
    Given,
    Query,
    joint_cells,
    resolve,
    resolve_evidence,
    resolve_targets,
)
from ppl_nbe.tables.encoding import UNOBSERVED, Rows, as_frame, encode
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema


class Engine(ABC):
    """An inference method bound to a model.

    A subclass sets `schema` and writes `answer`. It may also override `answer_each` and
    `answer_rows` where it can share work between queries.
    """

    schema: Schema

    def query(self, variables: Any, given: Given = None, *, at: Any = None) -> Answer:
        """The distribution of a variable, or the joint of a list of them, given some evidence.

        Args:
            variables: A name, or a list of names.
            given: Evidence by name: a state, a set of states, or a likelihood for each state.
            at: A state for each variable. The answer then holds that configuration alone, and
                the joint is never built.

        Raises:
            ImpossibleEvidence: The evidence has probability zero.
            Declined: The engine cannot answer within its limits.
        """
        answer = self.answer(resolve(self.schema, variables, given, at))
        if answer.converged is False:
            _warn(f"the answer for {variables!r} has not converged: {answer.note}")
        return answer

    def marginals(self, given: Given = None) -> dict[Label, Answer]:
        """The distribution of every variable that the evidence does not fix, by name."""
        evidence = resolve_evidence(self.schema, given)
        fixed = {*self.schema.owners[evidence.slots].tolist(), *evidence.values}
        targets = [position for position in range(len(self.schema)) if position not in fixed]
        names = [self.schema.names[target] for target in targets]
        answers = dict(zip(names, self.answer_each(targets, evidence), strict=True))
        if doubtful := [name for name in names if answers[name].converged is False]:
            _warn(f"the answers for {listing(doubtful)} have not converged")
        return answers

    def query_many(self, variables: Any, table: Any) -> pd.DataFrame:
        """One query for each row of a table of evidence: a row of probabilities each.

        Empty cells and absent columns are unobserved. The columns asked for are not evidence.
        """
        frame = as_frame(table)
        targets = resolve_targets(self.schema, variables)
        rows = encode(self.schema, frame, hidden=targets, evidence=True)
        return self.tabulate(targets, rows, frame.index)

    def tabulate(self, targets: tuple[int, ...], rows: Rows, index: pd.Index) -> pd.DataFrame:
        """`answer_rows`, labelled. A continuous target has the columns `mean` and `std`."""
        cells = joint_cells(self.schema, targets)
        if len(rows) * cells > MAX_BATCH_CELLS:
            raise Declined(
                f"{len(rows):,} rows of {cells:,} cells are past the limit of "
                f"{MAX_BATCH_CELLS:,} cells in one batch; pass fewer rows at a time"
            )
        tables = self.answer_rows(targets, rows)
        require_possible(index, ~np.isnan(tables[:, 0]))
        if not cells and (calendar := self.schema.continuous_at(targets[0]).calendar):
            times = {"mean": calendar.moments(tables[:, 0]), "std": calendar.spans(tables[:, 1])}
            return pd.DataFrame(times).set_axis(index)
        columns = state_index(self.schema.categorical_at(targets)) if cells else ["mean", "std"]
        return pd.DataFrame(tables, index, columns, copy=False)

    @abstractmethod
    def answer(self, query: Query) -> Answer:
        """Answer a query whose names are resolved."""

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        """The marginal of each target under the same evidence."""
        return [self.answer(Query((target,), evidence)) for target in targets]

    def answer_rows(self, targets: tuple[int, ...], rows: Rows) -> np.ndarray:
        """(rows, cells): the joint of the targets given each row; NaN for an impossible row."""
        tables = np.full((len(rows), joint_cells(self.schema, targets)), np.nan)
        first_slots = self.schema.bounds[:-1]
        doubtful = 0
        for row, codes in enumerate(rows.codes.T):
            evidence = Evidence((first_slots + codes)[codes != UNOBSERVED])
            try:
                answer = self.answer(Query(targets, evidence))
            except ImpossibleEvidence:
                break
            tables[row] = answer.table.ravel()
            doubtful += answer.converged is False
        if doubtful:
            _warn(f"{doubtful:,} of {len(rows):,} answers have not converged", stacklevel=5)
        return tables


def require_possible(index: pd.Index, possible: np.ndarray) -> None:
    """Raise for the first row of a table that is not possible."""
    if not possible.all():
        label = index[~possible].tolist()[0]
        raise ImpossibleEvidence(f"the evidence in row {label!r} has probability zero")


def _warn(message: str, stacklevel: int = 3) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
