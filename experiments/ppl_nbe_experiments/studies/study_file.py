"""A study file: what it may say, and a one-line error for what it may not."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ppl_nbe.errors import InputError, listing
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.datasets.problems import SAMPLES
from ppl_nbe_experiments.harness.budget import Budget
from ppl_nbe_experiments.harness.cells import Plan
from ppl_nbe_experiments.harness.contestants import (
    ENGINE_NAMES,
    NETWORK,
    OWN,
    Contestant,
    built_in,
    exact_on,
)
from ppl_nbe_experiments.harness.learners import make_learner
from ppl_nbe_experiments.harness.workload import JOINT_CELLS, SCENARIOS, QueryChoices, scenario_name

Scenario = Annotated[str, BeforeValidator(scenario_name)]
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


class QuerySection(_Section):
    """Without `ask`, every marginal is asked for."""

    ask: list[str | int] | str | int = []
    given: dict[str, Any] = {}


class DatasetSection(_Section):
    """`source` is a name from the catalogue, a file, or a pattern for either."""

    source: str
    name: str | None = None
    test: str | None = None
    categorical: list[str] | Literal["all"] | None = None
    continuous: list[str] | Literal["all"] | None = None
    bins: Annotated[int, Field(ge=2)] | None = None
    ties: Literal["separate", "paper"] | None = None
    queries: list[QuerySection] | None = None


class LearnerSection(_Section):
    use: str | None = None
    options: dict[str, Any] = {}


class BudgetSection(_Section):
    rows: Count | None = None
    work: dict[Scenario, Amount] | Amount | None = None
    seconds: Amount | None = None

    def over(self, budget: Budget, scenarios: Sequence[str]) -> Budget:
        """That budget, with the limits that are set here in place of its own."""
        limits = self.model_dump(include={*vars(budget)}, exclude_none=True)
        if isinstance(self.work, float):
            limits["work"] = dict.fromkeys(scenarios, self.work)
        return replace(budget, **limits)


class EngineSection(BudgetSection):
    use: str | None = None
    model: str | None = None
    options: dict[str, Any] = {}
    dial: Annotated[dict[str, list[Any]], Field(max_length=1)] | None = None


def _by_name(given: Any) -> Any:
    """A list of names is short for a table of them with no settings."""
    names = isinstance(given, list) and all(isinstance(name, str) for name in given)
    return {name: {} for name in given} if names else given


def _as_source(given: Any) -> Any:
    return {"source": given} if isinstance(given, str) else given


class Study(_Section):
    """The keys of a study file. docs/studies.md describes each."""

    title: str = ""
    datasets: Annotated[
        list[Annotated[DatasetSection, BeforeValidator(_as_source)]], Field(min_length=1)
    ]
    learners: Annotated[dict[str, LearnerSection], BeforeValidator(_by_name)] = {}
    engines: Annotated[dict[str, EngineSection], BeforeValidator(_by_name)] = {}
    baseline: str | None = None
    tasks: Annotated[list[Literal["mar", "pr", "map", "mmap"]], Field(min_length=1)] | None = None
    scenarios: Annotated[list[Scenario], Field(min_length=1)] | None = None
    sizes: Annotated[list[Count], Field(min_length=1)] | None = None
    queries: list[QuerySection] = []
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] = [0]
    budget: BudgetSection = BudgetSection()
    reference_seconds: Amount | None = None
    joint_cells: Count = JOINT_CELLS
    samples: Annotated[int, Field(ge=10)] = SAMPLES
    curves: bool = False

    def plan(self, dataset: DatasetSection, own: Sequence[Contestant] = ()) -> Plan:
        """What to run on one of its datasets. `own` are the engines that the caller adds."""
        queries = self.queries if dataset.queries is None else dataset.queries
        pairs = [(query.ask, query.given) for query in queries]
        scenarios = [*SCENARIOS, *(self.scenarios or ())]
        shared = self.budget.over(Budget(), scenarios)
        return Plan(
            self.contestants(own),
            {name: (each.use or name, each.options) for name, each in self.learners.items()},
            QueryChoices(self.tasks, self.scenarios, self.sizes, pairs, self.joint_cells),
            self.seeds,
            shared,
            {name: engine.over(shared, scenarios) for name, engine in self.engines.items()},
            self.samples,
            self.curves,
            self.reference_seconds,
        )

    def contestants(self, own: Sequence[Contestant]) -> list[Contestant]:
        """The file's engines, and those of the caller's that it does not mention."""
        offered = {each.name: each for each in own}
        contestants = []
        for name, engine in self.engines.items():
            with _naming(f"engines.{name}"):
                contestants.append(self._contestant(name, engine, offered))
        mentioned = {*self.engines, *(engine.use for engine in self.engines.values())}
        return contestants + [each for each in own if each.name not in mentioned]

    def check(self, own: Sequence[Contestant]) -> None:
        """Refuse what would fail later, or have no effect."""
        for name in self.learners:
            with _naming(f"learners.{name}"):
                self._require_learner(name)
        names = [*(each.name for each in self.contestants(own)), *self.learners]
        if not names:
            raise InputError("a study needs the key 'learners' or the key 'engines'")
        if self.baseline not in (None, *names):
            raise InputError(f"baseline: {self.baseline!r} is not one of {listing(names, 30)}")
        asking = self.model_fields_set & {"tasks", "scenarios", "sizes", "queries", "curves"}
        if asking and not (self.engines or own):
            raise InputError(f"{min(asking)}: it has no effect on a study with no engines")

    def _contestant(
        self, name: str, engine: EngineSection, offered: Mapping[str, Contestant]
    ) -> Contestant:
        use = engine.use or name
        if use in offered:
            base = offered[use]
        elif use in self.learners and use not in ENGINE_NAMES:
            base = replace(exact_on(use, name), about=f"Exact answers from {use}")
        else:
            base = built_in(use)
        known = [option for option in base.option_names() if option != "seed"]
        if unknown := [
            each for each in [*engine.options, *(engine.dial or ())] if each not in known
        ]:
            raise InputError(f"unknown option {unknown[0]!r}; it takes {listing(known) or 'none'}")
        if engine.dial and not self.curves:
            raise InputError("a dial has no effect without `curves = true`")
        if (model := engine.model or base.model) not in (NETWORK, OWN):
            self._require_learner(model)
        changes = [f"{option}={value}" for option, value in engine.options.items()]
        changes += [f"the model {model}"] * (model != base.model)
        changed = f"{base.about or use}, with {', '.join(changes)}" if changes else base.about
        return replace(
            base,
            name=name,
            model=model,
            options={**base.options, **engine.options},
            row_share=1.0 if engine.rows else base.row_share,
            dial=base.dial if engine.dial is None else next(iter(engine.dial.items()), ("", ())),
            about=changed or ("" if use == name else f"{use}, under another name"),
        )

    def _require_learner(self, name: str) -> None:
        learner = self.learners.get(name, LearnerSection())
        make_learner(learner.use or name, 0, learner.options)


def read_study(path: PathLike, own: Sequence[Contestant] = ()) -> Study:
    """Read and check a study file, before anything is run. Nothing in the file is run as code."""
    try:
        study = Study.model_validate(tomllib.loads(Path(path).read_text("utf-8-sig")))
        study.check(own)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path}: TOML is UTF-8 text, and this is not; save it as UTF-8"
        ) from error
    except ValidationError as error:
        raise InputError(f"{path}: {_first_fault(error)}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    return study if study.title else study.model_copy(update={"title": Path(path).stem})


@contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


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
