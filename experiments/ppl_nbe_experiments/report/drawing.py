"""The look that all figures share."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ppl_nbe_experiments.report import glossary
from ppl_nbe_experiments.results.tables import Tables

BLUE, SKY, VERMILION = "#0072B2", "#56B4E9", "#D55E00"


class Chart(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def house_style() -> AbstractContextManager[None]:
    """Draw and save inside this block."""
    return mpl.rc_context(
        {
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.prop_cycle": cycler(color=[BLUE]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": "medium",
            "figure.autolayout": False,
            "figure.constrained_layout.use": False,
            "font.size": 9.5,
            "grid.color": "#e8e8e8",
            "lines.linewidth": 1.3,
            "lines.markersize": 5.5,
            "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
            "svg.fonttype": "none",
            "svg.hashsalt": "ppl-nbe",
            "text.parse_math": False,  # A name with dollar signs is not a formula.
            "text.usetex": False,
        }
    )


def style(name: str, linestyle: str = "-") -> dict[str, Any]:
    """A name's colour and marker, the same in every figure of every report."""
    colour, marker, _ = glossary.look(name)
    return {"label": name, "color": colour, "marker": marker, "linestyle": linestyle}


def panels(
    titles: Sequence[str], width: float = 0, height: float = 3.9, **sharing: Any
) -> tuple[Figure, list[Any]]:
    """A figure with a panel for each title, at most four to a row."""
    across = len(titles) if len(titles) <= 4 else 3
    down = math.ceil(len(titles) / across)
    figure = Figure((width or min(10.5, 4.6 * across), height * down), layout="constrained")
    grid = list(figure.subplots(down, across, squeeze=False, **sharing).flat)
    for spare in grid[len(titles) :]:
        spare.remove()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    return figure, grid[: len(titles)]


def by_scenario(
    results: Tables, rows: pd.DataFrame, **sharing: Any
) -> tuple[Figure, list[tuple[Any, Any]]]:
    """A figure with a panel for each task and scenario, and each panel beside its rows."""
    parts = dict(iter(rows.groupby(["task", "scenario"], sort=False)))
    figure, all_axes = panels([glossary.title(results, *key) for key in parts], **sharing)
    return figure, list(zip(all_axes, parts.values(), strict=True))


def log_axis(axis: Any, label: str, show: Callable[[float], str]) -> None:
    """A logarithmic axis whose ticks carry their units. Call it once the points are drawn."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log", f"{axis.axis_name}label": label})
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 40 * low else (1, 2, 5), numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))
    axis.set_minor_formatter(NullFormatter())


def spread_near_zero(axes: Any) -> None:
    """If some heights are large, make the scale linear within 0.1 and logarithmic beyond."""
    low, high = axes.get_ylim()
    if max(-low, high) > 0.5:
        axes.set_yscale("symlog", linthresh=0.1, linscale=0.7)
        steps = (0.05, 0.1, 0.3, 1, 3, 10, 30, 100)
        ticks = [0, *steps, *(-step for step in steps)]
        axes.set_yticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
        axes.set_yticks([], minor=True)
        axes.set_ylim(1.5 * axes.dataLim.y0 - 0.02, 1.5 * axes.dataLim.y1 + 0.02)


def diagonal(axes: Any) -> None:
    """Give both axes one range, and draw the line where they are equal."""
    limits = [*axes.get_xlim(), *axes.get_ylim()]
    span = min(limits), max(limits)
    axes.plot(span, span, color="grey", lw=1, ls="--", zorder=1)
    axes.set(xlim=span, ylim=span)
    if axes.get_xscale() == "linear":
        axes.locator_params(nbins=5)


def legend(figure: Figure) -> Figure:
    """Add one legend below all the panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    across = min(7, int(figure.get_figwidth() / 1.45))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=across, frameon=False
    )
    return figure


def to_files(figure: Figure) -> dict[str, bytes]:
    """The figure as SVG, for the page, and as PDF, for LaTeX. Neither holds a date."""
    files = {}
    with warnings.catch_warnings():
        # In SVG text is saved as text, and the reader's browser finds a font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # With a layout engine, each saving would first draw the figure just to lay it out.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for kind, date in ("svg", "Date"), ("pdf", "CreationDate"):
            figure.savefig(buffer := io.BytesIO(), format=kind, metadata={date: None})
            files[kind] = buffer.getvalue()
    return files
