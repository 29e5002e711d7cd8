"""How the engines do on hard networks, and whether their bounds and verdicts hold.

    python experiments/validation/hard_networks.py uai auto exact --tasks mar --max-bytes 4194304
    python experiments/validation/hard_networks.py narrow

Each prints a line a run, and then a table. `uai` reads the folder that `PPL_NBE_DATA` names.
"""

import itertools
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.runtime.clock import compile_clock
from ppl_nbe_baselines.files.formats import read_marginals
from ppl_nbe_experiments.datasets.narrow_modes import narrow_mode

ENGINES: dict[str, tuple[Any, list[str]]] = {
    "auto": (bn.Auto, ["time_limit", "max_bytes", "seed"]),
    "exact": (bn.Exact, ["time_limit", "max_bytes"]),
    "bp": (bn.LoopyBP, []),
    "mean-field": (bn.MeanField, ["seed"]),
    "mini-buckets": (bn.MiniBuckets, ["max_bytes"]),
    "importance": (bn.ImportanceSampling, ["max_bytes", "seed"]),
    "annealing": (bn.AnnealedSampling, ["seed"]),
    "gibbs": (bn.Gibbs, ["seed"]),
    "metropolis": (bn.MetropolisHastings, ["seed"]),
    "weighting": (bn.LikelihoodWeighting, ["seed"]),
    "toulbar2": (bn.Toulbar2, ["time_limit"]),
}
"""Each engine, and the settings that it is given. The rest are its defaults."""

SAMPLERS = ["gibbs", "metropolis", "weighting", "importance", "annealing"]
Engines = Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(ENGINES)}.")]

app = typer.Typer()


@app.callback()
def clock(cpu_clock: Annotated[bool, typer.Option(help="For a shared machine.")] = False) -> None:
    """With --cpu-clock, time limits and timings count this process's CPU time."""
    warnings.simplefilter("ignore", nbe.ConvergenceWarning)
    if cpu_clock:
        time.perf_counter = time.process_time


@app.command()
def uai(
    engines: Engines = None,
    tasks: str = "mar,pr,map",
    problems: Annotated[str, typer.Option(help="A pattern for their names.")] = "",
    seconds: float = 20,
    max_bytes: int | None = None,
    seed: int = 0,
) -> None:
    """The problems of the UAI 2014 competition, against its reference answers, on one thread."""
    folder = Path(os.environ["PPL_NBE_DATA"], "uai2014")
    index = pd.read_csv(folder / "index.csv", index_col="name")
    settings = {"time_limit": seconds, "max_bytes": max_bytes, "seed": seed}
    results = []
    for name, known in index[index.index.str.contains(problems)].iterrows():
        network = bn.read_network(folder / f"{name}.uai")
        given = bn.read_evidence(folder / f"{name}.uai.evid")
        truth = dict(enumerate(read_marginals(folder / f"{name}.uai.MAR")))
        references = {"mar": truth, "pr": known.log10_z, "map": known.log10_best_map}
        for engine, task in itertools.product(engines or ["auto"], tasks.split(",")):
            result = attempt(TASKS[task], made(engine, network, settings), given, references[task])
            results.append({"problem": name, "engine": engine, "task": task, **result})
            show(results[-1])
    report(results)


@app.command()
def narrow(engines: Engines = None, networks: int = 24, seed: int = 0) -> None:
    """Random networks with a narrow mode, against weighting within each state of their causes."""
    results = []
    for number, (network, given, causes) in enumerate(narrow_family(networks, seed)):
        truth = stratified_marginals(network, given, causes)
        for engine in engines or SAMPLERS:
            result = attempt(marginals, made(engine, network, {"seed": number}), given, truth)
            results.append({"problem": number, "engine": engine, "task": "mar", **result})
            show(results[-1])
    report(results)


def made(name: str, network: Any, settings: dict[str, Any]) -> nbe.Engine:
    engine, taken = ENGINES[name]
    return engine(network, **{key: settings[key] for key in taken if settings.get(key) is not None})


def attempt(task: Callable[..., dict], *arguments: Any) -> dict[str, Any]:
    """A task's measures and its seconds. A run that had to compile is made again."""
    while True:
        began = time.perf_counter()
        with nbe.thread_limit(1), compile_clock() as compiling:
            try:
                result = {"answered": 1, **task(*arguments)}
            except nbe.Declined:
                result = {"answered": 0, "score": 0.0}
        if compiling() < 1:
            return {**result, "seconds": time.perf_counter() - began}


def marginals(engine: nbe.Engine, given: dict, truth: dict[Any, np.ndarray]) -> dict[str, Any]:
    """The score is 100 × (1 - mean Hellinger distance / that of uniform marginals), at least 0."""
    answers = engine.marginals(given)
    errors = {name: abs(answer.table - truth[name]) for name, answer in answers.items()}
    distance = sum(hellinger(answer.table, truth[name]) for name, answer in answers.items())
    uniform = sum(hellinger(1 / len(truth[name]), truth[name]) for name in answers)
    claimed = [name for name, answer in answers.items() if answer.converged and not answer.exact]
    return {
        "score": max(0.0, 100 * (1 - distance / uniform)),
        "met": max(error.max() for error in errors.values()) < 1e-5,
        "exact": all(answer.exact for answer in answers.values()),
        **verdicts([(errors[name], answers[name].table_stderr) for name in claimed]),
    }


