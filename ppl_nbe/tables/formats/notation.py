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
_ACCOUNTING = rf"^\(([^{UNITS}]+)\)$|^([^-{UNITS}]+)-$"  # (1.5) and 1.5-


def rewrite_numbers(
    columns: dict[Label, pa.Array], separator: str | None, given: str | None, notes: list[str]
) -> str:
    """Put the numbers among the columns' labels in plain notation. Gives the decimal mark."""
    shown = {name: found for name, labels in columns.items() if (found := _examples(labels))}
    marks = {marks for examples in shown.values() for marks in examples} - {".,"}
    usual = given or (marks.pop() if len(marks) == 1 else None)
    for name, examples in shown.items():
        decimal = given or _decimal(name, examples, usual, separator, notes)
        columns[name] = _rewritten(name, columns[name], decimal, notes)
    return usual or "."


def _examples(labels: pa.Array) -> dict[str, str]:
    """A number for each set of decimal marks that fits one: ".", "," or ".,". None among words."""
    marked = labels.filter(pc.invert(pc.ascii_is_decimal(pc.ascii_ltrim(labels, "-"))))
    sample = sorted(marked[:300].to_pylist(), key=lambda label: "." in label or "," in label)
    fits = {x: "".join(m for m in ".," if re.match(_NUMBER[m], x)) for x in sample}
    words = sum(not marks and label not in NO_NUMBER for label, marks in fits.items())
    if words > max(3, (len(fits) if len(fits) == 300 else len(labels)) / 5):
        return {}
    return {marks: label for label, marks in fits.items() if marks}


def _decimal(
    name: Label, shown: dict[str, str], usual: str | None, separator: str | None, notes: list[str]
) -> str:
    """A column's decimal mark: the one it shows, else the one that the other columns show."""
    remedy = f"say which is the decimal mark with {option('decimal')}"
    if "." in shown and "," in shown:
        raise InputError(f"{name!r} has both {shown['.']!r} and {shown[',']!r}; {remedy}")
    if "," in shown and separator == ",":
        if usual != ",":  # Beside decimal points, 1,5 is more likely a list of answers.
            return "."
        notes.append(f"the commas in the column {name!r} were read as decimal marks")
    if "." in shown or "," in shown:
        return "," if "," in shown else "."
    either = shown[".,"]
    if not usual and re.match("[^$£¥₹]*,|[^$£¥₹]*[.]" if separator == ";" else "[^$£¥₹]*,", either):
        doubt = "could have a decimal mark or a thousands separator"
        raise InputError(f"{either!r} in the column {name!r} {doubt}; {remedy}")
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
