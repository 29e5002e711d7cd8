"""From a row a query, or a row a test row, to means and paired comparisons."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

ANSWERED, DECLINED, FAILED, OUT_OF_TIME = "answered", "declined", "failed", "out of time"

BASELINES = ("nbe", "nbe-paper")
"""The models and engines that all the others are compared with."""

ALL_SIZES = 0
"""The `size` of a row that pools a scenario's queries."""

SIGNIFICANCE = 0.05
_ROUNDING = 1e-6
"""A smaller difference in log probability is two ways of computing one number."""

_QUERY = ["dataset", "seed", "scenario", "size", "query"]


def summarise_models(scores: pd.DataFrame) -> pd.DataFrame:
    """A row a dataset and model. Learning time is for one fold."""
    models = scores.groupby(["dataset", "model"], sort=False).agg(
        test_log_likelihood=("log_likelihood", "mean"),
        learn_seconds=("learn_seconds", "mean"),
        spread=("log_likelihood", "std"),
        test_rows=("row", "nunique"),
        components=("components", "mean"),
        arcs=("arcs", "mean"),
    )
    models.insert(2, "stderr", models.pop("spread") / np.sqrt(models["test_rows"]))
    return models.reset_index()


def pair_models(scores: pd.DataFrame) -> pd.DataFrame:
    """Each model against each baseline, on the same test rows."""
    paired = _against_baselines(scores, "model", ["dataset", "seed", "row"], ["log_likelihood"])
    return paired_test(paired, "log_likelihood", ["dataset", "baseline", "model"]).reset_index()


def summarise_queries(queries: pd.DataFrame) -> pd.DataFrame:
    """A row an engine, scenario and size. `queries` counts those answered, and means are theirs."""
    answered = queries["status"] == ANSWERED
    counted = queries.assign(
        answered=answered,
        unconverged=~queries["converged"].fillna(True),
        unchecked=answered & queries["converged"].isna(),
        failed=queries["status"].isin([DECLINED, FAILED]),
        out_of_time=queries["status"] == OUT_OF_TIME,
        ruled_out=np.isneginf(queries["log_prob"]),
    )
    groups = counted.groupby(["dataset", "engine", "model", "scenario", "size"], sort=False)
    summary = groups.agg(
        queries=("answered", "sum"),
        mean_log_prob=("log_prob", "mean"),
        error_vs_exact=("error_vs_exact", "mean"),
        error_vs_truth=("error_vs_truth", "mean"),
        vs_exact=("error_vs_exact", "count"),
        unconverged=("unconverged", "sum"),
        unchecked=("unchecked", "sum"),
        ruled_out=("ruled_out", "sum"),
        failed=("failed", "sum"),
        out_of_time=("out_of_time", "sum"),
        setup_seconds=("setup_seconds", "mean"),
        seconds_per_query=("seconds", "mean"),
    )
    return summary.astype({"unconverged": int}).reset_index()


def pair_engines(queries: pd.DataFrame) -> pd.DataFrame:
    """Each engine against each baseline, on the queries that both answered.

    Where the true network's answer is known for most of them, `error_outcome` judges the pair by
    error against it, which takes far fewer queries to tell two engines apart.
    """
    answered = queries.assign(closeness=-queries["error_vs_truth"])[queries["status"] == ANSWERED]
    paired = _against_baselines(answered, "engine", _QUERY, ["log_prob", "closeness", "seconds"])
    paired = pd.concat([paired, paired.assign(size=ALL_SIZES)], ignore_index=True)
    keys = ["dataset", "baseline", "engine", "scenario", "size"]
    tests = paired_test(paired, "log_prob", keys)

    both_timed = paired.dropna(subset=["seconds", "baseline_seconds"])
    times = both_timed.groupby(keys)[["seconds", "baseline_seconds"]].sum()
    tests["time_ratio"] = times["seconds"] / times["baseline_seconds"]

    both_checked = paired.dropna(subset=["closeness", "baseline_closeness"])
    errors = paired_test(both_checked, "closeness", keys).reindex(tests.index)
    errors = errors.where(errors["pairs"] >= tests["pairs"] / 2)
    return tests.assign(error_gap=-errors["gap"], error_outcome=errors["outcome"]).reset_index()


