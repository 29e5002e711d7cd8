"""A mixture with links, in Pyro and as a network."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from pyro.infer import TraceEnum_ELBO

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.mixture.linked.model import Member
from ppl_nbe.probabilistic.linked import LinkedParameters, tree_mixture
from ppl_nbe_baselines.networks import mixtures
from random_linked import random_evidence, random_linked
from random_mixtures import random_mixture, with_gaps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("seed", range(10))
def test_its_answers_equal_those_of_pyro_and_of_its_network(seed):
    model, rng = random_linked(seed, zeros=seed % 2), np.random.default_rng(seed)
    network, (given, _) = bn.Network.from_mixture(model), random_evidence(model, rng)
    assert network.schema.names == ("component", *model.schema.names)
    asked = rng.permutation(model.schema.names)[: 1 + seed % 3].tolist()
    table = with_gaps(model.sample(12, seed=seed), 0.4, seed)
    at = model.sample(1, given, seed).loc[0, asked].tolist()
    for engine in nbe.PyroEnumeration(model, DEVICE), bn.Exact(network):
        for cell in None, at:
            found, expected = (e.query(asked, given, at=cell).table for e in (engine, model))
            np.testing.assert_allclose(found, expected, atol=1e-12)
        pd.testing.assert_frame_equal(
            engine.query_many(asked, table), model.query_many(asked, table)
        )
        assert float(engine.log_probability(given)) == pytest.approx(
            float(model.log_probability(given))
        )
    scores = network.score_samples(table.assign(component=None))
    np.testing.assert_allclose(scores, model.score_samples(table), atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_pyro_s_own_loss_is_the_likelihood_of_rows_with_gaps(seed):
    model = random_linked(seed, members=2) if seed else random_mixture(seed)
    table = with_gaps(model.sample(9, seed=seed), 0.3)
    arguments = (
        LinkedParameters.from_mixture(model),
        nbe.Observations.from_table(model.schema, table),
    )
    loss = TraceEnum_ELBO(max_plate_nesting=1).loss(tree_mixture, lambda *_: None, *arguments)
    assert -loss == pytest.approx(model.score_samples(table).sum())


def test_pyro_enumerates_more_hidden_parents_than_a_tensor_has_axes():
    count, rng = 80, np.random.default_rng(0)
    parents = np.column_stack([np.arange(count) - 1, np.where(np.arange(count) > 1, 0, -1)])
    graph = Graph(np.full(count, 2), np.arange(count), parents, np.arange(2 * count) % 2)
    tables = rng.dirichlet([0.3, 0.3], (len(graph.bounds) - 1, 2)).transpose(0, 2, 1).reshape(-1, 2)
    schema = nbe.Schema.from_states(dict.fromkeys(range(count), "ny"))
    model = nbe.LinkedMixture(schema, [Member(graph, np.array([0.4, 0.6]), tables)])
    engine = pickle.loads(pickle.dumps(nbe.PyroEnumeration(model)))
    assert engine.query(0, {79: "y"})["y"] == pytest.approx(model.query(0, {79: "y"})["y"])


def test_one_graph_keeps_its_links_as_arcs():
    model = random_linked(1, members=1)
    arcs = {
        frozenset(edge) for edge in bn.Network.from_mixture(model).edges if "component" not in edge
    }
    assert arcs == {frozenset(pair) for pair in model.links()[["one", "other"]].to_numpy().tolist()}


@pytest.mark.parametrize("seed", range(3))
def test_graphs_that_share_no_order_get_copies_of_the_columns(seed, monkeypatch):
    monkeypatch.setattr(mixtures, "SPARE_CELLS", -(10**9))
    model = random_linked(seed, variables=5, members=2, zeros=seed % 2)
    network, (given, _) = (
        bn.Network.from_mixture(model),
        random_evidence(model, np.random.default_rng(seed)),
    )
    assert "c0 (graph 1)" in network.schema.names
    found, expected = (e.query(["c0", "c3"], given).table for e in (bn.Exact(network), model))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("method", [nbe.refine, nbe.sample_posterior])
def test_methods_for_the_naive_bayes_mixture_say_what_to_use(method):
    model = random_linked(0)
    with pytest.raises(nbe.InputError, match=r"this one has links; fit nbe\.NBE"):
        method(model, model.sample(20, seed=0))
