"""Handing a table back with cells filled in or columns added, and all else as it was written."""

from typing import Any

import pandas as pd

from ppl_nbe.tables.formats.escapes import escaped
from ppl_nbe.tables.reading import TableFile
from ppl_nbe.tables.writing import Destination, format_of, write_cells, write_table


def write_back(source: TableFile, result: pd.DataFrame, path: Destination) -> None:
    """Write `result`, which is `source.frame` with some cells changed or with more columns.

    A cell that has not changed keeps its spelling, so 007 stays 007. Delimited text keeps its
    separator and decimal mark, and gets no header if it had none.
    """
    if source.cells is None:
        return write_table(result, path)
    cells, width = source.cells(), source.frame.shape[1]
    typed = format_of(path) in ("xlsx", "parquet")
    columns = []
    for position, (_, new) in enumerate(result.items()):
        if position >= width:
            as_is = typed or source.separator is None
            columns.append(new if as_is else _spelled(new, source.decimal))
            continue
        old, written = source.frame.iloc[:, position], cells.iloc[:, position]
        changed = _changed(old, new)
        if source.separator is None:
            columns.append(written.mask(changed, new.astype(object)))
        elif typed and not written.str.match(r"\s*(0\d|\d{16,}$)").any():
            columns.append(new)
        else:
            columns.append(_refilled(written, old, new[changed], source.decimal))
    names = [*cells.columns, *result.columns[width:]]
    table = pd.concat(columns, axis=1, ignore_index=True).set_axis(names, axis=1)
    commas = source.separator == " " or (source.separator == "\t" and str(path).endswith(".csv"))
    write_cells(table, path, header=source.header, separator=None if commas else source.separator)


def _changed(old: pd.Series, new: pd.Series) -> pd.Series:
    differs = old.ne(new) if old.dtype == new.dtype else old.astype(object).ne(new.astype(object))
    return new.notna() & (old.isna() | differs.fillna(False))


def _refilled(written: pd.Series, old: pd.Series, new: pd.Series, decimal: str) -> pd.Series:
    """The written column with new values, each spelled as the column already spells it."""
    if new.empty:
        return written
    first = old.notna() & ~old.duplicated()
    known = new.map(pd.Series(written[first].str.strip().array, old[first])).astype("str")
    written = written.copy()
    written[new.index] = known.fillna(_spelled(new, decimal))
    return written


def _spelled(values: pd.Series, decimal: str) -> pd.Series:
    def spell(value: Any) -> str:
        if isinstance(value, float):
            return str(value).removesuffix(".0").replace(".", decimal)
        return escaped(str(value))

    return values.astype(object).map(spell, na_action="ignore").astype("str")
