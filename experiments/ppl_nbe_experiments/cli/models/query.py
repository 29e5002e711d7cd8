"""`ppl-nbe query`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ppl_nbe.errors import InputError, listing
from ppl_nbe_experiments.cli.models import answers
from ppl_nbe_experiments.cli.models.files import ModelPath, is_mixture, open_model
from ppl_nbe_experiments.cli.models.given import Given, parse_given
from ppl_nbe_experiments.cli.models.printing import say, say_json


class Task(StrEnum):
    mar = "mar"
    map = "map"
    pr = "pr"
    probability = "probability"


_FORMS = {
    Task.mar: (answers.show_answer, answers.answer_record),
    Task.map: (answers.show_mode, answers.mode_record),
    Task.pr: (answers.show_estimate, answers.estimate_record),
    Task.probability: (answers.show_estimate, answers.estimate_record),
}


def query(
    model: ModelPath,
    variables: Annotated[
        list[str] | None,
        Argument(
            metavar="[VARIABLE]...",
            help="One variable, or several for their joint. With none, all of them.",
        ),
    ] = None,
    given: Given = None,
    evidence: Annotated[
        Path | None, Option(metavar="FILE", help="A UAI evidence file, for a network.")
    ] = None,
    task: Annotated[
        Task,
        Option(
            case_sensitive=False,
            help="mar: distributions. map: the most probable assignment. probability: that of the "
            "evidence, as a log. pr: the same, but not divided by a Markov network's total.",
        ),
    ] = Task.mar,
    engine: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For a mixture: exact (the default) or pyro. For a network: auto (the default), "
            "exact, bp, gibbs, or any other that compare takes.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="For an engine that takes one, as auto does.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the samplers.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Ask a mixture or a network for a distribution, a mode, or the probability of evidence."""
    opened = open_model(model)
    known = parse_given(opened.schema, given)
    if evidence is not None:
        known = _with_file(known, evidence, opened)
    name, method = _engine(opened, engine, seed, time_limit)
    found, (show, record) = _ask(method, task, variables, known), _FORMS[task]
    if as_json:
        records = [record(answer) | {"engine": name} for answer in found]
        return say_json(records if task is Task.mar and not variables else records[0])
    for number, answer in enumerate(found):
        if number:
            say("")
        show(answer)
        say(f"({answer.verdict}; engine {name})")


def _ask(engine: Any, task: Task, variables: list[str] | None, known: dict[Any, Any]) -> list[Any]:
    if task is Task.mar:
        return (
            [engine.query(variables, known)] if variables else [*engine.marginals(known).values()]
        )
    if task is Task.map:
        return [engine.most_probable(known, variables or None)]
    if variables:
        raise InputError(f"--task {task} is about the evidence alone; name values with --given")
    return [engine.log_partition(known) if task is Task.pr else engine.log_probability(known)]


def _with_file(known: dict[Any, Any], path: Path, model: Any) -> dict[Any, Any]:
    from ppl_nbe_baselines import read_evidence

    stored, sizes = {}, model.schema.sizes
    for position, code in read_evidence(path).items():
        if position >= len(sizes) or code >= sizes[position]:
            raise InputError(f"{path}: the model has no state {code} of variable {position}")
        variable = model.schema.variables[position]
        stored[variable.name] = variable.states[code]
    if both := [name for name in known if name in stored]:
        raise InputError(f"--given and {path} both name {listing(both)}")
    return stored | known


def _engine(model: Any, name: str | None, seed: int, time_limit: float | None) -> tuple[str, Any]:
    """The engine that a comparison would run under this name."""
    if mixture := is_mixture(model):
        own = "tree-mixture" if hasattr(model, "links") else "nbe"
        if time_limit is not None:
            raise InputError("--time-limit is for a network's engines")
        if name in (None, "exact", "nbe", "tree-mixture"):  # The usual case loads nothing more.
            return own, model.engine
    from ppl_nbe_experiments.harness.contestants import ENGINE_NAMES, NETWORK, built_in

    name = name or "auto"
    if name not in ENGINE_NAMES or built_in(name).model != ("nbe" if mixture else NETWORK):
        others = (
            ["exact", "pyro"]
            if mixture
            else [other for other in ENGINE_NAMES if built_in(other).model == NETWORK]
        )
        raise InputError(
            f"a {'mixture' if mixture else 'network'} has no engine {name!r}; "
            f"its engines are {listing(others, 30)}"
        )
    contestant = built_in(name)
    if time_limit is not None:
        if "time_limit" not in contestant.option_names():
            raise InputError(f"the engine {name!r} takes no --time-limit")
        contestant = replace(contestant, options={**contestant.options, "time_limit": time_limit})
    return name, contestant.build(model, seed)
