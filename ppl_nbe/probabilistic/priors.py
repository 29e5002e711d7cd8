"""The priors over a mixture's parameters, as Pyro sites."""

from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_nbe.learning.ensemble.ranks import rank_moments, rank_scores
from ppl_nbe.mixture.leaves.gaussians import variance_floors
from ppl_nbe.mixture.merging import pool
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.model import Device, Parameters


class Priors:
    """The priors' sample sites, and the `Parameters` that their values stand for."""

    def __init__(self, mixture: Mixture, device: Device):
        self.start = Parameters.from_mixture(mixture, device)
        schema, tensor = mixture.schema, self.start.means.new_tensor
        whole = pool(mixture.components, np.zeros(mixture.n_components, int))
        self.centers = tensor(whole.gaussians.means.T)
        self.units = tensor(whole.gaussians.variances.T).sqrt()
        self.floors = tensor(variance_floors(schema.leaves.continuous)[:, 0])
        shaped = [p for p, v in enumerate(schema) if not schema.sizes[p] and schema.leaves.sizes[p]]
        self.curves = _Curves(mixture, shaped, self.start) if shaped else None
        sizes, ranks = schema.sizes[schema.sizes > 1], schema.leaves.ranks[schema.sizes > 1]
        # Variables with as many states share a site, since Pyro's time goes by the site.
        self.groups = {int(size): ranks[sizes == size] for size in set(sizes)}
        blanks = sum(variable.has_missing for variable in schema.continuous)
        each = int((sizes - 1).sum()) + 2 * len(schema.continuous) + blanks
        self.n_parameters = mixture.n_components * (each + 1) - 1

    def sample(self) -> Parameters:
        size, ones = len(self.start.log_weights), self.start.logits.new_ones
        priors: dict[str, Any] = {"weights": dist.Dirichlet(ones(size))} if size > 1 else {}
        for states, columns in self.groups.items():
            flat = dist.Dirichlet(ones(size, len(columns), states))
            priors[f"tables_{states}"] = flat.to_event(2)
        if self.units.numel():
            unit = ones(self.start.means.shape)
            priors["means"] = dist.Normal(0 * unit, 2).to_event(2)
            priors["log_scales"] = dist.Normal(-unit, 1).to_event(2)
        priors |= self.curves.priors() if self.curves else {}
        return self.parameters({name: pyro.sample(name, prior) for name, prior in priors.items()})

    def parameters(self, values: dict[str, Tensor]) -> Parameters:
        found = self.start._replace(logits=self.start.logits.clone())
        for states, columns in self.groups.items():
            found.logits[:, columns, :states] = values[f"tables_{states}"].log()
        if self.curves:
            found.logits[:, self.curves.columns] = self.curves.logits(values)
        if "weights" in values:
            found = found._replace(log_weights=values["weights"].log())
        if "means" in values:
            variances = (self.units * values["log_scales"].exp()) ** 2 + self.floors
            found = found._replace(
                means=self.centers + self.units * values["means"], scales=variances.sqrt()
            )
        return found

    def near_start(self) -> dict[str, Tensor]:
        """The fitted mixture's values, moved at random and away from the edges of their ranges."""

        def shaken(tensor: Tensor) -> Tensor:
            return tensor + 0.2 * torch.randn_like(tensor)

        start = self.start
        values = {
            "weights": shaken(start.log_weights.clamp(min=-5)).softmax(-1),
            "means": (start.means + start.scales * shaken(0 * start.means) - self.centers)
            / self.units,
            "log_scales": shaken((start.scales / self.units).log()),
        }
        for states, columns in self.groups.items():
            logits = start.logits[:, columns, :states].clamp(min=-5)
            values[f"tables_{states}"] = shaken(logits).softmax(-1)
        for name, tensor in self.curves.start.items() if self.curves else ():
            values[name] = shaken(tensor)
        return values


class _Curves:
    """For the numeric columns with a shape: a bell curve over each one's cells, by their ranks.

    A flat prior over dozens of cells would outweigh the few rows that a component has.
    """

    def __init__(self, mixture: Mixture, positions: list[int], like: Parameters):
        leaves, tensor = mixture.schema.leaves, like.logits.new_tensor
        blanks = np.array([mixture.schema.variables[p].has_missing for p in positions])
        spans = np.column_stack([leaves.offsets[positions], leaves.offsets[1:][positions] - blanks])
        overall = np.maximum(mixture.probabilities @ mixture.weights, 1e-12)
        scores = rank_scores(overall, spans)
        present, means, scatter = rank_moments(np.array(mixture.probabilities), spans, scores)

        cells = np.arange(like.logits.shape[-1])
        slots, sizes = np.minimum(spans[:, :1] + cells, len(scores) - 1), np.diff(spans)
        bases = np.where(cells < sizes, np.log(overall[slots]) + scores[slots] ** 2 / 2, -np.inf)
        self.columns = leaves.ranks[positions]
        self.scores, self.bases = tensor(scores[slots]), tensor(bases)
        self.blank_cells = tensor((cells == sizes) & blanks[:, None]) > 0
        self.gappy = np.flatnonzero(blanks)
        log_scales = np.log(scatter / np.maximum(present, 1e-9) + 0.01) / 2
        self.start = {"rank_means": tensor(means.T), "rank_log_scales": tensor(log_scales.T)}
        if blanks.any():
            self.start["blank_logits"] = tensor(1 - present[blanks].T).logit(0.01)

    def priors(self) -> dict[str, Any]:
        forms = {"rank_means": (0, 2), "rank_log_scales": (-1, 1), "blank_logits": (0, 2)}
        return {
            name: dist.Normal(torch.full_like(like, forms[name][0]), forms[name][1]).to_event(2)
            for name, like in self.start.items()
        }

    def logits(self, values: dict[str, Tensor]) -> Tensor:
        """(components, columns, most states)."""
        means, log_scales = values["rank_means"][..., None], values["rank_log_scales"][..., None]
        z = (self.scores - means) / log_scales.exp()
        logits, odds = (self.bases - z**2 / 2).log_softmax(-1), torch.zeros_like(means)
        if len(self.gappy):
            odds[:, self.gappy, 0] = values["blank_logits"]
        return torch.where(self.blank_cells, odds, logits)
