"""From columns of text to numbers, truth values and labels."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.threads import parallel_map
from ppl_nbe.tables.columns.cells import are_stray
from ppl_nbe.tables.formats.escapes import unescaped
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import NO_NUMBER, TRUTH, Label

_SAMPLE = 1000
_SPACES = " '\u2019\u00a0\u202f"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_ENDING = (
    "([eE][-+]?[0-9]+|[ \u00a0\u202f]?[%€])?"  # An exponent, or a unit that `as_number` knows.
)
_NUMBER = {
    mark: rf"^[-+−]?(([1-9]\d?\d?({group}\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+){_ENDING}$"
    for mark, group in _GROUPING.items()
}
_ANY_NOTATION = rf"^[-+−(]?[\d.,{_SPACES}]*\d[.,]?{_ENDING}[-)]?$"
_ACCOUNTING = r"^\((.+)\)$|^(.+)-$"  # Two ways to write a negative number: (1.5) and 1.5-
_NO_NUMBER = pa.array(NO_NUMBER)


class _Marks(NamedTuple):
    """Cells that are numbers with a decimal point only, with a comma only, and with either."""

    point: str | None = None
    comma: str | None = None
    either: str | None = None


def typed_columns(
    names: Sequence[Label],
    columns: Sequence[pa.ChunkedArray],
    separator: str | None,
    options: ReadOptions,
    notes: list[str],
) -> tuple[list[Any], str]:
    """Each column as a NumPy or pandas array, and the decimal mark of the file."""
    empty = pa.array(["", *options.missing_marks])
    digits_mark = any(mark[-1:].isdigit() for mark in options.missing_marks)

    def first_pass(column: pa.ChunkedArray) -> Any:
        """The numbers of a clean column; the trimmed text of any other."""
        if not digits_mark and (numbers := _numbers(column)) is not None:
            return numbers
        text = _trimmed(column, empty)
        return text if (numbers := _numbers(text)) is None else numbers

    arrays = parallel_map(first_pass, columns)
    texts = {j: text for j, text in enumerate(arrays) if isinstance(text, pa.ChunkedArray)}
    marks = {j: _marks(text) for j, text in texts.items() if _mostly_numbers(text)}
    # 1.234 is a thousand and more where commas are decimal marks, so points get a second look.
    if (
        separator == ";"
        or options.decimal == ","
        or any(m.comma or m.either for m in marks.values())
    ):
        for j, array in enumerate(arrays):
            if j not in texts and array.dtype.kind == "f":
                texts[j] = _trimmed(columns[j], empty)
                marks[j] = _marks(texts[j])

    points, commas = any(m.point for m in marks.values()), any(m.comma for m in marks.values())
    decimal = options.decimal or (None if points == commas else "." if points else ",")
    for j, text in texts.items():
        if j in marks:
            own = options.decimal or _decimal(names[j], marks[j], decimal, separator, notes)
            text = _in_plain_notation(names[j], text, own, notes)
        arrays[j] = _typed(text)
    return arrays, decimal or "."


def _trimmed(column: pa.ChunkedArray, empty: pa.Array) -> pa.ChunkedArray:
    return _nulled(pc.utf8_trim_whitespace(column), empty)


def _nulled(column: pa.ChunkedArray, marks: pa.Array) -> pa.ChunkedArray:
    marked = pc.is_in(column, marks)
    return pc.if_else(marked, None, column) if pc.any(marked).as_py() else column


def _numbers(text: pa.ChunkedArray) -> Any:
    """Integers, or floats if there are fractions or empty cells; None if it must stay text."""
    # The first cells go first: Arrow reads to the end before it fails, and takes 0x1F for 31.
    if _cast(text[:20], pa.float64()) is None:
        return None
    numbers = None if _cast(text[:20], pa.int64()) is None else _cast(text, pa.int64())
    if numbers is None and (numbers := _cast(text, pa.float64())) is None:
        return None
    array = numbers.to_numpy()
    if array.dtype.kind == "f" and (np.abs(array) >= 2**53).any():  # Floats would merge long codes.
        if numbers.type == pa.int64():
            return pd.Int64Dtype().__from_arrow__(numbers)
        if pc.all(pc.ascii_is_decimal(text)).as_py():
            return None
    return array if array.flags.writeable else array.copy()


def _cast(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _marks(text: pa.ChunkedArray) -> _Marks:
    """What a column shows of its decimal mark."""
    marked = text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))
    sample = marked[:_SAMPLE]
    sample = pc.replace_substring_regex(sample, _ACCOUNTING, r"\1\2")
    point, comma = (pc.match_substring_regex(sample, _NUMBER[mark]) for mark in ".,")
    kinds = pc.and_not(point, comma), pc.and_not(comma, point), pc.and_(point, comma)
    return _Marks(*(next(iter(sample.filter(kind)[:1].to_pylist()), None) for kind in kinds))


def _mostly_numbers(text: pa.ChunkedArray) -> bool:
    """Whether a column would be read as numbers, if they were in plain notation."""
    sample = text.drop_null()[:_SAMPLE]
    words = sample.filter(pc.invert(pc.match_substring_regex(sample, _ANY_NOTATION)))
    words = words.filter(pc.invert(pc.is_in(words, _NO_NUMBER)))
    return are_stray(len(words), len(pc.unique(words)), len(sample) - len(words))


def _decimal(
    name: Label, marks: _Marks, usual: str | None, separator: str | None, notes: list[str]
) -> str:
    """A column's decimal mark: the one it shows, else the one that the other columns show."""
    if marks.point and marks.comma:
        raise InputError(
            f"the column {name!r} has both {marks.point!r} and {marks.comma!r}; "
            f"say which is the decimal mark with {option('decimal')}"
        )
    if marks.comma and separator == ",":
        # Beside decimal points, 1,5 is more likely a list of answers.
        if usual != ",":
            return "."
        notes.append(f"the commas in the column {name!r} were read as decimal marks")
    if marks.point or marks.comma or not marks.either:
        return "," if marks.comma else "."
    if usual is None and (separator == ";" or "," in marks.either):
        raise InputError(
            f"{marks.either!r} in the column {name!r} could have a decimal mark or a thousands "
            f"separator; say which is the decimal mark with {option('decimal')}"
        )
    return usual or "."


