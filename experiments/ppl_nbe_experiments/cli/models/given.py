"""Evidence as it is typed: NAME=VALUE."""

import csv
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
        "or likelihoods, as a:0.8,b:0.2, where the other states get 0. A state's own spelling "
        "wins, and in a set double quotes protect a comma. ? is unobserved. Repeatable.",
    ),
]


def parse_given(schema: "nbe.Schema", statements: Iterable[str] | None) -> dict[Any, Any]:
    """The `given` argument of a query. A state's own spelling wins over any other reading.

    Examples:
        >>> schema = nbe.Schema.from_states({"x": ["a", "b", "1,5"], "y": [1, 2, 3]})
        >>> parse_given(schema, ["x=1,5", "y=2.."])
        {'x': '1,5', 'y': (2.0, None)}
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
    if isinstance(variable, nbe.Continuous):
        return _ends(text) or text
    if (ends := _ends(text)) and all(end is None or as_number(end) is not None for end in ends):
        return tuple(None if end is None else as_number(end) for end in ends)
    parts = [
        part.strip() for part in next(csv.reader([" ".join(text.split())], skipinitialspace=True))
    ]
    if all(":" in part and variable.codes.find(part) is None for part in parts):
        pairs = [part.rsplit(":", 1) for part in parts]
        if len({variable.code(state) for state, _ in pairs}) < len(pairs):
            raise InputError(f"--given has two likelihoods for one state of {variable.name!r}")
        return dict(pairs)
    return parts


def _ends(text: str) -> tuple[str | None, ...]:
    """The ends of LOW..HIGH, if the text is one."""
    if text.count("..") != 1 or "..." in text:
        return ()
    return tuple(end.strip() or None for end in text.split(".."))
