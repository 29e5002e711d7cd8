"""From P(component | evidence) to the answer: the step that both of the mixture's engines share."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.runtime.threads import blocks

if TYPE_CHECKING:
    from ppl_nbe.mixture.model import Mixture

NO_EVIDENCE = Evidence(np.empty(0, int))

_CACHED_CELLS = 65_536
_FEWEST_COMPONENTS = 128  # In one product, which is short enough for Ctrl-C at the largest joint.


def log_likelihoods(mixture: "Mixture", evidence: Evidence) -> np.ndarray:
    """(components,): log P(all the evidence but its slots | component)."""
    logs = np.zeros(mixture.n_components)
    with np.errstate(divide="ignore", over="ignore"):
        for position in (*evidence.likelihoods, *evidence.values, *evidence.intervals):
            logs += mixture.leaves[position].log_likelihood(evidence)
    return logs


def joints_from(mixture: "Mixture", posteriors: np.ndarray, query: Query) -> np.ndarray:
    """(rows, cells): the answer to a query for each row of (rows, components) posteriors."""
    targets, evidence, at = query
    tables: list[Any] = [mixture.leaves[target].parts(evidence) for target in targets]
    if tables[0] is None:
        return posteriors
    if at is None:
        return _joints(posteriors, tables)
    cell: Any = math.prod(table[code] for table, code in zip(tables, at, strict=True))
    return posteriors @ cell[:, None]


def _joints(posteriors: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
    """(rows, cells): Σ_c posteriors[row, c] Π_i tables[i][x_i, c], the last variable fastest.

    The factors are multiplied out in two halves of about equal size. The sum over components is
    then one matrix product, taken a few components at a time so that the halves stay in the cache.
    """
    if len(tables) == 1:
        return posteriors @ tables[0].T
    factors = [posteriors, *tables]
    sizes = [len(factor) for factor in factors]
    cells, cut = min((math.prod(sizes[:i]) + math.prod(sizes[i:]), i) for i in range(1, len(sizes)))
    total = np.zeros((math.prod(sizes[:cut]), math.prod(sizes[cut:])))
    for part in blocks(posteriors.shape[1], max(_FEWEST_COMPONENTS, _CACHED_CELLS // cells)):
        total += _multiplied_out(factors[:cut], part) @ _multiplied_out(factors[cut:], part).T
    return total.reshape(len(posteriors), -1)


def _multiplied_out(factors: list[np.ndarray], components: slice) -> np.ndarray:
    """(configurations, components): the product of one row from each factor, in every way."""
    product = factors[0][:, components]
    for factor in factors[1:]:
        product = (product[:, None] * factor[:, components]).reshape(-1, product.shape[1])
    return product
