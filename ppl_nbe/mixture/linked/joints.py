"""The joint of some targets, by variable elimination in the network that `collect` leaves.

The cliques on the paths from the targets upward form a forest. Its leaves, at the top as well as
at the bottom, are multiplied into their neighbours, the cheapest first. So the targets' states are
carried from every end toward the middle, and all of them meet only in the last product.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.linked.factors import (
    Factors,
    absorb,
    add_axis,
    add_to_answer,
    new_factors,
    product_size,
)
from ppl_nbe.mixture.linked.graph import NO_PARENT
from ppl_nbe.mixture.linked.layout import LANES, Packed, Scratch, View, view
from ppl_nbe.mixture.linked.passes import HANGS, TOP, add_row, collect, states_left
from ppl_nbe.mixture.linked.tasks import finish, new_sums, weigh
from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe.runtime.simd import load, store

_WEIGHTS = 0  # The factor with the components' weights. Each tree ends up in it.


class Forest(NamedTuple):
    """Which factors are neighbours.

    Attributes:
        degrees: The number of each factor's neighbours.
        neighbours: The sum of their numbers, which for a leaf is its one neighbour.
        of_variable: The factor that is each variable's clique; or `_WEIGHTS` if it has none.
    """

    degrees: np.ndarray
    neighbours: np.ndarray
    of_variable: np.ndarray


@kernel
def joints(
    packed: Packed,
    scratch: Scratch,
    codes: np.ndarray,
    soft: np.ndarray,
    named: np.ndarray,
    targets: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Add P(targets | row) to the (rows, cells) zeros `out`, the last target varying fastest.

    Returns each log P(row); or nothing if a product is too large for the scratch space.
    """
    variables, cells = len(named), 1
    strides, named, sums = np.zeros(variables, np.int64), named.copy(), new_sums(len(codes))
    for target in targets[::-1]:
        strides[target], named[target] = cells, True
        cells *= packed.firsts[target + 1] - packed.firsts[target]
    most, most_axes = 1 + variables + len(targets), 1 + packed.parents.shape[2] + len(targets)
    factors = new_factors(most, most_axes, strides, scratch.offsets)
    links = np.empty((3, most), np.int64)
    forest = Forest(links[0], links[1], links[2])
    for m in range(len(packed.order)):
        v = view(packed, scratch, m)
        for row in range(len(codes)):
            active, _ = collect(v, codes[row], soft, named)
            if weigh(v.total, sums[row], out[row]) and not _add_joint(
                v, codes[row], active, factors, forest, out[row]
            ):
                return np.empty(0)
    return finish(sums, out)


@allocation_free
def _add_joint(
    v: View, codes: np.ndarray, active: int, f: Factors, forest: Forest, out: np.ndarray
) -> bool:
    """Add one member's share to `out`. Return whether its products fit."""
    last = v.active[active - 1]
    floor = v.message_at[last] + v.free[last]
    count = _gather(v, codes, active, f, forest, floor)
    for _ in range(count - 2):
        leaf, neighbour = _cheapest(v, f, forest, count)
        if not absorb(v, f, leaf, neighbour, count, floor):
            return False
        forest.degrees[leaf] = -1
        forest.degrees[neighbour] -= 1
        forest.neighbours[neighbour] -= leaf
    add_to_answer(v, f, _WEIGHTS, _cheapest(v, f, forest, count)[0], out)
    return True


@folded
def _gather(v: View, codes: np.ndarray, active: int, f: Factors, forest: Forest, floor: int) -> int:
    """Make factors of the weights and of the cliques that the targets need. Return how many."""
    for i in range(len(codes)):
        f.uses[i], forest.of_variable[i] = f.strides[i] > 0, _WEIGHTS
    for i in v.active[:active][::-1]:
        if f.uses[i] or forest.of_variable[i]:
            forest.of_variable[i] = -1  # Needed: it gets its number below.
            if v.roles[i] == HANGS:
                forest.of_variable[v.parents[i, 0]] = -1
    count = _begin(f, forest, _WEIGHTS, 0)
    for i in v.active[:active]:
        if not forest.of_variable[i]:
            continue
        own = forest.of_variable[i] = count
        count = _begin(f, forest, own, v.clique_at[i])
        if codes[i] < 0:
            add_axis(v, f, own, 2 * i + (f.strides[i] > 0))
            if not f.strides[i]:
                _sum_into_levels(v, codes, i, floor)
        _add_parents(v, codes, i, f, own)
        if v.roles[i] == HANGS:
            _link(forest, own, forest.of_variable[v.parents[i, 0]])
        elif v.roles[i] == TOP:  # The posterior of its parents is one more factor.
            count = _begin(f, forest, count, v.message_at[i])
            _add_parents(v, codes, i, f, own + 1)
            _link(forest, own, own + 1)
    return count


@folded
def _cheapest(v: View, f: Factors, forest: Forest, count: int) -> tuple[int, int]:
    """The leaf that costs least to absorb, and into what. A tree's last goes into the weights."""
    least, best = np.inf, _WEIGHTS
    for leaf in range(1, count):
        if 0 <= forest.degrees[leaf] <= 1:
            cost = product_size(v, f, leaf, forest.neighbours[leaf])
            if cost < least:
                least, best = cost, leaf
    return best, forest.neighbours[best]


@folded
def _begin(f: Factors, forest: Forest, factor: int, row: int) -> int:
    """Start a factor, with no axes or neighbours yet. Return the number of factors."""
    f.starts[factor], f.stops[factor] = row, row + 1
    f.ranks[factor] = forest.degrees[factor] = forest.neighbours[factor] = 0
    return factor + 1


@folded
def _link(forest: Forest, one: int, other: int) -> None:
    for factor, neighbour in ((one, other), (other, one)):
        forest.degrees[factor] += 1
        forest.neighbours[factor] += neighbour


@folded
def _add_parents(v: View, codes: np.ndarray, i: int, f: Factors, factor: int) -> None:
    for parent in v.parents[i, ::-1]:
        if parent != NO_PARENT and codes[parent] < 0:
            add_axis(v, f, factor, 2 * parent)


@folded
def _sum_into_levels(v: View, codes: np.ndarray, i: int, spare: int) -> None:
    """Give i's clique a row for each level in place of each state: its children see no more."""
    states, span, first, same = states_left(v, codes, i), v.spans[i], v.clique_at[i], True
    for state in range(states):
        same &= v.levels[v.firsts[i] + state] == state
    for q in range(0 if same else v.free[i]):
        v.work[spare : spare + span] = 0.0
        for state in range(states):
            level = v.levels[v.firsts[i] + state]
            add_row(v.work, spare + level, v.work, first + q * states + state)
        for level in range(span):
            for c in range(0, v.work.shape[1], LANES):
                store(v.work, first + q * span + level, c, load(v.work, spare + level, c, 1))
