"""From P(component | evidence) to the answer: the step that both of the mixture's engines share."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ppl_nbe.mixture.density import Density, mixed_moments
from ppl_nbe.mixture.evidence import narrowed_density, narrowed_table
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Query
from ppl_nbe.runtime.threads import blocks

if TYPE_CHECKING:
    from ppl_nbe.mixture.model import Mixture

_CACHED_CELLS = 65_536
_FEWEST_COMPONENTS = 128  # In one product, which is short enough for Ctrl-C at the largest joint.


def answer_from(mixture: "Mixture", posterior: np.ndarray, query: Query) -> Answer | Density:
    """The answer to a query, given its (1, components) posterior."""
    targets, evidence, at = query
    if not mixture.schema.sizes[targets[0]]:
        return narrowed_density(mixture, targets[0], evidence, posterior[0])
    tables = [narrowed_table(mixture, target, evidence) for target in targets]
    if at is None:
        table = _joints(posterior, tables).reshape([len(table) for table in tables])
    else:
        cells = math.prod(table[code] for table, code in zip(tables, at, strict=True))
        table = np.dot(posterior, cells).reshape([1] * len(at))
    return Answer(asked_variables(mixture.schema, query), table, exact=True, converged=True)


def answers_from(
    mixture: "Mixture", posteriors: np.ndarray, targets: tuple[int, ...]
) -> np.ndarray:
    """For each row of posteriors, the targets' joint; or a continuous one's mean and deviation."""
    if mixture.schema.sizes[targets[0]]:
        return _joints(posteriors, [mixture.table(target) for target in targets])
    means, scales = mixture.gaussians(targets[0])
    return mixed_moments(posteriors, means, scales**2)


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
