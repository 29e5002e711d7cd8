"""The tables of a report: numbers for a CSV file, and text for a page or a terminal."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from ppl_nbe_experiments.datasets.catalogue import find_entry
from ppl_nbe_experiments.report import glossary, tallies
from ppl_nbe_experiments.report.published import beside_published
from ppl_nbe_experiments.report.wording import (
    NO_ERROR,
    count,
    duration,
    figure,
    fixed,
    interval,
    times,
)
from ppl_nbe_experiments.results.layout import ALL_SIZES, POSED
from ppl_nbe_experiments.results.tables import Tables

MARKS = "* marks a gap that a paired t-test finds significant at 0.05."

CLOSE = 0.01

_FOOTNOTES = {
    "[": "Brackets hold a 95% interval over queries and seeds.",
    "*": MARKS,
    "†": "† marks a mean over only some of the queries.",
    "‡": "‡ marks an error from a reference that is not known to be exact.",
}


class ReportTable(NamedTuple):
    """`numbers` goes to a CSV file; `text` is what a reader sees."""

    name: str
    title: str
    caption: str
    numbers: pd.DataFrame
    text: pd.DataFrame
    leading: bool = False


def tables(results: Tables) -> Iterator[ReportTable]:
    """Every table that these results have rows for."""
    made: list[ReportTable]
    if len(results.datasets) == 1:
        made = [models(results), engines(results), engines_by_size(results)]
        made += [table_2(results), table_3(results)] if results.datasets["entry"].any() else []
    else:
        made = [errors(results), *errors_by_dataset(results)]
        made += [make(results) for make in (table_2, model_wins, table_3, speed)]
    made += [make(results) for make in (convergence, worst_errors, failures, datasets)]
    return (table for table in made if len(table.numbers))


def models(results: Tables) -> ReportTable:
    pairs = tallies.leading(results.model_pairs)
    rows = results.models.merge(pairs, how="left")
    text = _text(
        rows,
        {
            "model": lambda row: row.model,
            "test log likelihood": lambda row: (
                f"{row.test_log_likelihood:.3f} ± {fixed(row.stderr) or '?'}"
            ),
            f"vs {next(iter(pairs['baseline']), 'nbe')}": lambda row: _gap(row, row.model),
            "learning time": lambda row: duration(row.learn_seconds),
            "size": lambda row: (
                count(row.components, "component") if row.components > 0 else count(row.arcs, "arc")
            ),
        },
    )
    caption = f"Nats a test row, with a standard error; higher is better. Time is a fold's. {MARKS}"
    return ReportTable("models", "Models", caption, rows, text, leading=True)


def engines(results: Tables, narrow: bool = False) -> ReportTable:
    """`narrow` leaves out the errors' intervals where log probability takes their room."""
    totals = results.totals.assign(size=ALL_SIZES)
    if narrow and not tallies.by_error(results, totals).all():
        totals = totals.assign(error_low=math.nan)
    table = _engines(results, totals, "engines", "Engines")
    return table._replace(leading=True)


def engines_by_size(results: Tables) -> ReportTable:
    sized = results.summary if results.summary["size"].nunique() > 1 else results.summary[:0]
    return _engines(results, sized, "engines-by-size", "Engines, by the variables picked (n)")


