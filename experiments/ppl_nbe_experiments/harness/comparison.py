"""`compare`: a study that runs in this process, with defaults that suit its subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ppl_nbe.arguments import require_choice, require_positive, require_whole
from ppl_nbe.errors import InputError
from ppl_nbe.tables.column_types import Columns
from ppl_nbe_experiments.datasets.problems import (
    SAMPLES,
    Subject,
    named_sources,
    open_source,
    with_options,
)
from ppl_nbe_experiments.datasets.protocol import Dataset
from ppl_nbe_experiments.harness.budget import Budget
from ppl_nbe_experiments.harness.cells import Cell, Output, Plan, plan_subject
from ppl_nbe_experiments.harness.contestants import (
    Contestant,
    built_in,
    default_names,
    line_up,
    require_distinct,
)
from ppl_nbe_experiments.harness.gathering import gather, legend
from ppl_nbe_experiments.harness.measuring import describe_error
from ppl_nbe_experiments.harness.provenance import machine
from ppl_nbe_experiments.harness.workload import QueryChoices
from ppl_nbe_experiments.report.results import Results
from ppl_nbe_experiments.results.layout import POSED

Progress = Callable[[str, int, int], None]
"""Called with the step in hand, the steps done and the steps in all."""

QUICK = Budget(rows=50, seconds=10)
QUICK_NETWORK = Budget(rows=200, seconds=10)
FULL = Budget(rows=1_000, seconds=600)
QUICK_TEST_ROWS = 100
"""A quick run learns on only as many folds as give this many test rows."""

POSED_SEEDS = (0, 1, 2)
"""A posed problem is one query, so only seeds can give its errors an interval."""


def compare(
    source: Any,
    *,
    engines: Any = None,
    baseline: str | None = None,
    tasks: Sequence[str] | None = None,
    scenarios: Sequence[str | float] | None = None,
    sizes: Sequence[int] | None = None,
    queries: Sequence[tuple[Any, Any]] = (),
    seed: int | Sequence[int] | None = None,
    learners: Sequence[str] = (),
    recipe: Literal["ensemble", "paper"] = "ensemble",
    effort: float = 1.0,
    samples: int = SAMPLES,
    full: bool = False,
    rows: int | None = None,
    seconds: float | None = None,
    reference_seconds: float | None = None,
    test: Any = None,
    categorical: Columns = None,
    continuous: Columns = None,
    curves: bool | None = None,
    name: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Compare inference methods on a table, on a model, or on several of either.

    From a table it learns mixtures and a Bayesian network. On a model it runs the engines on that
    model. If a mixture is among them, it is learned from rows that the model gives.

    Args:
        source: A table or a `Dataset`; a Bayesian or Markov network, ours or pgmpy's; a Pyro
            model; a file; "breast-cancer" or "iris"; or a list or a mapping by name of these.
        engines: A list, or a mapping by name, of engines to add: objects, classes or functions
            that make one from a network, and `Contestant`s. Names of built-in engines replace
            the default ones. If `query` returns a mapping, a joint's keys are tuples of states.
        baseline: The engine that tests and ratios refer to. It is run even if `engines` omits it.
            By default `nbe` on a table, and wherever it runs; else `bp`; else the first.
        tasks: Of "mar", "pr", "map" and "mmap". By default "mar", and for a posed problem the
            first three.
        scenarios: Kinds of query, by name or as the share of the variables that is observed.
            "unlikely" takes the rarest evidence among 1,000 test rows. A Markov network has no
            rows, so 20 of its likely states stand in for them.
        sizes: How many variables a scenario picks. A joint of over 4,096 cells is scored at its
            true configuration alone, and has no error.
        queries: Your own, as pairs of variables and evidence. None as the variables asks for
            every marginal.
        seed: One or several, for splits, learners, queries and samplers. By default 0, and for a
            posed problem 0, 1 and 2.
        learners: More models to learn and score, such as "hill-climb".
        recipe, effort: How `nbe` is learned, as in `NBE`. Setting one adds `nbe` to the engines.
        samples: The rows drawn from a network to learn from. Setting it adds `nbe` too.
        full: The paper's protocol: every fold, its rule for bins, up to 1,000 test rows, and all
            three of its Gibbs settings, with 600 seconds for each engine. Otherwise only enough
            folds for 100 test rows are learned.
        rows: The test rows for each scenario and size. By default 50, and 200 on a model.
        seconds: Each engine's time for all its queries, by default 10. A query that has begun is
            never stopped.
        reference_seconds: The time for estimating the answers that exact inference declines.
            By default 60 on a model and 5 on a table. If it runs out, all the later queries go
            without an error, so that the easy ones are not favoured.
        test: A table's standard test rows.
        categorical, continuous: A table's column types, as in `infer_schema`.
        curves: Whether to trace error against time, on 50 rows. By default, for a model only.
        progress: Called before each step with its name, the steps done and the steps in all.
    """
    require_choice("recipe", recipe, "ensemble", "paper")
    if recipe == "paper" and effort != 1:
        raise InputError("effort applies to our learner, and not to the paper's recipe")
    limits: dict[str, Any] = {"rows": rows, "seconds": seconds}
    tasks = _listed(tasks) and [str(task).lower() for task in _listed(tasks)]
    if reference_seconds is not None:
        require_positive("reference_seconds", reference_seconds)
    names, added = line_up(engines)
    choices = _Choices(
        names=names,
        added=added,
        baseline=baseline,
        queries=QueryChoices(tasks, _listed(scenarios), _listed(sizes), list(queries)),
        seeds=_listed(seed) and [require_whole("a seed", each, 0) for each in _listed(seed)],
        learners=_listed(learners),
        mixture=("nbe-paper", {}) if recipe == "paper" else ("nbe", {"effort": effort}),
        samples=samples,
        full=full,
        limits={limit: value for limit, value in limits.items() if value is not None},
        reference_seconds=reference_seconds,
        curves=curves,
    )
    plans, subjects = [], []
    for label, each in (sources := named_sources(source, name)).items():
        subject = with_options(
            open_source(each), test=test, categorical=categorical, continuous=continuous
        )
        if full and isinstance(subject, Dataset):
            subject = replace(subject, ties="paper")
        plans.append(choices.plan_for(subject))
        subjects.append(plan_subject(plans[-1], label, subject))
    choices.require_effect([subject.facts for subject in subjects])

    cells = [cell for subject in subjects for cell in subject.cells]
    outputs = _run(cells, choices.mixture[0], progress)
    seeds = list(plans[0].seeds)
    settings = {"seed": seeds[0] if len(seeds) == 1 else seeds, "recipe": recipe, "effort": effort}
    about = {
        "title": name or ", ".join(sources),
        "settings": settings | {"full": full, **plans[0].budget.settings()},
        "machines": [machine()],
        "legend": legend(each for plan in plans for each in plan.contestants),
    }

    def rows_of(cell: Cell) -> Any:
        output = outputs[cell.digest]
        return output if isinstance(output, str) else output.rows

    return gather(about, subjects, rows_of, baseline)


