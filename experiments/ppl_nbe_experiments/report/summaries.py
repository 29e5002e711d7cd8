"""The few small files that stand for a study, for keeping under version control."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.report import tables, tallies
from ppl_nbe_experiments.report.findings import findings
from ppl_nbe_experiments.results.layout import ABOUT
from ppl_nbe_experiments.results.tables import Tables
from ppl_nbe_experiments.results.writing import write_afresh


def write_summaries(results: Tables, folder: PathLike) -> None:
    """Write the findings, the settings, `models.csv`, and the report's tables to six digits."""
    if Path(folder, ABOUT).exists():
        raise InputError(f"{folder} holds full results; summaries need a folder of their own")
    frames = {table.name: table.numbers for table in tables.tables(results)}
    files: dict[str, Any] = {
        f"{name}.csv": _rounded(frame, 6)
        for name, frame in (frames | {"models": results.models}).items()
        if len(frame)
    }
    if len(pairs := tallies.pooled_pairs(results).query("baseline != engine")):
        pairs = pairs.drop(columns=["size", "baseline_mean", "gap_stderr", "error_gap_stderr"])
        files["pairs.csv"] = _rounded(pairs, 3)
    files["findings.txt"] = "".join(f"- {finding}\n" for finding in findings(results)).encode()
    files["about.json"] = json.dumps(results.about, indent=2).encode()
    write_afresh(Path(folder), files)


def _rounded(frame: pd.DataFrame, digits: int) -> pd.DataFrame:
    floats = frame.select_dtypes("float").map(lambda value: float(f"{value:.{digits}g}"))
    return frame.assign(**floats)
