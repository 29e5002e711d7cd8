"""Counts, means and medians over datasets, which findings, tables and figures all draw on."""

import numpy as np
import pandas as pd

from ppl_nbe_experiments.report.published import TABLE_3
from ppl_nbe_experiments.results.layout import ALL_SIZES
from ppl_nbe_experiments.results.statistics import MIXTURES, with_interval
from ppl_nbe_experiments.results.tables import Tables

_KEYS = ["baseline", "engine", "task", "scenario"]
_COUNTS = ["queries", "failed", "out_of_time", "with_error", "estimated"]
_PART = ["dataset", "task", "scenario"]


def by_error(results: Tables, rows: pd.DataFrame) -> np.ndarray:
    """For rows that name a dataset, task and scenario: whether engines are judged there by `error`.

    They are wherever it is known, except for marginals on a table's several models. There only the
    test rows can say which answer is better, so the measure is log probability.
    """
    totals = results.totals.merge(results.datasets[["dataset", "kind"]])
    parts = totals.groupby(_PART).agg(
        kind=("kind", "first"),
        models=("model", "nunique"),
        errors=("error", "count"),
        scored=("mean_log_prob", "count"),
    )
    on_rows = (parts["kind"] == "table") & (parts["models"] > 1) | (parts["errors"] == 0)
    chosen = parts.index[~on_rows | (parts["scored"] == 0)]
    return pd.MultiIndex.from_frame(rows[_PART]).isin(chosen)


