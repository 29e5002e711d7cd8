"""From recorded chains to estimates, each with its standard error and its verdict."""

import math
from collections.abc import Sequence

import numpy as np

from ppl_nbe.diagnostics.verdict import MAX_SIDE_RHAT, diagnose_codes
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.labels import Label
from ppl_nbe_baselines.inference.graph import NONE
from ppl_nbe_baselines.sampling.chains.batches import joint_shares, marginal_shares
from ppl_nbe_baselines.sampling.chains.blocks import TIE
from ppl_nbe_baselines.sampling.chains.running import Chains
from ppl_nbe_baselines.sampling.chains.schedule import FIELDS, STATES, VARIABLE
from ppl_nbe_baselines.sampling.chains.sweeps import VISIT_EVERY
from ppl_nbe_baselines.sampling.estimates import Estimate, least_stderr
from ppl_nbe_baselines.sampling.sampler import Job

_DIAGNOSED_DRAWS = 16_384
"""Longer chains are thinned to this for R-hat and ESS, whose cost is quadratic if they stick."""

_TRUST = {False: 0, None: 1, True: 2}


def estimate(chains: Chains, job: Job, names: Sequence[Label]) -> list[Estimate]:
    """An estimate for each distribution of the job's question. `names` are the whole network's."""
    question, counts = job.question, chains.count * chains.draws
    thinning = -(-chains.draws // _DIAGNOSED_DRAWS)
    thinned = np.ascontiguousarray(chains.record.codes[..., ::thinning])
    mixes = not (chains.tied or chains.metropolis)
    diagnoses = [
        diagnose_codes(codes, variable.states, mixes or len(variable.states) == 1)
        for codes, variable in zip(thinned, question.variables, strict=True)
    ]
    effective = [thinning * min(each.ess.tolist()) for each in diagnoses]
    if chains.metropolis:
        effective = list(map(min, effective, _fair_proposals(chains, question.sizes)))
    floors = [least_stderr(ess) for ess in effective]
    if question.joint:
        order = job.conditioned.targets.argsort().tolist() if chains.single_site else None
        shares, variances = joint_shares(chains.record, question, order)
        counts *= len(order) if order else 1
        diagnoses, floors = [min(diagnoses, key=lambda d: _TRUST[d.converged])], [max(floors)]
    else:
        shares, variances = marginal_shares(chains.record, question.sizes)

    doubt, partial = _doubt(chains, job, names), not (question.joint or chains.metropolis)
    estimates, first = [], 0
    for cells, floor, (_, _, _, converged, note) in zip(
        question.cells, floors, diagnoses, strict=True
    ):
        if doubt and (converged is not False or chains.may_be_cut):
            converged, note = False, doubt
        own, first = slice(first, first + cells), first + cells
        stderr = np.sqrt(variances[own] + floor**2)
        estimates.append(Estimate(shares[own], stderr, counts, partial, converged, note))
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
    if chains.may_be_cut:
        name = names[job.conditioned.position(int(chains.sways.argmax()))]
        return (
            f"zeros or near-zeros tie {name!r} to variables that are resampled one at a time, "
            "so some states may be out of the chains' reach"
        )
    seen = -(-chains.draws // VISIT_EVERY)
    walker, rhat = _worst_walker(chains.schedule.steps, chains.record.visits, chains.sways, seen)
    if walker == NONE:
        return ""
    name = names[job.conditioned.position(walker)]
    if math.isnan(rhat):
        return f"{name!r} is tied to its neighbours and never moved, so the chains may be stuck"
    return f"the chains disagree on {name!r}: R-hat is {rhat:.3f}, above {MAX_SIDE_RHAT}"


@kernel
def _worst_walker(
    steps: np.ndarray, visits: np.ndarray, sways: np.ndarray, seen: int
) -> tuple[int, float]:
    """The walker on which the chains disagree most, and its R-hat, if that is past the bound.

    Failing that, a tied walker that never moved, and NaN. Failing that, NONE.
    """
    chains, step, slot = len(visits), 0, 0
    worst, worst_rhat, still = NONE, MAX_SIDE_RHAT, NONE
    while slot < visits.shape[1]:
        variable, size = steps[step + VARIABLE], steps[step + STATES]
        for _ in range(size):
            total, within, between = 0, 0.0, 0.0
            for chain in range(chains):
                total += visits[chain, slot]
                within += visits[chain, slot] * (seen - visits[chain, slot]) / chains
            for chain in range(chains):
                between += (visits[chain, slot] - total / chains) ** 2 / max(chains - 1, 1)
            if total == chains * seen and sways[variable] > TIE and size > 1:
                still = variable
            rhat = math.sqrt((seen - 1) / seen + between / within) if between else 1.0
            if rhat > worst_rhat:
                worst, worst_rhat = variable, rhat
            slot += 1
        step += FIELDS
    return (worst, worst_rhat) if worst != NONE or still == NONE else (still, math.nan)
