"""A mixture's parameters as bare arrays, with the component on the last axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Components(NamedTuple):
    """The parameters of P(x) = Σ_c P(c) Π_i P(x_i | c), all float64.

    Attributes:
        weights: (components,) P(c).
        probabilities: (slots, components) P(state | c), for every state of every categorical
            variable.
        means: (continuous variables, components).
        variances: (continuous variables, components).
    """

    weights: np.ndarray
    probabilities: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @property
    def size(self) -> int:
        return len(self.weights)

    def take(self, chosen: np.ndarray) -> "Components":
        """The mixture of the components at these positions."""
        weights, *rest = (array.take(chosen, axis=-1) for array in self)
        return Components(weights / weights.sum(), *rest)

    def heaviest(self, mass: float) -> np.ndarray:
        """The positions of the fewest components whose weights reach `mass`, heaviest first."""
        order = np.argsort(-self.weights, kind="stable")
        return order[: np.searchsorted(self.weights[order].cumsum(), mass) + 1]


def blend(mixtures: Sequence[Components], shares: Sequence[float]) -> Components:
    """The weighted average of some mixtures, which is a mixture of all their components."""
    weights, *rest = (np.concatenate(arrays, axis=-1) for arrays in zip(*mixtures, strict=True))
    weights *= np.repeat(shares, [mixture.size for mixture in mixtures])
    return Components(weights / weights.sum(), *rest)
