"""Engines and queries as they are typed, for `compare` and `study`."""

import csv
import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from ppl_nbe.errors import InputError


def split_names(options: list[str] | None) -> list[str]:
    """Names given one an option, or several with commas between. Code keeps its capitals."""
    names = [name.strip() for option in options or [] for name in option.split(",")]
    return [name if ":" in name else name.lower() for name in names]


def parse_engines(options: list[str] | None) -> dict[str, Any]:
    """The `engines` argument: built-in names, and `[NAME=]package.module:Class` imported."""
    engines: dict[str, Any] = {}
    for text in split_names(options):
        name, _, target = text.rpartition("=")
        engine = _imported(target) if ":" in target else target
        name = name or target.rpartition(":")[2]
        if engines.setdefault(name, engine) != engine:
            raise InputError(f"two engines are called {name!r}; write NAME={target} to rename one")
    return engines


def parse_query(text: str) -> tuple[list[str], dict[str, str]]:
    """Variables, a bar, and evidence. Double quotes protect a comma.

    Examples:
        >>> parse_query("HR, CO | BP=LOW, age=<=30")
        (['HR', 'CO'], {'BP': 'LOW', 'age': '<=30'})
        >>> parse_query('| "town=Rome, NY"')
        ([], {'town': 'Rome, NY'})
    """
    asked, statements = (_items(part) for part in text.partition("|")[::2])
    given = {}
    for name, _, state in (statement.partition("=") for statement in statements):
        if not state.strip() or name.strip() in given:
            raise InputError(f"--query takes 'A,B | C=x,D=y', each name once, not {text!r}")
        given[name.strip()] = state.strip()
    return asked, given


def _items(text: str) -> list[str]:
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _imported(target: str) -> Any:
    """As `python -m` does, look in the working folder too."""
    module, _, name = target.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module.removesuffix(".py")))
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"cannot import the engine {target}: {error}") from error
