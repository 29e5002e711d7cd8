"""Decimal commas, thousands separators and an accountant's minus, made into plain numbers."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.errors import InputError
from ppl_nbe.tables.formats.options import option
from ppl_nbe.tables.labels import NO_NUMBER, UNITS, Label

_SPACES = " '\u2019\u00a0\u202f"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMBER = {
    mark: rf"^[-+−(]?([{UNITS}][-({_SPACES}]*)?"
    rf"(([1-9]\d?\d?({group}\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    rf"([eE][-+]?\d+|[{_SPACES}]?[{UNITS}])?[-)]?$"
    for mark, group in _GROUPING.items()
}
_REMEDY = f"say which is the decimal mark with {option('decimal')}"
_ACCOUNTING = rf"^\(([^{UNITS}]+)\)$|^([^-{UNITS}]+)-$"  # (1.5) and 1.5-


def rewrite_numbers(
    columns: dict[Label, pa.Array], separator: str | None, given: str | None, notes: list[str]
) -> str:
    """Put the numbers among the columns' labels in plain notation. Gives the decimal mark."""
    shown = {name: found for name, labels in columns.items() if (found := _examples(labels))}
    marks = {m for name in shown if _are_amounts(columns[name]) for m in shown[name]} - {".,"}
    usual = given or (marks.pop() if len(marks) == 1 else None)
    for name, examples in shown.items():
        if not given and set(examples) == {".,"}:
            decimal = _doubtful_decimal(name, columns[name], examples[".,"], usual, separator)
        else:
            decimal = given or _shown_decimal(name, examples, usual, separator, notes)
        columns[name] = _rewritten(name, columns[name], decimal, notes)
    return usual or "."


def _examples(labels: pa.Array) -> dict[str, str]:
    """A number for each set of decimal marks that fits one: ".", "," or ".,". None among words."""
    marked = labels.filter(pc.invert(pc.ascii_is_decimal(pc.ascii_ltrim(labels, "-"))))
    sample = sorted(marked[:300].to_pylist(), key=lambda label: "." in label or "," in label)
    fits = {label: _marks_of(label) for label in sample}
    words = sum(not marks and label not in NO_NUMBER for label, marks in fits.items())
    if words > max(3, (len(fits) if len(fits) == 300 else len(labels)) / 5):
        return {}
    found = {marks: label for label, marks in fits.items() if marks}
    if set(found) == {".,"}:  # A number further down may settle it.
        point, comma = (pc.match_substring_regex(marked, _NUMBER[mark]) for mark in ".,")
        for mark, only in (".", pc.and_not(point, comma)), (",", pc.and_not(comma, point)):
            if only.true_count:
                found[mark] = marked.filter(only)[0].as_py()
    return found


def _are_amounts(labels: pa.Array) -> bool:
    """Whether a column's marks say anything of the file's: not so in 01.02 or in 1,2,3."""
    digits = (x for x in labels[:100].drop_null().to_pylist() if re.fullmatch(r"[\d.,]+", x))
    return all(_marks_of(x) and not re.match(r"0\d", x) for x in digits)


def _marks_of(label: str) -> str:
    """The decimal marks under which a label is a number."""
    return "".join(mark for mark in ".," if re.match(_NUMBER[mark], label))


def _shown_decimal(
    name: Label, shown: dict[str, str], usual: str | None, separator: str | None, notes: list[str]
) -> str:
    """The decimal mark of a column in which some number allows only one."""
    if "." in shown and "," in shown:
        raise InputError(f"{name!r} has both {shown['.']!r} and {shown[',']!r}; {_REMEDY}")
    if "," in shown and separator == ",":
        if usual != ",":  # Beside decimal points, 1,5 is more likely a list of answers.
            return "."
        notes.append(f"the commas in the column {name!r} were read as decimal marks")
    return "," if "," in shown else "."


def _doubtful_decimal(
    name: Label, labels: pa.Array, example: str, usual: str | None, separator: str | None
) -> str:
    """The decimal mark of a column of numbers like 1.234: the one that the other columns show.

    Unless 987 stands among them with no decimals, as it would if the mark parted thousands.
    """
    suspects = ",." if separator == ";" else ","
    mark = next((mark for mark in suspects if re.match(f"[^$£¥₹]*[{mark}]", example)), None)
    hundreds = pc.match_substring_regex(labels, r"^-?\d{3}$").true_count
    if mark and (not usual or (usual == mark and hundreds)):
        doubt = "could have a decimal mark or a thousands separator"
        raise InputError(f"{example!r} in the column {name!r} {doubt}; {_REMEDY}")
    return usual or "."


def _rewritten(name: Label, labels: pa.Array, decimal: str, notes: list[str]) -> pa.Array:
    """Numbers with a decimal point and no thousands separator; words as they are."""
    if decimal == "." and not pc.match_substring_regex(labels, r"[^-+.\w]|-$").true_count:
        return labels
    numeric = pc.match_substring_regex(labels, _NUMBER[decimal])
    signed = pc.replace_substring_regex(labels, _ACCOUNTING, r"-\1\2")
    if negative := labels.filter(pc.and_(numeric, pc.not_equal(signed, labels)))[:1].to_pylist():
        notes.append(f"in the column {name!r}, cells like {negative[0]!r} were read as negative")
    plain = pc.replace_substring_regex(signed, _GROUPING[decimal], "")
    plain = pc.replace_substring(pc.replace_substring(plain, decimal, "."), "−", "-")
    return pc.if_else(numeric, plain, labels)
