"""The format of a results folder: `results.json`, and a CSV file for each table."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike

FORMAT, FORMAT_VERSION = "ppl-nbe results", 2
ABOUT = "results.json"
REPORT, REPORT_FILES = "report.html", "report"

TASKS = ("mar", "pr", "map", "mmap")
POSED, CUSTOM = STATED = ("posed", "custom")
"""The scenarios whose queries are spelled out: by a model's files, and by the user."""

ANSWERED, DECLINED, FAILED, OUT_OF_TIME = "answered", "declined", "failed", "out of time"
FILE, EXACT, ESTIMATED, BEST_FOUND = "file", "exact", "estimated", "best found"
"""The kinds of reference."""

TRUE_NETWORK = "true-network"

QUERY = ["task", "scenario", "size", "query"]
"""With the dataset and the seed, these name a query."""

ALL_SIZES = 0
"""The `size` of a row that pools a scenario's queries."""

_TEST = "pairs baseline_mean gap gap_stderr p_value outcome"
_SUMMARY = (
    "queries mean_log_prob error_vs_exact unconverged failed setup_seconds seconds_per_query "
    "error_vs_truth vs_exact unchecked ruled_out out_of_time model dataset"
)
_ERROR = "task error error_low error_high error_stderr error_freedom"
_NEW_SUMMARY = f"{_ERROR} score with_error estimated reference_uncertainty"

# For each table, the columns of version 1 and those that version 2 adds.
_COLUMNS = {
    "datasets": ("dataset kind variables folds train_rows hold_out_rows test_rows entry", ""),
    "models": (
        "dataset model test_log_likelihood learn_seconds stderr test_rows components arcs",
        "",
    ),
    "model_pairs": (f"dataset baseline model {_TEST}", ""),
    "summary": (f"engine scenario size {_SUMMARY}", _NEW_SUMMARY),
    "totals": (f"engine scenario {_SUMMARY}", _NEW_SUMMARY),
    "pairs": (
        f"dataset baseline engine scenario size {_TEST} time_ratio error_gap error_outcome",
        "task error_gap_stderr error_p_value",
    ),
    "curves": (
        "dataset scenario engine effort queries failed mean_log_prob error_vs_exact "
        "error_vs_truth seconds_per_query",
        f"{_ERROR} out_of_time",
    ),
    "failures": ("dataset method status queries reason", ""),
    "queries": (
        "engine scenario size query row asked status log_prob error_vs_exact error_vs_truth "
        "converged seconds reason dataset seed",
        "task error score log10_value reference reference_uncertainty given",
    ),
}
COLUMNS = {name: f"{first} {added}".split() for name, (first, added) in _COLUMNS.items()}
VERSION_1_COLUMNS = {name: first.split() for name, (first, _) in _COLUMNS.items()}

EVIDENCE, EVIDENCE_KEYS = "evidence", ["dataset", "seed", *QUERY]
"""On disk the column `given` of `queries` is a table of its own, since every engine shares it."""

TEXT = {
    *("dataset", "kind", "entry", "model", "baseline", "engine", "effort", "method", "scenario"),
    *("status", "reason", "outcome", "error_outcome", "asked", "task", "reference", "given"),
}


def prepare_folder(folder: PathLike, inputs: Iterable[Path] = ()) -> None:
    """Make a folder for results, and check that saving there will work and will lose nothing."""
    folder = Path(folder)
    tables = [f"{name}.csv" for name in (*COLUMNS, EVIDENCE)]
    written = [folder / name for name in (ABOUT, REPORT, *tables)]
    for path in inputs:
        beside_figures = path.resolve().parent == (folder / REPORT_FILES).resolve()
        if beside_figures or path.resolve() in map(Path.resolve, written):
            raise InputError(f"results in {folder} would overwrite the input {path}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        header = (folder / ABOUT).read_bytes() if (folder / ABOUT).is_file() else b""
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    if FORMAT.encode() in header:  # Version 1 wrote no table of evidence.
        written = [folder / f"{EVIDENCE}.csv"] if b'"version": 1,' in header else []
    if others := [path for path in written if path.exists()]:
        raise foreign_file(others[0])


def foreign_file(path: Path) -> InputError:
    """The refusal to replace a file that we did not write."""
    return InputError(
        f"{path.parent} holds {path.name}, which is not from an earlier run; "
        "move it, or choose another folder"
    )
