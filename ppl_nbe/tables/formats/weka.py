"""Weka's ARFF files: cut into words as Weka cuts them, and then read by liac-arff."""

import re

import arff
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.labels import ROW_WEIGHT

_WORD = re.compile(r"""%.*|('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[{}]|[^\s,{}%]+)""")
# liac-arff refuses a date attribute, and cuts the fraction off a value of an integer one.
_TYPES = {"integer": "numeric", "date": "string"}


def read_arff(text: str, notes: list[str]) -> pd.DataFrame:
    """Dense or sparse ARFF. A nominal attribute keeps its declared states, in their order."""
    lines, weights = [], []
    for line in re.split(r"\r\n?|\n", text):
        words = list(filter(None, _WORD.findall(line)))
        if words and words[0][0] != "@":
            weighted = len(words) > 3 and (words[-3], words[-1]) == ("{", "}")
            weights.append(words[-2] if weighted else 1)
            words = words[:-3] if weighted else words
        lines.append(_line(words))
    try:
        content = arff.loads("\n".join(lines))
    except arff.ArffException as error:
        raise InputError(str(error)) from error
    if not content["data"]:
        raise InputError("the file has a header but no rows")
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    if set(weights) != {1}:
        frame[ROW_WEIGHT] = pd.to_numeric(weights)
        notes.append(f"the rows' weights are in {ROW_WEIGHT!r}; mixtures use them, networks do not")
    for name, kind in content["attributes"]:
        if isinstance(kind, list):
            frame[name] = pd.Categorical(frame[name], [s for s in kind if s is not None])
        elif kind != "STRING":
            whole = (numbers := frame[name].astype(float)).abs().lt(2**53) & (numbers % 1 == 0)
            frame[name] = numbers.astype(int) if whole.all() else numbers
    return frame


def _line(words: list[str]) -> str:
    """The words, with the separators that liac-arff expects."""
    match words:
        case [keyword, name, kind, *rest] if keyword.lower() == "@attribute":
            states = "{" + ",".join(rest[:-1]) + "}"
            return f"{keyword} {name} {states if kind == '{' else _TYPES.get(kind.lower(), kind)}"
        case ["{", *cells, "}"] if len(cells) % 2 == 0:
            return "{" + ",".join(map("{} {}".format, cells[::2], cells[1::2])) + "}"
    return (" " if words and words[0][0] == "@" else ",").join(words)
