"""A search for elimination orders, by simulated annealing on a tree of products.

Any order gives a binary tree whose leaves are the factors. A node multiplies its two children, and
sums out the variables that appear nowhere else; the rest are *open*. Its cost is the cells of that
product. Exchanging a node's child with its sibling changes two costs, and so is quick to try
(Kalachev, Panteleev and Yung, 2021). Sets of variables are bits, and a word's variables all have
the same number of states.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppl_nbe.diagnostics.statistics import count_bits
from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import ZERO, integers, unsigned
from ppl_nbe_baselines.inference.elimination.buckets import first_steps
from ppl_nbe_baselines.inference.elimination.ordering import Order
from ppl_nbe_baselines.inference.graph import NONE, NOTHING, FactorGraph
from ppl_nbe_baselines.inference.streams import STEP, uniform


class ProductTree(NamedTuple):
    """A tree whose root is its last node.

    Attributes:
        children: (nodes, 2); NONE at a leaf.
        open_bits: (nodes, words) uint64; the open variables.
        log_sizes: (words,) the log of the number of states of each word's variables.
        bits: (variables,) each variable's bit.
    """

    children: np.ndarray
    open_bits: np.ndarray
    log_sizes: np.ndarray
    bits: np.ndarray

    def hold(self, variable: int) -> None:
        """From now on, count a variable as fixed."""
        word, bit = divmod(int(self.bits[variable]), 64)
        self.open_bits[:, word] &= ~np.uint64(1 << bit)


def product_tree(graph: FactorGraph, order: Order, kept: np.ndarray) -> ProductTree:
    """The tree in which each variable of `order` in turn gathers the products that it is in."""
    bits = np.zeros(len(graph.sizes), np.int64)
    log_sizes: list[float] = []
    for size in np.unique(graph.sizes).tolist():
        alike = np.flatnonzero(graph.sizes == size)
        bits[alike] = 64 * len(log_sizes) + np.arange(len(alike))
        log_sizes += [math.log(size)] * -(-len(alike) // 64)
    masks, scopes = [1 << bit for bit in bits.tolist()], graph.scopes.tolist()
    steps = first_steps(graph, order, NOTHING).tolist()
    buckets: list[list[int]] = [[] for _ in range(len(order.variables) + 1)]
    below: list[int] = []
    for factor, (first, last) in enumerate(pairwise(graph.bounds.tolist())):
        if last - first > 1:
            buckets[steps[factor]].append(len(below))
            below.append(sum(masks[variable] for variable in scopes[first:last]))
    children = [(NONE, NONE)] * (leaves := len(below))
    for bucket, later in zip(buckets, [*steps[len(graph.roots) :], None], strict=True):
        if bucket:
            product, *others = sorted(bucket, key=lambda node: below[node].bit_count())
            for node in others:
                children.append((product, node))
                below.append(below[product] | below[node])
                product = len(below) - 1
            if later is not None:
                buckets[later].append(product)

    elsewhere = [sum(masks[variable] for variable in kept.tolist())] * len(below)
    for node in range(len(below) - 1, leaves - 1, -1):
        left, right = children[node]
        elsewhere[left] = elsewhere[node] | below[right]
        elsewhere[right] = elsewhere[node] | below[left]
    rows = [
        (inside & outside).to_bytes(8 * len(log_sizes), "little")
        for inside, outside in zip(below, elsewhere, strict=True)
    ]
    open_bits = np.frombuffer(b"".join(rows), "<u8").reshape(len(below), len(log_sizes))
    pairs = np.array(children, np.int64).reshape(-1, 2)
    return ProductTree(pairs, open_bits.astype(np.uint64), np.array(log_sizes), bits)


@kernel
def anneal(tree: ProductTree, powers: np.ndarray, counter: np.uint64) -> None:
    """For each power in turn, try one exchange at every node.

    An exchange is made with probability (the two costs before / the two costs after) ^ power.
    """
    children, open_bits, log_sizes, _ = tree
    costs, fresh = np.empty(len(children), np.float64), np.empty(len(log_sizes), np.uint64)
    first = (len(children) + 1) // 2
    for node in range(first, len(children)):
        costs[node] = _cells(open_bits[children[node, 0]], open_bits[children[node, 1]], log_sizes)
    for power in powers:
        for node in range(first, len(children)):
            counter += STEP
            choice, chance = divmod(4 * uniform(counter), 1.0)
            side, half = int(choice) % 2, int(choice) // 2
            side ^= children[node, side] < first
            inner, sibling = children[node, side], children[node, 1 - side]
            if inner < first:
                continue
            stays, leaves = children[inner, half], children[inner, 1 - half]
            for word in range(len(fresh)):
                inside = open_bits[unsigned(stays), word] | open_bits[unsigned(sibling), word]
                outside = open_bits[unsigned(leaves), word] | open_bits[unsigned(node), word]
                fresh[word] = inside & outside
            inner_cost = _cells(open_bits[stays], open_bits[sibling], log_sizes)
            own_cost = _cells(fresh, open_bits[leaves], log_sizes)
            ratio = (costs[inner] + costs[node]) / (inner_cost + own_cost)
            if ratio >= 1 or chance < ratio**power:
                children[inner, 1 - half], children[node, 1 - side] = sibling, leaves
                costs[inner], costs[node] = inner_cost, own_cost
                for word in range(len(fresh)):
                    open_bits[unsigned(inner), word] = fresh[word]


@folded
def _cells(left: np.ndarray, right: np.ndarray, log_sizes: np.ndarray) -> float:
    """The configurations of the variables in either of two sets."""
    total = 0.0
    for word in range(len(log_sizes)):
        total += log_sizes[word] * count_bits(left[word] | right[word])
    return math.exp(total)


@kernel
def ranks(tree: ProductTree) -> np.ndarray:
    """(variables,) numbers that rise in the order in which the tree sums the variables out."""
    children, open_bits, _, bits = tree
    by_bit, stack = integers(64 * open_bits.shape[1], ZERO), integers(len(children) + 1, ZERO)
    stack[0], height = len(children) - 1, min(1, len(children))
    # Parents come before children, so a variable is first met where it is last open.
    for rank in range(len(children), 0, -1):
        height -= 1
        node = stack[height]
        for word in range(open_bits.shape[1]):
            left = open_bits[node, word]
            while left:
                rest = left & (left - np.uint64(1))
                bit = 64 * word + count_bits((left ^ rest) - np.uint64(1))
                by_bit[bit], left = max(by_bit[bit], rank), rest
        if children[node, 0] != NONE:
            stack[height], stack[height + 1] = children[node, 0], children[node, 1]
            height += 2
    by_variable = np.empty(len(bits), np.float64)
    for variable in range(len(bits)):
        by_variable[variable] = by_bit[bits[variable]]
    return by_variable
