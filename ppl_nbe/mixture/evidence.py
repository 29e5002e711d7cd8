"""What evidence other than a plain state says about each component."""

from typing import TYPE_CHECKING

import numpy as np

from ppl_nbe.mixture.density import UNBOUNDED, Density, log_mass
from ppl_nbe.queries.query import Evidence
from ppl_nbe.tables.schema import Continuous

if TYPE_CHECKING:
    from ppl_nbe.mixture.model import Mixture


def soft_log_likelihoods(mixture: "Mixture", evidence: Evidence) -> np.ndarray:
    """(components,): log P(the sets, likelihoods and intervals in the evidence | component)."""
    logs = np.zeros(mixture.n_components)
    with np.errstate(divide="ignore"):
        for position, likelihood in evidence.likelihoods.items():
            # Only ratios matter to a posterior, so likelihoods may be as tiny as they like.
            peak = likelihood.max() or 1.0
            logs += np.log(peak) + np.log(likelihood / peak @ mixture.table(position))
    for position, interval in evidence.intervals.items():
        logs += log_mass(*mixture.gaussians(position), interval)
    return logs


def narrowed_table(mixture: "Mixture", position: int, evidence: Evidence) -> np.ndarray:
    """(states, components): P(state | component, any likelihood on this same variable)."""
    table = mixture.table(position)
    if position not in evidence.likelihoods:
        return table
    likelihood = evidence.likelihoods[position]
    table = table * (likelihood / likelihood.max())[:, None]
    totals = table.sum(axis=0)
    return table / np.where(totals > 0, totals, 1)


def narrowed_density(
    mixture: "Mixture", position: int, evidence: Evidence, posterior: np.ndarray
) -> Density:
    """A continuous variable's distribution, given P(component | evidence) and any bounds on it."""
    variable = mixture.schema.variables[position]
    assert isinstance(variable, Continuous)
    possible = np.flatnonzero(posterior)
    locations, scales = (array[possible] for array in mixture.gaussians(position))
    interval = evidence.intervals.get(position, UNBOUNDED)
    return Density(variable, posterior[possible], locations, scales, interval)
