"""How often default Gibbs says "converged", and how often it is right when it does.

`python experiments/validation/gibbs_verdicts.py [NETWORK...]` prints the table in
docs/diagnostics.md. It reads the networks from the folder that `PPL_NBE_DATA` names.
"""

import os
import warnings
from collections.abc import Iterator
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
    print("| Network | Answers | Converged | Of those, right | Their largest error | Declined |")
    print("|---|--:|--:|--:|--:|--:|")
    everything = []
    for name in names or sorted(path.name.split(".")[0] for path in folder.glob("*.bif.gz")):
        network = bn.read_network(folder / f"{name}.bif.gz")
        gibbs = bn.Gibbs(network, seed=seed, **settings)
        everything.append(pd.DataFrame(trials(network, gibbs, sets, seed)))
        print(summary(name, everything[-1]), flush=True)
    print(summary("all", pd.concat(everything)))


def trials(network: bn.Network, gibbs: bn.Gibbs, sets: int, seed: int) -> Iterator[dict[str, Any]]:
    """For each evidence set, a few variables' answers: asked alone, and from `marginals`."""
    exact, rng = bn.Exact(network), np.random.default_rng(seed)
    for given in evidence_sets(network, sets, rng):
        free = [name for name in network.schema.names if name not in given]
        together = attempt(gibbs.marginals, given) or {}
        for target in rng.permutation(free)[:TARGETS_A_SET].tolist():
            truth = attempt(exact.query, target, given)
            for answer in attempt(gibbs.query, target, given), together.get(target):
                if truth is None or answer is None:
                    yield {"declined": True, "converged": False, "error": np.nan, "right": False}
                    continue
                error = abs(answer.table - truth.table)
                yield {
                    "declined": False,
                    "converged": answer.converged is True,
                    "error": error.max(),
                    "right": (error <= np.maximum(5 * answer.table_stderr, 0.01)).all(),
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


def attempt(method: Any, *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except nbe.Declined:
        return None


def summary(name: str, results: pd.DataFrame) -> str:
    answered, converged = results[~results.declined], results[results.converged]
    right = f"{converged.right.mean():.2%} | {converged.error.max():.3f}" if len(converged) else "|"
    share = f"{answered.converged.mean():.1%}"
    return f"| {name} | {len(answered):,} | {share} | {right} | {results.declined.sum()} |"


if __name__ == "__main__":
    typer.run(main)
