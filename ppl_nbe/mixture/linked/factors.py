"""Tables over a few variables, with a column a component, and the product of two of them.

An *axis* is `2 × variable` for a variable's levels, and `2 × variable + 1` for its states. Only
targets are ever seen by their states. The first axis of a table varies fastest.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.linked.layout import LANES, View
from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe.runtime.simd import load, store, total


class Factors(NamedTuple):
    """The factors of one joint, which live in `View.work`. The last is a spare.

    Attributes:
        axes, ranks: Each factor's axes, and their number.
        starts, stops: Its rows. They are none once it has been multiplied into another.
        strides: Each variable's step in the answer; 0 unless it is a target.
        uses: For each variable, the factors that have it; and one more if it is a target.
        offsets: (2, room) for listing the rows that the two sides of a product read.
    """

    axes: np.ndarray
    ranks: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    strides: np.ndarray
    uses: np.ndarray
    offsets: np.ndarray


@kernel
def new_factors(count: int, most_axes: int, strides: np.ndarray, offsets: np.ndarray) -> Factors:
    axes, numbers = np.empty((count + 1, most_axes), np.int64), np.empty((3, count + 1), np.int64)
    return Factors(
        axes, numbers[0], numbers[1], numbers[2], strides, np.empty_like(strides), offsets
    )


@folded
def add_axis(v: View, f: Factors, factor: int, axis: int) -> None:
    f.axes[factor, f.ranks[factor]] = axis
    f.ranks[factor] += 1
    f.stops[factor] += (f.stops[factor] - f.starts[factor]) * (_extent(v, axis) - 1)
    f.uses[axis >> 1] += 1


@folded
def product_size(v: View, f: Factors, a: int, b: int) -> int:
    """The rows of a × b before anything is summed out. Its axes are left in the spare factor."""
    union, count, size = f.axes[-1], f.ranks[a], 1
    for place in range(count):
        union[place] = f.axes[a, place]
    for axis in f.axes[b, : f.ranks[b]]:
        place = 0
        while place < count and union[place] >> 1 != axis >> 1:
            place += 1
        union[place] = axis if place == count else union[place] | axis
        count = max(count, place + 1)
    for axis in union[:count]:
        size *= _extent(v, axis)
    f.ranks[-1] = count
    return size


@allocation_free
def absorb(v: View, f: Factors, a: int, b: int, count: int, floor: int) -> bool:
    """Make factor b the product a × b, summed over the variables that nothing else needs.

    It goes in rows from `floor` on that none of the `count` factors has. Return whether it fits.
    """
    size, terms, kept = product_size(v, f, a, b), 1, 0
    union, offsets = f.axes[-1], f.offsets
    for factor in (a, b):
        for axis in f.axes[factor, : f.ranks[factor]]:
            f.uses[axis >> 1] -= 1
    offsets[0, 0] = offsets[1, 0] = 0
    for axis in union[: f.ranks[-1]]:
        if f.uses[axis >> 1]:
            f.uses[axis >> 1] += 1
            union[kept] = axis
            kept += 1
        else:
            terms = _list_rows(v, f, a, b, axis, 0, terms)
    cells, start = 1, _free_rows(f, count, floor, size // terms)
    if start + size // terms > len(v.work):
        return False
    offsets[0, terms], offsets[1, terms] = f.starts[a], f.starts[b]
    for axis in union[:kept]:
        cells = _list_rows(v, f, a, b, axis, terms, cells)
    _sum_products(v.work, offsets, terms, cells, start)
    for place in range(kept):
        f.axes[b, place] = union[place]
    f.ranks[b], f.starts[b], f.stops[b], f.stops[a] = kept, start, start + cells, f.starts[a]
    return True


@allocation_free
def add_to_answer(v: View, f: Factors, a: int, b: int, out: np.ndarray) -> None:
    """Add a × b, summed over the components, to `out`. They have different targets only."""
    for side, factor in enumerate((a, b)):
        f.offsets[side, 0], cells = 0, 1
        for axis in f.axes[factor, : f.ranks[factor]]:
            for state in range(1, _extent(v, axis)):
                _shifted_copy(f.offsets[side], 0, cells, state, state * f.strides[axis >> 1])
            cells *= _extent(v, axis)
    work, first = v.work, f.starts[b]
    for one in range(f.starts[a], f.stops[a]):
        place = f.offsets[0, one - f.starts[a]]
        for other in range(first, f.stops[b]):
            sums = load(work, one, 0, 1) * load(work, other, 0, 1)
            for c in range(LANES, work.shape[1], LANES):
                sums += load(work, one, c, 1) * load(work, other, c, 1)
            out[place + f.offsets[1, other - first]] += total(sums)


@folded
def _extent(v: View, axis: int) -> int:
    i = axis >> 1
    return v.firsts[i + 1] - v.firsts[i] if axis & 1 else v.spans[i]


@folded
def _list_rows(v: View, f: Factors, a: int, b: int, axis: int, first: int, count: int) -> int:
    """Give the `count` offsets from `first` on one more axis, the slowest. Return their number."""
    for side, factor in enumerate((a, b)):
        stride, step, coarser = 1, 0, False
        for own in f.axes[factor, : f.ranks[factor]]:
            if own >> 1 == axis >> 1:
                step, coarser = stride, own != axis
            stride *= _extent(v, own)
        for value in range(_extent(v, axis) - 1, -1, -1):
            index = v.levels[v.firsts[axis >> 1] + value] if coarser else value
            _shifted_copy(f.offsets[side], first, count, value, step * index)
    return count * _extent(v, axis)


@folded
def _shifted_copy(offsets: np.ndarray, first: int, count: int, copy: int, shift: int) -> None:
    source, target = offsets[first:], offsets[first + copy * count :]
    for place in range(count):
        target[place] = source[place] + shift


@folded
def _free_rows(f: Factors, count: int, start: int, size: int) -> int:
    """The first of the lowest `size` rows, from `start` on, that no factor has."""
    factor = 0
    while factor < count:
        if max(start, f.starts[factor]) < min(start + size, f.stops[factor]):
            start, factor = f.stops[factor], 0
        else:
            factor += 1
    return start


@allocation_free
def _sum_products(work: np.ndarray, offsets: np.ndarray, terms: int, cells: int, out: int) -> None:
    """work[out + cell] = Σ_t work[a[cell] + a_t] × work[b[cell] + b_t].

    The offsets of the terms come first, and then those of the cells. Four cells are summed side by
    side, so that no addition waits for the one before it.
    """
    a, b = offsets[0, terms:], offsets[1, terms:]
    for i in range(0, cells, 4):
        j, k, m = min(i + 1, cells - 1), min(i + 2, cells - 1), min(i + 3, cells - 1)
        for c in range(0, work.shape[1], LANES):
            one = load(work, a[i], c, 1) * load(work, b[i], c, 1)
            two = load(work, a[j], c, 1) * load(work, b[j], c, 1)
            three = load(work, a[k], c, 1) * load(work, b[k], c, 1)
            four = load(work, a[m], c, 1) * load(work, b[m], c, 1)
            for term in range(1, terms):
                s, t = offsets[0, term], offsets[1, term]
                one += load(work, a[i] + s, c, 1) * load(work, b[i] + t, c, 1)
                two += load(work, a[j] + s, c, 1) * load(work, b[j] + t, c, 1)
                three += load(work, a[k] + s, c, 1) * load(work, b[k] + t, c, 1)
                four += load(work, a[m] + s, c, 1) * load(work, b[m] + t, c, 1)
            store(work, out + i, c, one)
            store(work, out + j, c, two)
            store(work, out + k, c, three)
            store(work, out + m, c, four)
