"""Markov networks by names and from pgmpy, and interventions."""

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import asia, full_joint, random_markov_network, random_network

LIKES = {("tea", "cup"): 4, ("cola", "can"): 3, ("tea", "can"): 0, ("cola", "cup"): 1}
STATES = {"drink": ["tea", "cola"], "in": ["cup", "can"]}
SERIES = pd.Series(LIKES).rename_axis(["drink", "in"])


@pytest.mark.parametrize(
    "arguments",
    [
        ({("drink", "in"): LIKES, "in": {"can": 2, "cup": 1}},),
        ([SERIES, pd.Series({"cup": 1, "can": 2}).rename_axis("in")],),
        ({("in", "drink"): SERIES, "in": [1, 2]}, STATES),
        ({("drink", "in"): SERIES.unstack(), "in": [1, 2]}, STATES),
        ([(["in", "drink"], [[4, 1], [0, 3]]), ("in", [1, 4]), ("in", [1, 0.5])], STATES),
    ],
)
def test_every_form_of_factor_gives_the_same_network(arguments):
    answer = bn.Exact(bn.MarkovNetwork.from_factors(*arguments)).query(["drink", "in"])
    found = [answer[states] for states in LIKES]
    np.testing.assert_allclose(found, np.array([4, 6, 0, 1]) / 11)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({("a", "b"): {("x", "x"): 1, ("y", "y"): 1}}, "no weight given a='x', b='y'"),
        ({("a", "b"): {"x": 1}}, "as 2 state"),
        ({"a": {"x": 1, "y": 2}, ("a", "b"): np.eye(2)}, "pass states="),
        ({"a": [1, 2], ("a", "b"): np.eye(3)}, "the factor of 'a' has the shape"),
        ({"a": {"x": -1, "y": 2}}, "the factor of 'a' holds -1"),
        ({("a", "a"): np.eye(2)}, "a variable twice"),
        ([1, 2], "factors map a name"),
    ],
)
def test_a_faulty_factor_is_named(factors, message):
    with pytest.raises(nbe.InputError, match=message):
        bn.MarkovNetwork.from_factors(factors)


@pytest.mark.parametrize("seed", range(4))
def test_to_pgmpy_and_back(seed):
    network = random_markov_network(seed, factors=4 + seed)
    model, joint = network.to_pgmpy(), full_joint(network)
    assert model.check_model()
    assert model.get_partition_function() == pytest.approx(joint.sum())
    np.testing.assert_allclose(full_joint(bn.MarkovNetwork.from_pgmpy(model)), joint)


def test_an_engine_takes_a_factor_graph_whose_factors_order_their_states_differently():
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import FactorGraph

    graph = FactorGraph()
    both = DiscreteFactor(["drink", "in"], [2, 2], [4, 0, 1, 3], STATES)
    one = DiscreteFactor(["in"], [2], [2, 1], {"in": ["can", "cup"]})
    graph.add_edges_from([("drink", both), ("in", both), ("in", one)])
    graph.add_factors(both, one)
    assert bn.Exact(graph).query("drink")["tea"] == pytest.approx(4 / 11)
    graph.add_node("lonely")
    with pytest.raises(nbe.InputError, match="no factor for 'lonely'"):
        bn.Exact(graph)


@pytest.mark.parametrize("seed", range(6))
def test_an_intervention_is_the_truncated_product(seed):
    network = random_network(seed, 5, trees=seed % 2)
    set_at, codes = network.order[-2], np.indices(network.schema.sizes).reshape(5, -1)
    terms = [c.distributions[c.locate(codes), codes[v]] for v, c in enumerate(network.conditionals)]
    terms[set_at] = codes[set_at] == 0
    expected = np.prod(terms, axis=0)
    np.testing.assert_allclose(full_joint(network.do({f"v{set_at}": 0})).ravel(), expected)


def test_an_intervention_says_nothing_about_causes():
    network = asia()
    assert bn.Exact(network.do({"lung": 1})).query("smoke")[1] == pytest.approx(0.5)
    assert bn.Exact(network).query("smoke", {"lung": 1})[1] == pytest.approx(10 / 11)
    trial = network.do({"smoke": {0: 0.9, 1: 0.1}})
    assert bn.Exact(trial).query("lung")[1] == pytest.approx(0.019)
    for wrong, message in [({"lung": 2}, "no state 2"), ({"lung": {0: 0.5}}, "sums to 0.5")]:
        with pytest.raises(nbe.InputError, match=message):
            network.do(wrong)
