"""The joint of some targets, from the network that `collect` leaves.

Each branch of the tree that holds targets passes up P(its targets | its free parents, evidence, c).
A clique multiplies those of its branches together, and sums out its own variable unless that is a
target too. No more branches are open at once than there are targets.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.linked.layout import LANES, Packed, Scratch, View, view
from ppl_nbe.mixture.linked.passes import HANGS, add_row, collect, project, states_left
from ppl_nbe.mixture.linked.tasks import finish, new_sums, weigh
from ppl_nbe.runtime.jit import borrowing, folded, kernel
from ppl_nbe.runtime.simd import load, store, total

_UNUSED, _DONE = -2, -1


class Branches(NamedTuple):
    """Room for the open branches. Each has a first axis with one more place than the targets.

    Attributes:
        tables: A row for each configuration of free parents and each of the branch's `cells`.
        cells: For each configuration of its targets, their share of a position in the answer.
        sizes: The number of those configurations.
        sources: The variable at its head; or `_DONE` if nothing is above it; or `_UNUSED`.
        places: The branch's configuration of free parents in each row of its anchor's clique.
        product: Rows for multiplying branches together.
    """

    tables: np.ndarray
    cells: np.ndarray
    sizes: np.ndarray
    sources: np.ndarray
    places: np.ndarray
    product: np.ndarray


@kernel
def joints(
    packed: Packed,
    scratch: Scratch,
    codes: np.ndarray,
    soft: np.ndarray,
    named: np.ndarray,
    targets: np.ndarray,
    room: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(rows, cells) P(targets | row), the last target varying fastest; and each log P(row).

    `room` has (targets + 2) × cells × the most configurations × components of any member.
    """
    strides, cells, count = np.zeros(len(named), np.int64), 1, len(targets) + 1
    for target in targets[::-1]:
        strides[target] = cells
        cells *= packed.firsts[target + 1] - packed.firsts[target]
    out, sums = np.zeros((len(codes), cells)), new_sums(len(codes))
    positions, places = (
        np.empty((count, cells), np.int64),
        np.empty((count, len(scratch.indices)), np.int64),
    )
    sizes, sources, below = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
    )
    for m in range(len(packed.order)):
        v = view(packed, scratch, m)
        width = v.total.shape[1]
        rows = len(room) // (count + 1) // width
        tables = room[: (count + 1) * rows * width].reshape(count + 1, rows, width)
        branches = Branches(tables[:-1], positions, sizes, sources, places, tables[-1])
        for row in range(len(codes)):
            active, _ = collect(v, codes[row], soft, named)
            if weigh(v.total, sums[row], out[row]):
                _add_joint(v, codes[row], active, strides, branches, below, out[row])
    return out, finish(sums, out)


@borrowing
def _add_joint(
    v: View,
    codes: np.ndarray,
    active: int,
    strides: np.ndarray,
    b: Branches,
    below: np.ndarray,
    out: np.ndarray,
) -> None:
    b.sources[:] = _UNUSED
    for i in v.active[:active][::-1]:
        count = 0
        for branch, source in enumerate(b.sources):
            if source >= 0 and v.parents[source, 0] == i:
                project(v, codes, source, b.places[branch])
                below[count] = branch
                count += 1
        if count or strides[i]:
            _pass_up(v, codes, i, strides[i], b, below[:count])
    count = 0
    for branch, source in enumerate(b.sources):
        if source == _DONE:
            below[count], b.places[branch, 0] = branch, 0
            count += 1
    whole, first = _open(b, below[:count]), len(v.total) - 1
    _multiply(v.total, first, b, below[:count], first)
    for cell in range(b.sizes[whole]):
        sums = load(b.product, cell, 0, 1)
        for c in range(LANES, b.product.shape[1], LANES):
            sums += load(b.product, cell, c, 1)
        out[b.cells[whole, cell]] += total(sums)


@folded
def _pass_up(
    v: View, codes: np.ndarray, i: int, stride: int, b: Branches, below: np.ndarray
) -> None:
    """Close the branches `below` variable i, and open its own. `stride` is 0 unless a target."""
    own, states, hangs = _open(b, below), states_left(v, codes, i), v.roles[i] == HANGS
    inner, table = b.sizes[own], b.tables[own]
    for state in range(1, states if stride else 1):
        for cell in range(inner):
            b.cells[own, state * inner + cell] = b.cells[own, cell] + state * stride
    size = b.sizes[own] = inner * (states if stride else 1)
    table[: size * (v.free[i] if hangs else 1)] = 0.0
    for q in range(v.free[i]):
        for state in range(states):
            entry, first = q * states + state, q * size * hangs + state * inner * (stride > 0)
            if not hangs:  # Its parents are summed out here, by their posterior.
                for c in range(0, table.shape[1], LANES):
                    share = load(v.cliques, v.clique_at[i] + entry, c, 1)
                    share *= load(v.messages, v.message_at[i] + q, c, 1)
                    store(v.cliques, v.clique_at[i] + entry, c, share)
            _multiply(v.cliques, v.clique_at[i] + entry, b, below, entry)
            for cell in range(inner):
                add_row(table, first + cell, b.product, cell)
    for branch in below:
        b.sources[branch] = _UNUSED
    b.sources[own] = i if hangs else _DONE


@folded
def _open(b: Branches, below: np.ndarray) -> int:
    """An unused branch, with the cells of the product of those `below`."""
    own, size = 0, 1
    while b.sources[own] != _UNUSED:
        own += 1
    b.cells[own, 0] = 0
    for branch in below:
        for other in range(b.sizes[branch] - 1, -1, -1):
            for cell in range(size):
                b.cells[own, other * size + cell] = b.cells[own, cell] + b.cells[branch, other]
        size *= b.sizes[branch]
    b.sizes[own] = size
    return own


@folded
def _multiply(start: np.ndarray, row: int, b: Branches, below: np.ndarray, entry: int) -> None:
    """Fill `b.product` with start[row] × one row from each branch, in the order of `_open`."""
    product, size, columns = b.product, 1, range(0, start.shape[1], LANES)
    for c in columns:
        store(product, 0, c, load(start, row, c, 1))
    for branch in below:
        table, first = b.tables[branch], b.places[branch, entry] * b.sizes[branch]
        for other in range(b.sizes[branch] - 1, -1, -1):
            for cell in range(size):
                for c in columns:
                    both = load(product, cell, c, 1) * load(table, first + other, c, 1)
                    store(product, other * size + cell, c, both)
        size *= b.sizes[branch]
