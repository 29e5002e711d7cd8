"""Putting a trial to any engine, and checking what it returns."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_JOINT_CELLS
from ppl_nbe.queries.answer import Answer
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Categorical
from ppl_nbe_experiments.harness.trials import Trial

METHODS = ("query", "marginals", "log_partition", "log_probability", "most_probable")
"""An engine has at least one of these."""

LN_10 = math.log(10)


class Reply(NamedTuple):
    """An answer to any task. What does not apply is NaN or None.

    Attributes:
        log_prob: The log probability given to the true values.
        table: The flattened joint, unless it is large; or every marginal, one after another.
        sizes: For every marginal, their lengths.
        log10_value: The estimate of PR.
        states: The assignment found for MAP.
        uncertainty: The engine's own standard error, in the unit of the task's error.
    """

    converged: bool | None = None
    exact: bool = False
    log_prob: float = math.nan
    table: np.ndarray | None = None
    sizes: np.ndarray | None = None
    log10_value: float = math.nan
    states: dict[Label, Any] | None = None
    uncertainty: float = math.nan


class Caller:
    """The one path into every engine. A task whose method it lacks is declined.

    Args:
        sums_to_one: Whether its model does, so that `log_probability` answers PR.
    """

    def __init__(self, engine: Any, joint_cells: int, sums_to_one: bool):
        self._engine, self._joint_cells, self._sums_to_one = engine, joint_cells, sums_to_one
        query = getattr(engine, "query", None)
        self._parameters = inspect.signature(query).parameters if query else {}

    def prepare(self, trial: Trial) -> Callable[[], Any]:
        """The call, with its arguments built: all that goes on the clock."""
        given = trial.given()
        if trial.task == "pr":
            others = ["log_probability"] * self._sums_to_one
            return partial(self._method("log_partition", *others), given)
        if trial.task == "map":
            return partial(self._method("most_probable"), given)
        names = [variable.name for variable in trial.variables]
        if trial.task == "mmap":
            method = self._method("most_probable")
            if "variables" not in inspect.signature(method).parameters:
                raise Declined("its `most_probable` takes no `variables`")
            return partial(method, given, variables=names)
        if not trial.targets:
            if hasattr(self._engine, "marginals"):
                return partial(self._engine.marginals, given)
            calls = {name: self._query([name], dict(given)) for name in names}
            return lambda: {name: call() for name, call in calls.items()}
        if self._asks_one_cell(trial):
            return partial(self._query(names, given), at=[v.states[0] for v in _cell(trial)])
        if trial.cells > MAX_JOINT_CELLS:
            raise Declined("the joint is too large to ask for whole, and `query` takes no `at`")
        return self._query(names, given)

    def read(self, trial: Trial, returned: Any) -> Reply:
        """Check that `returned` answers what was asked."""
        if trial.task == "pr":
            return _estimate(returned)
        if trial.task != "mar":
            return _assignment(returned, trial.variables)
        if not trial.targets:
            return _marginals(returned, trial.variables)
        if self._asks_one_cell(trial):
            return _trust(returned, log_prob=_log(_table(returned, _cell(trial)).item()))
        table = _distribution(returned, trial.variables)
        log_prob = _log(table[trial.truth]) if trial.scored else math.nan
        if trial.is_large(self._joint_cells):
            return _trust(returned, log_prob=log_prob)
        spread = _spread(returned)
        return _trust(returned, log_prob=log_prob, table=table.flatten(), uncertainty=spread)

    def _method(self, *names: str) -> Callable[..., Any]:
        for name in names:
            if hasattr(self._engine, name):
                return getattr(self._engine, name)
        raise Declined(f"it has no method `{names[0]}`")

    def _query(self, names: list[Label], given: dict[Label, Any]) -> Callable[..., Any]:
        if "given" in self._parameters:
            return partial(self._method("query"), names, given=given)
        return partial(self._method("query"), names, given)

    def _asks_one_cell(self, trial: Trial) -> bool:
        return "at" in self._parameters and trial.is_large(self._joint_cells)


def _trust(returned: Any, **fields: Any) -> Reply:
    """A reply with the engine's own verdict, if it gave one."""
    converged, exact = (getattr(returned, name, None) for name in ("converged", "exact"))
    converged = bool(converged) if isinstance(converged, bool | np.bool_) else None
    exact = isinstance(exact, bool | np.bool_) and bool(exact)
    return Reply(True if exact else converged, exact, **fields)


