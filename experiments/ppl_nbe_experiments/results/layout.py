"""The format of a results folder: `results.json`, and a CSV file for each table."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike

FORMAT, FORMAT_VERSION = "ppl-nbe results", 1
ABOUT = "results.json"
REPORT, REPORT_FILES = "report.html", "report"

_TEST = "pairs baseline_mean gap gap_stderr p_value outcome"
_SUMMARY = (
    "queries mean_log_prob error_vs_exact unconverged failed setup_seconds seconds_per_query "
    "error_vs_truth vs_exact unchecked ruled_out out_of_time model dataset"
)
COLUMNS = {
    name: columns.split()
    for name, columns in {
        "datasets": "dataset kind variables folds train_rows hold_out_rows test_rows entry",
        "models": "dataset model test_log_likelihood learn_seconds stderr test_rows "
        "components arcs",
        "model_pairs": f"dataset baseline model {_TEST}",
        "summary": f"engine scenario size {_SUMMARY}",
        "totals": f"engine scenario {_SUMMARY}",
        "pairs": f"dataset baseline engine scenario size {_TEST} time_ratio "
        "error_gap error_outcome",
        "curves": "dataset scenario engine effort queries failed mean_log_prob error_vs_exact "
        "error_vs_truth seconds_per_query",
        "failures": "dataset method status queries reason",
        "queries": "engine scenario size query row asked status log_prob error_vs_exact "
        "error_vs_truth converged seconds reason dataset seed",
    }.items()
}
TEXT = {
    *("dataset", "kind", "entry", "model", "baseline", "engine", "effort", "method", "scenario"),
    *("status", "reason", "outcome", "error_outcome", "asked"),
}


def prepare_folder(folder: PathLike, inputs: Iterable[Path] = ()) -> None:
    """Make a folder for results, and check that saving there will work and will lose nothing."""
    folder = Path(folder)
    written = [folder / name for name in (ABOUT, REPORT, *(f"{name}.csv" for name in COLUMNS))]
    for path in inputs:
        beside_figures = path.resolve().parent == (folder / REPORT_FILES).resolve()
        if beside_figures or path.resolve() in map(Path.resolve, written):
            raise InputError(f"results in {folder} would overwrite the input {path}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        ours = (folder / ABOUT).is_file() and FORMAT.encode() in (folder / ABOUT).read_bytes()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    if not ours and (others := [path for path in written if path.exists()]):
        raise foreign_file(others[0])


def foreign_file(path: Path) -> InputError:
    """The refusal to replace a file that we did not write."""
    return InputError(
        f"{path.parent} holds {path.name}, which is not from an earlier run; "
        "move it, or choose another folder"
    )
