"""The figures of a report. The paper's four need several datasets; one dataset gets its own."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ppl_nbe_experiments.report import glossary, tallies
from ppl_nbe_experiments.report.drawing import (
    BLUE,
    SKY,
    VERMILION,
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

ERROR_FLOOR = 1e-4
"""Smaller errors are drawn at this height on a logarithmic axis."""

_RIVAL = "tree-network"


class Chart(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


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
        figure, scenarios = _by_scenario(results, rows, sharey=True)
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
        figure, scenarios = _by_scenario(results, rows, sharey=True)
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
        figure, scenarios = _by_scenario(results, pairs, sharex=True)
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


def error_against_time(results: Tables) -> Iterator[Chart]:
    """Curves where they were traced, and a point an engine wherever else error is the measure."""
    totals = results.totals[tallies.by_error(results, results.totals)].assign(effort="")
    totals = totals[~totals["dataset"].isin(results.curves["dataset"])]
    curves = results.curves.assign(queries=results.curves["queries"] - results.curves["failed"])
    rows = pd.DataFrame([row for part in (curves, totals) for row in part.to_dict("records")])
    if rows.empty or not _drawable(rows).any():
        return
    several = rows["dataset"].nunique() > 1
    scope = "Means over the datasets. " if several else ""
    yield _error_chart(results, rows, "error-against-time", "Error against time", scope)
    if several:
        for number, (dataset, part) in enumerate(curves.groupby("dataset", sort=False), 1):
            if _drawable(part).any():
                title = f"Error against time: {dataset}"
                yield _error_chart(results, part, f"curves-{number}", title, "")


def _error_chart(results: Tables, rows: pd.DataFrame, name: str, title: str, scope: str) -> Chart:
    # An infinite error has no place on the axis, and counts as a query that got no answer.
    rows = rows.assign(
        failed=rows["failed"] + np.isinf(rows["error"]), error=rows["error"].replace(np.inf, np.nan)
    )
    points = tallies.mean_errors(rows, ["task", "scenario", "engine", "effort"])
    points = points[_drawable(points)]
    figure, parts = _by_scenario(results, points, height=4.8, sharey=points["task"].nunique() == 1)
    for axes, part in parts:
        axes.set(xscale="log", yscale="log")
        axes.margins(0.13, 0.06)
        for engine, line in part.groupby("engine", sort=False):
            _curve(axes, line, engine)
    for axes, part in parts:
        _label_points(axes, part[part["effort"] != ""])
        log_axis(axes.xaxis, "time a query", duration)
        unit = glossary.error_unit(results, part["task"].iloc[0])
        log_axis(axes.yaxis, f"error: {unit}", _error_tick)
    caption = (
        f"{scope}Down is more accurate, and left is faster. Bars are 95% intervals over queries and"
        " seeds. A hollow point declined some queries, or ran out of time."
        f" Errors under {ERROR_FLOOR:g} are drawn there."
    )
    if (results.datasets["kind"] == "table").any():
        caption += " On a table, the error is from the reference on each engine's own model."
    dials = points[points["effort"] != ""].groupby("engine", sort=False)["effort"].first()
    if len(dials):
        named = ", ".join(f"{engine}: {dial.partition('=')[0]}" for engine, dial in dials.items())
        caption += (
            f" A line follows one engine, and its labels give the effort ({named})."
            " The larger marker is its default setting."
        )
    return Chart(name, title, caption, legend(figure))


def _curve(axes: Any, points: pd.DataFrame, engine: str) -> None:
    look, dialled = style(engine, ""), points["effort"] != ""
    seconds = points["seconds_per_query"]
    error, low, high = (points[f"error{end}"].clip(ERROR_FLOOR) for end in ("", "_low", "_high"))
    axes.plot(seconds[dialled], error[dialled], color=look["color"])
    axes.vlines(seconds, low, high, color=look["color"], lw=1, alpha=0.55)
    for point, x, y in zip(points.itertuples(), seconds, error, strict=True):
        fill = "white" if point.failed + point.out_of_time else look["color"]
        axes.plot(x, y, ms=4.5 if point.effort else 8, mfc=fill, **look | {"label": None})
    axes.plot([], [], **look)


def _label_points(axes: Any, points: pd.DataFrame) -> None:
    """Write each point's effort beside it. Those of one engine that would overlap share a label.

    On the floor an engine's least effort alone is written, in a row of its own.
    """
    (left, right), (bottom, top) = np.log([axes.get_xlim(), axes.get_ylim()])
    near = np.array([0.07 * (right - left), 0.035 * (top - bottom)])
    floor = points[points["error"] <= ERROR_FLOOR]
    rows = {engine: row for row, engine in enumerate(floor["engine"].unique())}
    points = points.drop(floor.index[floor["engine"].duplicated()])
    for engine, line in points.groupby("engine", sort=False):
        labels: dict[tuple[float, float], list[str]] = {}
        for point in line.itertuples():
            place = point.seconds_per_query, max(point.error, ERROR_FLOOR)
            taken = (each for each in labels if (abs(np.log(each) - np.log(place)) < near).all())
            value = point.effort.partition("=")[2]
            short = re.sub(r"^(\d+)000$", r"\1k", re.sub(r"^(\d+)000000$", r"\1M", value))
            labels.setdefault(next(taken, place), []).append(short)
        for place, values in labels.items():
            text = ", ".join(values) if len(values) < 3 else f"{values[0]}–{values[-1]}"
            rise = 5 + 8 * rows[engine] if place[1] == ERROR_FLOOR else 4
            offset = {"xytext": (4, rise), "textcoords": "offset points", "in_layout": False}
            axes.annotate(text, place, color=style(engine)["color"], fontsize=7, **offset)


def _drawable(rows: pd.DataFrame) -> pd.Series:
    return np.isfinite(rows["error"] + rows["seconds_per_query"])


def _error_tick(error: float) -> str:
    return f"≤ {error:g}" if math.isclose(error, ERROR_FLOOR) else f"{error:g}"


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


def _by_scenario(
    results: Tables, rows: pd.DataFrame, **sharing: Any
) -> tuple[Figure, list[tuple[Any, Any]]]:
    """A figure with a panel for each task and scenario, and each panel beside its rows."""
    parts = dict(iter(rows.groupby(["task", "scenario"], sort=False)))
    figure, all_axes = panels([glossary.title(results, *key) for key in parts], **sharing)
    return figure, list(zip(all_axes, parts.values(), strict=True))
