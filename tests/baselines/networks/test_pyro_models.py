"""Pyro models as networks, against Pyro's own enumeration."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import TraceEnum_ELBO, config_enumerate

import ppl_nbe as nbe
import ppl_nbe_baselines as bn

STEPS = torch.tensor([[0.8, 0.2, 0.0], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]])


def garden():
    rain = pyro.sample("rain", dist.Bernoulli(0.2))
    hose = pyro.sample("hose", dist.Bernoulli(0.01 if rain else 0.4))
    pyro.sample("coin", dist.Binomial(2, 0.5))
    pyro.deterministic("both", rain * hose)
    pyro.sample("wet", dist.Bernoulli(torch.tensor([[0.0, 0.9], [0.8, 1.0]])[int(rain), int(hose)]))


def chain(readings):
    state, scale = 0, torch.tensor(0.7)
    for t in pyro.markov(range(len(readings))):
        state = pyro.sample(f"z{t}", dist.Categorical(STEPS[state]))
        pyro.sample(f"y{t}", dist.Normal(state.float(), scale), obs=readings[t])


def survey(answers):
    mood = pyro.sample("mood", dist.Categorical(STEPS[1]))
    with pyro.plate("people", 4, dim=-1):
        keen = pyro.sample("keen", dist.Bernoulli(logits=mood - 1.0))
        with pyro.plate("questions", 2, dim=-2), pyro.poutine.mask(mask=answers >= 0):
            pyro.sample("answer", dist.Bernoulli(0.2 + 0.6 * keen), obs=answers.clamp(min=0))
    pyro.factor("bonus", 0.5 * mood - 1000)


def test_a_model_with_python_branches_is_a_bayesian_network():
    network = bn.from_pyro(garden)
    assert set(network.edges) == {("rain", "hose"), ("rain", "wet"), ("hose", "wet")}
    wet = 0.2 * (0.99 * 0.8 + 0.01), 0.8 * 0.4 * 0.9
    assert bn.Exact(network).query("rain", {"wet": 1})[1] == pytest.approx(wet[0] / sum(wet))
    assert bn.Exact(network).query("coin")[1] == pytest.approx(0.5)
    with pytest.raises(nbe.ImpossibleEvidence):
        bn.Exact(network).query("coin", {"rain": 0, "hose": 0, "wet": 1})


def test_observed_sites_give_the_posterior_of_a_long_chain():
    readings = torch.linspace(0, 2, 30)
    expected = TraceEnum_ELBO(max_plate_nesting=0).compute_marginals(
        config_enumerate(chain), lambda readings: None, readings
    )
    found = bn.Exact(bn.from_pyro(chain, readings)).marginals()
    assert list(found) == list(expected)
    for name, answer in found.items():
        np.testing.assert_allclose(answer.table, expected[name].probs, atol=1e-4)


def test_plates_masks_and_factors_keep_the_marginal_likelihood():
    answers = torch.tensor([[1.0, 0, -1, 1], [1, 0, 0, -1]])
    network = bn.from_pyro(survey, answers=answers)
    assert network.schema.names == ("mood", "keen[0]", "keen[1]", "keen[2]", "keen[3]")
    loss = TraceEnum_ELBO(max_plate_nesting=2).loss(config_enumerate(survey), lambda a: 0, answers)
    assert float(bn.Exact(network).log_partition()) == pytest.approx(-loss, abs=1e-3)


def test_a_parent_that_matters_in_one_rare_case_is_found():
    def model():
        pins = pyro.sample("pins", dist.Bernoulli(torch.full((6,), 0.5)).to_event(1))
        key = pyro.sample("key", dist.OneHotCategorical(STEPS[2]))
        chance = torch.zeros(1)
        if pins.all():
            chance[0] = key[2]
        pyro.sample("open", dist.Bernoulli(chance[0]))

    assert bn.Exact(bn.from_pyro(model)).query("open")[1] == pytest.approx(0.4 / 64)


def continuous():
    pyro.sample("height", dist.Normal(pyro.sample("tall", dist.Bernoulli(0.5)), 1))


def sometimes():
    if pyro.sample("tall", dist.Bernoulli(0.5)):
        pyro.sample("extra", dist.Bernoulli(0.5))


def across_a_plate():
    with pyro.plate("row", 4):
        first = pyro.sample("first", dist.Bernoulli(0.5))
        pyro.sample("second", dist.Bernoulli(0.1 + 0.8 * first.roll(1)))


def subsampled():
    with pyro.plate("row", 4, subsample_size=2):
        pyro.sample("some", dist.Bernoulli(0.5))


def crowded():
    with pyro.plate("row", 40):
        votes = pyro.sample("votes", dist.Bernoulli(0.5))
    pyro.factor("total", votes.sum())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (continuous, r"'height' \(Normal\) has no finite list"),
        (lambda: pyro.sample("count", dist.Poisson(2.0)), r"'count' \(Poisson\)"),
        (sometimes, "whether the site 'extra' exists"),
        (across_a_plate, "'second' changes while its parents do not"),
        (subsampled, "'some' is scaled or subsampled"),
        (crowded, "'total' may depend on 40 variables"),
        (lambda: survey(torch.full((2, 4), 2.0)), "observed at the site 'answer'"),
        (lambda: None, "no hidden sample site"),
    ],
)
def test_other_sites_are_refused_by_name(model, message):
    with pytest.raises(nbe.InputError, match=message):
        bn.from_pyro(model)
