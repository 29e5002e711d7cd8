"""A posterior over a small mixture's parameters, by NUTS, for ArviZ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
import xarray as xr
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value
from torch import Tensor

from ppl_nbe.arguments import generator, require_whole
from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_NUTS_PARAMETERS
from ppl_nbe.mixture.components import blend
from ppl_nbe.mixture.exact import mixture_of
from ppl_nbe.mixture.merging import pool
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.isolation import isolated
from ppl_nbe.probabilistic.model import Device, Observations, Parameters, naive_bayes
from ppl_nbe.tables.splits import Seed


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Mixtures drawn from the posterior.

    Attributes:
        draws: `draws[chain][draw]`.
        log_likelihoods: (chains, draws, rows) log P(row | draw), the component summed out.
        diverging: (chains, draws) whether the step to each draw diverged.
    """

    draws: list[list[Mixture]]
    log_likelihoods: np.ndarray
    diverging: np.ndarray

    def predictive(self) -> Mixture:
        """The posterior predictive: the average of the draws, which is itself a mixture."""
        mixtures = [draw.components for chain in self.draws for draw in chain]
        return Mixture(self.draws[0][0].schema, *blend(mixtures, [1.0] * len(mixtures)))

    def to_arviz(self) -> Any:
        """The groups `posterior`, `log_likelihood` and `sample_stats`, as `az.loo` takes them.

        Components can swap labels between chains. `marginal`, `marginal_mean` and `fit` (the total
        log likelihood) do not depend on the labels, so judge convergence on those.
        """
        import arviz as az

        groups = {
            "posterior": self._parameters(),
            "log_likelihood": xr.Dataset(
                {"rows": (("chain", "draw", "row"), self.log_likelihoods)}
            ),
            "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), self.diverging)}),
        }
        chains, draws = self.diverging.shape
        tree = xr.DataTree.from_dict(
            {n: g.assign_coords(chain=range(chains), draw=range(draws)) for n, g in groups.items()}
        )
        return az.from_datatree(tree) if az.__version__.startswith("0.") else tree

    def _parameters(self) -> xr.Dataset:
        schema = self.draws[0][0].schema

        def stacked(field: str, *dims: str) -> xr.DataArray:
            values = [[getattr(draw, field) for draw in chain] for chain in self.draws]
            return xr.DataArray(np.array(values), dims=("chain", "draw", *dims, "component"))

        fit = xr.DataArray(self.log_likelihoods.sum(axis=-1), dims=("chain", "draw"))
        found = xr.Dataset({"weight": stacked("weights"), "fit": fit})
        if schema.categorical:
            found["probability"] = stacked("probabilities", "state")
            found["marginal"] = (found["weight"] * found["probability"]).sum("component")
            found["state"] = [f"{v.name}={state}" for v in schema.categorical for state in v.states]
        if schema.continuous:
            found["mean"] = stacked("means", "column")
            found["std"] = stacked("variances", "column") ** 0.5
            found["marginal_mean"] = (found["weight"] * found["mean"]).sum("component")
            found["column"] = [str(variable.name) for variable in schema.continuous]
        return found


def sample_posterior(
    mixture: Mixture,
    table: Any,
    *,
    chains: int = 2,
    burn_in: int = 200,
    draws: int = 300,
    device: Device = "cpu",
    seed: Seed = None,
) -> Posterior:
    """Draw mixtures of the same size as `mixture` from their posterior given `table`.

    Weights and probabilities have flat Dirichlet priors. In units of a column's overall mean and
    deviation, a mean is Normal(0, 2) and a log deviation Normal(−1, 1). Chains start near
    `mixture`.
    """
    mixture = mixture_of(mixture)
    for name, value in {"chains": chains, "burn_in": burn_in, "draws": draws}.items():
        require_whole(name, value)
    if draws < 4:
        raise InputError("a chain needs at least 4 draws")
    if mixture.n_parameters > MAX_NUTS_PARAMETERS:
        raise Declined(
            f"the mixture has {mixture.n_parameters:,} parameters, and NUTS takes up to "
            f"{MAX_NUTS_PARAMETERS:,}; fit a small one with NaiveBayesMixture"
        )
    rng, prior = generator(seed), _Prior(mixture, device)
    data = Observations.from_table(mixture.schema, table, device)
    mixtures, diverging = [], np.zeros((chains, draws), bool)
    for chain in range(chains):
        with isolated(int(rng.integers(2**31))):
            kernel = NUTS(
                lambda: naive_bayes(prior.sample(), data),
                max_plate_nesting=1,
                max_tree_depth=7,
                init_strategy=init_to_value(values=prior.near_start()),
            )
            mcmc = MCMC(kernel, draws, burn_in, disable_progbar=True)
            mcmc.run()
        sites = mcmc.get_samples()
        each = [{name: values[draw] for name, values in sites.items()} for draw in range(draws)]
        mixtures.append([prior.parameters(values).to_mixture(mixture.schema) for values in each])
        diverging[chain, mcmc.diagnostics()["divergences"]["chain 0"]] = True
    scores = [[draw.score_samples(table) for draw in chain] for chain in mixtures]
    return Posterior(mixtures, np.array(scores), diverging)


class _Prior:
    """The priors' sample sites, and the `Parameters` that their values stand for."""

    def __init__(self, mixture: Mixture, device: Device):
        self.start = Parameters.from_mixture(mixture, device)
        whole = pool(mixture.components, np.zeros(mixture.n_components, int))
        self.centers = self.start.means.new_tensor(whole.means.T)
        self.units = self.start.means.new_tensor(whole.variances.T).sqrt()
        self.floors = self.units.new_tensor(
            [v.resolution**2 / 12 for v in mixture.schema.continuous]
        )
        sizes = np.diff(mixture.schema.bounds)
        # Variables with as many states share a site, since Pyro's time goes by the site.
        self.groups = {int(size): np.flatnonzero(sizes == size) for size in set(sizes) - {1}}

    def sample(self) -> Parameters:
        size, ones = len(self.start.log_weights), self.start.logits.new_ones
        priors: dict[str, Any] = {"weights": dist.Dirichlet(ones(size))} if size > 1 else {}
        for states, columns in self.groups.items():
            priors[f"tables_{states}"] = dist.Dirichlet(ones(size, len(columns), states)).to_event(
                2
            )
        if self.units.numel():
            unit = ones(self.start.means.shape)
            priors["means"] = dist.Normal(0 * unit, 2).to_event(2)
            priors["log_scales"] = dist.Normal(-unit, 1).to_event(2)
        return self.parameters({name: pyro.sample(name, prior) for name, prior in priors.items()})

    def parameters(self, values: dict[str, Tensor]) -> Parameters:
        found = self.start._replace(logits=self.start.logits.clone())
        for states, columns in self.groups.items():
            found.logits[:, columns, :states] = values[f"tables_{states}"].log()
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
        return values