def leading(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows against the first baseline."""
    return pairs[pairs["baseline"].isin(pairs["baseline"][:1])]


def pooled_pairs(results: Tables) -> pd.DataFrame:
    """A row for each dataset, baseline, engine, task and scenario."""
    return results.pairs[results.pairs["size"] == ALL_SIZES]


def judged(results: Tables, pairs: pd.DataFrame) -> pd.DataFrame:
    """With `gap`, `p_value` and `outcome` in the measure that judges each pair.

    Two engines on `one_model` differ by their inference alone, so their measure is `error` too.
    """
    models = results.totals.groupby(["dataset", "engine"])["model"].first()
    ours, theirs = (
        models.reindex(pd.MultiIndex.from_frame(pairs[["dataset", who]])).to_numpy()
        for who in ("engine", "baseline")
    )
    chosen = (by_error(results, pairs) | (ours == theirs)) & (pairs["error_outcome"] != "")
    return pairs.assign(
        one_model=ours == theirs,
        by_error=chosen,
        gap=pairs["gap"].mask(chosen, -pairs["error_gap"]),
        p_value=pairs["p_value"].mask(chosen, pairs["error_p_value"]),
        outcome=pairs["outcome"].mask(chosen, pairs["error_outcome"]),
    )


def mean_errors(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Rows of `totals` or `curves`, pooled with equal weights: error, interval, time and counts.

    `parts` counts the rows that have an error.
    Their variances add, with Satterthwaite's degrees of freedom. If some row has no standard error,
    it is taken over the rows instead.
    """
    variance = rows["error_stderr"] ** 2
    rows = rows.assign(
        variance=variance,
        doubt=variance**2 / rows["error_freedom"],
        score=rows.get("score", np.nan),
    )
    groups = rows.groupby(keys, sort=False)
    errors, count, total = groups["error"], groups["error"].count(), groups["variance"].sum()
    known = groups["variance"].count() == count
    stderr = (np.sqrt(total) / count).where(known, errors.sem())
    freedom = (total**2 / groups["doubt"].sum()).where(known, count - 1)
    return (
        with_interval(errors.mean(), stderr, freedom)
        .join(groups[["seconds_per_query", "score", "mean_log_prob"]].mean())
        .join(groups[rows.columns.intersection(_COUNTS)].sum())
        .assign(parts=count)
        .reset_index()
    )


def model_wins(results: Tables) -> pd.DataFrame:
    """For each baseline and other model: the datasets on which the baseline scored higher."""
    return _wins(each_pair_once(results.model_pairs, "model"), ["baseline", "model"]).reset_index()


def each_pair_once(pairs: pd.DataFrame, who: str) -> pd.DataFrame:
    """Without a baseline against itself, or against an earlier baseline."""
    place = {name: place for place, name in enumerate(pairs["baseline"].unique())}
    return pairs[
        ~(pairs[who].map(place).astype(float) <= pairs["baseline"].map(place).astype(float))
    ]


def engine_wins(results: Tables) -> pd.DataFrame:
    """The paper's Table 3: the datasets on which a baseline was more accurate than an engine.

    `failed` counts those where the engine answered nothing, which the paper took as wins for NBE.
    """
    keys = [*_KEYS, "size"]
    wins = _wins(judged(results, results.pairs).query("baseline != engine"), keys)
    due = pd.concat([results.summary, results.totals.assign(size=ALL_SIZES)])
    baselines = due.loc[due["engine"].isin(results.pairs["baseline"]) & (due["queries"] > 0)]
    baselines = baselines[["dataset", "engine", "task", "scenario", "size"]]
    due = due.merge(baselines.rename(columns={"engine": "baseline"})).query("baseline != engine")
    failed = due.assign(failed=due["queries"] == 0).groupby(keys, sort=False)[["failed"]].sum()
    table = failed.join(wins).astype(float).fillna(0).astype(int).reset_index()
    table["wins_with_failures"] = table["wins"] + table["failed"]
    table["paper_wins_of_50"] = pd.array(
        [
            dict(enumerate(TABLE_3.get((row.engine, row.scenario), ()), 1)).get(row.size)
            if row.task == "mar" and row.baseline in MIXTURES
            else None
            for row in table.itertuples()
        ],
        "Int64",
    )
    return table


def speed(results: Tables) -> pd.DataFrame:
    """Each engine's time over a baseline's, across datasets."""
    pairs = pooled_pairs(results).query("baseline != engine").dropna(subset="time_ratio")
    return (
        pairs.assign(faster=pairs["time_ratio"] < 1)
        .groupby(_KEYS, sort=False)
        .agg(
            datasets=("time_ratio", "size"),
            least=("time_ratio", "min"),
            median=("time_ratio", "median"),
            most=("time_ratio", "max"),
            faster_on=("faster", "sum"),
        )
        .reset_index()
    )


def against_forward_sampling(results: Tables) -> pd.DataFrame:
    """Each Gibbs setting's error and time over likelihood weighting's, with no evidence.

    The ratios are of sums over the queries on which both have an error, and are medians over the
    datasets.
    """
    measures = ["error", "seconds"]
    keys = ["dataset", "seed", "size", "query"]
    asked = results.queries.query("task == 'mar' and scenario == 'marginal'")
    asked = asked[["engine", *keys, *measures]].dropna()
    forward = asked[asked["engine"] == "weighting"].drop(columns="engine")
    chains = asked[asked["engine"].str.startswith("gibbs")]
    paired = chains.merge(forward, on=keys, suffixes=("", "_forward"))
    sums = paired.groupby(["engine", "dataset"], sort=False).sum(numeric_only=True)
    sums = sums[sums["error_forward"] > 0]
    ratios = pd.DataFrame({name: sums[name] / sums[f"{name}_forward"] for name in measures})
    return ratios.groupby("engine", sort=False).median()


def reliability(results: Tables) -> pd.DataFrame:
    """For each engine, task and scenario: its queries by outcome, and its mean inference error."""
    counts = ["queries", "unconverged", "unchecked", "ruled_out", "failed", "out_of_time"]
    groups = results.totals.groupby(["engine", "task", "scenario"], sort=False)
    return groups[counts].sum().join(groups[["error_vs_exact"]].mean()).reset_index()


def due(rows: pd.DataFrame) -> pd.Series:
    """The queries that were meant to be asked, whatever came of them."""
    return rows["queries"] + rows["failed"] + rows["out_of_time"]


def attempted(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the tasks that an engine never answered, unless it answered none."""
    answered = rows.groupby(["engine", "task"])["queries"].transform("sum")
    return rows[(answered > 0) | (rows.groupby("engine")["queries"].transform("sum") == 0)]


def _wins(pairs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    marked = pairs.assign(
        win=pairs["gap"] < 0, sure=pairs["outcome"] == "worse", lost=pairs["outcome"] == "better"
    )
    return marked.groupby(keys, sort=False).agg(
        datasets=("win", "size"),
        wins=("win", "sum"),
        significant_wins=("sure", "sum"),
        significant_losses=("lost", "sum"),
        median_queries=("pairs", "median"),
    )
