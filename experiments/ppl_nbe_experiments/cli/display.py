"""Results and progress in a terminal."""

import io
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

    from ppl_nbe_experiments.report.results import Results

WIDTH = 100


def console(stderr: bool = False) -> "Console":
    """A console that prints users' text as it is, at most `WIDTH` columns wide."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An old code page may lack a sign such as †.
    plain = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    plain.width = min(plain.width, WIDTH) if plain.is_terminal else WIDTH
    return plain


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that reports a step: to a bar on a terminal, else on a line of its own."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    errors = console(stderr=True)
    if not errors.is_terminal:
        yield lambda step, done, total: errors.print(f"[{done}/{total}] {step}")
        return
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    # A thread that redraws the bar would take turns with the query that is being timed.
    with Progress(*columns, console=errors, auto_refresh=False, transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda step, done, total: bar.update(
            task, description=step, completed=done, total=total, refresh=True
        )


def show(results: "Results", saved_in: Path | None) -> None:
    """Print a single dataset's models and engines, or the errors over several; then findings."""
    from ppl_nbe_experiments.report import tables
    from ppl_nbe_experiments.results.layout import REPORT

    out = console()
    if len(results.datasets) == 1:
        out.print(_subject(results.datasets.iloc[0], learned=len(results.models) > 0), style="bold")
        if len(results.models):
            print_rows(out, tables.models(results).text)
        engines = tables.engines(results, narrow=True)
    else:
        engines = tables.errors(results)
    if len(engines.text):
        print_rows(out, engines.text)
        out.print(_wrapped(engines.caption, out.width), style="dim")
    answer, *findings = results.findings
    out.print(f"\n{_wrapped(answer, out.width)}\n", style="bold")
    failed = results.failures[results.failures["status"] != "out of time"]
    reasons = [
        f"{row.method} {row.status} on {row.dataset}: {row.reason}"
        for row in failed.drop_duplicates(["method", "status"]).itertuples()
    ]
    for sentence in [*findings, *reasons]:
        out.print(_wrapped(f"- {sentence}", out.width, indent="  "))
    if saved_in is not None:
        out.print(f"\nSaved the tables and {saved_in / REPORT}", soft_wrap=True)


def _subject(data: "pd.Series", learned: bool) -> str:
    from ppl_nbe_experiments.report.wording import count

    rows = (
        f"; {data['train_rows']:,.0f} training and {data['hold_out_rows']:,.0f} hold-out rows; "
        f"{data['test_rows']:,.0f} test rows in {count(data['folds'], 'fold')}"
    )
    return f"{data['dataset']}: {count(data['variables'], 'variable')}{rows if learned else ''}"


def _wrapped(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False)


def print_rows(out: "Console", text: "pd.DataFrame") -> None:
    """A table whose first column, where it repeats, heads a section."""
    from rich import box
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in text.columns:
        is_label = name in ("model", "queries", "engine", "error", "dataset", "status")
        grid.add_column(name, justify="left" if is_label else "right", overflow="fold")
    previous = None
    for first, *cells in text.itertuples(index=False):
        grid.add_row("" if first == previous else first, *cells)
        previous = first
    out.print()
    out.print(grid)
