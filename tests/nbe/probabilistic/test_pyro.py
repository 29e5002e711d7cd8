"""The Pyro model, SVI and NUTS."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import ppl_nbe as nbe
from ppl_nbe.probabilistic.model import log_likelihoods
from random_mixtures import random_mixture, with_gaps
from small_problems import pair

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("seed", range(4))
def test_the_pyro_model_equals_the_compiled_one(seed, rows, device):
    mixture = random_mixture(seed, categorical=seed * 2, continuous=3 - seed, zeros=seed % 2)
    table = with_gaps(mixture.sample(rows, seed=seed), 0.2)
    parameters = nbe.Parameters.from_mixture(mixture, device)
    scores = log_likelihoods(parameters, nbe.Observations.from_table(mixture.schema, table, device))
    np.testing.assert_allclose(scores.cpu(), mixture.score_samples(table), atol=1e-10)
    name = mixture.schema.names[0]
    answers = nbe.PyroEnumeration(mixture, device).query_many(name, table)
    pd.testing.assert_frame_equal(answers, mixture.query_many(name, table), atol=1e-10)


@pytest.mark.parametrize("device", DEVICES)
def test_svi_carries_on_from_an_unfinished_fit_and_leaves_no_trace(device):
    truth = random_mixture(2, components=3, continuous=2)
    table, test = with_gaps(truth.sample(1_500, seed=0), 0.1), truth.sample(2_000, seed=1)
    rough = nbe.NaiveBayesMixture(3, max_iter=1, random_state=0).fit(table)
    state = torch.get_rng_state()
    refined = nbe.refine(rough, table, steps=120, learning_rate=0.05, device=device, seed=0)
    assert rough.score(test) + 0.02 < refined.score(test)
    assert refined.score(test) > truth.score(test) - 0.1
    assert not pyro.get_param_store().keys()
    assert torch.equal(state, torch.get_rng_state())


def test_nuts_recovers_a_conjugate_posterior():
    table = pd.DataFrame({"x": ["a"] * 6 + ["b"] * 2})
    single = nbe.NaiveBayesMixture(1).fit(table).mixture_
    posterior = nbe.sample_posterior(single, table, chains=1, burn_in=50, draws=250, seed=0)
    chances = [draw.query("x")["a"] for draw in posterior.draws[0]]
    deviation = np.sqrt(7 * 3 / (10**2 * 11))  # Of Beta(7, 3), with about 80 effective draws.
    assert posterior.predictive().query("x")["a"] == pytest.approx(0.7, abs=4 * deviation / 9)
    assert np.std(chances) == pytest.approx(deviation, rel=0.3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("device", DEVICES)
def test_the_posterior_goes_into_arviz(device):
    import arviz as az

    table = with_gaps(random_mixture(2, 2, categorical=2, continuous=2).sample(80, seed=0), 0.1)
    fitted = nbe.NaiveBayesMixture(2, n_init=3, random_state=0).fit(table)
    posterior = nbe.sample_posterior(
        fitted.mixture_, table, burn_in=20, draws=16, device=device, seed=0
    )
    data = posterior.to_arviz()
    # Leaving rows out costs about a nat a parameter.
    shortfall = fitted.score(table) * len(table) - az.loo(data, pointwise=True).loo_i.sum()
    assert 0.3 < shortfall / fitted.mixture_.n_parameters < 2
    assert "marginal[c0=w]" in az.summary(data, var_names=["marginal"]).index


def test_nuts_refuses_a_large_mixture():
    mixture = random_mixture(0, components=2_000)
    with pytest.raises(nbe.Declined, match="fit a small one"):
        nbe.sample_posterior(mixture, mixture.sample(5, seed=0))


@pytest.mark.filterwarnings("ignore")
def test_the_default_model_with_its_shapes_in_pyro():
    rng = np.random.default_rng(0)
    table = pair(300, rng)
    table["x"] = rng.lognormal(2 * table.a).round(1) * (rng.random(300) < 0.7)
    table["y"] = np.where(table.b, np.nan, rng.normal(size=300))
    mixture = nbe.NBE(max_components=2, random_state=0).fit(table).mixture_
    data = nbe.Observations.from_table(mixture.schema, table)
    scores = log_likelihoods(nbe.Parameters.from_mixture(mixture), data)
    np.testing.assert_allclose(scores, mixture.score_samples(table), atol=1e-10)

    shifted = table.assign(x=table.x[::-1].to_numpy())
    refined = nbe.refine(mixture, shifted, steps=40, learning_rate=0.1, seed=0)
    assert refined.score(shifted) > mixture.score(shifted) + 0.05

    posterior = nbe.sample_posterior(mixture, table, chains=1, burn_in=30, draws=20, seed=0)
    predictive = posterior.predictive()
    assert predictive.score(table) == pytest.approx(mixture.score(table), abs=0.3)
    assert predictive.query("y").missing == pytest.approx(table.b.mean(), abs=0.08)
    means = posterior.to_arviz().posterior["marginal_mean"].mean(["chain", "draw"])
    assert means.sel(column="x") == pytest.approx(table.x.mean(), rel=0.3)
