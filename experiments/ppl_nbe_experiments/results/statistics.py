"""From a row a query, or a row a test row, to means, intervals and paired comparisons."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ppl_nbe_experiments.results.layout import (
    ALL_SIZES,
    ANSWERED,
    BEST_FOUND,
    DECLINED,
    ESTIMATED,
    FAILED,
    OUT_OF_TIME,
    QUERY,
)

MIXTURES = ("nbe", "tree-mixture", "nbe-paper")
"""Unless a baseline is named, all the others are compared with each of these that runs."""

SIGNIFICANCE = 0.05
_ROUNDING = 1e-6
"""A smaller difference in log probability or in error is two ways of computing one number."""

_FREEDOM_OF_TWO_VALUES = 1.5
"""Two values have one degree of freedom and three have two. Satterthwaite's may lie between."""

_QUERY = ["dataset", "seed", *QUERY]


def summarise_models(scores: pd.DataFrame) -> pd.DataFrame:
    """A row a dataset and model. Learning time is for one fold."""
    keys = ["dataset", "model"]
    models = scores.groupby(keys, sort=False).agg(
        test_log_likelihood=("log_likelihood", "mean"),
        learn_seconds=("learn_seconds", "mean"),
        test_rows=("row", "nunique"),
        components=("components", "mean"),
        arcs=("arcs", "mean"),
    )
    return models.join(mean_and_stderr(scores, "log_likelihood", keys)["stderr"]).reset_index()


def pair_models(scores: pd.DataFrame, baselines: list[str]) -> pd.DataFrame:
    """Each model against each baseline, on the same test rows."""
    keys = ["dataset", "seed", "row"]
    paired = _against(baselines, scores, "model", keys, ["log_likelihood"])
    return paired_test(paired, "log_likelihood", ["dataset", "baseline", "model"]).reset_index()


def summarise_queries(queries: pd.DataFrame) -> pd.DataFrame:
    """A row an engine, task, scenario and size. Means are over the queries that it answered."""
    answered = queries["status"] == ANSWERED
    failed = queries["status"].isin([DECLINED, FAILED])
    counted = queries.assign(
        answered=answered,
        unconverged=~queries["converged"].fillna(True),
        unchecked=answered & queries["converged"].isna(),
        failed=failed,
        out_of_time=queries["status"] == OUT_OF_TIME,
        ruled_out=np.isneginf(queries["log_prob"]),
        estimated=queries["reference"].isin([ESTIMATED, BEST_FOUND]),
        doubt=queries["reference_uncertainty"].where(queries["reference"] == ESTIMATED),
        score=queries["score"].mask(failed & (queries["task"] == "mar"), 0.0),
    )
    keys = ["dataset", "task", "engine", "model", "scenario", "size"]
    summary = counted.groupby(keys, sort=False).agg(
        queries=("answered", "sum"),
        **{name: (name, "mean") for name in ("error_vs_exact", "error_vs_truth", "score")},
        **{name: (name, "sum") for name in ("unconverged", "unchecked", "ruled_out", "estimated")},
        **{name: (name, "sum") for name in ("failed", "out_of_time")},
        mean_log_prob=("log_prob", "mean"),
        vs_exact=("error_vs_exact", "count"),
        reference_uncertainty=("doubt", "mean"),
        setup_seconds=("setup_seconds", "mean"),
        seconds_per_query=("seconds", "mean"),
    )
    return summary.astype({"unconverged": int}).join(summarise_errors(queries, keys)).reset_index()