def paired_test(paired: pd.DataFrame, value: str, keys: list[str]) -> pd.DataFrame:
    """The mean of `value` less the baseline's, and a two-tailed paired t-test of that gap.

    Queries from one test row are not independent, so the standard error is clustered by row.
    Where every row has as many queries, that is the paired t-test on the rows' means.
    `outcome` is "better", "worse" or "tie", from the side of the one that is not the baseline.
    """
    gaps = paired[value] - paired[f"baseline_{value}"]
    frame = paired.assign(gap=gaps.where(gaps.abs() > _ROUNDING, 0.0))
    tests = frame.groupby(keys, sort=False).agg(
        pairs=("gap", "size"), baseline_mean=(f"baseline_{value}", "mean"), gap=("gap", "mean")
    )
    frame["residual"] = frame["gap"] - frame.groupby(keys, sort=False)["gap"].transform("mean")
    by_row = frame.groupby([*keys, "row"], sort=False)["residual"].sum().groupby(keys, sort=False)
    rows = by_row.size().reindex(tests.index)
    stderr = (by_row.std() * np.sqrt(rows) / tests["pairs"]).reindex(tests.index)
    stderr = stderr.where(np.isfinite(tests["gap"]))
    p_value = 2 * stdtr(rows - 1, -(tests["gap"] / stderr).abs())
    tests = tests.assign(gap_stderr=stderr, p_value=p_value.mask(tests["gap"] == 0, 1.0))
    decided = (tests["p_value"] < SIGNIFICANCE) | np.isinf(tests["gap"])
    return tests.assign(
        outcome=np.where(decided, np.where(tests["gap"] > 0, "better", "worse"), "tie")
    )


def trace_curves(queries: pd.DataFrame) -> pd.DataFrame:
    """Error and time for each engine and effort, on the queries that all had time for.

    A point that ran out of time on most of its queries is left out, so that it does not thin out
    the others.
    """
    point = ["dataset", "scenario", "engine", "effort"]
    traced = queries["dataset"].isin(queries.loc[queries["effort"] != "", "dataset"])
    tried = queries.assign(tried=queries["status"] != OUT_OF_TIME)[traced]
    due = tried[tried["effort"] != ""].drop_duplicates(_QUERY)[_QUERY]
    tried = tried.merge(due)
    tried = tried[tried.groupby(point)["tried"].transform("mean") >= 0.5]
    shared = tried[tried.groupby(_QUERY)["tried"].transform("all")]
    curves = shared.assign(failed=shared["status"] != ANSWERED).groupby(point, sort=False)
    return curves.agg(
        queries=("query", "size"),
        failed=("failed", "sum"),
        mean_log_prob=("log_prob", "mean"),
        error_vs_exact=("error_vs_exact", "mean"),
        error_vs_truth=("error_vs_truth", "mean"),
        seconds_per_query=("seconds", "mean"),
    ).reset_index()


def count_failures(queries: pd.DataFrame) -> pd.DataFrame:
    """The queries that got no answer, by reason. Reasons that differ only in numbers are one."""
    missed = queries[queries["status"] != ANSWERED]
    kind = missed["reason"].astype(str).str.replace(r"[\d,.e+]*\d|'[^']*'", "", regex=True)
    groups = missed.assign(kind=kind).groupby(["dataset", "engine", "status", "kind"], sort=False)
    counts = groups.agg(queries=("reason", "size"), reason=("reason", "first")).reset_index()
    return counts.drop(columns="kind").rename(columns={"engine": "method"})


def _against_baselines(
    frame: pd.DataFrame, who: str, keys: list[str], values: list[str]
) -> pd.DataFrame:
    """Each row beside the row of each baseline that has the same keys."""
    names = {who: "baseline"} | {value: f"baseline_{value}" for value in values}
    baselines = frame.loc[frame[who].isin(BASELINES), [*keys, *names]].rename(columns=names)
    others = frame[list(dict.fromkeys([*keys, "row", *names]))]
    return others.merge(baselines, on=keys).sort_values("baseline", kind="stable")
