"""The options of `read_table`, and how a message names one."""

import codecs
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pandas.api.types import is_list_like

from ppl_nbe.arguments import require_choice, require_whole
from ppl_nbe.errors import InputError

_FORMATS = {"arff": "arff", "parquet": "parquet", "pq": "parquet", "xlsm": "xlsx", "xlsx": "xlsx"}


@dataclass
class ReadOptions:
    """How to read a table file; see `read_table`. None means that the file decides."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    skip_rows: Collection[int] = ()
    missing_marks: Collection[str] | None = None
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        mark, marks = self.separator, self.missing_marks
        if mark is not None and (not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n'):
            raise InputError(f"the separator is one character, no quote or line end, not {mark!r}")
        require_choice("decimal", self.decimal, ".", ",", None)
        if not isinstance(self.header, bool | None):
            raise InputError(f"header must be True, False or None, not {self.header!r}")
        if not is_list_like(self.skip_rows):
            raise InputError(f"skip_rows lists row numbers from 1, not {self.skip_rows!r}")
        self.skip_rows = {require_whole("a row in skip_rows", row) for row in self.skip_rows}
        if marks is not None:
            self.missing_marks = list(map(str, marks if is_list_like(marks) else [marks]))
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"unknown encoding {self.encoding!r}") from None


def file_format(path: Path) -> str:
    """The format that a file's name announces, with or without .gz. An unknown one means "csv"."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if ending in ("xls", "xlsb", "ods", "zip", "json", "npz"):
        raise InputError(f".{ending} is not a format for tables here; use CSV, xlsx or Parquet")
    return _FORMATS.get(ending, "tsv" if ending == "tsv" else "csv")


def option(name: str) -> str:
    """An option as Python and the command line spell it: "skip_rows= (--skip-rows)"."""
    return f"{name}= (--{name.replace('_', '-')})"
