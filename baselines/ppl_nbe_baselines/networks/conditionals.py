"""The two forms of P(variable | parents): a table and a decision tree.

Both map the parents' states to a row of `distributions`. Variables are known by their position
in the network's schema.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_PARENTS, MAX_TABLE_CELLS
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.schema import Schema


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

    def outcomes(self, test: int) -> dict[int, list[int]]:
        """Where a test can lead, as in `branches`, and the codes that lead there."""
        end = self.starts[test + 1] if test + 1 < len(self.starts) else len(self.branches)
        outcomes: dict[int, list[int]] = {}
        for code, branch in enumerate(self.branches[self.starts[test] : end].tolist()):
            outcomes.setdefault(branch, []).append(code)
        return outcomes

    def paths(self) -> Iterator[tuple[int, dict[int, list[int]]]]:
        """Each leaf that can be reached, and the codes that its path allows each variable."""
        stack: list[tuple[int, dict[int, list[int]]]] = [(0 if len(self.tested) else -1, {})]
        while stack:
            node, path = stack.pop()
            if node < 0:
                yield ~node, path
                continue
            variable = int(self.tested[node])
            for branch, codes in reversed(self.outcomes(node).items()):
                if allowed := sorted(set(codes).intersection(path.get(variable, codes))):
                    stack.append((branch, path | {variable: allowed}))


Conditional = Table | Tree


def table_shapes(schema: Schema, scopes: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The shape of a table over each scope, child last. Together they must be within the limits."""
    shapes, total, largest, child = [], 0, 0, 0
    for scope in scopes:
        if len(scope) > MAX_PARENTS + 1:
            raise Declined(
                f"a table for {schema.names[scope[-1]]!r} would have {len(scope) - 1} parents, "
                f"and the limit is {MAX_PARENTS}"
            )
        shapes.append(tuple(int(schema.sizes[variable]) for variable in scope))
        cells = math.prod(shapes[-1])
        total += cells
        if scope and cells > largest:
            largest, child = cells, scope[-1]
    if total > MAX_TABLE_CELLS:
        raise Declined(
            f"the tables would have {total:,} cells, {largest:,} of them for "
            f"{schema.names[child]!r}, and the limit is {MAX_TABLE_CELLS:,}"
        )
    return shapes


def as_table(conditional: Conditional, shape: tuple[int, ...]) -> Table:
    """A table as it is, and a tree expanded to the shape that `table_shapes` gave for it."""
    if isinstance(conditional, Table):
        return conditional
    parents = conditional.parents
    probabilities = np.empty(shape)
    for leaf, path in conditional.paths():
        axes = [path.get(parent, range(size)) for parent, size in zip(parents, shape, strict=False)]
        probabilities[np.ix_(*axes)] = conditional.distributions[leaf]
    return Table(parents, probabilities)


def as_tree(conditional: Conditional) -> Tree:
    """A tree as it is, and a table as the tree that tests every parent in turn."""
    if isinstance(conditional, Tree):
        return conditional
    sizes = np.array(conditional.probabilities.shape[:-1], np.int64)
    tests_a_level = sizes.cumprod() // sizes
    fans = np.repeat(sizes, tests_a_level)
    nodes = np.arange(1, fans.sum() + 1)  # Numbered level by level, so the leaves come last.
    return Tree(
        np.repeat(np.array(conditional.parents, np.int64), tests_a_level),
        fans.cumsum() - fans,
        np.where(nodes < len(fans), nodes, ~(nodes - len(fans))),
        conditional.distributions,
    )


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
