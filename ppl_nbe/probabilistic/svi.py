"""Refining a mixture by stochastic variational inference."""

import math
from typing import Any

import pyro
import torch
from pyro.infer import SVI, TraceEnum_ELBO
from pyro.optim.optim import PyroOptim

from ppl_nbe.arguments import Seed, generator, require_between, require_whole
from ppl_nbe.mixture.leaves.gaussians import variance_floors
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.isolation import isolated
from ppl_nbe.probabilistic.model import (
    Device,
    Observations,
    Parameters,
    log_likelihoods,
    naive_bayes,
    without_links,
)
from ppl_nbe.tables.splits import hold_out

_CHECKS = 20


def refine(
    mixture: Mixture,
    table: Any,
    *,
    validation: Any = None,
    steps: int = 200,
    learning_rate: float = 0.02,
    batch_size: int = 256,
    device: Device = "cpu",
    seed: Seed = None,
) -> Mixture:
    """Climb the likelihood of `table` from a fitted mixture, by SVI on mini-batches.

    With the component enumerated, the evidence lower bound is the log likelihood itself. The result
    is the best model met, the starting one included, as judged on `validation`, or else on a
    hold-out part of `table`.
    """
    mixture = without_links(mixture, "refine")
    require_whole("steps", steps)
    require_whole("batch_size", batch_size)
    require_between("learning_rate", learning_rate)
    rng, schema = generator(seed), mixture.schema
    train = Observations.from_table(schema, table, device)
    if validation is None:
        train, held = (train.take(rows) for rows in hold_out(len(train.codes), rng))
    else:
        held = Observations.from_table(schema, validation, device)
    start = Parameters.from_mixture(mixture, device)
    floors = start.scales.new_tensor(variance_floors(schema.leaves.continuous)[:, 0] ** 0.5)

    def current() -> Parameters:
        # Steps are offsets from the start, in units of each Gaussian's own spread, so that one
        # learning rate suits every column.
        weights, logits, means, scales = (
            pyro.param(name, torch.zeros_like(tensor)) for name, tensor in start._asdict().items()
        )
        return Parameters(
            start.log_weights + weights,
            start.logits + logits,
            start.means + start.scales * means,
            torch.maximum(start.scales * scales.exp(), floors),
        )

    with isolated(int(rng.integers(2**31))):
        svi = SVI(
            lambda batch: naive_bayes(current(), batch),
            lambda batch: None,  # The only hidden variable is summed out, so no guide is needed.
            PyroOptim(torch.optim.Adam, {"lr": learning_rate}),
            TraceEnum_ELBO(max_plate_nesting=1),
        )
        best, best_score = mixture, log_likelihoods(start, held).mean()
        rows = len(train.codes)
        for step in range(1, steps + 1):
            svi.step(train.take(rng.choice(rows, min(batch_size, rows), replace=False)))
            if step % math.ceil(steps / _CHECKS) == 0 or step == steps:
                with torch.no_grad():
                    if (score := log_likelihoods(current(), held).mean()) > best_score:
                        best, best_score = current().to_mixture(schema), score
    return best