@dataclass(frozen=True)
class _Choices:
    """The arguments of `compare`, from which each subject gets its plan."""

    names: list[str]
    added: list[Contestant]
    baseline: str | None
    queries: QueryChoices
    seeds: list[int] | None
    learners: list[str]
    mixture: tuple[str, dict[str, Any]]
    samples: int
    full: bool
    limits: dict[str, Any]
    reference_seconds: float | None
    curves: bool | None

    def plan_for(self, subject: Subject) -> Plan:
        is_table = isinstance(subject, Dataset)
        truth = None if isinstance(subject, Dataset) else subject
        posed = self.queries.scenarios_of(truth) == [POSED]
        budget = replace(FULL if self.full else QUICK if is_table else QUICK_NETWORK, **self.limits)
        if self.seeds == []:
            raise InputError("give at least one seed")

        contestants = self._contestants(subject, posed)
        models = [each.on(not is_table).model for each in contestants]
        wanted = [model for model in models if model in (self.mixture[0], "tree-mixture")]
        wanted += ["tree-network"] * is_table + self.learners + ["marginal"] * is_table
        learners: dict[str, Any] = {model: (model, {}) for model in wanted}
        return Plan(
            contestants,
            learners | {self.mixture[0]: self.mixture} if self.mixture[0] in wanted else learners,
            self.queries,
            self.seeds or (POSED_SEEDS if posed else [0]),
            budget,
            samples=self.samples,
            curves=not is_table if self.curves is None else self.curves,
            reference_seconds=self.reference_seconds,
            test_rows=None if self.full else max(budget.rows, QUICK_TEST_ROWS),
        )

    def require_effect(self, facts: Sequence[dict[str, Any]]) -> None:
        """Refuse the settings that no subject would use."""
        if self.samples != SAMPLES and all(each["kind"] != "network" for each in facts):
            raise InputError("samples applies to a Bayesian network, whose rows it counts")
        if max(self.queries.sizes or [1]) > (width := max(each["variables"] for each in facts)):
            raise InputError(
                f"sizes run from 1 to the number of variables, {width}; got {self.queries.sizes}"
            )

    def _contestants(self, subject: Subject, posed: bool) -> list[Contestant]:
        is_table = isinstance(subject, Dataset)
        draws_rows = isinstance(subject, Dataset) or (subject.gives_rows and not posed)
        names = self.names or default_names(not is_table, draws_rows, self.full)
        tuned = self.mixture != ("nbe", {"effort": 1}) or self.samples != SAMPLES
        if tuned or (is_table and self.baseline is None):
            names = ["nbe", *names]
        if self.baseline and self.baseline not in [*names, *(each.name for each in self.added)]:
            names = [self.baseline, *names]
        contestants = [*map(built_in, dict.fromkeys(names)), *self.added]
        require_distinct(contestants)
        return [replace(c, model=self.mixture[0]) if c.model == "nbe" else c for c in contestants]


def _listed(value: Any) -> Any:
    """A lone value stands for a list of it."""
    if value is None:
        return None
    return [value] if np.isscalar(value) else list(value)


def _run(cells: list[Cell], essential: str, progress: Progress | None) -> dict[str, Output | str]:
    """By digest, each cell's output or the reason that it failed. One learner must not fail."""
    first = {cell.digest: cell for cell in reversed(cells)}
    distinct = [cell for cell in cells if first[cell.digest] is cell]
    several = len({(cell.labels["dataset"], cell.labels["seed"]) for cell in cells}) > 1
    outputs: dict[str, Output | str] = {}
    for done, cell in enumerate(distinct):
        if progress:
            where = "{dataset}, seed {seed}: ".format_map(cell.labels) if several else ""
            verb = {"scores": "learning", "evidence": "recording"}.get(cell.gives, "asking")
            progress(f"{where}{verb} {cell.name}", done, len(distinct))
        if failed := [need for need in cell.needs if isinstance(outputs[need.digest], str)]:
            outputs[cell.digest] = failed[-1].lack()
            continue
        assert cell.compute is not None
        try:
            outputs[cell.digest] = cell.compute(*(outputs[need.digest] for need in cell.needs))
        except Exception as error:
            if cell.gives != "scores" or cell.name == essential:
                raise
            outputs[cell.digest] = describe_error(error)
    return outputs
