"""The tables of a comparison or a study, and the folder that holds them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.formats.escapes import unescaped
from ppl_nbe_experiments.results import statistics
from ppl_nbe_experiments.results.layout import (
    ABOUT,
    ALL_SIZES,
    COLUMNS,
    EVIDENCE,
    EVIDENCE_KEYS,
    EXACT,
    FAILED,
    FORMAT,
    FORMAT_VERSION,
    TEXT,
    VERSION_1_COLUMNS,
    prepare_folder,
)
from ppl_nbe_experiments.results.writing import write_together


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """What was measured. `Results` adds the report, and describes each table."""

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
        evidence: Sequence[pd.DataFrame] = (),
        baseline: str | None = None,
    ) -> Self:
        """Summarise rows of scores, and each dataset's rows of queries.

        A failed cell is (dataset, method, reason).
        """
        tables = {"datasets": datasets}
        failures = [(dataset, method, FAILED, None, why) for dataset, method, why in failed_cells]
        wanted = [baseline] if baseline else []
        if queries:
            models = {e: m for each in queries for e, m in _engines_and_models(each)}
            baselines = statistics.choose_baselines(models, wanted)
            wanted += [models[name] for name in wanted if name in models]
            # A dataset at a time, since a study's pairs of queries would not fit in memory at once.
            parts = [_summaries(each, baselines) for each in queries]
            tables |= {name: _stacked([part[name] for part in parts]) for name in parts[0]}
            tables["pairs"] = statistics.in_order(tables["pairs"], baselines)
            tables["queries"] = _with_evidence(tables["queries"], evidence)
            failures += tables["failures"].itertuples(index=False, name=None)
        if scores:
            scored = pd.concat(scores, ignore_index=True)
            baselines = statistics.choose_baselines(scored["model"].unique(), wanted)
            tables["models"] = statistics.summarise_models(scored)
            tables["model_pairs"] = statistics.pair_models(scored, baselines)
        tables["failures"] = pd.DataFrame(failures, columns=COLUMNS["failures"])
        tables["failures"] = tables["failures"].astype({"queries": float})
        return cls(about, **{name: _laid_out(name, tables.get(name)) for name in COLUMNS})

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read what `save` wrote, in this release or an earlier one."""
        path = Path(folder, ABOUT)
        try:
            header = json.loads(path.read_bytes())
            if (version := header["version"]) > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {version}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade ppl-nbe"
                )
            about = {key: header[key] for key in ("title", "settings", "machines")}
            about |= {key: header[key] for key in ("legend", "mar_error") if key in header}
            tables = {}
            for name, columns in (VERSION_1_COLUMNS if version == 1 else _STORED).items():
                path = Path(folder, f"{name}.csv")
                tables[name] = _read(path, columns)
        except OSError as error:
            raise InputError(f"cannot read results from {path}: {error.strerror}") from error
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"cannot read results from {path}: {error}") from error
        if version == 1:
            about["mar_error"] = "total variation"
            tables = _from_version_1(tables)
        else:
            tables["queries"] = _with_evidence(tables["queries"], [tables[EVIDENCE]])
        return cls(about, **{name: _laid_out(name, tables[name]) for name in COLUMNS})

    def write(self, folder: PathLike) -> None:
        """Write each table as CSV, and the header."""
        prepare_folder(folder)
        header = {"format": FORMAT, "version": FORMAT_VERSION, **self.about}
        tables = {name: getattr(self, name) for name in COLUMNS}
        tables[EVIDENCE] = self.queries.drop_duplicates(EVIDENCE_KEYS).astype({"given": str})
        files = {f"{name}.csv": tables[name][columns] for name, columns in _STORED.items()}
        write_together(Path(folder), files | {ABOUT: json.dumps(header, indent=2).encode()})


_STORED = COLUMNS | {
    "queries": [column for column in COLUMNS["queries"] if column != "given"],
    EVIDENCE: [*EVIDENCE_KEYS, "given"],
}


def _engines_and_models(queries: pd.DataFrame) -> Iterable[tuple[str, str]]:
    return queries[["engine", "model"]].drop_duplicates().itertuples(index=False, name=None)


def _summaries(queries: pd.DataFrame, baselines: list[str]) -> dict[str, pd.DataFrame]:
    """The tables of one dataset's queries. The points of curves are in two of them."""
    plain = queries[queries["effort"] == ""]
    return {
        "curves": statistics.trace_curves(queries),
        "failures": statistics.count_failures(queries),
        "summary": statistics.summarise_queries(plain),
        "totals": statistics.summarise_queries(plain.assign(size=ALL_SIZES)),
        "pairs": statistics.pair_engines(plain, baselines),
        "queries": plain.filter(COLUMNS["queries"]),
    }


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def _with_evidence(queries: pd.DataFrame, evidence: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """With the column `given`. It is categorical, so that each text is in memory once."""
    if not evidence or queries.empty:
        return queries
    given = pd.concat(evidence).drop_duplicates(EVIDENCE_KEYS).astype({"given": "category"})
    return queries.merge(given, "left", EVIDENCE_KEYS)


def _from_version_1(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Version 1 had one task, exact references only, and total variation for its error."""
    networks = tables["datasets"].loc[tables["datasets"]["kind"] != "table", "dataset"]
    tables = {name: table.assign(task="mar") for name, table in tables.items()}
    for table in (tables[name] for name in ("summary", "totals", "curves", "queries")):
        on_network = table["dataset"].isin(networks)
        table["error"] = table["error_vs_truth"].where(on_network, table["error_vs_exact"])
    queries = tables["queries"]
    queries["reference"] = queries["error"].notna().map({True: EXACT, False: ""})
    for name, keys in ("summary", ["size"]), ("totals", []):
        keys = ["dataset", "task", "engine", "scenario", *keys]
        known = statistics.summarise_errors(queries, keys).drop(columns="error").reset_index()
        if len(known):
            tables[name] = tables[name].merge(known, "left", keys).assign(estimated=0)
    tables["curves"]["out_of_time"] = 0
    return tables


def _laid_out(name: str, table: pd.DataFrame | None) -> pd.DataFrame:
    """The columns of the format, in its order, each of the type that reading it back gives."""
    table = (pd.DataFrame() if table is None else table).reindex(columns=COLUMNS[name])
    text = {column: _as_text(table[column]) for column in TEXT & {*table.columns}}
    return table.assign(**text).reset_index(drop=True)


def _as_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.hasnans:
        return column.cat.remove_unused_categories()
    if pd.api.types.is_string_dtype(column) and not column.hasnans:
        return column.astype(str)
    return column.astype(object).where(column.notna(), "").astype(str)


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    types = dict.fromkeys(TEXT, str) | {"converged": "boolean"}
    table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    if absent := [column for column in columns if column not in table]:
        raise InputError(f"it lacks the columns {listing(absent)}")
    table = table.assign(**{c: pd.to_numeric(table[c]) for c in columns if c not in types})
    for column in TEXT & {*columns}:
        text = _as_text(table[column])
        marked = text[text.str.startswith("'")].unique()
        table[column] = text.replace({cell: unescaped(cell) for cell in marked})
    return table[columns]