def _engines(results: Tables, summary: pd.DataFrame, name: str, title: str) -> ReportTable:
    pairs = tallies.judged(results, tallies.leading(results.pairs))
    baseline, part = next(iter(pairs["baseline"]), "baseline"), ["task", "scenario", "size"]
    rows = _grouped(tallies.attempted(summary).merge(pairs, how="left"), *part)
    rows["due"] = tallies.due(rows).groupby([rows[key] for key in part]).transform("max")
    by_error = tallies.by_error(results, rows)
    # On a table's several models every gap is in log probability, to match the column before it.
    plain = rows[pairs.columns.intersection([*part, "dataset", "engine", "baseline"])]
    plain = plain.merge(results.pairs, how="left").set_axis(rows.index)
    for column in ("gap", "outcome"):
        rows[column] = rows[column].where(by_error, plain[column])
    rows["by_error"] = by_error

    def versus(row: Any) -> str:
        return _gap(row, row.engine, -1 if row.by_error else 1)

    columns: dict[str, Callable[[Any], str]] = {
        "queries": lambda row: _part(results, row) + (f", n={row.size}" if row.size else ""),
        "engine": lambda row: row.engine,
        "answered": lambda row: _answered(row.queries, row.due),
        "log P": lambda row: _marked(fixed(row.mean_log_prob), row.queries < row.due),
        f"vs {baseline}": versus,
        "error": lambda row: _error(row, row.with_error < row.due, row.estimated > 0),
        "unconv.": lambda row: (
            "unchecked" if 0 < row.queries == row.unchecked else f"{row.unconverged or ''}"
        ),
        "time": lambda row: duration(row.seconds_per_query),
        f"over {baseline}": lambda row: times(row.time_ratio),
    }
    caption = f"error: {_error_meaning(results)} time: for one query."
    if by_error.all():
        del columns["log P"]
        columns = {
            key: columns[key] for key in ("queries", "engine", "answered", "error")
        } | columns
    else:
        caption = f"log P: mean nats given to the test rows' values; higher is better. {caption}"
    measure = "error" if by_error.all() else "log P, or else error" if by_error.any() else "log P"
    caption += (
        f" “vs {baseline}” is the gap in {measure} and “over {baseline}” the ratio of times, on the"
        " queries that both answered."
    )
    return _with_footnotes(ReportTable(name, title, caption, rows, _text(rows, columns)))


def errors(results: Tables) -> ReportTable:
    """Each engine's mean error over the datasets that judge by error."""
    totals = tallies.attempted(results.totals[tallies.by_error(results, results.totals)])
    keys = ["task", "scenario", "engine"]
    rows = _grouped(tallies.mean_errors(totals, keys), "task", "scenario")
    rows["due"] = tallies.due(rows).groupby([rows["task"], rows["scenario"]]).transform("max")
    columns: dict[str, Callable[[Any], str]] = {
        "queries": lambda row: _part(results, row),
        "engine": lambda row: row.engine,
        "answered": lambda row: _answered(row.queries, row.due),
        "error": lambda row: _error(row, row.with_error < row.due, row.estimated > 0),
        "time": lambda row: duration(row.seconds_per_query),
    }
    caption = f"Means over the datasets. error: {_error_meaning(results)} time: for one query."
    if (rows["scenario"] == POSED).any():
        close = results.queries[results.queries["error"] < CLOSE].groupby(keys).size()
        rows = rows.join(close.rename("close"), keys).fillna({"close": 0})
        columns[f"under {CLOSE}"] = lambda row: f"{row.close:,.0f}"
        columns["score"] = lambda row: fixed(row.score, ".1f")
        caption += (
            f" under {CLOSE}: the answers with so small an error. score: 100 for the reference's"
            " marginals; 0 for uniform ones, or no answer."
        )
    table = ReportTable(
        "errors", "Error and time", caption, rows, _text(rows, columns), leading=True
    )
    return _with_footnotes(table)


def errors_by_dataset(results: Tables) -> Iterator[ReportTable]:
    """For each task, a row a dataset and a column an engine."""
    totals = tallies.attempted(results.totals[tallies.by_error(results, results.totals)])
    for task, part in totals.groupby("task", sort=False):
        rows = tallies.mean_errors(part, ["dataset", "engine"])
        cells = [
            _error(row, row.with_error < due, row.estimated > 0) or "–"
            for row, due in zip(rows.itertuples(), tallies.due(rows), strict=True)
        ]
        wide = rows.assign(cell=cells).pivot(index="dataset", columns="engine", values="cell")
        wide = wide.reindex(index=rows["dataset"].unique(), columns=rows["engine"].unique())
        text = wide.astype(object).where(wide.notna(), "").rename_axis(columns=None)
        caption = f"Mean {glossary.error_unit(results, task)}. A dash is no answer."
        title = f"Error on {task.upper()}, by dataset"
        text = text.reset_index(allow_duplicates=True)
        yield _with_footnotes(ReportTable(f"errors-{task}", title, caption, rows, text))


