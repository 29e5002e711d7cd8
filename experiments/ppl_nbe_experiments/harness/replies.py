"""Putting a question to any object with `query`, and reading what it returns."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_JOINT_CELLS
from ppl_nbe.queries.answer import Answer
from ppl_nbe.tables.schema import Categorical
from ppl_nbe_experiments.harness.workload import Question


class Reply(NamedTuple):
    """The probability given to the true values, and the flattened joint unless it is large."""

    probability: float
    table: np.ndarray | None
    converged: bool | None


class Caller:
    """The one path into every engine: `query(list of names, given)`, with `at=` if it has that."""

    def __init__(self, engine: Any, joint_cells: int):
        self._joint_cells = joint_cells
        self._query = engine.query
        parameters = inspect.signature(engine.query).parameters
        self._takes_at = "at" in parameters
        self._names_given = "given" in parameters

    def prepare(self, question: Question) -> Callable[[], Any]:
        """The call, with its arguments built: all that goes on the clock."""
        names, given = [variable.name for variable in question.variables], question.given()
        if self._names_given:
            call = partial(self._query, names, given=given)
        else:
            call = partial(self._query, names, given)
        if self._asks_one_cell(question):
            return partial(call, at=[v.states[0] for v in _true_cell(question)])
        if question.cells > MAX_JOINT_CELLS:
            raise Declined("the joint is too large to ask for whole, and `query` takes no `at`")
        return call

    def read(self, question: Question, returned: Any) -> Reply:
        """Check that `returned` is a distribution over what was asked, and score it."""
        converged = getattr(returned, "converged", None)
        converged = bool(converged) if isinstance(converged, bool | np.bool_) else None
        if self._asks_one_cell(question):
            return Reply(_table(returned, _true_cell(question)).item(), None, converged)
        table = _table(returned, question.variables)
        if abs(table.sum() - 1) > 1e-3:
            raise InputError(f"the probabilities sum to {table.sum():.3g}, not to 1")
        whole = None if self._is_large(question) else table.flatten()
        return Reply(float(table[question.truth]), whole, converged)

    def _asks_one_cell(self, question: Question) -> bool:
        return self._takes_at and self._is_large(question)

    def _is_large(self, question: Question) -> bool:
        return len(question.targets) > 1 and question.cells > self._joint_cells


def _true_cell(question: Question) -> tuple[Categorical, ...]:
    pairs = zip(question.variables, question.truth, strict=True)
    return tuple(Categorical(variable.name, (variable.states[code],)) for variable, code in pairs)


def _table(returned: Any, variables: tuple[Categorical, ...]) -> np.ndarray:
    """The probabilities with an axis a variable. A state that is not listed has probability 0."""
    if isinstance(returned, Answer) and returned.variables == variables:
        table = returned.table
    else:
        table = np.zeros([len(variable.states) for variable in variables])
        for key, probability in _labelled(returned, variables).items():
            states = key if isinstance(key, tuple) else (key,)
            if len(states) != len(variables):
                raise InputError(f"the answer's key {key!r} is not a state for each variable")
            table[tuple(map(Categorical.code, variables, states))] += probability
    if not ((table >= 0) & (table <= 1 + 1e-3)).all():
        raise InputError("the answer holds a number that is not a probability")
    return table


def _labelled(returned: Any, variables: tuple[Categorical, ...]) -> Mapping | pd.Series:
    labelled = returned if isinstance(returned, pd.Series) else None
    if labelled is None:
        labelled = getattr(returned, "probabilities", returned)
    if not isinstance(labelled, Mapping | pd.Series):
        raise InputError(
            f"`query` must return an Answer, a Series or a mapping, not a {type(returned).__name__}"
        )
    names = [variable.name for variable in variables]
    if isinstance(labelled, pd.Series) and len(names) > 1 and {*labelled.index.names} == {*names}:
        return labelled.reorder_levels([labelled.index.names.index(name) for name in names])
    return labelled
