"""From recorded chains to estimates, each with its standard error and its verdict."""

from collections.abc import Sequence

import numpy as np

from ppl_nbe.diagnostics.statistics import rhat_of_shares
from ppl_nbe.diagnostics.verdict import MAX_SIDE_RHAT, diagnose_codes
from ppl_nbe.queries.answer import trust
from ppl_nbe.tables.labels import Label
from ppl_nbe_baselines.sampling.chains.batches import joint_shares, marginal_shares
from ppl_nbe_baselines.sampling.chains.blocks import TIE
from ppl_nbe_baselines.sampling.chains.running import Chains
from ppl_nbe_baselines.sampling.estimates import Shares, least_stderr
from ppl_nbe_baselines.sampling.sampler import Job

_DIAGNOSED_DRAWS = 16_384
"""Longer chains are thinned to this for R-hat and ESS, whose cost is quadratic if they stick."""


def estimate(chains: Chains, job: Job, names: Sequence[Label]) -> list[Shares]:
    """An estimate for each distribution of the job's estimand. `names` are the whole network's."""
    estimand, counts = job.estimand, chains.count * chains.draws
    thinning = -(-chains.draws // _DIAGNOSED_DRAWS)
    thinned = np.ascontiguousarray(chains.record.codes[..., ::thinning])
    blocking, _, _, metropolis = chains.transition
    mixes = not (chains.tied or metropolis)
    diagnoses = [
        diagnose_codes(codes, variable.states, mixes or len(variable.states) == 1)
        for codes, variable in zip(thinned, estimand.variables, strict=True)
    ]
    effective = [thinning * min(each.ess.tolist()) for each in diagnoses]
    if metropolis:
        effective = list(map(min, effective, _fair_proposals(chains, estimand.sizes)))
    floors = [least_stderr(ess) for ess in effective]
    if estimand.joint:
        order = job.conditioned.targets.argsort().tolist() if not len(blocking.block) else None
        shares, variances = joint_shares(chains.record, estimand, order)
        counts *= len(order) if order else 1
        diagnoses, floors = [min(diagnoses, key=lambda d: trust(False, d.converged))], [max(floors)]
    else:
        shares, variances = marginal_shares(chains.record, estimand.sizes)

    doubt, partial = _doubt(chains, job, names), not (estimand.joint or metropolis)
    estimates, first = [], 0
    for cells, floor, (_, _, _, converged, note) in zip(
        estimand.cells, floors, diagnoses, strict=True
    ):
        if doubt and (converged is not False or chains.may_be_cut):
            converged, note = False, doubt
        own, first = slice(first, first + cells), first + cells
        stderr = np.sqrt(variances[own] + floor**2)
        estimates.append(Shares(shares[own], stderr, counts, partial, converged, note))
    return estimates


def _fair_proposals(chains: Chains, sizes: list[int]) -> list[float]:
    """For each target, the independent draws that would find a rare state as often as its chains.

    Beside a state with nearly all the probability, a rare one is entered only when it is proposed,
    once in `size` sweeps. The ESS does not show this until the chains have made several visits.
    """
    targets = zip(chains.record.codes, sizes, strict=True)
    return [codes.size**2 / (size * np.bincount(codes.ravel()).max()) for codes, size in targets]


def _doubt(chains: Chains, job: Job, names: Sequence[Label]) -> str:
    """Why the chains cannot be trusted even if the targets' draws look well mixed."""
    if chains.memoryless:
        return ""
    couplings, sites = chains.transition.blocking.couplings, chains.transition.sites
    if chains.may_be_cut:
        name = names[job.conditioned.position(int(couplings.argmax()))]
        return (
            f"zeros or near-zeros tie {name!r} to variables that are resampled one at a time, "
            "so some states may be out of the chains' reach"
        )
    shares, sizes = chains.visit_shares, job.conditioned.graph.sizes[sites]
    rhats, owners = rhat_of_shares(shares, chains.visits_counted), np.repeat(sites, sizes)
    if (rhat := rhats.max()) > MAX_SIDE_RHAT:
        name = names[job.conditioned.position(owners[rhats.argmax()])]
        return f"the chains disagree on {name!r}: R-hat is {rhat:.3f}, above {MAX_SIDE_RHAT}"
    if chains.tied:
        still = owners[
            (shares.min(axis=0) == 1) & np.repeat((sizes > 1) & (couplings[sites] > TIE), sizes)
        ]
        if len(still):
            name = names[job.conditioned.position(still[0])]
            return f"{name!r} is tied to its neighbours and never moved, so the chains may be stuck"
    return ""
