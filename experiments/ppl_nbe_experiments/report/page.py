"""`report.html`, one page that needs no other file, and its figures and tables as files."""

from base64 import b64encode
from functools import cache
from pathlib import Path

import jinja2

from ppl_nbe.runtime.files import PathLike, replacing
from ppl_nbe.tables.writing import write_table
from ppl_nbe_experiments.report import tables
from ppl_nbe_experiments.results.layout import REPORT, REPORT_FILES
from ppl_nbe_experiments.results.results import Results

_LATEX_SYMBOLS = {
    "▲": r"$\uparrow$",
    "▽": r"$\downarrow$",
    "†": r"$\dagger$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "µ": r"$\mu$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}


def write_report(results: Results, folder: PathLike) -> Path:
    """Write `report.html`, and in `report/` each figure as SVG and each table as CSV and LaTeX."""
    from ppl_nbe_experiments.report import drawing, figures

    parts = Path(folder, REPORT_FILES)
    with drawing.house_style():
        charts = [(chart, drawing.to_svg(chart.figure)) for chart in figures.charts(results)]
    for chart, svg in charts:
        write_bytes(parts / f"{chart.name}.svg", svg)
    shown = list(tables.tables(results))
    for table in shown:
        write_table(table.numbers, parts / f"{table.name}.csv")
        latex = table.text.to_latex(index=False, escape=True, column_format=_alignment(table))
        write_bytes(
            parts / f"{table.name}.tex", latex.translate(str.maketrans(_LATEX_SYMBOLS)).encode()
        )
    page = (
        _templates()
        .get_template("report.html")
        .render(
            about=results.about,
            findings=results.findings,
            tables=[(table, _alignment(table)) for table in shown],
            charts=[(chart, b64encode(svg).decode()) for chart, svg in charts],
        )
    )
    write_bytes(Path(folder, REPORT), page.encode())
    return Path(folder, REPORT)


def notebook_html(results: Results) -> str:
    """The findings and the first two tables."""
    shown = [
        (table, _alignment(table))
        for table, _ in zip(tables.tables(results), range(2), strict=False)
    ]
    return (
        _templates().get_template("notebook.html").render(findings=results.findings, tables=shown)
    )


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _alignment(table: tables.Table) -> str:
    """For each column, "r" if it holds numbers and "l" if words."""
    return "".join(
        "l" if cells.str.match(r"[^-+\d]").mean() > 0.5 else "r" for _, cells in table.text.items()
    )


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("ppl_nbe_experiments.report")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
