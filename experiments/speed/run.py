"""Run the benchmarks: `python experiments/speed/run.py [MODULE...] [--out DIR]`.

Real datasets and networks are read from the folder that `PPL_NBE_DATA` names.
"""

import importlib
import os
import warnings
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from scipy.stats import gmean
from timing import Race, measure

MODULES = ["mixture_learning", "mixture_queries", "network_engines", "network_learning", "scaling"]


def main(
    modules: Annotated[list[str] | None, typer.Argument(help=f"Any of {MODULES}.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for each module's CSV.")] = None,
    only: Annotated[str, typer.Option(help="Run the races whose job or case has this text.")] = "",
) -> None:
    """Time every job beside its fastest peer, and print the ratios."""
    if "PPL_NBE_DATA" not in os.environ:
        raise SystemExit(
            "Set PPL_NBE_DATA to the folder of benchmark data: see docs/performance.md"
        )
    warnings.simplefilter("ignore")
    tables = []
    for module in modules or MODULES:
        races = importlib.import_module(module).races()
        tables.append(pd.DataFrame([result(r) for r in races if only in f"{r.job} {r.case}"]))
        if out:
            out.mkdir(parents=True, exist_ok=True)
            tables[-1].to_csv(out / f"{module}.csv", index=False, float_format="%.4g")
    jobs = pd.concat(tables).groupby("job", sort=False)
    summary = jobs.ratio.agg(cases="size", lowest="min", geometric_mean=gmean, highest="max")
    print(summary.join(jobs.target.first()).to_string(float_format="{:,.1f}".format))


def result(race: Race) -> dict[str, object]:
    ours = measure(race.ours)
    theirs, peer = min((measure(side), side.name) for side in race.peers)
    ratio = theirs.seconds / ours.seconds
    print(
        f"{race.job} | {race.case}: {ours.seconds:.3g} s, {peer} {theirs.seconds:.3g} s, "
        f"{ratio:,.1f}× {race.note}",
        flush=True,
    )
    return {
        "job": race.job,
        "case": race.case,
        "seconds": ours.seconds,
        "spread": ours.spread,
        "peer": peer,
        "peer_seconds": theirs.seconds,
        "peer_spread": theirs.spread,
        "ratio": ratio,
        "target": race.target,
        "note": race.note,
    }


if __name__ == "__main__":
    typer.run(main)
