"""What every network is checked for when it is built, since kernels trust its indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.conditionals import Conditional, Table, Tree

SUM_TOLERANCE = 0.001
"""How far from one a distribution may sum, as files hold rounded numbers. It is then rescaled."""


def require_categorical(schema: Schema) -> None:
    if schema.continuous:
        raise InputError(
            "a network takes categorical columns, and these are continuous: "
            f"{listing(variable.name for variable in schema.continuous)}; bin them with "
            "nbe.Discretizer, or name them in categorical= if their values are codes"
        )


def checked_conditional(schema: Schema, child: int, conditional: Conditional) -> Conditional:
    """A copy with the array types that kernels expect, and rows that sum to one."""
    name = schema.names[child]
    if isinstance(conditional, Table):
        scope, values = checked_factor(
            schema,
            (*conditional.parents, child),
            conditional.probabilities,
            f"the table of {name!r}",
        )
        return Table(scope[:-1], _rescaled(schema, scope, values, f"the table of {name!r}"))
    if not isinstance(conditional, Tree):
        raise InputError(f"{name!r} needs a Table or a Tree, not a {type(conditional).__name__}")

    what = f"the tree of {name!r}"
    tested, starts, branches = (
        _integers(array, what)
        for array in (conditional.tested, conditional.starts, conditional.branches)
    )
    leaves = _weights(conditional.distributions, what)
    if leaves.ndim != 2 or not len(leaves) or leaves.shape[1] != schema.sizes[child]:
        raise InputError(
            f"{what} needs {schema.sizes[child]} probabilities at each leaf, "
            f"not an array of shape {leaves.shape}"
        )
    _require_variables(schema, tested.tolist(), what)
    if not _is_tree(schema.sizes[tested], starts, branches, len(leaves)):
        raise InputError(f"the branches of {what} do not lead from its root to each leaf once")
    return Tree(tested, starts, branches, _rescaled(schema, (), leaves, what))


def checked_factor(
    schema: Schema, scope: Iterable[int], values: Any, what: str
) -> tuple[tuple[int, ...], np.ndarray]:
    """A scope, and a non-negative float64 array with an axis for each of its variables."""
    positions = _integers(tuple(scope), what).tolist()
    _require_variables(schema, positions, what)
    if len(set(positions)) < len(positions):
        names = listing(schema.names[position] for position in positions)
        raise InputError(f"{what} has a variable twice: {names}")
    weights = _weights(values, what)
    shape = tuple(schema.sizes[positions].tolist())
    if weights.shape != shape:
        raise InputError(f"{what} has the shape {weights.shape}, and its variables need {shape}")
    return tuple(positions), weights


def describe_row(schema: Schema, parents: Iterable[int], codes: Iterable[int]) -> str:
    """Words for one configuration of some parents, to follow the name of a table."""
    pairs = zip(schema.categorical_at(parents), codes, strict=True)
    given = ", ".join(f"{parent.name}={parent.states[code]!r}" for parent, code in pairs)
    return f" given {given}" if given else ""


def _integers(values: Any, what: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{what} must give variables and branches as lists of whole numbers")
    return array.astype(np.int64)


def _weights(values: Any, what: str) -> np.ndarray:
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error
    usable = (array >= 0) & (array < np.inf)
    if not usable.all():
        raise InputError(f"{what} holds {array[~usable][0]:g}, which is negative or not finite")
    return array


def _require_variables(schema: Schema, positions: list[int], what: str) -> None:
    if positions and not 0 <= min(positions) <= max(positions) < len(schema):
        raise InputError(f"{what} refers to a variable outside 0 to {len(schema) - 1}")


def _is_tree(fans: np.ndarray, starts: np.ndarray, branches: np.ndarray, leaves: int) -> bool:
    """Whether every node but the root hangs from exactly one earlier test."""
    tests = len(fans)
    if len(branches) != fans.sum() or not np.array_equal(starts, fans.cumsum() - fans):
        return False
    if not tests:
        return leaves == 1
    owners = np.repeat(np.arange(tests), fans)
    if not np.where(
        branches < 0, branches >= -leaves, (owners < branches) & (branches < tests)
    ).all():
        return False
    hangs_from = np.full(tests + leaves, -1)
    hangs_from[branches] = owners  # A leaf's negative number counts from the end.
    return bool((hangs_from[branches] == owners).all() and (hangs_from[1:] >= 0).all())


def _rescaled(schema: Schema, scope: tuple[int, ...], values: np.ndarray, what: str) -> np.ndarray:
    """Rows that sum to one. `scope` is a table's, and empty for the leaves of a tree."""
    with np.errstate(over="ignore"):
        sums = values.sum(axis=-1, keepdims=True)
    errors = np.abs(sums - 1)
    if errors.max() <= 1e-12:  # Left bit for bit, so that saving and loading changes nothing.
        return values
    if errors.max() > SUM_TOLERANCE + 1e-12:
        *row, _ = worst = np.unravel_index(errors.argmax(), errors.shape)
        where = describe_row(schema, scope[:-1], row) if scope else f" at leaf {row[0]}"
        raise InputError(f"{what} sums to {sums[worst]:.6g}{where}, and must sum to 1")
    return values / sums
