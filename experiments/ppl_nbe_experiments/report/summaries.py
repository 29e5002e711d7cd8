"""The few small files that stand for a study, for keeping under version control."""

import json
from pathlib import Path

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.writing import write_table
from ppl_nbe_experiments.report import tables, tallies
from ppl_nbe_experiments.report.page import write_bytes
from ppl_nbe_experiments.results.layout import ABOUT
from ppl_nbe_experiments.results.results import Results


def write_summaries(results: Results, folder: PathLike) -> None:
    """Write the findings, the settings, `models.csv`, and the report's tables to six digits."""
    if Path(folder, ABOUT).exists():
        raise InputError(f"{folder} holds full results; summaries need a folder of their own")
    frames = {table.name: table.numbers for table in tables.tables(results)}
    frames["models"] = results.models
    if len(pairs := tallies.pooled_pairs(results).query("baseline != engine")):
        frames["pairs"] = pairs.drop(columns=["size", "baseline_mean", "gap_stderr"])
    for name, frame in frames.items():
        write_table(_rounded(frame, 3 if name == "pairs" else 6), Path(folder, f"{name}.csv"))
    findings = "".join(f"- {finding}\n" for finding in results.findings)
    write_bytes(Path(folder, "findings.txt"), findings.encode())
    write_bytes(Path(folder, "about.json"), (json.dumps(results.about, indent=2) + "\n").encode())


def _rounded(frame: pd.DataFrame, digits: int) -> pd.DataFrame:
    floats = frame.select_dtypes("float").map(lambda value: float(f"{value:.{digits}g}"))
    return frame.assign(**floats)
