"""An answer, an estimate or a mode: as text, and as JSON."""

from dataclasses import asdict
from itertools import product
from typing import Any

import ppl_nbe as nbe
from ppl_nbe_experiments.cli.models.printing import say, say_table


def answer_record(answer: Any) -> dict[str, Any]:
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


def show_answer(answer: Any) -> None:
    if isinstance(answer, nbe.Density):
        return say_table([answer.variable.name, "value"], answer.to_frame().itertuples())
    columns = {"probability": answer.table, "stderr": answer.table_stderr}
    numbers = {name: table.ravel() for name, table in columns.items() if table is not None}
    states = product(*(map(str, variable.states) for variable in answer.variables))
    say_table(
        [*(variable.name for variable in answer.variables), *numbers],
        ([*labels, *cells] for labels, *cells in zip(states, *numbers.values(), strict=True)),
    )


def estimate_record(estimate: Any) -> dict[str, Any]:
    record = asdict(estimate)
    del record["note"]
    return {"log": record.pop("value"), **record, "verdict": estimate.verdict}


def show_estimate(estimate: Any) -> None:
    columns = {
        "natural log": estimate.value,
        "stderr": estimate.stderr,
        "at least": None if estimate.exact else estimate.lower,
        "at most": None if estimate.exact else estimate.upper,
    }
    known = {name: f"{number:z.6f}" for name, number in columns.items() if number is not None}
    say_table(list(known), [list(known.values())])


def mode_record(mode: Any) -> dict[str, Any]:
    return {
        "variables": list(mode.states),
        "states": list(mode.states.values()),
        "log_probability": mode.log_probability,
        "exact": mode.exact,
        "verdict": mode.verdict,
    }


def show_mode(mode: Any) -> None:
    say_table(["variable", "most probable"], ([name, str(v)] for name, v in mode.states.items()))
    say(f"log probability {mode.log_probability:z.6f}, with the evidence")
