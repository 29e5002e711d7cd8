"""What the mixture asks of one variable, whatever its family."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.queries.query import Evidence, Query


class Trait(NamedTuple):
    """What sets a component apart on one variable, such as ("red", "80%", "30%")."""

    value: str
    within: str
    overall: str


class Leaf(ABC):
    """P(x | c) for the variable at `position`.

    Inference ends in a distribution over the leaf's *parts*: its states, its cells, or for a
    Gaussian the components themselves. `answer` and `summaries` turn that into the user's terms.
    """

    position: int

    @abstractmethod
    def log_likelihood(self, evidence: Evidence) -> np.ndarray:
        """(components,): log P(what the evidence says of the variable, other than a slot | c)."""

    @abstractmethod
    def parts(self, evidence: Evidence) -> np.ndarray | None:
        """(parts, components): P(part | c, the evidence on it). None if parts are components."""

    @abstractmethod
    def draw(self, chosen: np.ndarray, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        """A code or a value from each of the chosen components."""

    @abstractmethod
    def parameters(self) -> dict[Any, np.ndarray]:
        """Labelled (components,) rows, for display."""

    @abstractmethod
    def trait(self, component: int, weights: np.ndarray) -> Trait:
        """How one component differs most from all of them together."""

    def density(self, chances: np.ndarray, query: Query) -> Any:
        """For a numeric variable: its `Density`, from the probability of each part."""
        raise NotImplementedError

    def moments(self, chances: np.ndarray) -> np.ndarray:
        """For a numeric variable: (rows, 2) its mean and deviation, from (rows, parts)."""
        raise NotImplementedError

    def expectations(self) -> tuple[np.ndarray, np.ndarray]:
        """For a numeric variable: E[x; it has a value | c], and P(it has a value | c)."""
        raise NotImplementedError