def table_2(results: Tables) -> ReportTable:
    rows = beside_published(results)
    rows = rows[rows.index.isin(results.models["dataset"])].copy()
    text = rows.map(lambda cell: fixed(cell, ".2f") if isinstance(cell, float) else _word(cell))
    rivals = results.model_pairs.query("model == 'tree-network' != baseline").set_index("dataset")
    for baseline, pairs in rivals.groupby("baseline", sort=False):
        rows[f"p, {baseline} against tree-network"] = pairs["p_value"]
        marks = pairs["outcome"].map({"worse": " ▲", "better": " ▽", "tie": ""})
        text[baseline] += marks.reindex(text.index, fill_value="")
    caption = (
        "Mean test log likelihood, in nats a row; higher is better. ▲ and ▽: significantly above "
        "and below tree-network, by a paired t-test at 0.05."
    )
    if "comparable" in rows:
        caption += (
            " A dataset is comparable if our product of marginals is within 2% of the paper's, "
            "and matches the paper if its identity is also “same”."
        )
    title = "Table 2: the models' likelihoods" if results.datasets["entry"].any() else "Models"
    return ReportTable(
        "table-2", title, caption, rows.reset_index(), text.reset_index(), leading=True
    )


def model_wins(results: Tables) -> ReportTable:
    rows = tallies.model_wins(results).drop(columns="median_queries")
    caption = "Datasets on which the baseline has the higher test log likelihood."
    if {"nbe-paper", "tree-network"} <= {*results.models["model"]}:
        caption += " The paper, against WinMine: 23 of 50; significantly, 15 wins and 22 losses."
    return ReportTable(
        "model-wins", "Models, head to head", caption, rows, _plain(rows), leading=True
    )


def table_3(results: Tables) -> ReportTable:
    rows = tallies.engine_wins(results)
    columns = {
        "wins": "wins",
        "wins_with_failures": "with failures as wins",
        "paper_wins_of_50": "paper, of 50",
        "significant_wins": "significant wins",
        "significant_losses": "significant losses",
    }
    sized = _grouped(rows[rows["size"] != ALL_SIZES], "baseline", "task", "scenario")
    groups = sized.groupby(["baseline", "task", "scenario", "engine"], sort=False)
    text = groups.agg(
        **{title: (column, _one_per_size) for column, title in columns.items()},
        **{"datasets": ("datasets", _span), "median queries": ("median_queries", _span)},
    ).reset_index()
    caption = (
        "Datasets on which the baseline was the more accurate, on the queries that both answered: "
        "by log probability on a table, and by error on one model. A cell has a figure for each n. "
        "A failure is a dataset on which the engine answered nothing; the paper counted those as "
        "wins."
    )
    if not results.datasets["entry"].any():
        title, text = "Engines, head to head", text.drop(columns=columns["paper_wins_of_50"])
        return ReportTable("table-3", title, caption, rows, _tidy(text))
    title = "Table 3: accuracy of inference"
    return ReportTable("table-3", title, caption, rows, _tidy(text), leading=True)


def speed(results: Tables) -> ReportTable:
    rows = _grouped(tallies.speed(results), "baseline", "task", "scenario")
    text = _plain(rows.assign(**{c: rows[c].map(times) for c in ("least", "median", "most")}))
    caption = "Each engine's query time over the baseline's, on the queries that both answered."
    return ReportTable("speed", "Speed of inference", caption, rows, text)


def convergence(results: Tables) -> ReportTable:
    rows = tallies.reliability(results)
    text = _plain(rows.assign(error_vs_exact=rows["error_vs_exact"].map(lambda e: fixed(e, ".4f"))))
    caption = (
        "Queries answered; of those, the ones that failed their convergence checks, that could "
        "not be checked, and that ruled the true values out; then those that got no answer."
    )
    return ReportTable("convergence", "Convergence", caption, rows, text)


