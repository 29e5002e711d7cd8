"""Evidence as it is typed: NAME=VALUE."""

import csv
import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import ppl_nbe as nbe
from ppl_nbe.errors import DataWarning, InputError

if TYPE_CHECKING:
    from ppl_nbe.tables.schema import Variable

Given = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="Evidence: a value; a set, as a,b; a range, as 20..30, ..30 or 20..; "
        "or likelihoods, as a:0.8,b:0.2. Repeatable.",
    ),
]


def parse_given(schema: "nbe.Schema", statements: Iterable[str] | None) -> dict[Any, Any]:
    """The `given` argument of a query. A state's own spelling wins over any other reading.

    Examples:
        >>> schema = nbe.Schema.from_states({"x": ["a", "b", "1,5"], "y": [1, 2, 3]})
        >>> parse_given(schema, ["x=1,5", "y=2.."])
        {'x': '1,5', 'y': [2, 3]}
    """
    given: dict[Any, Any] = {}
    for statement in statements or ():
        variable, text = _split(schema, statement)
        if variable.name in given:
            raise InputError(f"--given names {variable.name!r} twice; write a set as a,b")
        given[variable.name] = _value(variable, text.strip())
    return given


def _split(schema: "nbe.Schema", statement: str) -> tuple["Variable", str]:
    """Cut at the first equals sign that ends a name, since names and states may hold one."""
    cuts = [place for place, letter in enumerate(statement) if letter == "="]
    if not cuts or not statement[cuts[0] + 1 :].strip():
        raise InputError(f"--given takes NAME=VALUE, not {statement!r}")
    cut = next((c for c in cuts if schema.positions.find(statement[:c]) is not None), cuts[0])
    return schema[statement[:cut]], statement[cut + 1 :]


def _value(variable: "Variable", text: str) -> Any:
    from ppl_nbe.tables.labels import NO_NUMBER, as_number

    if isinstance(variable, nbe.Categorical) and variable.codes.find(text) is not None:
        return text
    if text in NO_NUMBER:
        warnings.warn(f"{text!r} leaves {variable.name!r} unobserved", DataWarning, stacklevel=2)
        return None
    bounds = _bounds(text)
    if isinstance(variable, nbe.Continuous):
        return bounds or text
    if bounds:
        numbers = {state: as_number(state) for state in variable.states}
        inside = [s for s, x in numbers.items() if x is not None and bounds[0] <= x <= bounds[1]]
        return inside or text
    parts = [
        part.strip() for part in next(csv.reader([" ".join(text.split())], skipinitialspace=True))
    ]
    if all(":" in part and variable.codes.find(part) is None for part in parts):
        pairs = [part.rsplit(":", 1) for part in parts]
        if len({variable.code(state) for state, _ in pairs}) < len(pairs):
            raise InputError(f"--given has two likelihoods for one state of {variable.name!r}")
        return dict(pairs)
    return parts


def _bounds(text: str) -> tuple[float, float] | None:
    """The ends of LOW..HIGH, if the text is one."""
    if text.count("..") != 1 or "..." in text:
        return None
    low, high = text.split("..")
    try:
        return float(low or -math.inf), float(high or math.inf)
    except ValueError:
        return None
