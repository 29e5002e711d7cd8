"""Weka's ARFF files, through liac-arff."""

import re

import arff
import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError

# liac-arff refuses date attributes, and cuts the fraction off a value of an integer one.
_ATTRIBUTE = r"""(?im)^([ \t]*@attribute)\s+('[^'\n]*'|"[^"\n]*"|\S+)\s+"""
_DATE = re.compile(_ATTRIBUTE + r"date\b.*$")
_INTEGER = re.compile(_ATTRIBUTE + r"integer\b.*$")


def read_arff(text: str) -> pd.DataFrame:
    """Dense or sparse ARFF. A nominal attribute keeps its declared states, in their order."""
    text = "\n".join(line.strip() for line in re.split(r"\r\n?|\n", text))
    text = re.sub(r"(?im)^(@attribute|@relation)\s+", r"\1 ", text)
    text = _INTEGER.sub(r"\1 \2 numeric", _DATE.sub(r"\1 \2 string", text))
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(str(error)) from error
    if not content["data"]:
        raise InputError("the file has a header but no rows")
    columns = {}
    cells_by_column = zip(*content["data"], strict=True)
    for (name, kind), cells in zip(content["attributes"], cells_by_column, strict=True):
        if isinstance(kind, list):
            columns[name] = pd.Categorical(cells, [state for state in kind if state is not None])
        elif kind == "STRING":
            columns[name] = pd.array(cells, "str")
        else:
            numbers = np.array(cells, np.float64)
            whole = ((numbers == numbers.round()) & (np.abs(numbers) < 2**53)).all()
            columns[name] = numbers.astype(np.int64) if whole else numbers
    return pd.DataFrame(columns)
