"""How often default Gibbs says "converged", and how often it is right when it does.

`python experiments/validation/gibbs_verdicts.py [NETWORK...]` prints a table whose last row
is in docs/diagnostics.md. It reads the networks from the folder that `PPL_NBE_DATA` names.
"""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.limits import MAX_BLOCK_CELLS

TARGETS_A_SET = 3


def main(
    names: Annotated[list[str] | None, typer.Argument(help="All networks by default.")] = None,
    sets: Annotated[int, typer.Option(help="Evidence sets a network.")] = 100,
    block_cells: Annotated[int, typer.Option(help="0 for single-site.")] = MAX_BLOCK_CELLS,
    seed: int = 0,
) -> None:
    """Put random queries to Gibbs and to exact inference, and tabulate Gibbs' verdicts."""
    warnings.simplefilter("ignore", nbe.ConvergenceWarning)
    folder = Path(os.environ["PPL_NBE_DATA"], "networks")
    settings: dict[str, Any] = {"block_cells": block_cells} if block_cells else {"blocks": False}
    columns = [
        "Answers",
        "Converged",
        "Of those, right",
        "Largest error",
        "Declined",
        "CPU seconds",
    ]
    print(f"| Network | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    everything = []
    for name in names or sorted(path.name.split(".")[0] for path in folder.glob("*.bif.gz")):
        network = bn.read_network(folder / f"{name}.bif.gz")
        gibbs = bn.Gibbs(network, seed=seed, **settings)
        list(trials(network, gibbs, 1, seed + 1))  # Kernels compile or load off the clock.
        everything.append(pd.DataFrame(trials(network, gibbs, sets, seed)))
        print(summary(name, everything[-1]), flush=True)
    print(summary("all", pd.concat(everything)))


def trials(network: bn.Network, gibbs: bn.Gibbs, sets: int, seed: int) -> Iterator[dict[str, Any]]:
    """For each evidence set, a few variables' answers: asked alone, and from `marginals`."""
    exact, rng = bn.Exact(network), np.random.default_rng(seed)
    for given in evidence_sets(network, sets, rng):
        free = [name for name in network.schema.names if name not in given]
        together, seconds = attempt(gibbs.marginals, given)
        for target in rng.permutation(free)[:TARGETS_A_SET].tolist():
            truth, _ = attempt(exact.query, target, given)
            yield judged((together or {}).get(target), seconds, truth)
            yield judged(*attempt(gibbs.query, target, given), truth)
            seconds = 0.0


def judged(answer: Any, seconds: float, truth: Any) -> dict[str, Any]:
    if truth is None or answer is None:
        return {"declined": True, "converged": False, "right": False, "seconds": seconds}
    error = abs(answer.table - truth.table)
    return {
        "declined": False,
        "converged": answer.converged is True,
        "error": error.max(),
        "right": (error <= np.maximum(5 * answer.table_stderr, 0.01)).all(),
        "seconds": seconds,
    }


def evidence_sets(network: bn.Network, count: int, rng: np.random.Generator) -> Iterator[dict]:
    """In turn: up to three observations, up to half of the variables, and unlikely ones.

    The unlikely set is up to a fifth of the least probable of 200 sampled rows.
    """
    variables = len(network.schema)
    for index in range(count):
        rows = network.sample(200 if index % 3 == 2 else 1, rng)
        row = rows.iloc[network.score_samples(rows).argmin()]
        most = [3, variables // 2, variables // 5][index % 3]
        yield row.iloc[rng.permutation(variables)[: rng.integers(1, most + 1)]].to_dict()


def attempt(method: Any, *arguments: Any) -> tuple[Any, float]:
    """An answer, or None if it is declined, and the CPU seconds that it took."""
    began, answer = time.process_time(), None
    with suppress(nbe.Declined):
        answer = method(*arguments)
    return answer, time.process_time() - began


def summary(name: str, results: pd.DataFrame) -> str:
    answered, converged = results[~results.declined], results[results.converged]
    right = f"{converged.right.mean():.2%} | {converged.error.max():.3f}" if len(converged) else "|"
    share = f"{answered.converged.mean():.1%}"
    rest = f"{results.declined.sum()} | {results.seconds.sum():.1f}"
    return f"| {name} | {len(answered):,} | {share} | {right} | {rest} |"


if __name__ == "__main__":
    typer.run(main)