def _in_plain_notation(
    name: Label, text: pa.ChunkedArray, decimal: str, notes: list[str]
) -> pa.ChunkedArray:
    """Rewrite numbers with a decimal point and no thousands separator, and leave words alone."""
    signed = pc.replace_substring_regex(text, _ACCOUNTING, r"-\1\2")
    numeric = pc.match_substring_regex(signed, _NUMBER[decimal])
    if (first := pc.index(pc.and_(numeric, pc.not_equal(signed, text)), True).as_py()) >= 0:
        notes.append(
            f"in the column {name!r}, cells like {text[first].as_py()!r} were read as negative"
        )
    plain = pc.replace_substring_regex(signed, _GROUPING[decimal], "")
    plain = pc.replace_substring(pc.replace_substring(plain, decimal, "."), "−", "-")
    return pc.if_else(numeric, plain, text)


def _typed(text: pa.ChunkedArray) -> Any:
    if _numbers(_nulled(text[:20], _NO_NUMBER)) is not None:
        numbers = _numbers(_nulled(text, _NO_NUMBER))
        if numbers is not None:
            return numbers
    distinct = pc.unique(text).drop_null()
    spellings = distinct.to_pylist()
    labels = [unicodedata.normalize("NFC", unescaped(label)) for label in spellings]
    if all(label.lower() in TRUTH for label in labels):
        truth = pc.equal(pc.ascii_lower(text), "true")
        return (
            pd.BooleanDtype().__from_arrow__(truth) if text.null_count else truth.to_numpy().copy()
        )
    if labels != spellings:
        text = pa.array(labels).take(pc.index_in(text, distinct))
    return text_array(text)


def text_array(text: pa.ChunkedArray) -> Any:
    """Arrow text as pandas text."""
    return pd.StringDtype("pyarrow", na_value=np.nan).__from_arrow__(text)
