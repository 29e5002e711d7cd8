"""What every inference engine offers, built on the one method that each must write."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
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
    unobserved,
)
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe.tables.encoding import UNOBSERVED, Rows, encode
from ppl_nbe.tables.frames import as_frame
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema


class Engine(ABC):
    """An inference method bound to a model.

    A subclass sets `schema` and writes `answer`. It may also override `answer_each` and
    `answer_rows` where it can share work between queries, and `answer_partition` and `answer_mode`
    for the other tasks, which it otherwise declines.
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
        targets = unobserved(self.schema, evidence)
        names = [self.schema.names[target] for target in targets]
        answers = dict(zip(names, self.answer_each(targets, evidence), strict=True))
        if doubtful := [name for name in names if answers[name].converged is False]:
            _warn(f"the answers for {listing(doubtful)} have not converged")
        return answers

    def log_probability(self, given: Given) -> Estimate:
        """log P(given), the probability of the evidence; -inf if it is impossible.

        Raises:
            Declined: The engine cannot do this task, or not within its limits.
        """
        return self._estimate(self.answer_probability, given)

    def log_partition(self, given: Given = None) -> Estimate:
        """The log of the total weight of the states that fit the evidence: the task PR.

        For a model that sums to one, as all but a Markov network do, it is `log_probability`.
        """
        return self._estimate(self.answer_partition, given)

    def most_probable(self, given: Given = None, variables: Any = None) -> Mode:
        """The most probable assignment of all that the evidence does not fix: the task MAP.

        With `variables`, a name or a list of them, it is of those alone, and the rest are summed
        out: marginal MAP.

        Raises:
            ImpossibleEvidence: The evidence has probability zero.
            Declined: The engine cannot do this task, or not within its limits.
        """
        if variables is None:
            evidence = resolve_evidence(self.schema, given)
            return self.answer_mode(tuple(unobserved(self.schema, evidence)), evidence)
        targets = resolve_targets(self.schema, variables, math.inf)
        return self.answer_mode(targets, resolve_evidence(self.schema, given, targets))

    def query_many(self, variables: Any, table: Any) -> pd.DataFrame:
        """One query for each row of a table of evidence: a row of probabilities each.

        Empty cells and absent columns are unobserved. The columns asked for are not evidence.
        """
        frame = as_frame(table)
        targets = resolve_targets(self.schema, variables)
        rows = encode(self.schema, frame, hidden=targets, evidence=True)
        return self.answer_frame(targets, rows, frame.index)

    def answer_frame(self, targets: tuple[int, ...], rows: Rows, index: pd.Index) -> pd.DataFrame:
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

    def answer_partition(self, evidence: Evidence) -> Estimate:
        """`log_partition` of resolved evidence. It may raise `ImpossibleEvidence` for -inf."""
        raise Declined(f"{type(self).__name__} does not estimate the probability of evidence")

    def answer_probability(self, evidence: Evidence) -> Estimate:
        """`log_probability` of resolved evidence. A model that does not sum to one overrides it."""
        return self.answer_partition(evidence)

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        """`most_probable` for some positions, none of which the evidence fixes."""
        raise Declined(f"{type(self).__name__} does not search for the most probable assignment")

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

    def _estimate(self, task: Callable[[Evidence], Estimate], given: Given) -> Estimate:
        try:
            estimate = task(resolve_evidence(self.schema, given))
        except ImpossibleEvidence:
            return Estimate.exactly(-math.inf)
        if estimate.converged is False:
            _warn(f"the estimate has not converged: {estimate.note}", stacklevel=4)
        return estimate


def require_possible(index: pd.Index, possible: np.ndarray) -> None:
    """Raise for the first row of a table that is not possible."""
    if not possible.all():
        label = index[~possible].tolist()[0]
        raise ImpossibleEvidence(f"the evidence in row {label!r} has probability zero")


def _warn(message: str, stacklevel: int = 3) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
