"""The commands that apply a model to each row of a table: `score`, `predict` and `impute`."""

import math
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import ppl_nbe as nbe
from ppl_nbe.errors import DataWarning
from ppl_nbe_experiments.cli.models.files import (
    DataPath,
    MixturePath,
    ModelPath,
    TableOut,
    open_bayesian_model,
    table_destination,
)
from ppl_nbe_experiments.cli.models.printing import say, say_json
from ppl_nbe_experiments.cli.table_options import Reading, with_table_options

if TYPE_CHECKING:
    from ppl_nbe.tables.reading import TableFile
    from ppl_nbe.tables.writing import Destination


class Unknown(StrEnum):
    impossible = "impossible"
    missing = "missing"
    error = "error"


@with_table_options
def score(
    model: ModelPath,
    data: DataPath,
    reading: Reading,
    out: Annotated[
        Path | None, Option(help="Also write the table, with each row's log likelihood.")
    ] = None,
    unknown: Annotated[
        Unknown, Option(help="What a value that was not seen in training counts as.")
    ] = Unknown.impossible,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON: mean_log_likelihood, rows and impossible.")
    ] = False,
) -> None:
    """Print the mean log likelihood of a table's rows."""
    destination = out and table_destination(out, model, data)
    opened = open_bayesian_model(model)
    table = _open(data, opened.schema, reading)
    scores = opened.score_samples(table.frame, unknown=unknown.value)
    if destination:
        _write_with(table, {"log_likelihood": scores}, destination)
    mean, impossible = float(scores.mean()), int((scores == -math.inf).sum())
    if as_json:
        return say_json(
            {"mean_log_likelihood": mean, "rows": len(scores), "impossible": impossible}
        )
    say(f"mean log likelihood {mean:.6f} over {len(scores):,} rows")
    if impossible:
        say(f"{impossible:,} row(s) have probability zero; --unknown missing sums out new values")


@with_table_options
def predict(
    model: MixturePath,
    data: DataPath,
    reading: Reading,
    column: Annotated[
        str | None,
        Option(
            "--column",
            "--target",
            help="The column to predict. By default, the one that the table lacks; "
            "if it lacks none, each row's component.",
        ),
    ] = None,
    out: TableOut = None,
) -> None:
    """Give a table back with a prediction for each row, from the row's other cells.

    The new columns are predicted_X, and predicted_X_probability or predicted_X_std.
    The table is written as impute writes it.
    """
    from ppl_nbe.tables.frames import match_columns

    destination = table_destination(out, model, data)
    mixture = nbe.load(model)
    table = _every_row(data, mixture.schema, reading)
    present = match_columns(mixture.schema, table.frame)
    absent = [name for p, name in enumerate(mixture.schema.names) if p not in present]
    if column is None and len(absent) != 1:
        return _write_with(table, {"component": mixture.predict(table.frame)}, destination)

    variable = mixture.schema[absent[0] if column is None else column]
    answers, name = mixture.predict_proba(table.frame, variable.name), f"predicted_{variable.name}"
    if isinstance(variable, nbe.Continuous):
        means = (
            mixture.predict(table.frame, variable.name) if variable.calendar else answers["mean"]
        )
        added = {name: means, f"{name}_std": answers["std"]}
    else:
        guesses = answers.drop(columns=[nbe.MISSING] * (len(variable.states) > 1), errors="ignore")
        guesses = guesses.div(guesses.sum(axis=1), axis=0)
        added = {name: guesses.idxmax(axis=1), f"{name}_probability": guesses.max(axis=1)}
    _write_with(table, added, destination)


@with_table_options
def impute(
    model: MixturePath,
    data: DataPath,
    reading: Reading,
    out: TableOut = None,
    draw: Annotated[
        bool, Option("--draw", help="Draw each row's gaps together, for multiple imputation.")
    ] = False,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same draws.")] = None,
) -> None:
    """Fill each missing cell in from the rest of its row, and say how many in each column.

    Text keeps its separator and decimal mark, and is written as UTF-8. Text that a spreadsheet
    would run as a formula gets an apostrophe. Titles and totals that were skipped are not written.
    """
    from ppl_nbe.tables.rewriting import changed_cells, write_back

    destination = table_destination(out, model, data)
    mixture = nbe.load(model)
    table = _every_row(data, mixture.schema, reading)
    filled = mixture.impute(table.frame, draw=draw, seed=seed)
    write_back(table, filled, destination)
    counts = {name: changed_cells(cells, filled[name]).sum() for name, cells in table.frame.items()}
    lines = [f"filled {count:,} cell(s) in {name!r}" for name, count in counts.items() if count]
    # Standard output may be carrying the table.
    print(*lines or ["no cell was empty"], sep="\n", file=sys.stdout if out else sys.stderr)


def _open(data: Path, schema: "nbe.Schema", reading: Reading) -> "TableFile":
    """A table for a saved model. If the model's columns have names, the file must have them."""
    from ppl_nbe.tables.formats.options import ReadOptions
    from ppl_nbe.tables.reading import open_table

    named = all(isinstance(name, str) for name in schema.names)
    settings: Reading = {"header": True if named else None} | reading
    return open_table(data, ReadOptions(**settings), schema.slots)


def _every_row(data: Path, schema: "nbe.Schema", reading: Reading) -> "TableFile":
    table = _open(data, schema, reading | {"keep_empty_rows": True})
    if empty := table.frame.isna().all(axis=1).sum():
        note = f"{empty:,} row(s) have no values, so their results rest on the model alone"
        warnings.warn(note, DataWarning, stacklevel=2)
    return table


def _write_with(table: "TableFile", added: dict[str, Any], destination: "Destination") -> None:
    """Write the table with more columns, under names that it does not use yet."""
    import pandas as pd

    from ppl_nbe.tables.labels import distinct_names
    from ppl_nbe.tables.rewriting import write_back

    result = pd.concat([table.frame, pd.DataFrame(added)], axis=1)
    write_back(table, result.set_axis(distinct_names(result.columns), axis=1), destination)
