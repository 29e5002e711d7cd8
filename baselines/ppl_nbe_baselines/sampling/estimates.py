"""What a sampler is asked to estimate, and what it hands back."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.tables.schema import Categorical


class Estimand(NamedTuple):
    """Each variable's marginal, or else one joint of them all.

    `at` is the one configuration of the joint that is wanted, if not all are.
    """

    variables: tuple[Categorical, ...]
    joint: bool = False
    at: tuple[int, ...] | None = None

    @property
    def sizes(self) -> list[int]:
        """The states of each variable."""
        return [len(variable.states) for variable in self.variables]

    @property
    def cells(self) -> list[int]:
        """The cells of each distribution that is estimated. With `at`: any other, and that one."""
        if not self.joint:
            return self.sizes
        return [math.prod(self.sizes) if self.at is None else 2]

    def cells_of(self, codes: np.ndarray) -> np.ndarray:
        """(distributions, ...) int32; the cell of each draw in (variables, ...) codes."""
        if not self.joint:
            return codes
        if self.at is not None:
            hits = codes[0] == self.at[0]
            for own, code in zip(codes[1:], self.at[1:], strict=True):
                hits &= own == code
            return hits.astype(np.int32)[None]
        cells = codes[0]
        for own, size in zip(codes[1:], self.sizes[1:], strict=True):
            cells = cells * size + own
        return cells[None]


class Shares(NamedTuple):
    """One distribution as a run has it so far, before any prior count.

    Attributes:
        shares: (cells,) the estimate.
        stderr: (cells,) its standard error.
        counts: The number of counts that it rests on.
        partial: Whether those are conditional probabilities, and not whole draws.
        converged, note: As in `Answer`.
    """

    shares: np.ndarray
    stderr: np.ndarray
    counts: float
    partial: bool
    converged: bool | None
    note: str


def least_stderr(ess: float) -> float:
    """What is added, in quadrature, to a standard error that is estimated from the draws.

    The draws say little of a rare state: the fewer times it comes up, the smaller both its share
    and their spread. By the rule of three, one that never came up may still have this probability.
    """
    return min(0.5, 3 / ess)


def precise(estimates: list[Shares], stderr: float) -> bool:
    """Whether every standard error is at most `stderr`."""
    return all(estimate.stderr.max() <= stderr for estimate in estimates)
