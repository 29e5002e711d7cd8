"""Run the benchmarks: `python experiments/speed/run.py [MODULE...] [--out DIR]`.

Real datasets and networks are read from the folder that `PPL_NBE_DATA` names.
"""

import importlib
import math
import os
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from scipy.stats import gmean
from timing import Race, Side, Timing, measure

MODULES = [
    "mixture_learning",
    "mixture_queries",
    "network_engines",
    "network_tasks",
    "network_learning",
    "scaling",
    "tree_mixture_fits",
    "tree_mixture_rows",
]


def main(
    modules: Annotated[list[str] | None, typer.Argument(help=f"Any of {MODULES}.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the CSV files.")] = None,
    only: Annotated[str, typer.Option(help="Run the races whose job or case has this text.")] = "",
) -> None:
    """Time every job beside its fastest peer, and print the ratios."""
    if "PPL_NBE_DATA" not in os.environ:
        raise SystemExit(
            "Set PPL_NBE_DATA to the folder of benchmark data: see docs/performance.md"
        )
    warnings.simplefilter("ignore")
    tables, timed = {}, cache(measure)  # A side that enters several races is timed once.
    for module in modules or MODULES:
        start, races = time.perf_counter(), importlib.import_module(module).races()
        rows = [result(race, timed) for race in races if only in f"{race.job} {race.case}"]
        tables[module] = pd.DataFrame(rows)
        timed.cache_clear()
        print(f"{module} took {time.perf_counter() - start:.0f} s", flush=True)
        if out and rows:
            out.mkdir(parents=True, exist_ok=True)
            tables[module].to_csv(out / f"{module}.csv", index=False, float_format="%.4g")
    if out:  # The summary also covers the modules that were run earlier.
        saved = (out / f"{module}.csv" for module in MODULES)
        tables = {path.stem: pd.read_csv(path) for path in saved if path.exists()}
    jobs = summary(pd.concat(tables.values()))
    print(jobs.to_string(float_format="{:,.1f}".format, na_rep=""))
    if out:
        jobs.to_csv(out / "summary.csv", float_format="%.4g")


def result(race: Race, timed: Callable[[Side], Timing]) -> dict[str, object]:
    """Ours beside the fastest peer."""
    ours, peer = timed(race.ours), min(race.peers, key=lambda side: timed(side).seconds)
    theirs = timed(peer)
    ratio = theirs.seconds / ours.seconds
    scores = f"scores {ours.score:.4g} and {theirs.score:.4g} " if peer.score else ""
    print(
        f"{race.job} | {race.case}: {ours.seconds:.3g} s, {peer.name} {theirs.seconds:.3g} s, "
        f"{ratio:,.1f}× {scores}{race.note}",
        flush=True,
    )
    return {
        "job": race.job,
        "case": race.case,
        **ours._asdict(),
        "peer": peer.name,
        **{f"peer_{name}": figure for name, figure in theirs._asdict().items()},
        "ratio": ratio,
        "target": race.target,
        "note": race.note,
    }


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """A row a job. `as_good` counts the scored cases in which ours is not below the peer."""
    ours, theirs = (results.get(name, math.nan) for name in ("score", "peer_score"))
    results = results.assign(lead=ours - theirs)
    return results.groupby("job", sort=False).agg(
        peers=("peer", lambda names: ", ".join(names.str.split().str[0].unique())),
        cases=("ratio", "size"),
        geometric_mean=("ratio", gmean),
        lowest=("ratio", "min"),
        highest=("ratio", "max"),
        target=("target", "first"),
        as_good=("lead", lambda leads: (leads >= 0).sum() if leads.notna().any() else math.nan),
    )


if __name__ == "__main__":
    typer.run(main)
