"""Multiplying a component's joint distribution by factors, and writing it as tables again."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.linked.graph import NO_PARENT
from ppl_nbe.mixture.linked.model import Member
from ppl_nbe.runtime.jit import kernel


class _Layout(NamedTuple):
    """A `Graph`'s arrays. Each variable's distributions, and its levels, are numbered in turn."""

    order: np.ndarray
    parents: np.ndarray
    levels: np.ndarray
    spans: np.ndarray
    bounds: np.ndarray
    slots: np.ndarray
    first_distributions: np.ndarray
    first_levels: np.ndarray


def tilted_tables(
    member: Member,
    groups: np.ndarray,
    on_groups: np.ndarray,
    on_pairs: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """The tables of P(x | c) Π_i on_groups[x_i, c] Π_links on_pairs[parent, child], normalised.

    Args:
        groups: (slots,) the group of each.
        shares: (slots,) marginals. A parent's level takes the mean factor of the slots in it.
    """
    graph = member.graph
    firsts = np.r_[0, graph.configurations.cumsum()], np.r_[0, graph.spans.cumsum()]
    layout = _Layout(
        graph.order, graph.parents, graph.levels, graph.spans, graph.bounds, graph.slots, *firsts
    )
    inside = np.zeros((firsts[1][-1], len(on_pairs)), np.float32)
    np.add.at(inside, (np.repeat(firsts[1][:-1], graph.sizes) + graph.levels, groups), shares)
    on_levels = inside @ on_pairs / inside.sum(axis=1, keepdims=True)
    tables = member.probabilities * on_groups[groups][graph.slots]
    _normalize_upward(layout, groups, on_levels.astype(float), tables)
    return tables


@kernel
def _normalize_upward(
    layout: _Layout, groups: np.ndarray, on_levels: np.ndarray, tables: np.ndarray
) -> None:
    """What normalising takes out of a table goes into that of its anchor, which has its parents."""
    firsts, size = layout.first_distributions, tables.shape[1]
    sums, levels = np.zeros((firsts[-1], size)), np.empty(len(layout.order), np.int64)
    for variable in layout.order[::-1]:
        parents = layout.parents[variable][layout.parents[variable] != NO_PARENT]
        children = np.flatnonzero(layout.parents[:, 0] == variable)
        for distribution in range(firsts[variable], firsts[variable + 1]):
            rest = distribution - firsts[variable]
            for parent in parents[::-1]:
                rest, levels[parent] = divmod(rest, layout.spans[parent])
            rows = range(layout.bounds[distribution], layout.bounds[distribution + 1])
            for row in rows:
                slot, factor = layout.slots[row], 1.0
                levels[variable] = layout.levels[slot]
                for parent in parents:
                    factor *= on_levels[layout.first_levels[parent] + levels[parent], groups[slot]]
                for child in children:
                    below = firsts[child] + _configuration(layout, child, levels)
                    for c in range(size):
                        tables[row, c] *= sums[below, c]
                for c in range(size):
                    tables[row, c] *= factor
                    sums[distribution, c] += tables[row, c]
            for row in rows:
                for c in range(size):
                    tables[row, c] /= sums[distribution, c]


@kernel
def _configuration(layout: _Layout, variable: np.integer, levels: np.ndarray) -> int:
    number = 0
    for parent in layout.parents[variable]:
        if parent != NO_PARENT:
            number = number * layout.spans[parent] + levels[parent]
    return number
