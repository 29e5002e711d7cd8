"""The E step for rows with unobserved cells: their expected counts, by exact inference.

`codes` is a (variables, rows) array with `UNOBSERVED` in the gaps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl_nbe.queries.query import Query
from ppl_nbe.tables.encoding import UNOBSERVED
from ppl_nbe_baselines.inference.exact import Exact
from ppl_nbe_baselines.inference.row_scores import observed
from ppl_nbe_baselines.networks.network import Network


class Gap(NamedTuple):
    """Unobserved cells whose posteriors depend on each other, and on no other gap of the row.

    Attributes:
        row: The codes of one row that has this gap, with these states around it.
        children: The variables whose families it touches.
        rows: How many rows do.
    """

    row: np.ndarray
    children: list[int]
    rows: int


def _informative(network: Network, codes: np.ndarray) -> np.ndarray:
    """Which cells are observed, or have an observed descendant. The others sum out to one."""
    needed = codes != UNOBSERVED
    for child in reversed(network.order):
        needed[list(network.conditionals[child].parents)] |= needed[child]
    return needed


def find_gaps(network: Network, codes: np.ndarray) -> list[Gap]:
    """The distinct gaps that bear on observed cells. They depend on the graph alone."""
    families = [(*c.parents, child) for child, c in enumerate(network.conditionals)]
    memberships: list[list[int]] = [[] for _ in families]
    for child, family in enumerate(families):
        for member in family:
            memberships[member].append(child)

    needed = _informative(network, codes)
    hidden = needed & (codes == UNOBSERVED)
    gaps: dict[tuple, Gap] = {}
    for number in np.flatnonzero(hidden.any(axis=0)):
        row, unobserved = codes[:, number], set(np.flatnonzero(hidden[:, number]).tolist())
        for children in _linked(unobserved, needed[:, number], families, memberships):
            key = (*children, row[[m for child in children for m in families[child]]].tobytes())
            gaps[key] = Gap(row, children, gaps[key].rows + 1 if key in gaps else 1)
    return list(gaps.values())


def add_expected_counts(network: Network, gaps: list[Gap], counts: list[np.ndarray]) -> None:
    """Share each gap's rows among the cells of its families' tables, by their posterior."""
    engine = Exact(network)
    for row, children, rows in gaps:
        evidence = observed(network.schema, row)
        posteriors: dict[tuple[int, ...], np.ndarray] = {}
        for child in children:
            family = (*network.conditionals[child].parents, child)
            hidden = tuple(member for member in family if row[member] == UNOBSERVED)
            if hidden not in posteriors:
                posteriors[hidden] = rows * engine.answer(Query(hidden, evidence)).table
            cells = tuple(slice(None) if member in hidden else row[member] for member in family)
            counts[child][cells] += posteriors[hidden]


def _linked(
    unobserved: set[int],
    needed: np.ndarray,
    families: list[tuple[int, ...]],
    memberships: list[list[int]],
) -> Iterator[list[int]]:
    """Use up `unobserved`, and yield each group of families that its variables tie together."""
    while unobserved:
        frontier, children = [unobserved.pop()], set()
        while frontier:
            for child in memberships[frontier.pop()]:
                if needed[child] and child not in children:
                    children.add(child)
                    frontier += unobserved.intersection(families[child])
                    unobserved.difference_update(families[child])
        yield sorted(children)