def worst_errors(results: Tables) -> ReportTable:
    columns = ["dataset", "engine", "task", "scenario", "asked", "converged", "error_vs_exact"]
    erring = results.queries.loc[results.queries["error_vs_exact"] > NO_ERROR, columns]
    rows = erring.sort_values("error_vs_exact", ascending=False).drop_duplicates(["engine", "task"])
    rows = _grouped(rows, "task")
    text = _plain(rows.assign(error_vs_exact=rows["error_vs_exact"].map(figure)))
    text = text.loc[:, (text != "").any()]
    caption = (
        "Each engine's furthest answer from the reference on its own model; for marginals, in total"
        " variation."
    )
    return ReportTable("worst-errors", "Largest errors", caption, rows, text)


def failures(results: Tables) -> ReportTable:
    rows = results.failures.astype({"queries": "Int64"})
    return ReportTable("failures", "Failures", "What gave no answer, and why.", rows, _plain(rows))


def datasets(results: Tables) -> ReportTable:
    rows = results.datasets.drop(columns="entry")
    if results.datasets["entry"].any():
        rows["credit"] = [key and find_entry(key).credit for key in results.datasets["entry"]]
    caption = "Training and hold-out rows are one fold's; test rows are all the folds'."
    return ReportTable("datasets", "Data", caption, rows, _plain(rows))


def _error_meaning(results: Tables) -> str:
    tasks = results.totals["task"].unique()
    units = [glossary.error_unit(results, task) for task in tasks]
    if len(tasks) > 1:
        units = [f"{unit} for {task.upper()}" for task, unit in zip(tasks, units, strict=True)]
    on_tables = (results.datasets["kind"] == "table").all()
    reference = "each engine's own model" if on_tables else "the true model"
    return f"{', '.join(units)}, against the reference on {reference}; lower is better."


def _part(results: Tables, row: Any) -> str:
    tasks, scenarios = ({*results.totals[key]} for key in ("task", "scenario"))
    words = [row.task.upper()] * (tasks != {"mar"} or scenarios == {POSED})
    return ", ".join(words + [row.scenario] * (scenarios != {POSED}))


def _answered(queries: int, due: int) -> str:
    return f"{queries:,}" + (f" of {due:,}" if queries < due else "")


def _error(row: Any, partial: bool, estimated: bool) -> str:
    text = interval(row.error, row.error_low, row.error_high)
    return _marked(text + "‡" * bool(text and estimated), partial)


def _marked(text: str, partial: bool) -> str:
    return text and text + ("†" if partial else " ")


def _with_footnotes(table: ReportTable) -> ReportTable:
    cells = "".join(table.text.iloc[:, 1:].to_numpy().flat)
    notes = [note for mark, note in _FOOTNOTES.items() if mark in cells]
    return table._replace(caption=" ".join([table.caption, *notes]))


def _gap(row: Any, name: str, sign: int = 1) -> str:
    if name == row.baseline or math.isnan(row.gap):
        return ""
    gap = sign * row.gap + 0.0
    size = f"{gap:+.3f}" if sign > 0 else "0" if gap == 0 else "+-"[gap < 0] + figure(abs(gap), 2)
    return size + (" " if row.outcome == "tie" else "*")


def _one_per_size(values: pd.Series) -> str:
    return " ".join(_word(value).rjust(2) for value in values.tolist()).rstrip()


def _span(values: pd.Series) -> str:
    return "–".join(dict.fromkeys([_word(values.min()), _word(values.max())]))


def _grouped(rows: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The rows with equal keys together, each key's values in their order of first appearance."""
    return rows.sort_values(list(keys), key=lambda key: pd.factorize(key)[0], kind="stable")


def _text(rows: pd.DataFrame, columns: dict[str, Callable[[Any], str]]) -> pd.DataFrame:
    cells = [[show(row) for show in columns.values()] for row in rows.itertuples()]
    return pd.DataFrame(cells, columns=list(columns))


def _plain(rows: pd.DataFrame) -> pd.DataFrame:
    return _tidy(rows.astype(object).map(_word).rename(columns=lambda name: name.replace("_", " ")))


def _tidy(text: pd.DataFrame) -> pd.DataFrame:
    """Tasks in capitals, and no column for them if there is only the one."""
    if "task" not in text or (text["task"] == "mar").all():
        return text.drop(columns="task", errors="ignore")
    return text.assign(task=text["task"].str.upper())


def _word(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    if pd.api.types.is_bool(cell):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else f"{cell:,.0f}"
