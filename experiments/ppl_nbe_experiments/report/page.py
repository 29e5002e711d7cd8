"""`report.html`, one page that needs no other file, and its figures and tables as files."""

from base64 import b64encode
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.report import glossary, tables
from ppl_nbe_experiments.report.findings import findings
from ppl_nbe_experiments.results.layout import REPORT, REPORT_FILES
from ppl_nbe_experiments.results.tables import Tables
from ppl_nbe_experiments.results.writing import write_afresh, write_together

_LATEX_SYMBOLS = {
    "▲": r"$\uparrow$",
    "▽": r"$\downarrow$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "–": "--",
    "×": r"$\times$",
    "±": r"$\pm$",
    "µ": r"$\mu$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}


def write_report(results: Tables, folder: PathLike) -> None:
    """Write `report.html`, and in `report/` figures as SVG and PDF, tables as CSV and LaTeX."""
    from ppl_nbe_experiments.report import drawing, figures

    with drawing.house_style():
        charts = [(chart, drawing.to_files(chart.figure)) for chart in figures.charts(results)]
    shown = [(table, _alignment(table)) for table in tables.tables(results)]
    page = _render(
        "report.html",
        about=results.about,
        findings=findings(results),
        tables=shown,
        legend=list(glossary.legend(results)),
        charts=[(chart, b64encode(files["svg"]).decode()) for chart, files in charts],
    )
    parts: dict[str, Any] = {
        f"{chart.name}.{kind}": data for chart, files in charts for kind, data in files.items()
    }
    for table, alignment in shown:
        latex = table.text.to_latex(index=False, escape=True, column_format=alignment)
        parts[f"{table.name}.tex"] = latex.translate(str.maketrans(_LATEX_SYMBOLS)).encode()
        parts[f"{table.name}.csv"] = table.numbers
    write_afresh(Path(folder, REPORT_FILES), parts)
    write_together(Path(folder), {REPORT: page.encode()})


def notebook_html(results: Tables) -> str:
    """The findings and the first two tables."""
    shown = [(table, _alignment(table)) for table in islice(tables.tables(results), 2)]
    return _render("notebook.html", findings=findings(results), tables=shown)


def _alignment(table: tables.ReportTable) -> str:
    """For each column, "r" if it holds numbers and "l" if words."""
    return "".join(
        "l" if cells.str.contains(r"^\s*[^-+–\d\s]|\[").mean() > 0.4 else "r"
        for _, cells in table.text.items()
    )


def _render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("ppl_nbe_experiments.report")
    jinja = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return jinja.get_template(template).render(values)
