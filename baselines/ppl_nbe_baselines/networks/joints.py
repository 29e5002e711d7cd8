"""Full joint distributions: multiplying tables out, and factoring by the chain rule."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.queries.query import joint_cells, resolve_targets
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.building import Parts
from ppl_nbe_baselines.networks.checks import SUM_TOLERANCE
from ppl_nbe_baselines.networks.conditionals import Table


def multiply_out(schema: Schema, tables: Sequence[Table]) -> np.ndarray:
    """Π P(x_i | parents of i), with an axis a variable."""
    joint = np.ones(schema.sizes)
    for child, table in enumerate(tables):
        scope = (*table.parents, child)
        absent = tuple(set(range(len(schema))) - set(scope))
        joint *= np.expand_dims(table.probabilities.transpose(np.argsort(scope)), absent)
    return joint


def parts_of_joint(joint: pd.Series, order: Sequence[Label] | None, tolerance: float) -> Parts:
    """See `Network.from_joint`."""
    schema, cells = read_joint(joint)
    if order is not None:
        positions = resolve_targets(schema, list(order))
        if len(positions) < len(schema):
            raise InputError(f"order must list every variable: {listing(schema.names)}")
        schema, cells = Schema(schema.categorical_at(positions)), cells.transpose(positions)
    return schema, tuple(_chain_rule_term(cells, child, tolerance) for child in range(len(schema)))


def _chain_rule_term(joint: np.ndarray, child: int, tolerance: float) -> Table:
    """P(child | the variables before it), less each of them that makes no difference."""
    parents = list(range(child))
    family = marginal(joint, [*parents, child])
    for candidate in reversed(range(child)):  # From the end, so that a candidate is its own axis.
        pair_first = np.moveaxis(family, (candidate, -1), (0, 1))
        if factorises(pair_first.reshape(*pair_first.shape[:2], -1), tolerance):
            family = family.sum(axis=candidate)
            parents.remove(candidate)
    # Any distribution will do for a configuration of the parents that never occurs.
    family = family + (family.sum(axis=-1, keepdims=True) == 0)
    return Table(tuple(parents), family / family.sum(axis=-1, keepdims=True))


def factorises(joint: np.ndarray, tolerance: float) -> bool:
    """Whether P(a, b | c) = P(a | c) P(b | c) wherever P(c) > 0, for an array of P(a, b, c)."""
    totals = joint.sum(axis=(0, 1))
    conditional = joint[:, :, totals > 0] / totals[totals > 0]
    product = conditional.sum(axis=1, keepdims=True) * conditional.sum(axis=0, keepdims=True)
    return bool(np.abs(conditional - product).max() <= tolerance)


def marginal(joint: np.ndarray, kept: Sequence[int]) -> np.ndarray:
    """The sum over the other axes, with these in the order given."""
    others = [axis for axis in range(joint.ndim) if axis not in kept]
    return joint.transpose(*kept, *others).sum(axis=tuple(range(len(kept), joint.ndim)))


def read_joint(joint: pd.Series) -> tuple[Schema, np.ndarray]:
    """The variables of a Series of probabilities, and its values with an axis for each."""
    if not isinstance(joint, pd.Series) or None in joint.index.names:
        raise InputError("a joint is a Series with a named index level for each variable")
    if joint.index.has_duplicates:
        twice = joint.index[joint.index.duplicated()].tolist()
        raise InputError(f"the joint lists a configuration twice: {listing(twice)}")
    values = pd.to_numeric(joint, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not ((values >= 0).all() and abs(values.sum() - 1) <= SUM_TOLERANCE):
        raise InputError(
            f"a joint needs non-negative numbers that sum to 1; these sum to {values.sum():.6g}"
        )
    levels = {name: column.factorize() for name, column in joint.index.to_frame().items()}
    if any((codes < 0).any() for codes, _ in levels.values()):
        raise InputError("the joint has a configuration with a missing state")
    schema = Schema.from_states({name: states.tolist() for name, (_, states) in levels.items()})
    joint_cells(schema, range(len(schema)))
    cells = np.zeros(schema.sizes)
    cells[tuple(codes for codes, _ in levels.values())] = values / values.sum()
    return schema, cells
