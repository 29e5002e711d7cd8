"""A study file: what it may say, and a one-line error for what it may not."""

import tomllib
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ppl_nbe.errors import InputError, listing
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.harness.contestants import NETWORK, Contestant, built_in
from ppl_nbe_experiments.harness.learners import make_learner
from ppl_nbe_experiments.harness.measuring import Budget
from ppl_nbe_experiments.harness.workload import JOINT_CELLS, SCENARIOS, SIZES, Scenario

Count = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(gt=0)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                near = get_close_matches(key.lower(), cls.model_fields, 1)
                hint = f"did you mean {near[0]!r}?" if near else f"use {listing(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return given


class DatasetPlan(_Section):
    """`source` is a name from the catalogue, a file, or a pattern for either."""

    source: str
    name: str | None = None
    test: str | None = None
    categorical: list[str] | Literal["all"] | None = None
    continuous: list[str] | Literal["all"] | None = None
    bins: Annotated[int, Field(ge=2)] | None = None
    ties: Literal["separate", "paper"] | None = None


class LearnerPlan(_Section):
    use: str | None = None
    options: dict[str, Any] = {}


def _for_all_scenarios(given: Any) -> Any:
    return given if isinstance(given, dict) else dict.fromkeys(SCENARIOS, given)


class BudgetPlan(_Section):
    rows: Count | None = None
    work: Annotated[dict[Scenario, Amount], BeforeValidator(_for_all_scenarios)] | None = None
    seconds: Amount | None = None

    def over(self, budget: Budget) -> Budget:
        """That budget, with the limits that are set here in place of its own."""
        return replace(budget, **self.model_dump(include={*vars(budget)}, exclude_none=True))


class EnginePlan(BudgetPlan):
    use: str | None = None
    model: str | None = None
    options: dict[str, Any] = {}


def _by_name(given: Any) -> Any:
    """A list of names is short for a table of them with no settings."""
    names = isinstance(given, list) and all(isinstance(name, str) for name in given)
    return {name: {} for name in given} if names else given


def _as_source(given: Any) -> Any:
    return {"source": given} if isinstance(given, str) else given


class Plan(_Section):
    """The keys of a study file. docs/studies.md describes each."""

    title: str = ""
    datasets: Annotated[
        list[Annotated[DatasetPlan, BeforeValidator(_as_source)]], Field(min_length=1)
    ]
    learners: Annotated[dict[str, LearnerPlan], BeforeValidator(_by_name)] = {}
    engines: Annotated[dict[str, EnginePlan], BeforeValidator(_by_name)] = {}
    scenarios: Annotated[list[Scenario], Field(min_length=1)] | None = None
    sizes: Annotated[list[Count], Field(min_length=1)] = list(SIZES)
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] = [0]
    budget: BudgetPlan = BudgetPlan()
    joint_cells: Count = JOINT_CELLS
    samples: Annotated[int, Field(ge=10)] = 5_000
    curves: bool = False

    def estimator(self, name: str, seed: int) -> Any:
        """The unfitted learner of this name: one of the study's, else a built-in one."""
        learner = self.learners.get(name, LearnerPlan())
        return make_learner(learner.use or name, seed, learner.options)

    def contestant(self, name: str) -> Contestant:
        engine = self.engines[name]
        base = built_in(engine.use or name)
        known = [option for option in base.option_names() if option != "seed"]
        if unknown := [option for option in engine.options if option not in known]:
            raise InputError(f"unknown option {unknown[0]!r}; it takes {listing(known) or 'none'}")
        contestant = replace(
            base,
            name=name,
            model=engine.model or base.model,
            options={**base.options, **engine.options},
            row_share=1.0 if engine.rows else base.row_share,
        )
        if contestant.model != NETWORK:
            self.estimator(contestant.model, 0)
        return contestant

    def budget_of(self, name: str) -> Budget:
        shared = self.budget.over(Budget())
        return self.engines.get(name, BudgetPlan()).over(shared)


def read_plan(path: PathLike) -> Plan:
    """Read and check a study file, before anything is run. Nothing in the file is run as code."""
    try:
        plan = Plan.model_validate(tomllib.loads(Path(path).read_text("utf-8-sig")))
        _check_names(plan)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {_first_fault(error)}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    return plan if plan.title else plan.model_copy(update={"title": Path(path).stem})


def _check_names(plan: Plan) -> None:
    if not plan.learners and not plan.engines:
        raise InputError("a study needs the key 'learners' or the key 'engines'")
    checks: list[tuple[str, Any, Any]] = [
        ("learners", plan.learners, lambda name: plan.estimator(name, 0)),
        ("engines", plan.engines, plan.contestant),
    ]
    for section, names, check in checks:
        for name in names:
            try:
                check(name)
            except InputError as error:
                raise InputError(f"{section}.{name}: {error}") from error


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    # Besides keys and positions, a location names the members of a union, such as "list[str]".
    parts = [part for part in fault["loc"] if "[" not in str(part)]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)[1:]
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        return f"the key {key!r} is missing"
    if fault["type"] in ("model_type", "dict_type"):
        message = "should be a table of keys"
    if fault["type"] != "value_error":
        message = f"{message.removeprefix('Input ')}; got {fault['input']!r}"
    return f"{key}: {message}" if key else message
