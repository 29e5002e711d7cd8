"""Rows with unobserved cells, by exact inference: their probability, and their expected counts.

`codes` is a (variables, rows) array with `UNOBSERVED` in the gaps.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.tables.encoding import UNOBSERVED
from ppl_nbe_baselines.inference.exact import Exact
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


def informative(network: Network, codes: np.ndarray) -> np.ndarray:
    """Which cells are observed, or have an observed descendant. The others sum out to one."""
    needed = codes != UNOBSERVED
    for child in reversed(network.order):
        needed[list(network.conditionals[child].parents)] |= needed[child]
    return needed


def log_marginals(network: Network, codes: np.ndarray) -> np.ndarray:
    """log P(observed cells) for each row.

    Each gap in turn is filled with its likeliest state, since for any possible filling
    P(observed) = P(observed, filling) / P(filling | observed).
    """
    distinct, copies = np.unique(codes, axis=1, return_inverse=True)
    needed, engine = informative(network, distinct), Exact(network)
    log_fillings = np.zeros(distinct.shape[1])
    for number, row in enumerate(distinct.T):
        try:
            for variable in np.flatnonzero(needed[:, number] & (row == UNOBSERVED)).tolist():
                posterior = _posterior(engine, [variable], row)
                row[variable] = posterior.argmax()
                log_fillings[number] += np.log(posterior.max())
        except ImpossibleEvidence:
            log_fillings[number] = np.inf
    filled = np.ascontiguousarray(distinct.clip(min=0))
    return (network.log_likelihoods(filled, needed) - log_fillings)[copies.ravel()]


def find_gaps(network: Network, codes: np.ndarray) -> list[Gap]:
    """The distinct gaps that bear on observed cells. They depend on the graph alone."""
    families = [(*c.parents, child) for child, c in enumerate(network.conditionals)]
    memberships: list[list[int]] = [[] for _ in families]
    for child, family in enumerate(families):
        for member in family:
            memberships[member].append(child)

    needed = informative(network, codes)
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
        posteriors: dict[tuple[int, ...], np.ndarray] = {}
        for child in children:
            family = (*network.conditionals[child].parents, child)
            hidden = tuple(member for member in family if row[member] == UNOBSERVED)
            if hidden not in posteriors:
                posteriors[hidden] = rows * _posterior(engine, hidden, row)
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


def _posterior(engine: Exact, targets: Sequence[int], row: np.ndarray) -> np.ndarray:
    slots = (engine.schema.offsets[:-1] + row)[row != UNOBSERVED]
    return engine.answer(Query(tuple(targets), Evidence(slots))).table
