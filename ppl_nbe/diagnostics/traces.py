"""Draws of categorical variables in the form that ArviZ reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Categorical

if TYPE_CHECKING:
    import xarray


def indicator_dataset(variables: Sequence[Categorical], codes: np.ndarray) -> "xarray.Dataset":
    """Turn (variables, chains, draws) state codes into a 0/1 indicator for each state.

    A variable `x` has the dimensions (chain, draw, x_state), so the mean that ArviZ reports for
    `x[state]` is that state's probability. Names and states become text that netCDF can store.
    """
    import xarray

    taken = {"chain", "draw"}
    names = [_fresh(str(v.name).replace("/", "_") or "_", taken) for v in variables]
    coords = {"chain": np.arange(codes.shape[1]), "draw": np.arange(codes.shape[2])}
    indicators = {}
    for name, variable, own in zip(names, variables, codes, strict=True):
        dimension = _fresh(f"{name}_state", taken)
        seen: set[str] = set()
        coords[dimension] = np.array([_fresh(state, seen) for state in variable.states])
        drawn = own[..., None] == np.arange(len(variable.states))
        indicators[name] = (("chain", "draw", dimension), drawn.astype(np.float64))
    return xarray.Dataset(indicators, coords)


def _fresh(label: Label, taken: set[str]) -> str:
    """The label as text, with underscores added until it differs from those taken."""
    text = str(label)
    while text in taken:
        text += "_"
    taken.add(text)
    return text