def summarise_errors(queries: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean `error`, its 95% interval over queries and seeds, and how many errors are known."""
    errors = mean_and_stderr(queries, "error", keys)
    interval = with_interval(errors["mean"], errors["stderr"], errors["freedom"])
    return interval.assign(with_error=errors["count"])


def with_interval(mean: pd.Series, stderr: pd.Series, freedom: pd.Series) -> pd.DataFrame:
    """A mean error, its standard error with that one's degrees of freedom, and its interval.

    Errors are skewed and not negative, so Student's interval is taken for the mean's cube root
    (Wilson and Hilferty, 1931). Two values say too little of their spread to give an interval. The
    error of marginals is a Hellinger distance, so its interval stops at 1.
    """
    quantile = stdtrit(freedom.where(freedom > _FREEDOM_OF_TWO_VALUES), 1 - SIGNIFICANCE / 2)
    step = (quantile * stderr / (3 * mean)).mask(stderr == 0, 0.0)
    low, high = mean * (1 - step).clip(0) ** 3, mean * (1 + step) ** 3
    if "task" in mean.index.names:
        high = high.mask((mean.index.get_level_values("task") == "mar") & (high > 1), 1.0)
    spread = {"error_stderr": stderr, "error_freedom": freedom}
    return pd.DataFrame({"error": mean, "error_low": low, "error_high": high, **spread})


def mean_and_stderr(frame: pd.DataFrame, value: str, keys: list[str]) -> pd.DataFrame:
    """For each group: the `count`, the `mean`, its `stderr`, and that one's degrees of `freedom`.

    Values from one test row are not independent, and nor are those from one seed. So the variance
    is clustered by row, and gains what the seeds differ by beyond their own noise, as in Cameron,
    Gelbach and Miller's two-way clustering. The degrees of freedom are Satterthwaite's. With one
    seed and as many values from every row, this is the standard error of the rows' means.
    """
    groups = frame.groupby(keys, sort=False)
    result = groups[value].agg(["count", "mean"])
    known = frame[["row", "seed"]].assign(
        group=groups.ngroup(), residual=frame[value] - groups[value].transform("mean")
    )[frame[value].notna()]

    def clustered(*by: str) -> tuple[np.ndarray, np.ndarray]:
        """The variance of the mean, NaN from one cluster; and the clusters less one."""
        sums = known.groupby(["group", *by])["residual"].sum().groupby("group").agg(["var", "size"])
        variance, clusters = sums.reindex(range(len(result))).to_numpy(float).T
        return variance * clusters / result["count"].to_numpy() ** 2, clusters - 1

    (by_row, rows), (by_seed, seeds) = clustered("row"), clustered("seed")
    beyond = np.fmax(by_seed - clustered("row", "seed")[0], 0)
    variance = np.where(rows > 0, by_row + beyond, by_seed)
    with np.errstate(all="ignore"):
        pooled = variance**2 / (by_row**2 / rows + beyond**2 / np.fmax(seeds, 1))
    freedom = np.where(rows > 0, np.where(beyond > 0, pooled, rows), seeds)
    stderr = np.where(np.isfinite(result["mean"]), np.sqrt(variance), np.nan)
    return result.assign(stderr=stderr, freedom=freedom)


def pair_engines(queries: pd.DataFrame, baselines: list[str]) -> pd.DataFrame:
    """Each engine against each baseline, on the queries that both answered.

    One test is of log probability. The other is of `error`, where that is known for most of them.
    """
    answered = queries.assign(closeness=-queries["error"])[queries["status"] == ANSWERED]
    paired = _against(baselines, answered, "engine", _QUERY, ["log_prob", "closeness", "seconds"])
    paired = pd.concat([paired, paired.assign(size=ALL_SIZES)], ignore_index=True)
    keys = ["dataset", "baseline", "engine", "task", "scenario", "size"]
    tests, errors = (paired_test(paired, value, keys) for value in ("log_prob", "closeness"))
    both = paired.groupby(keys, sort=False).size()
    errors = errors.where(errors["pairs"] >= both / 2)

    both_timed = paired.dropna(subset=["seconds", "baseline_seconds"])
    times = both_timed.groupby(keys)[["seconds", "baseline_seconds"]].sum()
    return tests.assign(
        pairs=both,
        time_ratio=times["seconds"] / times["baseline_seconds"],
        error_gap=-errors["gap"],
        **{f"error_{name}": errors[name] for name in ("gap_stderr", "p_value", "outcome")},
    ).reset_index()


def paired_test(paired: pd.DataFrame, value: str, keys: list[str]) -> pd.DataFrame:
    """The mean of `value` less the baseline's, and a two-tailed paired t-test of that gap.

    `outcome` is "better", "worse" or "tie", from the side of the one that is not the baseline.
    """
    ours, theirs = paired[value], paired[f"baseline_{value}"]
    gaps = (ours - theirs).mask(ours == theirs, 0.0)
    frame = paired.assign(gap=gaps.mask(gaps.abs() <= _ROUNDING, 0.0))
    tests = mean_and_stderr(frame, "gap", keys)
    gap = tests["mean"]
    p_value = (2 * stdtr(tests["freedom"], -(gap / tests["stderr"]).abs())).mask(gap == 0, 1.0)
    decided = (p_value < SIGNIFICANCE) | np.isinf(gap)
    outcome = np.where(decided, np.where(gap > 0, "better", "worse"), "tie")
    return pd.DataFrame(
        {
            "pairs": tests["count"],
            "baseline_mean": frame.groupby(keys, sort=False)[f"baseline_{value}"].mean(),
            "gap": gap,
            "gap_stderr": tests["stderr"],
            "p_value": p_value,
            "outcome": np.where(tests["count"] > 0, outcome, ""),
        }
    )


def trace_curves(queries: pd.DataFrame) -> pd.DataFrame:
    """Error and time for each engine and effort, on the queries that the curves' points were due.

    Each point is a mean over those that it answered, and counts the rest.
    """
    due = queries.loc[queries["effort"] != "", _QUERY].drop_duplicates()
    asked = queries.merge(due)
    asked = asked.assign(
        failed=asked["status"].isin([DECLINED, FAILED]), out_of_time=asked["status"] == OUT_OF_TIME
    )
    point = ["dataset", "task", "scenario", "engine", "effort"]
    curves = (
        asked.assign(tried=~asked["out_of_time"])
        .groupby(point, sort=False)
        .agg(
            queries=("tried", "sum"),
            failed=("failed", "sum"),
            out_of_time=("out_of_time", "sum"),
            mean_log_prob=("log_prob", "mean"),
            error_vs_exact=("error_vs_exact", "mean"),
            error_vs_truth=("error_vs_truth", "mean"),
            seconds_per_query=("seconds", "mean"),
        )
    )
    return curves.join(summarise_errors(asked, point)).reset_index() if len(asked) else asked


def count_failures(queries: pd.DataFrame) -> pd.DataFrame:
    """The queries that got no answer, by reason. Reasons that differ only in numbers are one.

    A point on a curve is listed if it ran out of time; what it declines, its engine declines too.
    """
    listed = (queries["effort"] == "") | (queries["status"] != DECLINED)
    missed = queries[(queries["status"] != ANSWERED) & listed]
    missed = missed.assign(
        method=(missed["engine"] + " " + missed["effort"]).str.strip(),
        kind=missed["reason"].astype(str).str.replace(r"[\d,.e+]*\d|'[^']*'", "", regex=True),
    )
    groups = missed.groupby(["dataset", "method", "status", "kind"], sort=False)
    counts = groups.agg(queries=("reason", "size"), reason=("reason", "first"))
    return counts.reset_index().drop(columns="kind")


def choose_baselines(present: Iterable[str], wanted: Sequence[str]) -> list[str]:
    """The first that is wanted; else the mixtures; else BP, which does every task; else any."""
    present = list(present)
    named, mixtures = ([name for name in names if name in present] for names in (wanted, MIXTURES))
    return named[:1] or mixtures or (["bp"] if "bp" in present else present[:1])


def in_order(pairs: pd.DataFrame, baselines: list[str]) -> pd.DataFrame:
    """The first baseline's rows first: a report leads with it."""
    order = {name: place for place, name in enumerate(baselines)}
    return pairs.sort_values("baseline", key=lambda column: column.map(order), kind="stable")


def _against(
    baselines: list[str], frame: pd.DataFrame, who: str, keys: list[str], values: list[str]
) -> pd.DataFrame:
    """Each row beside the row of each baseline that has the same keys."""
    names = {who: "baseline"} | {value: f"baseline_{value}" for value in values}
    theirs = frame.loc[frame[who].isin(baselines), [*keys, *names]].rename(columns=names)
    ours = frame[list(dict.fromkeys([*keys, "row", *names]))]
    return in_order(ours.merge(theirs, on=keys), baselines)
