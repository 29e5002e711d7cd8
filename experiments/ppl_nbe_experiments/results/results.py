"""The results of a comparison or a study, and the folder that holds them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.formats.escapes import unescaped
from ppl_nbe_experiments.results import statistics
from ppl_nbe_experiments.results.layout import (
    ABOUT,
    COLUMNS,
    FORMAT,
    FORMAT_VERSION,
    TEXT,
    prepare_folder,
)
from ppl_nbe_experiments.results.writing import write_together


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Tables of results. Every row names its `dataset`; a comparison has one, a study many.

    Attributes:
        about: The title, the settings and the machines.
        datasets: Their sizes and folds.
        models: Each model's test log likelihood and learning time.
        model_pairs: Each model against NBE, with a paired t-test.
        summary: A row for each engine, scenario and size.
        totals: The same for each engine and scenario, its sizes pooled.
        pairs: Each engine against NBE on the queries that both answered; size 0 pools the sizes.
        curves: Error against time, as each engine's effort grows.
        failures: What gave no answer, and why.
        queries: A row for each engine and query.
    """

    about: dict[str, Any]
    datasets: pd.DataFrame
    models: pd.DataFrame
    model_pairs: pd.DataFrame
    summary: pd.DataFrame
    totals: pd.DataFrame
    pairs: pd.DataFrame
    curves: pd.DataFrame
    failures: pd.DataFrame
    queries: pd.DataFrame

    @classmethod
    def gather(
        cls,
        about: dict[str, Any],
        datasets: pd.DataFrame,
        scores: Sequence[pd.DataFrame],
        queries: Sequence[pd.DataFrame],
        failed_cells: Iterable[tuple[str, str, str]],
    ) -> "Results":
        """Summarise rows of scores and of queries. A failed cell is (dataset, method, reason)."""
        tables = {"datasets": datasets}
        failures = [
            pd.DataFrame(failed_cells, columns=["dataset", "method", "reason"]).assign(
                status=statistics.FAILED
            )
        ]
        if scores:
            scored = pd.concat(scores, ignore_index=True)
            tables["models"] = statistics.summarise_models(scored)
            tables["model_pairs"] = statistics.pair_models(scored)
        if queries:
            asked = pd.concat(queries, ignore_index=True)
            tables["curves"] = statistics.trace_curves(asked)
            tables["queries"] = asked = asked[asked["effort"] == ""]
            tables["summary"] = statistics.summarise_queries(asked)
            tables["totals"] = statistics.summarise_queries(asked.assign(size=statistics.ALL_SIZES))
            tables["pairs"] = statistics.pair_engines(asked)
            failures.append(statistics.count_failures(asked))
        tables["failures"] = pd.concat(failures)
        return cls(about, **{name: _laid_out(name, tables.get(name)) for name in COLUMNS})

    def save(self, folder: PathLike) -> None:
        """Write each table as CSV, and `report.html` with its figures and tables beside it."""
        from ppl_nbe_experiments.report.page import write_report

        prepare_folder(folder)
        header = {"format": FORMAT, "version": FORMAT_VERSION, **self.about}
        tables = {f"{name}.csv": getattr(self, name) for name in COLUMNS}
        write_together(Path(folder), tables | {ABOUT: json.dumps(header, indent=2).encode()})
        write_report(self, folder)

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """Read what `save` wrote, in this release or an earlier one."""
        path = Path(folder, ABOUT)
        try:
            header = json.loads(path.read_bytes())
            if header["version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {header['version']}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade ppl-nbe"
                )
            about = {key: header[key] for key in ("title", "settings", "machines")}
            tables = {}
            for name in COLUMNS:
                path = Path(folder, f"{name}.csv")
                tables[name] = _read(name, path)
        except OSError as error:
            raise InputError(f"cannot read results from {path}: {error.strerror}") from error
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"cannot read results from {path}: {error}") from error
        return cls(about, **tables)

    @property
    def findings(self) -> list[str]:
        """What the tables show, in plain sentences."""
        from ppl_nbe_experiments.report.findings import findings

        return findings(self)

    def __repr__(self) -> str:
        return "\n".join([f"Results: {self.about['title']}", *self.findings])

    def _repr_html_(self) -> str:
        from ppl_nbe_experiments.report.page import notebook_html

        return notebook_html(self)


def _laid_out(name: str, table: pd.DataFrame | None) -> pd.DataFrame:
    """The columns of the format, in its order, each of the type that reading it back gives."""
    table = (pd.DataFrame() if table is None else table).reindex(columns=COLUMNS[name])
    text = {column: table[column].astype(str).fillna("") for column in TEXT & {*table.columns}}
    return table.assign(**text).reset_index(drop=True)


def _read(name: str, path: Path) -> pd.DataFrame:
    types = dict.fromkeys(TEXT, str) | {"converged": "boolean"}
    table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    if absent := [column for column in COLUMNS[name] if column not in table]:
        raise InputError(f"it lacks the columns {listing(absent)}")
    numbers = [column for column in COLUMNS[name] if column not in types]
    table = _laid_out(name, table.assign(**{n: pd.to_numeric(table[n]) for n in numbers}))
    for column in TEXT & {*table.columns}:
        marked = table.loc[table[column].str.startswith("'"), column].unique()
        table[column] = table[column].replace({text: unescaped(text) for text in marked})
    return table
