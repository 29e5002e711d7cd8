"""Reading BIF and Hugin NET files.

pgmpy's readers can be wrong without a word: they take a commented-out NET table for a live one, and
BIF names that differ only in case for one name. They also fail on a `default` row, and cannot say
where a fault is.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import InputError, blaming, listing
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_baselines.files.aliases import NOTE
from ppl_nbe_baselines.files.blocks import BlockFile
from ppl_nbe_baselines.files.families import Family, assemble, numbers
from ppl_nbe_baselines.networks.conditionals import table_shapes
from ppl_nbe_baselines.networks.network import Network


class _Dialect(NamedTuple):
    """What differs between the two formats.

    Attributes:
        headings: Matches the heading of a block: one to skip, a `variable`, or a `family`.
        states: A variable's states, from its statements.
        values: A table as `Family` holds it, from its variables, child last, and its statements.
    """

    line_comment: str
    headings: str
    states: Callable[[BlockFile, list[str]], list[str]]
    values: Callable[[BlockFile, tuple[Categorical, ...], list[str]], np.ndarray]


def read_bif(text: str) -> Network:
    headings = r"network\b.*|variable (?P<variable>.+)|probability ?\((?P<family>.+)\)"
    return _read(text, _Dialect("//", headings, _bif_states, _bif_values))


def read_net(text: str) -> Network:
    headings = r"net|(?:discrete )?node (?P<variable>\S+)|potential ?\((?P<family>.+)\)"
    return _read(text, _Dialect("%", headings, _net_states, _net_values))


def _read(text: str, dialect: _Dialect) -> Network:
    file = BlockFile(text, dialect.line_comment)
    variables, notes, tables = [], [], []
    for block in file.blocks:
        heading = re.fullmatch(dialect.headings, block.heading, re.IGNORECASE)
        if heading is None:
            raise InputError(
                f"line {block.line}: {block.heading[:40]!r} is no discrete variable and no table"
            )
        if heading["variable"]:
            name = file.unquoted(heading["variable"])
            with blaming(f"line {block.line}, the variable {name!r}: "):
                variables.append(Categorical(name, tuple(dialect.states(file, block.statements))))
            found = re.search(rf"{NOTE} ?= ?(\S+)", " ".join(block.statements))
            notes.append(file.unquoted(found[1]) if found else "")
        elif heading["family"]:
            child, bar, parents = heading["family"].partition("|")
            names = [file.unquoted(child), *file.labels(parents)] if bar else file.labels(child)
            tables.append((block, names or [""]))

    schema, scopes, families = Schema(tuple(variables)), [], []
    for block, names in tables:
        with blaming(f"line {block.line}, the table of {names[0]!r}: "):
            scopes.append(tuple(map(schema.position, [*names[1:], names[0]])))
    table_shapes(schema, scopes)  # One `default` row can stand for a table of any size.
    for (block, names), scope in zip(tables, scopes, strict=True):
        with blaming(f"line {block.line}, the table of {names[0]!r}: "):
            values = dialect.values(file, schema.categorical_at(scope), block.statements)
        families.append(Family(names[0], names[1:], values))
    return assemble(schema, families, notes)


def _bif_states(file: BlockFile, statements: list[str]) -> list[str]:
    form = r"type discrete ?\[ ?([0-9]{1,9}) ?\] ?\{([^{}]*)\}"
    count, listed = _only(form, "type discrete [ n ] { states }", statements).groups()
    states = (
        [file.unquoted(listed)] if int(count) == 1 and "," not in listed else file.labels(listed)
    )
    if len(states) != int(count):
        raise InputError(
            f"{count} states are declared, and {len(states)} listed: {listing(states)}"
        )
    return states


def _bif_values(
    file: BlockFile, variables: tuple[Categorical, ...], statements: list[str]
) -> np.ndarray:
    """A whole `table`, or labelled rows with perhaps a `default` for those that are left out."""
    *parents, child = variables
    shape = [len(parent.states) for parent in parents]
    table, filled = np.empty((*shape, len(child.states))), np.zeros(shape, bool)
    default = None
    for statement in statements:
        keyword, _, rest = statement.lower().partition(" ")
        if keyword == "table" and not filled.any():  # In this form the child varies slowest.
            table[...] = np.moveaxis(_row(rest, table.size).reshape(-1, *shape), 0, -1)
            filled[...] = True
        elif keyword == "default" and default is None:
            default = _row(rest, len(child.states))
        elif statement.startswith("("):
            given, _, rest = statement[1:].rpartition(")")
            labels = [file.unquoted(given)] if len(parents) == 1 else file.labels(given)
            if len(labels) != len(parents):
                raise InputError(f"the row ({listing(labels)}) needs a state for each parent")
            codes = tuple(map(Categorical.code, parents, labels))
            if filled[codes]:
                raise InputError(f"the row ({listing(labels)}) is given twice")
            table[codes], filled[codes] = _row(rest, len(child.states)), True
        elif keyword != "property":
            raise InputError(f"unexpected {statement[:40]!r}")
    if default is not None:
        table[~filled] = default
    elif not filled.all():
        codes = tuple(map(int, np.unravel_index(filled.argmin(), shape)))
        lacking = listing(parent.states[code] for parent, code in zip(parents, codes, strict=True))
        raise InputError(f"the row ({lacking}) is missing" if parents else "it is empty")
    return table.ravel()


def _net_states(file: BlockFile, statements: list[str]) -> list[str]:
    return file.labels(_only(r"states ?= ?\((.*)\)", "states = ( ... )", statements)[1])


def _net_values(
    file: BlockFile, variables: tuple[Categorical, ...], statements: list[str]
) -> np.ndarray:
    data = _only(r"data ?=(.*)", "data = ( ... )", statements)[1]
    return _row(re.sub("[()]", " ", data), math.prod(len(v.states) for v in variables))


def _only(pattern: str, form: str, statements: list[str]) -> re.Match[str]:
    found = [match for s in statements if (match := re.fullmatch(pattern, s, re.IGNORECASE))]
    if len(found) != 1:
        raise InputError(f"it needs one statement of the form `{form};`, and has {len(found)}")
    return found[0]


def _row(text: str, count: int) -> np.ndarray:
    values = numbers(text.replace(",", " ").split(), "it")
    if len(values) != count:
        raise InputError(f"expected {count:,} numbers, not {len(values):,}: {text.strip()[:40]!r}")
    return values
