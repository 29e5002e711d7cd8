"""Counts and medians over datasets, which the findings and the tables both draw on."""

import pandas as pd

from ppl_nbe_experiments.report.published import TABLE_3
from ppl_nbe_experiments.results.results import Results
from ppl_nbe_experiments.results.statistics import ALL_SIZES, BASELINES

_KEYS = ["baseline", "engine", "scenario"]


def pooled_pairs(results: Results) -> pd.DataFrame:
    """A row for each dataset, baseline, engine and scenario."""
    return results.pairs[results.pairs["size"] == ALL_SIZES]


def judged(pairs: pd.DataFrame) -> pd.DataFrame:
    """With `gap` and `outcome` taken from the error against the truth, where that is known."""
    by_error = pairs["error_outcome"] != ""
    return pairs.assign(
        gap=pairs["gap"].mask(by_error, -pairs["error_gap"]),
        outcome=pairs["outcome"].mask(by_error, pairs["error_outcome"]),
    )


def model_wins(results: Results) -> pd.DataFrame:
    """For each baseline and other model: the datasets on which the baseline scored higher."""
    pairs = results.model_pairs.query("baseline != model and model != @BASELINES[0]")
    return _wins(pairs, ["baseline", "model"]).reset_index()


def engine_wins(results: Results) -> pd.DataFrame:
    """The paper's Table 3: the datasets on which a baseline was more accurate than an engine.

    `failed` counts those where the engine answered nothing, which the paper took as wins for NBE.
    """
    keys = [*_KEYS, "size"]
    wins = _wins(judged(results.pairs).query("baseline != engine"), keys)
    due = pd.concat([results.summary, results.totals.assign(size=ALL_SIZES)])
    baselines = due.loc[due["engine"].isin(BASELINES) & (due["queries"] > 0)]
    baselines = baselines[["dataset", "engine", "scenario", "size"]]
    due = due.merge(baselines.rename(columns={"engine": "baseline"})).query("baseline != engine")
    failed = due.assign(failed=due["queries"] == 0).groupby(keys, sort=False)[["failed"]].sum()
    table = failed.join(wins).fillna(0).astype(int).reset_index()
    table["wins_with_failures"] = table["wins"] + table["failed"]
    table["paper_wins_of_50"] = pd.array(
        [
            dict(enumerate(TABLE_3.get((row.engine, row.scenario), ()), 1)).get(row.size)
            for row in table.itertuples()
        ],
        "Int64",
    )
    return table


def speed(results: Results) -> pd.DataFrame:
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


def against_forward_sampling(results: Results) -> pd.DataFrame:
    """Each Gibbs setting's error and time over likelihood weighting's, with no evidence.

    The ratios are of sums over the queries on which both were held against exact inference, and
    are medians over the datasets.
    """
    measures = ["error_vs_exact", "seconds"]
    keys = ["dataset", "seed", "size", "query"]
    asked = results.queries.query("scenario == 'marginal'").dropna(subset=measures)
    forward = asked.loc[asked["engine"] == "weighting", [*keys, *measures]]
    chains = asked[asked["engine"].str.startswith("gibbs")]
    paired = chains.merge(forward, on=keys, suffixes=("", "_forward"))
    sums = paired.groupby(["engine", "dataset"], sort=False).sum(numeric_only=True)
    sums = sums[sums["error_vs_exact_forward"] > 0]
    ratios = pd.DataFrame({name: sums[name] / sums[f"{name}_forward"] for name in measures})
    return ratios.groupby("engine", sort=False).median()


def reliability(results: Results) -> pd.DataFrame:
    """For each engine and scenario: its queries by outcome, and its mean error by dataset."""
    counts = ["queries", "unconverged", "unchecked", "ruled_out", "failed", "out_of_time"]
    groups = results.totals.groupby(["engine", "scenario"], sort=False)
    return groups[counts].sum().join(groups[["error_vs_exact"]].mean()).reset_index()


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
