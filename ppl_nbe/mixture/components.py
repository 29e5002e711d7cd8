"""A mixture's parameters as bare arrays, with the component on the last axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.mixture.leaves.gaussians import Gaussians
from ppl_nbe.mixture.leaves.tables import Tables


class Components(NamedTuple):
    """The parameters of P(x) = Σ_c P(c) Π_i P(x_i | c): the weights P(c), and each family's."""

    weights: np.ndarray
    tables: Tables
    gaussians: Gaussians

    @classmethod
    def of_tables(cls, weights: np.ndarray, probabilities: np.ndarray) -> "Components":
        return cls(weights, Tables(probabilities), Gaussians.standard(0, len(weights)))

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def families(self) -> tuple[Any, Any]:
        return self.tables, self.gaussians

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The arguments of `Mixture`, after its schema."""
        return self.weights, *self.tables, *self.gaussians

    def select(self, chosen: np.ndarray) -> "Components":
        """The components at these positions, with the weights that they had."""
        families = [f._make([array.take(chosen, -1) for array in f]) for f in self.families]
        return Components(self.weights[chosen], *families)

    def take(self, chosen: np.ndarray) -> "Components":
        """The mixture of the components at these positions."""
        part = self.select(chosen)
        return part._replace(weights=part.weights / part.weights.sum())

    def heaviest_first(self) -> "Components":
        return self.take(np.argsort(-self.weights, kind="stable"))

    def heaviest(self, mass: float) -> np.ndarray:
        """The positions of the fewest components whose weights reach `mass`, heaviest first."""
        order = np.argsort(-self.weights, kind="stable")
        return order[: np.searchsorted(self.weights[order].cumsum(), mass) + 1]


def blend(mixtures: Sequence[Components], shares: Sequence[float]) -> Components:
    """The weighted average of some mixtures, which is a mixture of all their components."""
    weights = np.concatenate([m.weights * s for m, s in zip(mixtures, shares, strict=True)])
    families = [
        alike[0]._make([np.hstack(arrays) for arrays in zip(*alike, strict=True)])
        for alike in zip(*(mixture.families for mixture in mixtures), strict=True)
    ]
    return Components(weights / weights.sum(), *families)
