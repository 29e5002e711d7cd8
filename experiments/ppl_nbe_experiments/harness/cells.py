"""The planner: from what the user chose to cells, each a learner or an engine on one problem.

`compare` runs the cells one after another. A study spreads them over workers, and keeps them.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe_experiments.datasets.problems import SAMPLES, Problem, Subject, make_problem
from ppl_nbe_experiments.harness import references
from ppl_nbe_experiments.harness.budget import Budget, Trials
from ppl_nbe_experiments.harness.contestants import OWN, Contestant, exact_on
from ppl_nbe_experiments.harness.learners import known, learn, make_learner
from ppl_nbe_experiments.harness.measuring import Bench, listed
from ppl_nbe_experiments.harness.provenance import code_digest, engine_digest
from ppl_nbe_experiments.harness.workload import Group, QueryChoices, Workload
from ppl_nbe_experiments.results.layout import ESTIMATED, EXACT, FILE, TRUE_NETWORK


@dataclass(frozen=True, eq=False)
class Plan:
    """What to run on one subject.

    Attributes:
        learners: By name, a built-in learner and its options. An engine's model need not be here.
        budgets: Those of the engines that do not take `budget`, by name.
        test_rows: Learn on only as many folds as give this many test rows; else on all.
    """

    contestants: Sequence[Contestant]
    learners: Mapping[str, tuple[str, Mapping[str, Any]]]
    choices: QueryChoices
    seeds: Sequence[int]
    budget: Budget
    budgets: Mapping[str, Budget] = field(default_factory=dict)
    samples: int = SAMPLES
    curves: bool = False
    reference_seconds: float | None = None
    test_rows: int | None = None

    def estimator(self, name: str, seed: int) -> Any:
        learner, options = self.learners.get(name, (name, {}))
        return make_learner(learner, seed, options)

    def budget_of(self, contestant: Contestant) -> Budget:
        return self.budgets.get(contestant.name, self.budget).share_of(contestant)


class Output(NamedTuple):
    """What a cell gives: rows of scores or of answers and, from a learner, a model a fold."""

    rows: pd.DataFrame
    models: Sequence[Any] = ()


@dataclass(eq=False)
class Cell:
    """Work to do, and all that decides its result.

    Attributes:
        gives: Scores of test rows, answers, the evidence of the queries, or only a reference.
        labels: What its rows are called in the results. Renaming a cell does not change it.
        settings: Its identity: its own settings, and hashes of its data, code and needs.
        compute: Called with the outputs of the cells that it `needs`. None once it has been run.
        reference: The kind of reference that its rows are, if the engines are held against them.
    """

    gives: Literal["scores", "answers", "evidence", "reference"]
    labels: dict[str, Any]
    settings: dict[str, Any]
    compute: Callable[..., Output] | None
    needs: tuple["Cell", ...] = ()
    reference: str = ""

    @cached_property
    def digest(self) -> str:
        identity = [self.settings, [cell.digest for cell in self.needs]]
        text = json.dumps(identity, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    @property
    def name(self) -> str:
        method = self.labels.get("engine") or self.labels["model"]
        return f"{method} {self.labels.get('effort', '')}".strip()

    def lack(self) -> str:
        """Why the cells that need this one fail with it."""
        if self.gives == "scores":
            return f"its model, {self.name}, could not be learned"
        return f"it needs the answers of {self.name}"


class Planned(NamedTuple):
    """One subject's row in the results, and its cells. Each comes after those that it needs."""

    facts: dict[str, Any]
    cells: list[Cell]


def plan_subject(plan: Plan, name: str, subject: Subject) -> Planned:
    """The cells of every seed. Cells that a seed does not affect have the same digest."""
    cells = []
    for seed in dict.fromkeys(plan.seeds):
        problem = make_problem(name, subject, seed, plan.samples)
        if plan.test_rows:
            problem = problem.with_test_rows(plan.test_rows)
        cells += _Planner(plan, problem, seed).cells()
    return Planned(problem.facts(), cells)


