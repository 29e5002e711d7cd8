"""The two forms of P(variable | parents): a table and a decision tree.

Both map the parents' states to a row of `distributions`. Variables are known by their position
in the network's schema.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_nbe.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class Table:
    """A distribution for every configuration of the parents.

    Attributes:
        parents: The parents' positions.
        probabilities: (*states of each parent, states) float64.
    """

    parents: tuple[int, ...]
    probabilities: np.ndarray

    @property
    def distributions(self) -> np.ndarray:
        """(configurations, states), the last parent varying fastest."""
        return self.probabilities.reshape(-1, self.probabilities.shape[-1])

    def locate(self, codes: np.ndarray) -> np.ndarray:
        """The row of `distributions` for each column of the (variables, rows) array `codes`."""
        rows = np.zeros(codes.shape[1], np.int64)
        for parent, size in zip(self.parents, self.probabilities.shape, strict=False):
            rows = rows * size + codes[parent]
        return rows


@dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree that tests parents, with a distribution at each leaf.

    Test `t` reads the variable `tested[t]` and goes on to `branches[starts[t] + code]`: a later
    test if that is positive, else the leaf `~branch`. States may share a branch, so one form holds
    both "this state against the rest" and "a branch a state". Test 0 is the root, every other node
    hangs from exactly one test, and a tree with no tests is its one leaf.

    Attributes:
        tested: (tests,) int64.
        starts: (tests,) int64.
        branches: (states of each tested variable, summed,) int64.
        distributions: (leaves, states) float64.
    """

    tested: np.ndarray
    starts: np.ndarray
    branches: np.ndarray
    distributions: np.ndarray

    @cached_property
    def parents(self) -> tuple[int, ...]:
        return tuple(np.unique(self.tested).tolist())

    def locate(self, codes: np.ndarray) -> np.ndarray:
        """The leaf for each column of the (variables, rows) array `codes`."""
        return _leaves(self.tested, self.starts, self.branches, codes)


Conditional = Table | Tree


@kernel
def _leaves(
    tested: np.ndarray, starts: np.ndarray, branches: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    leaves = np.empty(codes.shape[1], np.int64)
    for row in range(len(leaves)):
        node = 0 if len(tested) else -1
        while node >= 0:
            node = branches[starts[node] + codes[tested[node], row]]
        leaves[row] = ~node
    return leaves
