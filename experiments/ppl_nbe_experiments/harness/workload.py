"""The queries of a comparison: drawn from test rows, posed by a model's files, or the user's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.encoding import encode
from ppl_nbe.tables.schema import Schema
from ppl_nbe_experiments.datasets.known_models import KnownModel
from ppl_nbe_experiments.datasets.problems import Problem
from ppl_nbe_experiments.harness.trials import Trial, stated_trial
from ppl_nbe_experiments.results.layout import CUSTOM, POSED, STATED, TASKS

PAPER_SCENARIOS, NETWORK_SCENARIOS = ("marginal", "single", "multiple"), ("few", "many", "unlikely")
SCENARIOS = (*PAPER_SCENARIOS, *NETWORK_SCENARIOS, POSED)
SIZES = (1, 2, 3, 4, 5)

JOINT_CELLS = 4_096
"""Up to this size an engine is asked for the whole joint; past it, for the true configuration."""

_CANDIDATES = 1_000
"""Unlikely evidence is the rarest among this many test rows."""

_LIKELY_STATES = 20
"""The states that stand in for the test rows of a model that gives none."""


class Group(NamedTuple):
    """One kind of query. `size` is the paper's n: the variables picked from a row."""

    task: str
    scenario: str
    size: int


class FoldRows(NamedTuple):
    """One fold's test rows: their (variables, rows) codes, and each one's place in the table."""

    schema: Schema
    codes: np.ndarray
    places: np.ndarray


@dataclass(frozen=True)
class QueryChoices:
    """What the user chose to ask. None leaves a choice to the subject.

    Attributes:
        scenarios: Names, and shares of the variables to observe.
        queries: Pairs of variables and evidence.
    """

    tasks: Sequence[str] | None = None
    scenarios: Sequence[str | float] | None = None
    sizes: Sequence[int] | None = None
    queries: Sequence[Any] = ()
    joint_cells: int = JOINT_CELLS

    def scenarios_of(self, truth: KnownModel | None) -> list[str]:
        """The user's scenarios and queries; else the problem that a model poses; else three."""
        if self.scenarios is not None or self.queries:
            names = [*map(scenario_name, self.scenarios or ()), *[CUSTOM] * bool(self.queries)]
            return list(dict.fromkeys(names))
        if truth is None:
            return list(PAPER_SCENARIOS)
        poses = truth.given is not None and self.sizes is None
        return [POSED] if poses or not truth.gives_rows else list(NETWORK_SCENARIOS)

    def groups_of(self, problem: Problem) -> list[Group]:
        """Each task, scenario and size. A choice that would have no effect is refused."""
        scenarios, width = self.scenarios_of(problem.truth), problem.facts()["variables"]
        tasks = self.tasks
        if tasks is None:
            tasks = TASKS[:3] if POSED in scenarios else TASKS[:1]
        if not tasks or set(tasks) - set(TASKS):
            raise InputError(f"tasks are {listing(TASKS)}; got {list(tasks)}")
        if not scenarios:
            raise InputError(f"scenarios are {listing(SCENARIOS)}, or shares; got none")
        if POSED in scenarios and problem.truth is None:
            raise InputError(f"the scenario {POSED!r} applies to a network, and this is a table")
        if self.sizes is not None:
            if not self.sizes or not 1 <= min(self.sizes) <= width:
                raise InputError(
                    f"sizes run from 1 to the number of variables, {width}; got {self.sizes}"
                )
            if {*scenarios} <= {*STATED}:
                raise InputError("sizes apply to a scenario that picks variables, such as 'few'")
        groups = [
            Group(task, scenario, size)
            for task in dict.fromkeys(tasks)
            for scenario in scenarios
            for size in self._sizes_of(scenario)
            if size <= width and _has_queries(task, scenario)
        ]
        if unasked := [task for task in tasks if all(group.task != task for group in groups)]:
            needs = "variables to ask for" if unasked[0] == "mmap" else "evidence"
            raise InputError(f"the task {unasked[0]!r} needs a scenario or queries with {needs}")
        return groups

    def _sizes_of(self, scenario: str) -> Sequence[int]:
        if self.sizes is None or scenario in STATED:
            return SIZES if scenario in PAPER_SCENARIOS else [1]
        return sorted(set(self.sizes))


def scenario_name(scenario: Any) -> str:
    """A scenario as the results call it.

    Examples:
        >>> [scenario_name(given) for given in ("few", 0.3, "0.3", "30%")]
        ['few', '30%', '30%', '30%']
    """
    if scenario in SCENARIOS:
        return scenario
    try:
        share = _share(str(scenario))
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(
            f"scenarios are {listing(SCENARIOS)}, or a share of the variables to observe, "
            f"from 0 to below 1; got {scenario!r}"
        )
    return f"{100 * share:g}%"