def _estimate(returned: Any) -> Reply:
    if not hasattr(returned, "__float__") or not float(returned) < math.inf:
        raise InputError(f"PR must be a logarithm, as a number or an Estimate, not {returned!r}")
    stderr, lower, upper = (getattr(returned, name, None) for name in ("stderr", "lower", "upper"))
    if stderr is None:
        stderr = math.nan if lower is None or upper is None else (upper - lower) / 2
    return _trust(returned, log10_value=float(returned) / LN_10, uncertainty=stderr / LN_10)


def _assignment(returned: Any, variables: Sequence[Categorical]) -> Reply:
    states = returned if isinstance(returned, pd.Series) else getattr(returned, "states", returned)
    pairs = zip(variables, _for_each(states, variables, "most_probable"), strict=True)
    return _trust(returned, states={v.name: v.states[v.code(state)] for v, state in pairs})


def _marginals(returned: Any, variables: Sequence[Categorical]) -> Reply:
    answers = _for_each(returned, variables, "marginals")
    tables = [_distribution(a, (v,)) for a, v in zip(answers, variables, strict=True)]
    replies = [_trust(answer) for answer in answers]
    verdicts = {reply.converged for reply in replies}
    return Reply(
        converged=False if False in verdicts else None if None in verdicts else True,
        exact=all(reply.exact for reply in replies),
        table=np.concatenate(tables),
        sizes=np.array([len(table) for table in tables]),
        uncertainty=float(np.mean([_spread(answer) for answer in answers])),
    )


def _for_each(returned: Any, variables: Sequence[Categorical], method: str) -> list[Any]:
    if not isinstance(returned, Mapping | pd.Series):
        raise InputError(f"`{method}` must return a mapping, not a {type(returned).__name__}")
    if absent := [variable.name for variable in variables if variable.name not in returned]:
        raise InputError(f"`{method}` left out the variable {absent[0]!r}")
    return [returned[variable.name] for variable in variables]


def _spread(answer: Any) -> float:
    """The Hellinger distance that one standard error in every cell makes."""
    if not isinstance(answer, Answer) or answer.table_stderr is None:
        return 0.0 if _trust(answer).exact else math.nan
    steps = np.sqrt(answer.table + answer.table_stderr) - np.sqrt(answer.table)
    return math.sqrt((steps**2).sum() / 2)


def _log(probability: float) -> float:
    return math.log(probability) if probability else -math.inf


def _cell(trial: Trial) -> tuple[Categorical, ...]:
    """The variables asked for, each with its true state alone."""
    pairs = zip(trial.variables, trial.truth, strict=True)
    return tuple(Categorical(variable.name, (variable.states[code],)) for variable, code in pairs)


def _distribution(returned: Any, variables: tuple[Categorical, ...]) -> np.ndarray:
    table = _table(returned, variables)
    if abs(table.sum() - 1) > 1e-3:
        raise InputError(f"the probabilities sum to {table.sum():.3g}, not to 1")
    return table


def _table(returned: Any, variables: tuple[Categorical, ...]) -> np.ndarray:
    """The probabilities with an axis a variable. A state that is not listed has probability 0."""
    shape = tuple(len(variable.states) for variable in variables)
    if isinstance(returned, Answer) and returned.variables == variables:
        table = returned.table
    elif isinstance(returned, np.ndarray):
        if (table := returned.astype(float)).shape != shape:
            raise InputError(f"the answer has the shape {table.shape}, and not {shape}")
    else:
        table = np.zeros(shape)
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
            "`query` must return an Answer, a Series, a mapping or an array, "
            f"not a {type(returned).__name__}"
        )
    names = [variable.name for variable in variables]
    if isinstance(labelled, pd.Series) and len(names) > 1 and {*labelled.index.names} == {*names}:
        return labelled.reorder_levels([labelled.index.names.index(name) for name in names])
    return labelled
