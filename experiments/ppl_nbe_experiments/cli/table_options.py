"""The options that every command which reads a table shares.

A command asks for a group by naming one parameter after it:

    @with_table_options
    def count(data: Path, reading: Reading, types: ColumnTypes) -> None:
        schema = infer_schema(read_table(data, **reading), **types)
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

Reading = dict[str, Any]
"""The keyword arguments of `read_table` that the user gave."""

ColumnTypes = dict[str, Any]
"""`categorical` and `continuous`, as `infer_schema` and the learners take them."""

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _option(*names: str, panel: str = "Reading the table", **settings: Any) -> Any:
    return Option(*names, rich_help_panel=panel, show_default=False, **settings)


def _reading(
    separator: Annotated[
        str | None, _option(help="The character between cells, or 'tab' or 'space'.")
    ] = None,
    decimal: Annotated[str | None, _option(help="The decimal mark: '.' or ','.")] = None,
    header: Annotated[
        bool | None, _option("--header/--no-header", help="Whether the first row has the names.")
    ] = None,
    encoding: Annotated[str | None, _option(help="The text encoding, such as cp1251.")] = None,
    sheet: Annotated[str | None, _option(help="A worksheet's name, or its number from 1.")] = None,
    skip_rows: Annotated[
        list[int] | None, _option(metavar="ROW", help="A row to leave out, from 1. Repeatable.")
    ] = None,
    missing_marks: Annotated[
        list[str] | None,
        _option(
            metavar="TEXT", help="What marks a missing cell, in place of ? and NA. Repeatable."
        ),
    ] = None,
) -> Reading:
    options = {
        "separator": _SEPARATORS.get(separator or "", separator),
        "decimal": decimal,
        "header": header,
        "encoding": encoding,
        "sheet": sheet,
        "skip_rows": skip_rows or None,
        "missing_marks": missing_marks or None,
    }
    return {name: value for name, value in options.items() if value is not None}


def _columns(kind: str) -> Any:
    text = f"A column that is {kind} whatever it holds, or 'all' the others. Repeatable."
    return _option(panel="Column types", metavar="COLUMN", help=text)


def _types(
    categorical: Annotated[list[str] | None, _columns("categorical")] = None,
    continuous: Annotated[list[str] | None, _columns("continuous")] = None,
) -> ColumnTypes:
    options = {"categorical": categorical, "continuous": continuous}
    return {kind: "all" if names == ["all"] else names or None for kind, names in options.items()}


_GROUPS: dict[str, Callable[..., dict[str, Any]]] = {"reading": _reading, "types": _types}


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's parameters `reading` and `types` into their groups of options."""
    own = inspect.signature(command).parameters
    groups = {name: inspect.signature(_GROUPS[name]).parameters for name in own if name in _GROUPS}
    parameters = [parameter for parameter in own.values() if parameter.name not in groups]
    parameters += [parameter for group in groups.values() for parameter in group.values()]

    @wraps(command)
    def expanded(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = _GROUPS[name](**{option: given.pop(option) for option in group})
        command(**given)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
