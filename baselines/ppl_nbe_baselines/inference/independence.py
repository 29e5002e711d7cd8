"""Conditional independence, checked in numbers."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.queries.query import resolve_targets
from ppl_nbe_baselines.inference.exact import Exact
from ppl_nbe_baselines.networks.joints import factorises, marginal, read_joint


def independent(
    model: Any, first: Any, second: Any, given: Any = (), *, tolerance: float = 1e-9
) -> bool:
    """Whether P(first, second | given) = P(first | given) P(second | given), checked in numbers.

    Unlike d-separation, this also finds an independence that the tables hold and the graph hides.

    Args:
        model: A network, or a joint as `Network.joint` gives it.
        first, second, given: Each a variable or a list of variables.
        tolerance: The largest difference between the two sides that counts as none.

    Examples:
        >>> states = pd.MultiIndex.from_tuples(
        ...     [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)], names=["x", "y", "xor"]
        ... )
        >>> joint = pd.Series(0.25, states)
        >>> independent(joint, "x", "y"), independent(joint, "x", "y", given="xor")
        (True, False)
    """
    groups = [list(g) if isinstance(g, list | tuple | set) else [g] for g in (first, second, given)]
    if not (groups[0] and groups[1]):
        raise InputError("name at least one variable on each side")
    names = [name for group in groups for name in group]
    if isinstance(model, pd.Series):
        schema, joint = read_joint(model)
        joint = marginal(joint, resolve_targets(schema, names))
    else:
        joint = Exact(model).query(names).table
    ends = np.cumsum([len(group) for group in groups])
    rows, columns = np.prod(joint.shape[: ends[0]]), np.prod(joint.shape[ends[0] : ends[1]])
    return factorises(joint.reshape(rows, columns, -1), tolerance)
