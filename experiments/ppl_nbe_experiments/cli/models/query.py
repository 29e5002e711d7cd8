"""`ppl-nbe query`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ppl_nbe as nbe
from ppl_nbe.errors import InputError, listing
from ppl_nbe_experiments.cli.models.files import ModelPath, open_model
from ppl_nbe_experiments.cli.models.given import Given, parse_given
from ppl_nbe_experiments.cli.models.printing import say, say_json, say_table


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A query's process is mostly imports, whose objects are not worth scanning, now or at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_no_garbage_collection()
def query(
    model: ModelPath,
    variables: Annotated[
        list[str] | None,
        Argument(
            metavar="[VARIABLE]...",
            help="One variable, or several for their joint. With none, each one's marginal.",
        ),
    ] = None,
    given: Given = None,
    evidence: Annotated[
        Path | None, Option(metavar="FILE", help="A UAI evidence file, for a network.")
    ] = None,
    engine: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For a mixture: nbe (the default) or pyro. For a network: exact (the default), "
            "bp, gibbs, metropolis, weighting, gibbs-1x1k, gibbs-10x1k or gibbs-10x10k.",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the samplers.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Ask a mixture or a network for a distribution, given some evidence."""
    opened = open_model(model)
    known = parse_given(opened.schema, given)
    if evidence is not None:
        known = _with_file(known, evidence, opened)
    name, method = _engine(opened, engine, seed)
    answers = [method.query(variables, known)] if variables else method.marginals(known).values()
    if as_json:
        records = [_record(answer) | {"engine": name} for answer in answers]
        return say_json(records[0] if variables else records)
    for number, answer in enumerate(answers):
        if number:
            say("")
        _show(answer)
        say(f"({answer.verdict}; engine {name})")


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


def _engine(model: Any, name: str | None, seed: int) -> tuple[str, Any]:
    """The engine that a comparison would run under this name."""
    mixture = isinstance(model, nbe.Mixture)
    if mixture and name in (None, "nbe", "exact"):  # The usual case loads nothing more.
        return "nbe", model.engine
    from ppl_nbe_experiments.harness.contestants import ENGINE_NAMES, NETWORK, built_in

    name, kind = name or "exact", "nbe" if mixture else NETWORK
    if name not in ENGINE_NAMES or built_in(name).model != kind:
        fitting = [other for other in ENGINE_NAMES if built_in(other).model == kind]
        raise InputError(
            f"a {'mixture' if mixture else 'network'} has no engine {name!r}; "
            f"its engines are {listing(fitting)}"
        )
    return name, built_in(name).build(model, seed)


def _record(answer: Any) -> dict[str, Any]:
    trust = {"exact": answer.exact, "converged": answer.converged, "verdict": answer.verdict}
    if isinstance(answer, nbe.Density):
        quantiles = answer.to_frame().iloc[:, 0].to_dict()
        moments = {name: quantiles.pop(name) for name in ("mean", "std")}
        moments |= {"missing": quantiles.pop(nbe.MISSING)} if nbe.MISSING in quantiles else {}
        return {"variables": [answer.variable.name], **moments, "quantiles": quantiles, **trust}
    states = [variable.states for variable in answer.variables]
    return {
        "variables": [variable.name for variable in answer.variables],
        "states": states[0] if len(states) == 1 else list(product(*states)),
        "probabilities": answer.table.ravel().tolist(),
        "stderr": None if answer.table_stderr is None else answer.table_stderr.ravel().tolist(),
        **trust,
    }


def _show(answer: Any) -> None:
    if isinstance(answer, nbe.Density):
        return say_table([answer.variable.name, "value"], answer.to_frame().itertuples())
    columns = {"probability": answer.table, "stderr": answer.table_stderr}
    numbers = {name: table.ravel() for name, table in columns.items() if table is not None}
    states = product(*(map(str, variable.states) for variable in answer.variables))
    say_table(
        [*(variable.name for variable in answer.variables), *numbers],
        ([*labels, *cells] for labels, *cells in zip(states, *numbers.values(), strict=True)),
    )