class _Planner:
    """The cells of one problem and seed."""

    def __init__(self, plan: Plan, problem: Problem, seed: int):
        self._plan, self._problem, self._seed = plan, problem, seed
        self._truth = problem.truth.network if problem.truth else None
        self._labels = {"dataset": problem.name, "seed": seed}
        self._contestants = [each.on(problem.truth is not None) for each in plan.contestants]
        self._models = list(dict.fromkeys(each.model for each in self._contestants))

    def cells(self) -> list[Cell]:
        learners = list(self._learners.values())
        if not self._contestants:
            return learners
        contestants = self._contestants
        if self._plan.curves:
            contestants = [*contestants, *(point for c in contestants for point in c.curve())]
        asked = {id(each): self._ask(each, self._plan.budget_of(each)) for each in contestants}
        held = dict.fromkeys([*self._models, *[TRUE_NETWORK] * (self._truth is not None)])
        added = [cell for model in held if model != OWN for cell in self._references(model, asked)]
        return [*learners, self._evidence(), *asked.values(), *added]

    @cached_property
    def _learners(self) -> dict[str, Cell]:
        """A model is learned if it was named or an engine needs it. The truth is scored too."""
        problem, cells = self._problem, {}
        names = [n for n in [*self._plan.learners, *self._models] if n not in (OWN, TRUE_NETWORK)]
        if names and not problem.folds:
            raise InputError(f"a Markov network gives no rows to learn {names[0]!r} from")
        # Defaults and algorithms are settings too.
        shared = {"code": code_digest(), "data": self._data, "seed": self._seed}
        for name in dict.fromkeys(names):
            estimator = self._plan.estimator(name, self._seed)
            settings = {"learner": type(estimator).__name__, "options": estimator.get_params()}
            compute = partial(_learn, estimator, problem)
            cells[name] = Cell("scores", self._labels | {"model": name}, shared | settings, compute)
        if names and self._truth is not None:
            labels, compute = self._labels | {"model": TRUE_NETWORK}, partial(_score_truth, problem)
            cells[TRUE_NETWORK] = Cell("scores", labels, shared, compute)
        return cells

    @cached_property
    def _data(self) -> str:
        return self._problem.digest()

    @cached_property
    def _workload(self) -> Workload:
        return Workload.of(self._problem, self._plan.choices, self._seed)

    def _trial_settings(self, budget: Budget) -> dict[str, Any]:
        """What decides the trials within a budget. Stated ones do not depend on drawn rows."""
        truth = self._problem.truth
        data = truth.digest if truth and not self._workload.folds else self._data
        settings = {"code": code_digest(), "data": data, "budget": budget.settings()}
        return settings | self._workload.settings()

    def _widest(self, model: str) -> Budget:
        """A budget that covers the queries of every engine that is held against this model."""
        held = [c for c in self._contestants if model in (c.model, TRUE_NETWORK)]
        return Budget.widest([self._plan.budget_of(contestant) for contestant in held])

    def _trial_set(self, budget: Budget, without: Sequence[Group] = ()) -> "_TrialSet":
        return _TrialSet(self._workload, budget, without, self._truth)

    def _needs(self, model: str) -> tuple[Cell, ...]:
        return () if model in (OWN, TRUE_NETWORK) else (self._learners[model],)

    def _ask(self, contestant: Contestant, budget: Budget, without: Sequence[Group] = ()) -> Cell:
        settings = self._trial_settings(budget) | {
            "engine": engine_digest(contestant.factory, contestant.options),
            "options": dict(contestant.options),
            "seed": None if contestant.is_deterministic else self._seed,
            "without": list(without),
        }
        compute = partial(self._trial_set(budget, without).ask, contestant)
        labels = self._labels | contestant.labels()
        return Cell("answers", labels, settings, compute, self._needs(contestant.model))

    def _references(self, model: str, asked: Mapping[int, Cell]) -> list[Cell]:
        """Mark the first exact engine on a model, or add one; and add the last resort."""
        on_model = [each for each in self._contestants if each.model == model]
        without = references.in_files(self._problem.truth) if model == TRUE_NETWORK else []
        added = []
        if exact := next((each for each in on_model if each.reference), None):
            cell, budget = asked[id(exact)], self._plan.budget_of(exact)
        else:
            budget = self._widest(model)
            exact = exact_on(model, f"exact inference on {model}")
            added.append(cell := self._ask(exact, budget, without))
            cell.gives = "reference"
        cell.reference = EXACT
        if model == TRUE_NETWORK or not all(each.reference for each in on_model):
            default = references.REFERENCE_SECONDS["table" if self._truth is None else "model"]
            seconds = self._plan.reference_seconds or default
            labels = self._labels | {"engine": f"the reference on {model}", "model": model}
            settings = {"reference_seconds": seconds, "without": without}
            compute = partial(self._trial_set(budget, without).estimate, seconds)
            needs = (cell, *cell.needs)
            added.append(Cell("reference", labels, settings, compute, needs, ESTIMATED))
        return added

    def _evidence(self) -> Cell:
        """The evidence of every query, and the answers that came with the model."""
        budget, truth = self._widest(TRUE_NETWORK), self._problem.truth
        files = references.from_files(truth)
        answers = [each.tolist() for each in truth.marginals or ()] if truth else []
        in_files = hashlib.sha256(repr((answers, truth and truth.log10_z)).encode()).hexdigest()
        labels = self._labels | {"engine": "the evidence", "model": TRUE_NETWORK}
        compute = partial(self._trial_set(budget).record, files)
        settings = self._trial_settings(budget) | {"files": in_files}
        return Cell("evidence", labels, settings, compute, (), FILE)


@dataclass(frozen=True, eq=False)
class _TrialSet:
    """The trials within a budget, and what cells compute from them."""

    workload: Workload
    budget: Budget
    without: Sequence[Group]
    truth: Any

    def ask(self, contestant: Contestant, *learned: Output) -> Output:
        bench = self._bench(learned)
        return Output(bench.measure(contestant, self._trials(), self.budget.seconds))

    def estimate(self, seconds: float, exact: Output, *learned: Output) -> Output:
        bench = self._bench(learned)
        return Output(references.estimate(bench, self._trials, exact.rows, seconds))

    def record(self, files: pd.DataFrame) -> Output:
        trials = self._trials()
        rows = listed(trials).assign(given=[each.record() for each in trials.values()])
        return Output(rows.merge(files, how="left") if len(files) else rows)

    def _trials(self) -> Trials:
        trials = self.budget.select(self.workload)
        return {key: each for key, each in trials.items() if key[0] not in self.without}

    def _bench(self, learned: Sequence[Output]) -> Bench:
        models = learned[0].models if learned else [self.truth] * (len(self.workload.folds) or 1)
        return Bench(models, self.truth, self.workload.joint_cells, self.workload.seed)


def _learn(estimator: Any, problem: Problem) -> Output:
    models, scores = learn(estimator, problem.folds)
    return Output(scores, models)


def _score_truth(problem: Problem) -> Output:
    assert problem.truth is not None
    return Output(known(problem.truth.network, problem.folds[0]))
