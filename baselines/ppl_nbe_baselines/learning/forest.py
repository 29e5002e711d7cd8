"""Growing a decision tree for every variable at once, best split first, with no cycle."""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_TABLE_CELLS
from ppl_nbe.mixture.kernels.sparse import sparsify
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.learning.counting import count_states, partition
from ppl_nbe_baselines.learning.splits import (
    EVERY_STATE,
    LeafScore,
    a_branch_a_state,
    best_split,
    log_rising,
)
from ppl_nbe_baselines.networks.conditionals import Tree
from ppl_nbe_baselines.networks.network import Network

_KEPT_CELLS = 32_000_000
"""Counts that leaves may keep between them. This sets the speed and memory, never the result."""


@dataclass(slots=True, eq=False)
class _Node:
    """A node of the tree of `target`: a leaf until it is given children."""

    target: int
    rows: np.ndarray
    totals: np.ndarray
    counts: np.ndarray | None = None
    tested: int = -1
    branch_of: Sequence[int] = ()
    children: list["_Node"] = field(default_factory=list)


class Forest:
    """The trees of a network while they grow. Each starts as one leaf."""

    def __init__(self, schema: Schema, codes: np.ndarray, pseudo_count: float, min_rows: int):
        _require_countable(schema)
        self.schema, self.pseudo_count, self.min_rows = schema, pseudo_count, min_rows
        distinct, copies = Rows.of_codes(codes).distinct()
        self.sparse = sparsify(schema.offsets, distinct)
        self.codes = distinct.codes.view(np.uint16)  # It spares kernels a test for negative ones.
        self.weights = np.bincount(copies).astype(np.int32)
        self.roots = [
            _Node(target, np.arange(len(column), dtype=np.uint32), self._totals(target))
            for target, column in enumerate(self.codes)
        ]
        # reaches[a, b]: b is a or a descendant of it, so the tree of a may not test b.
        self.reaches = np.eye(len(schema), dtype=bool)
        self._cell_terms = log_rising(pseudo_count, codes.shape[1])
        self._leaf_terms = {
            size: log_rising(size * pseudo_count, codes.shape[1])
            for size in set(schema.sizes.tolist())
        }
        self._scores: list[LeafScore] = []
        self._offers: list[tuple[float, int, _Node, int, int]] = []
        self._arrivals = itertools.count()
        self._spare_cells = _KEPT_CELLS
        self._cells_a_row = 2 + len(self.sparse.changes) / len(distinct)

    def grow(self, kappa: float) -> None:
        """Split leaves until no split raises the score. A later call goes on from there."""
        self._scores = [
            LeafScore(
                self._cell_terms,
                self._leaf_terms[size],
                (size - 1) * math.log(kappa),
                self.min_rows,
            )
            for size in self.schema.sizes.tolist()
        ]
        for root in self.roots:
            for node in _nodes(root):
                if not node.children:
                    self._offer(node, self._take_counts(node))
        while self._offers:
            _, _, leaf, variable, state = heapq.heappop(self._offers)
            if self.reaches[leaf.target, variable]:  # An edge added since would close a cycle.
                self._offer(leaf, self._take_counts(leaf))
            else:
                self._add_edge(variable, leaf.target)
                self._split(leaf, variable, state)

    def network(self, shrinkage: float) -> Network:
        """The trees as they stand. A node's estimate counts as `shrinkage` rows in its children."""
        return Network(self.schema, tuple(self._tree(root, shrinkage) for root in self.roots))

    def _offer(self, leaf: _Node, counts: np.ndarray | None) -> None:
        """Put the leaf's best split on the heap, if it has one that gains."""
        if not self._can_split(leaf):
            return
        if counts is None:
            counts = self._count(leaf)
        target = leaf.target
        gain, variable, state = best_split(
            counts, leaf.totals, self.schema.offsets, self.reaches[target], self._scores[target]
        )
        if variable < 0:
            return
        heapq.heappush(self._offers, (-round(gain, 6), next(self._arrivals), leaf, variable, state))
        if counts.size <= min(self._spare_cells, len(leaf.rows) * self._cells_a_row):
            leaf.counts = counts
            self._spare_cells -= counts.size

    def _split(self, leaf: _Node, variable: int, state: int) -> None:
        tested, weights = self.codes[variable], self.weights
        size = self.schema.sizes[variable]
        if state == EVERY_STATE:
            state_rows = np.bincount(tested[leaf.rows], weights[leaf.rows], size)
            branch_of = a_branch_a_state(state_rows, self.min_rows)
        else:
            branch_of = (np.arange(size) != state).astype(np.int64)
        leaf.tested, leaf.branch_of = variable, branch_of.tolist()
        totals = np.zeros((max(leaf.branch_of) + 1, len(leaf.totals)), np.int64)
        ends = partition(leaf.rows, tested, branch_of, self.codes[leaf.target], weights, totals)
        leaf.children = [
            _Node(leaf.target, leaf.rows[start:end], branch_totals)
            for start, end, branch_totals in zip([0, *ends], ends, totals, strict=False)
        ]

        # The largest child's counts are what the others leave of the parent's.
        left = self._take_counts(leaf)
        *others, largest = sorted(leaf.children, key=lambda child: len(child.rows))
        for child in others:
            counts = None
            if left is not None:
                counts = self._count(child)
                left -= counts
            self._offer(child, counts)
        self._offer(largest, left)

    def _add_edge(self, parent: int, child: int) -> None:
        reaches = self.reaches
        if not reaches[parent, child]:
            reaches[reaches[:, parent] & ~reaches[:, child]] |= reaches[child]

    def _can_split(self, leaf: _Node) -> bool:
        totals = leaf.totals.tolist()
        return sum(totals) >= 2 * self.min_rows and max(totals) < sum(totals)

    def _count(self, leaf: _Node) -> np.ndarray:
        counts = np.zeros((self.schema.offsets[-1], len(leaf.totals)), np.int32)
        offsets, target = self.schema.offsets, self.codes[leaf.target]
        count_states(self.sparse, offsets, self.weights, leaf.rows, target, leaf.totals, counts)
        return counts

    def _take_counts(self, leaf: _Node) -> np.ndarray | None:
        """The counts that the leaf has kept, if any, which it now gives up."""
        counts, leaf.counts = leaf.counts, None
        if counts is not None:
            self._spare_cells += counts.size
        return counts

    def _totals(self, target: int) -> np.ndarray:
        size = self.schema.sizes[target]
        return np.bincount(self.codes[target], self.weights, size).astype(np.int64)

    def _tree(self, root: _Node, shrinkage: float) -> Tree:
        nodes = _nodes(root)
        tests = [node for node in nodes if node.children]
        leaves = [node for node in nodes if not node.children]
        numbers = {node: i for i, node in enumerate(tests)} | {n: ~i for i, n in enumerate(leaves)}
        tested = np.array([test.tested for test in tests], np.int64)
        sizes = self.schema.sizes[tested]
        branches = [numbers[test.children[b]] for test in tests for b in test.branch_of]
        priors = {root: np.zeros(len(root.totals))}
        for test in tests:
            counts = test.totals + self.pseudo_count + priors[test]
            priors.update(dict.fromkeys(test.children, counts * (shrinkage / counts.sum())))
        counts = np.array([leaf.totals + priors[leaf] for leaf in leaves]) + self.pseudo_count
        return Tree(
            tested,
            sizes.cumsum() - sizes,
            np.array(branches, np.int64),
            counts / counts.sum(axis=1, keepdims=True),
        )


def _nodes(root: _Node) -> list[_Node]:
    """Every node of a tree, each before its children."""
    nodes = [root]
    for node in nodes:
        nodes.extend(node.children)
    return nodes


def _require_countable(schema: Schema) -> None:
    widest = int(schema.sizes.argmax())
    size, slots = int(schema.sizes[widest]), int(schema.offsets[-1])
    if size * slots > MAX_TABLE_CELLS:
        raise Declined(
            f"{schema.names[widest]!r} has {size:,} states, and counting them against the table's "
            f"{slots:,} is past the limit of {MAX_TABLE_CELLS:,} cells; merge its rare states or "
            "leave it out"
        )
