"""The queries of a comparison, drawn from test rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

import ppl_nbe as nbe
from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.encoding import encode
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_experiments.datasets.problems import Problem

Scenario = Literal["marginal", "single", "multiple", "few", "many", "unlikely"]
SCENARIOS: tuple[str, ...] = get_args(Scenario)
PAPER_SCENARIOS, NETWORK_SCENARIOS = SCENARIOS[:3], SCENARIOS[3:]
SIZES = (1, 2, 3, 4, 5)

JOINT_CELLS = 4_096
"""Up to this size an engine is asked for the whole joint; past it, for the true configuration."""

_CANDIDATES = 1_000
"""Unlikely evidence is the rarest among this many test rows."""


class Group(NamedTuple):
    """One kind of query. `size` is the paper's n: the variables picked from a row."""

    scenario: str
    size: int


class FoldRows(NamedTuple):
    """One fold's test rows: their (variables, rows) codes, and each one's place in the table."""

    schema: Schema
    codes: np.ndarray
    places: np.ndarray


class Question(NamedTuple):
    """One query, and the test row that holds its true values.

    `number` counts within its group, and means the same query to every engine.
    """

    number: int
    fold: int
    row: int
    schema: Schema
    codes: np.ndarray
    targets: tuple[int, ...]
    observed: np.ndarray

    @property
    def variables(self) -> tuple[Categorical, ...]:
        return self.schema.categorical_at(self.targets)

    @property
    def names(self) -> str:
        return ", ".join(str(variable.name) for variable in self.variables)

    @property
    def truth(self) -> tuple[int, ...]:
        """The row's code for each variable asked for."""
        return tuple(int(self.codes[target]) for target in self.targets)

    @property
    def cells(self) -> int:
        return math.prod(len(variable.states) for variable in self.variables)

    @property
    def unobserved(self) -> int:
        return len(self.schema) - len(self.observed)

    def given(self) -> dict[Label, Any]:
        """The evidence by name, in a new dict."""
        variables = self.schema.categorical_at(self.observed.tolist())
        codes = self.codes[self.observed].tolist()
        return {v.name: v.states[code] for v, code in zip(variables, codes, strict=True)}


@dataclass(frozen=True, eq=False)
class Workload:
    """A fixed stream of questions for each group. A smaller budget gets a prefix of it."""

    folds: list[FoldRows]
    groups: list[Group]
    seed: int
    joint_cells: int = JOINT_CELLS

    @classmethod
    def of(
        cls, problem: Problem, scenarios: Sequence[str] | None, sizes: Sequence[int], seed: int
    ) -> "Workload":
        """The paper's scenarios for a table and the other three for a network, unless named."""
        if scenarios is None:
            scenarios = PAPER_SCENARIOS if problem.truth is None else NETWORK_SCENARIOS
        if not scenarios or set(scenarios) - set(SCENARIOS):
            raise InputError(f"scenarios are {listing(SCENARIOS)}; got {list(scenarios)}")
        width = problem.folds[0].test.shape[1]
        if not sizes or not 1 <= min(sizes) <= width:
            raise InputError(f"sizes run from 1 to the number of variables, {width}; got {sizes}")
        groups = [
            Group(scenario, size)
            for scenario in dict.fromkeys(scenarios)
            for size in (sorted(set(sizes)) if scenario in PAPER_SCENARIOS else [1])
            if size <= width
        ]
        folds = []
        for fold in problem.folds:
            schema = nbe.infer_schema(fold.test, categorical="all")
            codes = encode(schema, fold.test).codes
            folds.append(FoldRows(schema, codes, fold.test.index.to_numpy()))
        return cls(folds, groups, seed)

    def questions(self, group: Group) -> Iterator[list[Question]]:
        """The questions from each test row in turn, the rows in a random order."""
        rows = [(f, row) for f, fold in enumerate(self.folds) for row in range(len(fold.places))]
        rng = np.random.default_rng([self.seed, SCENARIOS.index(group.scenario), group.size])
        number = 0
        for pick in rng.permutation(len(rows)):
            fold, row = rows[pick]
            schema, codes, places = self.folds[fold]
            asked, observed = _roles(group, rng.permutation(len(schema)))
            if group.scenario == "unlikely":
                row = _rarest_row(codes[observed], rng)
            yield [
                Question(n, fold, int(places[row]), schema, codes[:, row], targets, observed)
                for n, targets in enumerate(asked, number)
            ]
            number += len(asked)


def _roles(group: Group, shuffled: np.ndarray) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """The targets of each question from one row, and the variables that they all observe."""
    picked, rest = tuple(shuffled[: group.size].tolist()), shuffled[group.size :]
    observed = {
        "marginal": 0,
        "single": len(rest),
        "multiple": len(rest),
        "few": min(5, math.ceil(len(rest) / 10)),
        "many": math.ceil(len(rest) / 2),
        "unlikely": math.ceil(len(rest) / 4),
    }[group.scenario]
    asked: list[tuple[int, ...]] = (
        [(target,) for target in picked] if group.scenario == "single" else [picked]
    )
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
