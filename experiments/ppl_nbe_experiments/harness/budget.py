"""How much of a workload one engine is asked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeAlias

from ppl_nbe.errors import InputError
from ppl_nbe_experiments.harness.contestants import Contestant
from ppl_nbe_experiments.harness.trials import Trial
from ppl_nbe_experiments.harness.workload import Group, Workload

Trials: TypeAlias = dict[tuple[Group, int], Trial]

CURVE_ROWS = 50


@dataclass(frozen=True)
class Budget:
    """How much one engine is asked. `rows` and `work` give the same queries on any machine.

    Attributes:
        rows: Test rows for each task, scenario and size.
        work: By scenario, the most unobserved variables, summed over the queries of one size.
            A sampler's cost follows this sum. One row is always asked.
        seconds: Time for all its queries, shared evenly among tasks, scenarios and sizes. Those
            left when it is spent are recorded as out of time. A running query is never cut short.
    """

    rows: int = 100
    work: Mapping[str, float] = field(default_factory=dict)
    seconds: float = math.inf

    def __post_init__(self) -> None:
        for name, value in {"rows": self.rows, "seconds": self.seconds}.items():
            if not value > 0:
                raise InputError(f"{name} must be above zero, not {value}")

    @classmethod
    def widest(cls, budgets: Sequence["Budget"]) -> "Budget":
        """One that covers the queries of them all."""
        limited = set.intersection(*({*budget.work} for budget in budgets))
        return cls(
            max(budget.rows for budget in budgets),
            {scenario: max(b.work[scenario] for b in budgets) for scenario in sorted(limited)},
            max(budget.seconds for budget in budgets),
        )

    def settings(self) -> dict[str, Any]:
        """The limits that are set."""
        return {name: value for name, value in vars(self).items() if value not in (math.inf, {})}

    def share_of(self, contestant: Contestant) -> "Budget":
        """What is left for an engine that takes a share of the rows, or is a point on a curve."""
        rows = math.ceil(self.rows * contestant.row_share)
        if contestant.effort:
            return replace(self, rows=min(rows, CURVE_ROWS), seconds=self.seconds / 2)
        return replace(self, rows=rows)

    def select(self, workload: Workload) -> Trials:
        """The trials that `rows` and `work` allow, those for one fold's model together."""
        selected: Trials = {}
        for group in workload.groups:
            chosen: list[Trial] = []
            work = 0
            for trials in islice(workload.trials(group), self.rows):
                work += sum(trial.unobserved for trial in trials)
                if chosen and work > self.work.get(group.scenario, math.inf):
                    break
                chosen += trials
            chosen.sort(key=lambda trial: trial.fold)
            selected |= {(group, trial.number): trial for trial in chosen}
        return selected
