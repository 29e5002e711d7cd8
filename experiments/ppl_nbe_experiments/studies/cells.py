"""One unit of a study: a learner on a dataset, or an engine on one learner's models.

A cell takes all that it needs as arguments and returns its files as bytes, so a worker needs no
access to the study's disk.
"""

import hashlib
import io
import json
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from threadpoolctl import threadpool_limits

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.datasets.problems import Problem
from ppl_nbe_experiments.harness.contestants import TRUE_NETWORK, Contestant
from ppl_nbe_experiments.harness.learners import known, learn
from ppl_nbe_experiments.harness.measuring import Budget, describe_error, measure
from ppl_nbe_experiments.harness.references import choose_references
from ppl_nbe_experiments.harness.workload import Workload
from ppl_nbe_experiments.results.provenance import code_digest, machine
from ppl_nbe_experiments.studies.plan import Plan

Files: TypeAlias = dict[str, bytes]
ROWS, MACHINE = "rows.parquet", "machine.json"

_one_at_a_time = threading.Lock()


@dataclass(eq=False)
class Cell:
    """Work to do, and all that decides its result.

    Attributes:
        labels: What its rows are called in the results. Renaming a cell does not change it.
        settings: Its identity: its own settings, the seed, and a hash of its data or its model's.
        task: Called with the files of the cell it `needs`. None once it is no longer wanted.
        reference: Whether the engines on its model are held against it.
        shown: False for a reference that the study did not ask for.
    """

    labels: dict[str, Any]
    settings: dict[str, Any]
    task: Callable[[Files], Files] | None
    needs: "Cell | None" = None
    reference: bool = False
    shown: bool = True

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(
            json.dumps(self.settings, sort_keys=True, default=str).encode()
        ).hexdigest()[:24]

    @property
    def name(self) -> str:
        method = self.labels.get("engine") or self.labels["model"]
        return f"{method} {self.labels.get('effort', '')}".strip()


def plan_cells(plan: Plan, problem: Problem, seed: int) -> list[Cell]:
    """The cells of one dataset and seed, the learners first."""
    known_network = problem.truth is not None
    labels = {"dataset": problem.name, "seed": seed}
    contestants = [plan.contestant(name).on(known_network) for name in plan.engines]
    references = choose_references(contestants, known_network and bool(contestants))
    added = [reference for reference in references.values() if not reference.reference]
    if plan.curves:
        contestants += [point for contestant in contestants for point in contestant.curve()]

    data = problem.digest()
    learners = {}
    for model in dict.fromkeys([*plan.learners, *references, *[TRUE_NETWORK] * known_network]):
        estimator = None if model == TRUE_NETWORK else plan.estimator(model, seed)
        settings = {
            "code": code_digest(),  # Defaults and algorithms are settings too.
            "data": data,
            "seed": seed,
            "learner": type(estimator).__name__ if estimator else model,
            "options": estimator.get_params() if estimator else {},
        }
        task = partial(_learn, estimator, problem)
        learners[model] = Cell(labels | {"model": model}, settings, task)
    cells = list(learners.values())

    if contestants:
        workload = Workload.of(problem, plan.scenarios, plan.sizes, seed)
        workload = replace(workload, joint_cells=plan.joint_cells)
        for contestant in [*contestants, *added]:
            learner, budget = learners[contestant.model], plan.budget_of(contestant.name)
            settings = {
                "model": learner.digest,
                "seed": seed,
                "engine": contestant.factory.__qualname__,
                "options": dict(contestant.options),
                "budget": budget.share_of(contestant).settings(),
                "groups": workload.groups,
                "joint_cells": workload.joint_cells,
            }
            cells.append(
                Cell(
                    labels | contestant.labels(),
                    settings,
                    partial(_ask, contestant, workload, budget),
                    needs=learner,
                    reference=references[contestant.model] is contestant,
                    shown=contestant not in added,
                )
            )
    return cells


def run_task(task: Callable[[Files], Files], needed: Files) -> Files | str:
    """A cell's files, or the reason it failed. It gets one thread, and the process to itself."""
    with _one_at_a_time, nbe.thread_limit(1), threadpool_limits(1):
        try:
            return task(needed) | {MACHINE: json.dumps(machine()).encode()}
        except Exception as error:
            return describe_error(error)


def read_rows(files: Mapping[str, bytes]) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(files[ROWS]))


def _learn(estimator: Any, problem: Problem, _: Files) -> Files:
    if estimator is None and problem.truth is not None:
        learned = known(problem.truth, problem.folds[0])
    else:
        learned = learn(estimator, problem.folds)
    files = {ROWS: learned.scores.to_parquet()}
    with tempfile.TemporaryDirectory() as folder:
        for fold, model in enumerate(learned.models):
            kind = "mixture" if isinstance(model, nbe.Mixture) else "network"
            model.save(path := Path(folder, f"{kind}-{fold}.npz"))
            files[path.name] = path.read_bytes()
    return files


def _ask(contestant: Contestant, workload: Workload, budget: Budget, learned: Files) -> Files:
    models = []
    with tempfile.TemporaryDirectory() as folder:
        for fold in range(len(workload.folds)):
            is_mixture = f"mixture-{fold}.npz" in learned
            path = Path(folder, f"{'mixture' if is_mixture else 'network'}-{fold}.npz")
            path.write_bytes(learned[path.name])
            models.append(nbe.load(path) if is_mixture else bn.read_network(path))
    return {ROWS: measure(contestant, models, workload, budget).to_parquet()}