def partition(engine: nbe.Engine, given: dict, log10_z: float) -> dict[str, Any]:
    """It is met within 0.01 of log10 Z. The references are rounded to six digits."""
    estimate, truth = engine.log_partition(given), log10_z * math.log(10)
    error, rounding = abs(estimate - truth), 5e-6 * abs(truth)
    lower = -math.inf if estimate.lower is None else estimate.lower
    upper = math.inf if estimate.upper is None else estimate.upper
    claimed = estimate.converged and not estimate.exact
    return {
        "error": error / math.log(10),
        "met": error <= 0.01 * math.log(10),
        "exact": estimate.exact,
        "bounds broken": not lower - rounding <= truth <= upper + rounding,
        **verdicts([(max(error - rounding, 0), estimate.stderr)] if claimed else []),
    }


def mode(engine: nbe.Engine, given: dict, log10_best: float) -> dict[str, Any]:
    """It is met by an assignment that is, on the network itself, as good as the best known."""
    best = engine.most_probable(given)
    gap = log10_best - bn.Exact(engine.network).log_partition(given | best.states) / math.log(10)
    return {"error": max(gap, 0.0), "met": gap < 1e-4, "exact": best.exact}


TASKS: dict[str, Callable[..., dict]] = {"mar": marginals, "pr": partition, "map": mode}


def verdicts(claimed: list[tuple[Any, Any]]) -> dict[str, Any]:
    """A sampled answer marked converged is right within 5 standard errors or 0.01."""
    wrong = sum(np.any(error > np.maximum(5 * stderr, 0.01)) for error, stderr in claimed)
    worst = max((float(np.max(error)) for error, _ in claimed), default=0.0)
    return {"converged": len(claimed), "of those, wrong": int(wrong), "their worst": worst}


def hellinger(p: Any, q: np.ndarray) -> float:
    return math.sqrt(((np.sqrt(p) - np.sqrt(q)) ** 2).sum() / 2)


def show(result: dict[str, Any]) -> None:
    parts = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in result.items())
    print(*parts, flush=True)


def report(results: list[dict[str, Any]]) -> None:
    totals = ["answered", "met", "exact", "bounds broken", "converged", "of those, wrong"]
    ways = dict.fromkeys(totals, "sum") | {"score": "mean", "error": "median"}
    ways |= {"their worst": "max", "seconds": "mean", "longest": "max"}
    frame = pd.DataFrame(results).assign(longest=lambda runs: runs.seconds)
    frame = frame.astype({column: float for column in ways if column in frame})
    table = frame.groupby(["task", "engine"], sort=False).agg(
        {c: way for c, way in ways.items() if c in frame}
    )
    print(table.to_string(float_format="{:.4g}".format, na_rep=""))


def narrow_family(count: int, seed: int) -> Iterator[tuple[bn.Network, dict, int]]:
    """Networks whose narrow mode holds about 3% to 90% of the posterior, and their causes."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        symptoms, sure, causes = int(rng.integers(6, 41)), rng.uniform(0.6, 0.95), 1 + number % 2
        odds, rarity = 10 ** rng.uniform(-1.5, 1), 10 ** rng.uniform(2.5, min(7, symptoms / 2))
        ratio = (odds * rarity) ** (1 / symptoms)  # What each positive test must add to the odds.
        lift = (0.9 * ratio - 1 + sure) / max(sure - 0.1 * ratio, 0.01)
        shape = {"sure": sure, "tests": (0.9, 0.9 / lift), "effect": rng.choice([0, 0.1, 0.5])}
        yield (
            *narrow_mode(seed + number, symptoms, prior=1 / rarity, causes=causes, **shape),
            causes,
        )


def stratified_marginals(network: bn.Network, given: dict, causes: int) -> dict[Any, np.ndarray]:
    """The marginals by NumPy alone: weighted draws with the causes held at each of their states.

    A symptom is drawn given its parents and its own test, which leaves the weights nearly even.
    """
    rng, draws, symptoms = np.random.default_rng(0), 30_000, len(given)
    tables = [conditional.probabilities for conditional in network.tables()]
    totals = [np.zeros(table.shape[-1]) for table in tables[: causes + symptoms]]
    for held in itertools.product(range(3), repeat=causes):
        codes = [np.full(draws, state) for state in held]
        weights = np.full(draws, math.prod(tables[0][state] for state in held))
        for variable in range(causes, causes + symptoms):
            parents = tuple(codes[parent] for parent in network.conditionals[variable].parents)
            ends = (tables[variable][parents] * tables[variable + symptoms][:, 1]).cumsum(axis=1)
            codes.append((ends < rng.random((draws, 1)) * ends[:, -1:]).sum(axis=1))
            weights *= ends[:, -1]
        for total, own in zip(totals, codes, strict=True):
            total += np.bincount(own, weights, len(total))
    return {
        name: total / total.sum() for name, total in zip(network.schema.names, totals, strict=False)
    }


if __name__ == "__main__":
    app()
