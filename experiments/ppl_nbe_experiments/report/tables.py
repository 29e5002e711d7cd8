"""The tables of a report: numbers for a CSV file, and text for a page or a terminal."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from ppl_nbe_experiments.datasets.catalogue import find_entry
from ppl_nbe_experiments.report import tallies
from ppl_nbe_experiments.report.findings import leading_baseline
from ppl_nbe_experiments.report.published import beside_published
from ppl_nbe_experiments.report.wording import count, duration, figure, fixed, times
from ppl_nbe_experiments.results.results import Results
from ppl_nbe_experiments.results.statistics import ALL_SIZES

MARKS = "* marks a gap that a paired t-test finds significant at 0.05."


class Table(NamedTuple):
    """`numbers` goes to a CSV file; `text` is what a reader sees."""

    name: str
    title: str
    caption: str
    numbers: pd.DataFrame
    text: pd.DataFrame


def tables(results: Results) -> Iterator[Table]:
    """Every table that these results have rows for."""
    if len(results.datasets) == 1:
        makers = [models, engines, engines_by_size]
        makers += [table_2, table_3] if results.datasets["entry"].any() else []
    else:
        makers = [table_2, model_wins, table_3, speed]
    for make in [*makers, convergence, worst_errors, failures, datasets]:
        if len((table := make(results)).numbers):
            yield table


def models(results: Results) -> Table:
    pairs = leading_baseline(results.model_pairs)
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
                count(row.arcs, "arc") if row.arcs >= 0 else count(row.components, "component")
            ),
        },
    )
    caption = f"Nats a test row, with a standard error; higher is better. Time is a fold's. {MARKS}"
    return Table("models", "Models", caption, rows, text)


def engines(results: Results) -> Table:
    return _engines(results, results.totals.assign(size=ALL_SIZES), "engines", "Engines")


def engines_by_size(results: Results) -> Table:
    sized = results.summary if results.summary["size"].nunique() > 1 else results.summary[:0]
    return _engines(results, sized, "engines-by-size", "Engines, by the variables picked (n)")


def _engines(results: Results, summary: pd.DataFrame, name: str, title: str) -> Table:
    rows = _grouped(summary.merge(leading_baseline(results.pairs), how="left"), "scenario", "size")
    due = rows["queries"] + rows["failed"] + rows["out_of_time"]
    rows["due"] = due.groupby([rows["scenario"], rows["size"]]).transform("max")
    known = rows["error_vs_truth"].notna().any()
    # A mixture is held against itself even where the true answer is out of reach.
    on_truth = rows["vs_exact"].where(rows["model"] == "true-network")
    reach = on_truth.groupby([rows["scenario"], rows["size"]]).transform("max")
    rows["with_error"] = rows["vs_exact"].clip(upper=reach)
    columns: dict[str, Callable[[Any], str]] = {
        "scenario": lambda row: row.scenario + (f", n={row.size}" if row.size else ""),
        "engine": lambda row: row.engine,
        "answered": lambda row: (
            f"{row.queries:,}" + (f" of {row.due:,}" if row.queries < row.due else "")
        ),
        "log P": lambda row: _partial(row.mean_log_prob, ".3f", row.due - row.queries),
        "vs nbe": lambda row: _gap(row, row.engine),
        "error": lambda row: _partial(
            row.error_vs_truth if known else row.error_vs_exact,
            ".4f",
            row.due - row.with_error,
        ),
        "unconverged": lambda row: (
            "unchecked" if 0 < row.queries == row.unchecked else f"{row.unconverged or ''}"
        ),
        "time/query": lambda row: duration(row.seconds_per_query),
        "over nbe": lambda row: times(row.time_ratio),
    }
    caption = (
        "log P: mean nats given to the test rows' values; higher is better. error: total variation "
        f"from exact inference on {'the true network' if known else 'the same model'}. "
        f"“vs nbe” and “over nbe” use only the queries that both answered. {MARKS}"
    )
    text = _text(rows, columns)
    if any("†" in cell for cell in text.to_numpy().flat):
        caption += " † marks a mean over only some of the queries."
    return Table(name, title, caption, rows, text)


def table_2(results: Results) -> Table:
    rows = beside_published(results)
    text = rows.map(lambda cell: fixed(cell, ".2f") if isinstance(cell, float) else _word(cell))
    rivals = results.model_pairs.query("model == 'tree-network'").set_index("dataset")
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
    title = "Table 2: the models' likelihoods"
    return Table("table-2", title, caption, rows.reset_index(), text.reset_index())


def model_wins(results: Results) -> Table:
    rows = tallies.model_wins(results).drop(columns="median_queries")
    caption = "Datasets on which the baseline has the higher test log likelihood."
    if {"nbe-paper", "tree-network"} <= {*results.models["model"]}:
        caption += " The paper, against WinMine: 23 of 50; significantly, 15 wins and 22 losses."
    return Table("model-wins", "Models, head to head", caption, rows, _plain(rows))


def table_3(results: Results) -> Table:
    rows = tallies.engine_wins(results)
    columns = {
        "wins": "wins",
        "wins_with_failures": "with failures as wins",
        "paper_wins_of_50": "paper, of 50",
        "significant_wins": "significant wins",
        "significant_losses": "significant losses",
    }
    sized = _grouped(rows[rows["size"] != ALL_SIZES], "baseline", "scenario")
    groups = sized.groupby(["baseline", "scenario", "engine"], sort=False)
    text = groups.agg(
        **{title: (column, _one_per_size) for column, title in columns.items()},
        **{"datasets": ("datasets", _span), "median queries": ("median_queries", _span)},
    ).reset_index()
    caption = (
        "Datasets on which the baseline gave the true values the higher mean log probability, on "
        "the queries that both answered. A cell has a figure for each n. A failure "
        "is a dataset on which the engine answered nothing; the paper counted those as wins."
    )
    if results.pairs["error_outcome"].any():
        caption += " On a known network, the winner has the lower error against the truth."
    return Table("table-3", "Table 3: accuracy of inference", caption, rows, text)


def speed(results: Results) -> Table:
    rows = _grouped(tallies.speed(results), "baseline", "scenario")
    text = _plain(rows.assign(**{c: rows[c].map(times) for c in ("least", "median", "most")}))
    caption = "Each engine's query time over the baseline's, on the queries that both answered."
    return Table("speed", "Speed of inference", caption, rows, text)


def convergence(results: Results) -> Table:
    rows = tallies.reliability(results)
    text = _plain(rows.assign(error_vs_exact=rows["error_vs_exact"].map(lambda e: fixed(e, ".4f"))))
    caption = (
        "Queries answered; of those, the ones that failed their convergence checks, that could "
        "not be checked, and that ruled the true values out; then those that got no answer."
    )
    return Table("convergence", "Convergence", caption, rows, text)


def worst_errors(results: Results) -> Table:
    columns = ["dataset", "engine", "scenario", "asked", "converged", "error_vs_exact"]
    erring = results.queries.loc[results.queries["error_vs_exact"] > 1e-6, columns]
    rows = erring.sort_values("error_vs_exact", ascending=False).drop_duplicates("engine")
    text = _plain(rows.assign(error_vs_exact=rows["error_vs_exact"].map(figure)))
    caption = "Each engine's furthest answer from exact inference on its own model."
    return Table("worst-errors", "Largest errors", caption, rows, text)


def failures(results: Results) -> Table:
    rows = results.failures.astype({"queries": "Int64"})
    return Table("failures", "Failures", "What gave no answer, and why.", rows, _plain(rows))


def datasets(results: Results) -> Table:
    rows = results.datasets.drop(columns="entry")
    if results.datasets["entry"].any():
        rows["credit"] = [key and find_entry(key).credit for key in results.datasets["entry"]]
    caption = "Training and hold-out rows are one fold's; test rows are all the folds'."
    return Table("datasets", "Data", caption, rows, _plain(rows))


def _partial(value: float, form: str, left_out: int) -> str:
    return fixed(value, form) + ("†" if left_out and not math.isnan(value) else " ")


def _gap(row: Any, name: str) -> str:
    if name == row.baseline or math.isnan(row.gap):
        return ""
    return f"{row.gap:+.3f}" + (" " if row.outcome == "tie" else "*")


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
    return rows.astype(object).map(_word).rename(columns=lambda name: name.replace("_", " "))


def _word(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    if pd.api.types.is_bool(cell):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else f"{cell:,.0f}"
