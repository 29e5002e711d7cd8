"""The figures of a report. The paper's four need several datasets; one dataset gets its own."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ppl_nbe_experiments.report import tallies
from ppl_nbe_experiments.report.curves import error_against_time
from ppl_nbe_experiments.report.drawing import (
    BLUE,
    SKY,
    VERMILION,
    Chart,
    by_scenario,
    diagonal,
    legend,
    log_axis,
    panels,
    spread_near_zero,
    style,
)
from ppl_nbe_experiments.report.published import by_model
from ppl_nbe_experiments.report.wording import duration, times
from ppl_nbe_experiments.results.statistics import MIXTURES
from ppl_nbe_experiments.results.tables import Tables

_RIVAL = "tree-network"


def charts(results: Tables) -> Iterator[Chart]:
    """Every figure that these results have points for."""
    if len(results.datasets) == 1:
        makers = [models, query_times]
    else:
        makers = [learning_times, likelihoods, time_ratios, against_gibbs]
    for make in [error_against_time, accuracy_against_time, *makers, convergence]:
        for chart in make(results):
            # The paper's numbers mean something only beside the paper's datasets.
            plain = re.sub(r"Figure \d: (.)", lambda match: match[1].upper(), chart.title)
            yield chart if results.datasets["entry"].any() else chart._replace(title=plain)


def models(results: Tables) -> Iterator[Chart]:
    rows = results.models[::-1]
    if len(rows):
        figure, (left, right) = panels(["Accuracy", "Learning time"], height=2.6, sharey=True)
        left.errorbar("test_log_likelihood", "model", xerr="stderr", fmt="o", data=rows, capsize=3)
        left.set_xlabel("test log likelihood (nats a row)")
        left.locator_params("x", nbins=5)
        left.set_ylim(-0.5, len(rows) - 0.5)
        right.plot("learn_seconds", "model", "o", data=rows)
        log_axis(right.xaxis, "time for one fold", duration)
        yield Chart(
            "models", "Models: accuracy and learning time", "Bars are one standard error.", figure
        )


def query_times(results: Tables) -> Iterator[Chart]:
    rows = results.summary.dropna(subset="seconds_per_query")
    if rows["size"].nunique() > 1:
        figure, scenarios = by_scenario(results, rows, sharey=True)
        for axes, scenario in scenarios:
            for engine, line in scenario.groupby("engine", sort=False):
                axes.plot(line["size"], line["seconds_per_query"], **style(engine))
            axes.set(xlabel="variables picked (n)", xticks=rows["size"].unique())
            log_axis(axes.yaxis, "time a query", duration)
        caption = "Conditioning is on the clock; learning, set-up and compilation are not."
        yield Chart("query-times", "Time a query", caption, legend(figure))


def learning_times(results: Tables) -> Iterator[Chart]:
    seconds = by_model(results, "learn_seconds")
    if baselines := _with_rival(seconds):
        figure, all_axes = panels(baselines)
        for axes, name in zip(all_axes, baselines, strict=True):
            axes.plot(seconds[_RIVAL], seconds[name], "o", alpha=0.7)
            log_axis(axes.xaxis, f"{_RIVAL}, learning time", duration)
            log_axis(axes.yaxis, f"{name}, learning time", duration)
            diagonal(axes)
        caption = "A point a dataset. Below the line, the mixture was learned sooner."
        yield Chart("figure-1", "Figure 1: learning time", caption, figure)


def likelihoods(results: Tables) -> Iterator[Chart]:
    variables = results.datasets.set_index("dataset")["variables"]
    mean = by_model(results, "test_log_likelihood").div(variables, axis="index")
    error = by_model(results, "stderr").div(variables, axis="index")
    if baselines := _with_rival(mean):
        figure, all_axes = panels(baselines)
        for axes, name in zip(all_axes, baselines, strict=True):
            axes.errorbar(mean[_RIVAL], mean[name], error[name], error[_RIVAL], "o", ms=3, lw=0.8)
            axes.set(xlabel=f"{_RIVAL} (nats a variable)", ylabel=f"{name} (nats a variable)")
            diagonal(axes)
        caption = (
            "A point a dataset, with one standard error. Above the line, the mixture is better."
        )
        yield Chart("figure-2", "Figure 2: test log likelihood per variable", caption, figure)


def time_ratios(results: Tables) -> Iterator[Chart]:
    pairs = tallies.pooled_pairs(results).query("baseline != engine").dropna(subset="time_ratio")
    for number, (baseline, rows) in enumerate(pairs.groupby("baseline", sort=False), 1):
        figure, scenarios = by_scenario(results, rows, sharey=True)
        for axes, scenario in scenarios:
            for engine, ratios in scenario.groupby("engine", sort=False)["time_ratio"]:
                ranks = np.arange(1, len(ratios) + 1)
                axes.plot(ranks, np.sort(ratios), markevery=1 + len(ranks) // 10, **style(engine))
            axes.axhline(1, color="grey", lw=1, ls="--")
            axes.set_xlabel("datasets, sorted by ratio")
            axes.locator_params("x", integer=True)
            log_axis(axes.yaxis, f"query time over {baseline}'s", times)
        yield Chart(
            f"figure-3-{baseline if baseline in MIXTURES else number}",
            f"Figure 3: query time over that of {baseline}",
            f"On the queries that both answered. Above the dashed line, {baseline} was faster.",
            legend(figure),
        )


def against_gibbs(results: Tables) -> Iterator[Chart]:
    pairs = results.pairs.query("task == 'mar' and scenario == 'single' and size > 0")
    pairs = pairs[pairs["baseline"].isin(MIXTURES)]
    pairs = pairs[pairs["engine"].str.startswith("gibbs") & (pairs["size"] == pairs["size"].max())]
    if len(pairs):
        engines = pairs.groupby("engine", sort=False)
        figure, all_axes = panels(list(engines.groups), sharex=True, sharey=True)
        for axes, (engine, rows) in zip(all_axes, engines, strict=True):
            for baseline, points in rows.groupby("baseline", sort=False):
                ours = points["baseline_mean"]
                axes.plot(ours + points["gap"], ours, alpha=0.8, **style(baseline, ""))
            axes.set(xlabel=f"{engine} (nats a query)", ylabel="mixture (nats a query)")
        for axes in all_axes:
            diagonal(axes)
        caption = (
            f"Mean log probability of one variable, with {pairs['size'].max()} unobserved. A point "
            "a dataset; above the line, the mixture was more accurate."
        )
        yield Chart("figure-4", "Figure 4: the mixture against Gibbs", caption, legend(figure))


def accuracy_against_time(results: Tables) -> Iterator[Chart]:
    pairs = tallies.leading(tallies.pooled_pairs(results)).dropna(subset=["time_ratio", "gap"])
    pairs = pairs[~tallies.by_error(results, pairs)]
    if len(pairs):
        baseline, several = pairs["baseline"].iloc[0], len(results.datasets) > 1
        figure, scenarios = by_scenario(results, pairs, sharex=True)
        for axes, scenario in scenarios:
            for engine, rows in scenario.groupby("engine", sort=False):
                low, gap, high = np.quantile(rows["gap"], [0.25, 0.5, 0.75], method="nearest")
                bars = [[gap - low], [high - gap]] if several else rows["gap_stderr"]
                if np.isfinite([low, high]).all():
                    axes.errorbar(rows["time_ratio"].median(), gap, bars, **style(engine, ""))
            axes.axhline(0, color="grey", lw=1, ls="--")
            spread_near_zero(axes)
            axes.set_ylabel(f"log probability less {baseline}'s (nats)")
            log_axis(axes.xaxis, f"query time over {baseline}'s", times)
        caption = "Up is more accurate, and left is faster. Gaps past 0.1 may be compressed. " + (
            "Medians over the datasets, with quartiles." if several else "Bars: one standard error."
        )
        yield Chart("accuracy-against-time", "Accuracy against time", caption, legend(figure))


def convergence(results: Tables) -> Iterator[Chart]:
    tried = tallies.attempted(tallies.reliability(results))
    rows = tried.groupby("engine", sort=False).sum(numeric_only=True)[::-1]
    if len(rows):
        counts = pd.DataFrame(
            {
                "exact or converged": rows["queries"] - rows["unconverged"] - rows["unchecked"],
                "unchecked": rows["unchecked"],
                "not converged": rows["unconverged"],
                "declined or failed": rows["failed"],
                "out of time": rows["out_of_time"],
            }
        )
        shares = 100 * counts.div(counts.sum(axis="columns"), axis="index")
        starts = shares.cumsum(axis="columns") - shares
        figure, (axes,) = panels([""], width=8, height=1.2 + 0.28 * len(rows))
        fills = [BLUE, SKY, VERMILION, "black", "lightgrey"]
        for (name, share), colour in zip(shares.items(), fills, strict=True):
            axes.barh(share.index, share, left=starts[name], label=name, color=colour)
        axes.set(xlabel="share of its queries (%)", xlim=(0, 100))
        axes.grid(False)
        caption = "Each engine's own verdict on its answers, over all scenarios."
        yield Chart("convergence", "Convergence and failures", caption, legend(figure))


def _with_rival(wide: pd.DataFrame) -> list[str]:
    return [name for name in MIXTURES if name in wide and _RIVAL in wide]