@dataclass(frozen=True, eq=False)
class Workload:
    """A fixed stream of trials for each group. A smaller budget gets a prefix of it.

    Attributes:
        stated: By scenario, the trials that are spelled out and not drawn from rows.
        fair_rows: Whether the rows are draws from the subject, and so can score an answer.
    """

    groups: list[Group]
    folds: list[FoldRows]
    stated: Mapping[str, list[Trial]]
    seed: int
    fair_rows: bool
    joint_cells: int

    @classmethod
    def of(cls, problem: Problem, choices: QueryChoices, seed: int) -> "Workload":
        groups, truth = choices.groups_of(problem), problem.truth
        scenarios = {group.scenario for group in groups}
        folds = [_fold_rows(fold.test) for fold in problem.folds]
        schema = truth.network.schema if truth else folds[0].schema
        stated = {}
        if truth and POSED in scenarios:
            stated[POSED] = [stated_trial(schema, 0, (None, truth.given))]
        if CUSTOM in scenarios:
            stated[CUSTOM] = [stated_trial(schema, *pair) for pair in enumerate(choices.queries)]
            if Group("mmap", CUSTOM, 1) in groups and not all(t.targets for t in stated[CUSTOM]):
                raise InputError("the task 'mmap' needs the variables of every query")
        if scenarios <= {*STATED}:
            folds = []
        elif truth and not folds:
            folds = [_likely_rows(truth.network, seed)]
        return cls(groups, folds, stated, seed, bool(problem.folds), choices.joint_cells)

    def settings(self) -> dict[str, Any]:
        """All that decides the trials, besides the subject."""
        stated = [(t.targets, t.given()) for each in self.stated.values() for t in each]
        return {
            "groups": self.groups,
            "stated": joblib.hash(repr(stated)),
            "rows_seed": self.seed if self.folds else None,
            "joint_cells": self.joint_cells,
        }

    def trials(self, group: Group) -> Iterator[list[Trial]]:
        """The trials from each test row in turn, the rows in a random order.

        Every task gets the same evidence.
        """
        if group.scenario in STATED:
            yield [trial.for_task(group.task) for trial in self.stated[group.scenario]]
            return
        rows = [(f, row) for f, fold in enumerate(self.folds) for row in range(len(fold.places))]
        named = group.scenario in SCENARIOS
        stream = [SCENARIOS.index(group.scenario)] if named else group.scenario.encode()
        rng = np.random.default_rng([self.seed, *stream, group.size])
        number = 0
        for pick in rng.permutation(len(rows)):
            fold, row = rows[pick]
            schema, codes, places = self.folds[fold]
            asked, observed = _roles(group, rng.permutation(len(schema)))
            if group.scenario == "unlikely":
                row = _rarest_row(codes[observed], rng)
            source = (fold, int(places[row]), schema, observed, codes[:, row], self.fair_rows)
            yield [
                Trial(n, targets, *source).for_task(group.task)
                for n, targets in enumerate(asked, number)
            ]
            number += len(asked)


def _has_queries(task: str, scenario: str) -> bool:
    """Marginal MAP needs variables to ask for, and a row's PR needs evidence."""
    return (task, scenario) not in (("mmap", POSED), ("pr", "marginal"))


def _share(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def _fold_rows(test: Any) -> FoldRows:
    schema = nbe.infer_schema(test, categorical="all")
    return FoldRows(schema, encode(schema, test).codes, test.index.to_numpy())


def _likely_rows(network: Any, seed: int) -> FoldRows:
    """States of positive weight, to take evidence from. They are not draws from the model.

    Each is the best that a short Gibbs run finds once every state of every variable has been given
    a random weight, as in perturb-and-MAP (Papandreou and Yuille, 2011).
    """
    rng, variables = np.random.default_rng(seed), network.schema.categorical
    search = bn.Gibbs(network, chains=1, burn_in=0, draws=50, seed=seed)
    states = []
    for _ in range(_LIKELY_STATES):
        noise = {
            v.name: dict(zip(v.states, np.exp(rng.gumbel(size=len(v.states))), strict=True))
            for v in variables
        }
        best = search.most_probable(noise).states
        states.append([v.code(best[v.name]) for v in variables])
    places = np.arange(_CANDIDATES) % _LIKELY_STATES
    return FoldRows(network.schema, np.array(states, np.int16).T[:, places], places)


def _roles(group: Group, shuffled: np.ndarray) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """The targets of each trial from one row, and the variables that they all observe."""
    picked, rest = tuple(shuffled[: group.size].tolist()), shuffled[group.size :]
    if group.scenario in SCENARIOS:
        observed = {
            "marginal": 0,
            "single": len(rest),
            "multiple": len(rest),
            "few": min(5, math.ceil(len(rest) / 10)),
            "many": math.ceil(len(rest) / 2),
            "unlikely": math.ceil(len(rest) / 4),
        }[group.scenario]
    else:
        observed = round(_share(group.scenario) * len(shuffled))
    alone = group.scenario == "single" and group.task in ("mar", "mmap")
    asked: list[tuple[int, ...]] = [(target,) for target in picked] if alone else [picked]
    return asked, np.sort(rest[:observed]).astype(np.int32)


def _rarest_row(evidence: np.ndarray, rng: np.random.Generator) -> int:
    """The row whose (observed, rows) codes have the least product of frequencies.

    The choice reads the evidence alone, so the row's other values are still a fair draw given it.
    """
    rarity = np.zeros(evidence.shape[1])
    for codes in evidence:
        rarity -= np.log(np.bincount(codes)[codes])
    candidates = rng.permutation(len(rarity))[:_CANDIDATES]
    return int(candidates[rarity[candidates].argmax()])
