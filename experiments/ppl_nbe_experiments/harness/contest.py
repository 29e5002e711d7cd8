"""Scoring engines against the test rows and against exact inference."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe_experiments.harness.contestants import OWN, TRUE_NETWORK, Contestant, exact_on
from ppl_nbe_experiments.harness.measuring import Budget, Outcome, Run, measure
from ppl_nbe_experiments.harness.workload import Group, Workload

CURVE_ROWS = 20
"""Test rows for each point of a curve of error against time."""


class Contest:
    """One workload, the models of each learner by fold, and the exact answers found so far."""

    def __init__(self, workload: Workload, models: Mapping[str, Sequence[Any]], budget: Budget):
        self._workload, self._models, self._budget = workload, models, budget
        self._exact_runs: dict[str, Run] = {}

    def enter(self, contestant: Contestant) -> pd.DataFrame:
        """Run an engine: a row for each query that it was due to answer."""
        run = self._run(contestant)
        exact, truth = self._exact(contestant.model), self._exact(TRUE_NETWORK)
        rows = [
            {
                "engine": contestant.name,
                "effort": contestant.effort,
                "model": contestant.model,
                "scenario": group.scenario,
                "size": group.size,
                "query": number,
                "row": question.row,
                "asked": ", ".join(str(variable.name) for variable in question.variables),
                "status": outcome.status,
                "log_prob": outcome.log_prob,
                "error_vs_exact": _distance(outcome, exact, (group, number)),
                "error_vs_truth": _distance(outcome, truth, (group, number)),
                "converged": outcome.converged,
                "seconds": outcome.seconds,
                "setup_seconds": run.setup_seconds,
                "reason": outcome.reason,
            }
            for ((group, number), question), outcome in zip(
                run.questions.items(), run.outcomes.values(), strict=True
            )
        ]
        return pd.DataFrame(rows).astype({"converged": "boolean"})

    def _run(self, contestant: Contestant) -> Run:
        budget = replace(self._budget, rows=math.ceil(self._budget.rows * contestant.row_share))
        if contestant.effort:
            budget = replace(budget, rows=min(budget.rows, CURVE_ROWS), seconds=budget.seconds / 2)
        if contestant.model not in self._models:
            if contestant.model != OWN:
                contestant = replace(contestant, factory=_no_model, options={})
            names = [contestant.model] * len(self._workload.folds)
            return measure(contestant, names, self._workload, budget)
        models = self._models[contestant.model]
        run = measure(contestant, models, self._workload, budget)
        if contestant.factory is exact_on(models[0]) and budget == self._budget:
            self._exact_runs.setdefault(contestant.model, run)
        return run

    def _exact(self, model: str) -> Run | None:
        if model in self._models and model not in self._exact_runs:
            models = self._models[model]
            reference = Contestant("reference", exact_on(models[0]), model)
            self._exact_runs[model] = measure(reference, models, self._workload, self._budget)
        return self._exact_runs.get(model)


def _no_model(name: str) -> None:
    raise InputError(f"there is no {name} model to query")


def _distance(outcome: Outcome, reference: Run | None, key: tuple[Group, int]) -> float:
    """Total variation, where both gave the whole joint."""
    if reference is None or outcome.table is None or key not in reference.outcomes:
        return math.nan
    exact = reference.outcomes[key].table
    return math.nan if exact is None else float(np.abs(outcome.table - exact).sum() / 2)
