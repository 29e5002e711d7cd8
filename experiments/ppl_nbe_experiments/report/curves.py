"""The figures of error against time, with a curve for each engine whose effort was varied."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe_experiments.report import glossary, tallies
from ppl_nbe_experiments.report.drawing import Chart, by_scenario, legend, log_axis, style
from ppl_nbe_experiments.report.wording import duration
from ppl_nbe_experiments.results.tables import Tables

ERROR_FLOOR = 1e-4
"""Smaller errors are drawn at this height on a logarithmic axis."""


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
    figure, parts = by_scenario(results, points, height=4.8, sharey=points["task"].nunique() == 1)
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
