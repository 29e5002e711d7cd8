"""`compare`: learn the models, put the same queries to every engine, and gather the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.column_types import Columns
from ppl_nbe_experiments.datasets.problems import (
    Problem,
    make_problem,
    open_source,
    short_name,
    with_options,
)
from ppl_nbe_experiments.datasets.protocol import Dataset
from ppl_nbe_experiments.harness.contestants import (
    OWN,
    TRUE_NETWORK,
    Contestant,
    default_names,
    line_up,
)
from ppl_nbe_experiments.harness.learners import Learned, known, learn, make_learner
from ppl_nbe_experiments.harness.measuring import Budget, describe_error, measure
from ppl_nbe_experiments.harness.references import choose_references, with_errors
from ppl_nbe_experiments.harness.workload import SIZES, Workload
from ppl_nbe_experiments.results.provenance import machine
from ppl_nbe_experiments.results.results import Results

Progress = Callable[[str, int, int], None]
"""Called with the step in hand, the steps done and the steps in all."""

QUICK = Budget(rows=50, seconds=10)
QUICK_NETWORK = Budget(rows=200, seconds=10)
FULL = Budget(rows=1_000, seconds=600)
QUICK_TEST_ROWS = 100
"""A quick run learns on only as many folds as give this many test rows."""


def compare(
    source: Any,
    *,
    engines: Any = None,
    learners: Sequence[str] = (),
    recipe: Literal["ensemble", "paper"] = "ensemble",
    effort: float = 1.0,
    full: bool = False,
    rows: int | None = None,
    seconds: float | None = None,
    scenarios: Sequence[str] | None = None,
    sizes: Sequence[int] = SIZES,
    test: Any = None,
    categorical: Columns = None,
    continuous: Columns = None,
    samples: int = 5_000,
    curves: bool | None = None,
    seed: int = 0,
    name: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Compare inference methods on a table or on a network.

    From a table it learns a mixture and a Bayesian network. From a network it draws rows, learns a
    mixture from them, and runs the network engines on the true network.

    Args:
        source: A table, a `Dataset`, a network of ours or of pgmpy, a file of either kind, or
            "breast-cancer" or "iris".
        engines: A list, or a mapping by name, of engines to add: objects with `query`, classes or
            functions that make one from a network, and `Contestant`s. Names of built-in engines
            in a list replace the default ones.
        learners: More models to learn and score, such as "hill-climb".
        recipe: How the mixture is learned, as in `NBE`.
        effort: The default learner's `effort`.
        full: The paper's protocol: every fold, its rule for bins, up to 1,000 test rows, and all
            three of its Gibbs settings.
        rows, seconds: Each engine's `Budget`.
        scenarios, sizes: The kinds of query.
        test: A table's standard test rows.
        categorical, continuous: A table's column types, as in `infer_schema`.
        samples: The rows drawn from a network to learn from.
        curves: Whether to trace error against time. By default, for a network only.
        progress: Called before each step with its name, the steps done and the steps in all.
    """
    if recipe not in ("ensemble", "paper"):
        raise InputError(f"recipe must be 'ensemble' or 'paper', not {recipe!r}")
    if seed < 0:
        raise InputError(f"the seed cannot be negative; got {seed}")
    name = name or (short_name(source) if isinstance(source, str | Path) else "data")
    source = with_options(
        open_source(source), test=test, categorical=categorical, continuous=continuous
    )
    if full and isinstance(source, Dataset):
        source = replace(source, ties="paper")
    budget = FULL if full else QUICK if isinstance(source, Dataset) else QUICK_NETWORK
    limits: dict[str, Any] = {"rows": rows, "seconds": seconds}
    budget = replace(budget, **{k: v for k, v in limits.items() if v is not None})
    problem = make_problem(name, source, seed, samples)
    if not full:
        problem = problem.with_test_rows(max(budget.rows, QUICK_TEST_ROWS))
    workload = Workload.of(problem, scenarios, sizes, seed)

    known_network = problem.truth is not None
    mixture = "nbe-paper" if recipe == "paper" else "nbe"
    contestants = [
        replace(contestant, model=mixture) if contestant.model == "nbe" else contestant
        for contestant in line_up(engines, default_names(known_network, full))
    ]
    contestants = [contestant.on(known_network) for contestant in contestants]
    if known_network if curves is None else curves:
        contestants += [point for contestant in contestants for point in contestant.curve()]
    wanted = [mixture, *["tree-network"] * (not known_network), *(c.model for c in contestants)]
    estimators = {
        model: make_learner(model, seed, {"effort": effort} if model == "nbe" else {})
        for model in dict.fromkeys([*wanted, *learners, "marginal"])
        if model not in (OWN, TRUE_NETWORK)
    }

    steps = _Steps(len(estimators) + len(contestants), progress)
    learned, failures = _learn_all(problem, estimators, mixture, steps)
    queries = _ask_all(contestants, learned, workload, budget, steps)
    settings = {"seed": seed, "recipe": recipe, "effort": effort, "full": full, **budget.settings()}
    return Results.gather(
        about={"title": name, "settings": settings, "machines": [machine()]},
        datasets=pd.DataFrame([problem.facts()]),
        scores=[
            each.scores.assign(dataset=name, seed=seed, model=m) for m, each in learned.items()
        ],
        queries=[frame.assign(dataset=name, seed=seed) for frame in queries],
        failed_cells=[(name, *failure) for failure in failures],
    )


@dataclass
class _Steps:
    total: int
    progress: Progress | None
    done: int = field(default=0, init=False)

    def begin(self, step: str) -> None:
        if self.progress:
            self.progress(step, self.done, self.total)
        self.done += 1


def _learn_all(
    problem: Problem, estimators: dict[str, Any], essential: str, steps: _Steps
) -> tuple[dict[str, Learned], list[tuple[str, str]]]:
    """The models that could be learned, and the reason for each that could not."""
    learned, failures = {}, []
    for model, estimator in estimators.items():
        steps.begin(f"learning {model}")
        try:
            learned[model] = learn(estimator, problem.folds)
        except Exception as error:
            if model == essential:
                raise
            failures.append((model, describe_error(error)))
    if problem.truth is not None:
        learned[TRUE_NETWORK] = known(problem.truth, problem.folds[0])
    return learned, failures


def _ask_all(
    contestants: list[Contestant],
    learned: dict[str, Learned],
    workload: Workload,
    budget: Budget,
    steps: _Steps,
) -> list[pd.DataFrame]:
    """Each contestant's answers, if its model was learned. The exact engines go first."""
    models = {name: each.models for name, each in learned.items()}
    models[OWN] = [None] * len(workload.folds)
    contestants = [contestant for contestant in contestants if contestant.model in models]
    references = choose_references(contestants, TRUE_NETWORK in models)
    added = [c for c in references.values() if not c.reference]
    steps.total = steps.done + len(contestants) + len(added)

    def ask(contestant: Contestant) -> pd.DataFrame:
        steps.begin(f"asking {contestant.name} {contestant.effort}".strip())
        answers = measure(contestant, models[contestant.model], workload, budget)
        return answers.assign(**contestant.labels())

    exact = {model: ask(reference) for model, reference in references.items()}
    return [
        with_errors(exact[c.model] if references.get(c.model) is c else ask(c), c.model, exact)
        for c in contestants
    ]
