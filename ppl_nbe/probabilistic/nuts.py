"""A posterior over a small mixture's parameters, by NUTS, for ArviZ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyro
import xarray as xr
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value

from ppl_nbe.arguments import Seed, generator, require_whole
from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_NUTS_PARAMETERS
from ppl_nbe.mixture.components import blend
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.isolation import isolated
from ppl_nbe.probabilistic.model import Device, Observations, log_likelihoods, without_links
from ppl_nbe.probabilistic.priors import Priors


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
        return Mixture(self.draws[0][0].schema, *blend(mixtures, [1.0] * len(mixtures)).arrays)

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

        def stacked(part: Callable[[Mixture], Any], *dims: str) -> xr.DataArray:
            values = [[part(draw) for draw in chain] for chain in self.draws]
            return xr.DataArray(np.array(values), dims=("chain", "draw", *dims, "component"))

        fit = xr.DataArray(self.log_likelihoods.sum(axis=-1), dims=("chain", "draw"))
        found = xr.Dataset({"weight": stacked(lambda draw: draw.weights), "fit": fit})
        if schema.categorical:
            coded = np.flatnonzero(schema.sizes).tolist()
            found["probability"] = stacked(lambda m: np.vstack([*map(m.table, coded)]), "state")
            found["marginal"] = (found["weight"] * found["probability"]).sum("component")
            found["state"] = [f"{v.name}={state}" for v in schema.categorical for state in v.states]
        if schema.continuous:
            numeric = np.flatnonzero(schema.sizes == 0).tolist()
            moments = stacked(lambda m: [*map(m.gaussians, numeric)], "column", "moment")
            found["mean"], found["std"] = moments.isel(moment=0), moments.isel(moment=1)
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
    deviation, a mean is Normal(0, 2) and a log deviation Normal(−1, 1). A numeric column with a
    shape keeps it, and has such a Gaussian on its rank scale. Chains start near `mixture`.
    """
    mixture = without_links(mixture, "sample_posterior")
    for name, value in {"chains": chains, "burn_in": burn_in, "draws": draws}.items():
        require_whole(name, value)
    if draws < 4:
        raise InputError("a chain needs at least 4 draws")
    rng, prior = generator(seed), Priors(mixture, device)
    if prior.n_parameters > MAX_NUTS_PARAMETERS:
        raise Declined(
            f"the mixture has {prior.n_parameters:,} parameters, and NUTS takes up to "
            f"{MAX_NUTS_PARAMETERS:,}; fit a small one, with max_components or NaiveBayesMixture"
        )
    data = Observations.from_table(mixture.schema, table, device)
    mixtures, diverging = [], np.zeros((chains, draws), bool)
    for chain in range(chains):
        with isolated(int(rng.integers(2**31))), pyro.validation_enabled(False):
            kernel = NUTS(
                partial(_model, prior, data),
                max_plate_nesting=0,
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


def _model(prior: Priors, data: Observations) -> None:
    """The priors and the rows. Summing the component out here costs half what NUTS's way does."""
    parameters = prior.sample()
    with pyro.poutine.block():
        total = log_likelihoods(parameters, data).sum()
    pyro.factor("rows", total)
