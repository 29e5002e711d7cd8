"""The options of `read_table`, and how a message names one."""

import codecs
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from ppl_nbe.errors import InputError

MISSING_MARKS = ("?", "NA")

_FORMATS = {
    ".arff": "arff",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".tsv": "tsv",
    ".xlsm": "xlsx",
    ".xlsx": "xlsx",
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table file; see `read_table`. None means that the file decides."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    skip_rows: Collection[int] = ()
    missing_marks: Collection[str] = MISSING_MARKS
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        if self.separator is not None and not (
            isinstance(self.separator, str) and len(self.separator) == 1
        ):
            raise InputError(f"the separator must be one character, not {self.separator!r}")
        if self.separator in ('"', "\r", "\n"):
            raise InputError(f"{self.separator!r} cannot be the separator")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if not isinstance(self.header, bool | None):
            raise InputError(f"header must be True, False or None, not {self.header!r}")
        if not isinstance(self.skip_rows, Collection) or not all(
            isinstance(row, Integral) and row >= 1 for row in self.skip_rows
        ):
            raise InputError(f"skip_rows lists row numbers from 1, not {self.skip_rows!r}")
        marks = self.missing_marks
        if isinstance(marks, str) or not isinstance(marks, Collection):
            marks = [] if marks is None else [marks]
        object.__setattr__(self, "missing_marks", tuple(map(str, marks)))
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"unknown encoding {self.encoding!r}") from None


def file_format(path: Path) -> str:
    """The format that a file's name announces. Any unknown ending means "csv".

    Examples:
        >>> file_format(Path("Iris.ARFF.gz")), file_format(Path("adult.data"))
        ('arff', 'csv')
    """
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in (".xls", ".xlsb", ".ods", ".zip", ".json", ".npz"):
        raise InputError(f"{ending} is not a format for tables here; use CSV, xlsx or Parquet")
    return _FORMATS.get(ending, "csv")


def option(name: str) -> str:
    """An option as Python and the command line spell it.

    Examples:
        >>> option("skip_rows")
        'skip_rows= (--skip-rows)'
    """
    return f"{name}= (--{name.replace('_', '-')})"
