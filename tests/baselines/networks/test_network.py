import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_mixtures import random_mixture
from random_networks import full_joint, random_network, schema_of


def coin(p):
    return {0: 1 - p, 1: p}


FORK = {
    "A": coin(0.3),
    "B": [({"A": 1}, coin(0.9)), ({"A": 0}, coin(0.2))],
    "C": [({"A": 1}, coin(0.6)), ({"A": 0}, coin(0.1))],
}
HALVES = np.full((2, 2), 0.5)
ROOT = bn.Table((), HALVES[0])


def test_labelled_rows_give_the_same_network_in_any_order():
    chances = {(0, 0): 0.1, (0, 1): 0.2, (1, 0): 0.7, (1, 1): 0.9}
    rows = [({"A": a, "B": b}, coin(p)) for (a, b), p in chances.items()]
    turned = [({"B": b, "A": a}, {1: p, 0: 1 - p}) for (a, b), p in reversed(chances.items())]
    first = bn.Network.from_rows({"A": coin(0.3), "B": coin(0.6), "C": rows})
    second = bn.Network.from_rows({"C": turned, "B": coin(0.6), "A": coin(0.3)})
    for network in first, second:
        assert bn.Exact(network).query("C", {"A": 1, "B": 0})[1] == pytest.approx(0.7)
        assert bn.Exact(network).query("C")[1] == pytest.approx(0.358)


def test_a_row_may_leave_out_a_parent():
    rows = [({"A": 1}, {0: 0, 1: 1}), ({"A": 0, "B": 1}, {1: 1}), ({"A": 0, "B": 0}, {0: 1})]
    network = bn.Network.from_rows({"A": coin(0.1), "B": coin(0.2), "either": rows})
    assert network.conditional("either")[1].tolist() == [0, 1, 1, 1]


def test_a_network_is_rebuilt_from_its_own_conditionals():
    network = random_network(0)
    again = bn.Network.from_rows({name: network.conditional(name) for name in network.schema.names})
    np.testing.assert_allclose(again.joint(), network.joint())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([({"A": 1}, coin(0.9))], "'B': there is no row given A=0"),
        ([*FORK["B"], ({"A": 1}, coin(0.5))], "'B': there is more than one row given A=1"),
        ([({"A": 2}, coin(0.9))], "'B': 'A' has no state 2"),
        ([({"Z": 1}, coin(0.9))], "'B': unknown variable 'Z'"),
        ([({"A": 1}, coin(0.9)), ({"A": 0}, {0: 0.5, 2: 0.5})], "'B' has no state 2"),
        ([({"A": 1}, coin(0.9)), ({"A": 0}, {0: 0.5, 1: 0.4})], "'B' sums to 0.9 given A=0"),
        ([({"A": 1}, coin(1.5)), ({"A": 0}, coin(0.5))], "'B' holds -0.5"),
        ([({"B": 1}, coin(0.5)), ({"B": 0}, coin(0.5))], "'B' has a variable twice"),
        ([0.5, 0.5], "'B' must be"),
    ],
)
def test_a_faulty_row_is_named(rows, message):
    with pytest.raises(nbe.InputError, match=message):
        bn.Network.from_rows(FORK | {"B": rows})


@pytest.mark.parametrize(
    ("conditional", "message"),
    [
        (bn.Table((1,), HALVES), "twice"),
        (bn.Table((2,), HALVES), "outside"),
        (bn.Table((-2,), HALVES), "outside"),
        (bn.Table((0.0,), HALVES), "whole numbers"),
        (bn.Table((0,), HALVES[0]), "shape"),
        (bn.Table((0,), HALVES * np.nan), "not finite"),
        (bn.Tree([0], [0], [-1, -2], HALVES * 2), "sums to 2 at leaf 0"),
        (bn.Tree([0], [0], [-1, -2], HALVES[:, :1] * 2), "2 probabilities"),
        (bn.Tree([5], [0], [-1, -2], HALVES), "outside"),
        (bn.Tree([1], [0], [-1, -2], HALVES), "cycle"),
        (bn.Tree([0], [1], [-1, -2], HALVES), "branches"),
        (bn.Tree([0], [0], [-1], HALVES), "branches"),
        (bn.Tree([0], [0], [-1, -3], HALVES), "branches"),
        (bn.Tree([0], [0], [-1, -1], HALVES), "branches"),
        (bn.Tree([0], [0], [0, -1], HALVES), "branches"),
        (bn.Tree([0, 0], [0, 2], [1, -1, -1, -2], HALVES), "branches"),
        (bn.Tree([], [], [], HALVES), "branches"),
        (HALVES, "a Table or a Tree"),
    ],
)
def test_nothing_that_a_kernel_could_misread_is_built(conditional, message):
    with pytest.raises(nbe.InputError, match=message) as error:
        bn.Network(schema_of([2, 2]), (ROOT, conditional))
    assert "v1" in str(error.value)


def test_faults_of_the_whole_are_refused():
    schema = schema_of([2, 2])
    with pytest.raises(nbe.InputError, match="v0 -> v1 -> v0"):
        bn.Network(schema, (bn.Table((1,), HALVES), bn.Table((0,), HALVES)))
    with pytest.raises(nbe.InputError, match="not 1"):
        bn.Network(schema, (ROOT,))
    for factor in [((0, 2), HALVES), ((0,), HALVES), ((0, 1), -HALVES), ((0, 1), 0 * HALVES)]:
        with pytest.raises(nbe.InputError, match="factor 0"):
            bn.MarkovNetwork(schema, (bn.Factor(*factor),))


def test_rounded_rows_are_rescaled():
    network = bn.Network.from_rows({"a": dict.fromkeys("xyz", 0.333)})
    np.testing.assert_allclose(network.joint(), 1 / 3, rtol=1e-15)


@pytest.mark.parametrize("seed", range(8))
def test_trees_expand_to_tables_and_survive_pgmpy(seed):
    network = random_network(seed, trees=True, zeros=0.2)
    np.testing.assert_allclose(network.joint(), full_joint(network).ravel())
    model = network.to_pgmpy()
    assert model.check_model()
    theirs = VariableElimination(model).query(["v0"], show_progress=False).values
    np.testing.assert_allclose(theirs, network.joint().groupby("v0").sum())
    pd.testing.assert_series_equal(bn.Network.from_pgmpy(model).joint(), network.joint())


@pytest.mark.parametrize(
    ("parents", "message"), [(26, "134,217,728 of them for 'v26'"), (70, "70")]
)
def test_a_tree_too_wide_for_a_table_is_refused_at_once(parents, message):
    branches = [node for test in range(parents) for node in (~test, test + 1)]
    branches[-1] = ~parents
    tests = np.arange(parents)
    chain = bn.Tree(tests, 2 * tests, branches, np.full((parents + 1, 2), 0.5))
    network = bn.Network(schema_of([2] * (parents + 1)), (*[ROOT] * parents, chain))
    assert network.n_parameters == 2 * parents + 1
    with pytest.raises(nbe.Declined, match=message):
        network.to_pgmpy()
    with pytest.raises(nbe.Declined, match="cells"):
        network.joint()


def pgmpy_pair(parent_states=("no", "yes"), values=((0.9, 0.2), (0.1, 0.8))):
    model = DiscreteBayesianNetwork([("rain", "wet")])
    states = {"wet": [0, 1], "rain": list(parent_states)}
    model.add_cpds(
        TabularCPD("rain", 2, [[0.7], [0.3]], state_names={"rain": ["no", "yes"]}),
        TabularCPD("wet", 2, values, ["rain"], [2], states),
    )
    return model


def test_a_parents_states_are_matched_by_label():
    network = bn.Network.from_pgmpy(pgmpy_pair(parent_states=("yes", "no")))
    assert network.conditional("wet")[1].to_dict() == {"no": 0.8, "yes": 0.1}


def test_a_faulty_pgmpy_network_is_refused():
    no_cpd, no_edge = pgmpy_pair(), pgmpy_pair()
    no_cpd.remove_cpds("wet")
    no_edge.remove_edge("rain", "wet")
    for model, message in [
        (no_cpd, "no CPD for 'wet'"),
        (no_edge, "'wet' has the parents"),
        (pgmpy_pair(parent_states=(0, 1)), "gives 'rain' the states 0, 1"),
        (pgmpy_pair(values=((0.9, 0.2), (0.1, 0.3))), "'wet' sums to 0.5 given rain='yes'"),
        ("alarm.bif", "not this str"),
    ]:
        with pytest.raises(nbe.InputError, match=message):
            bn.Network.from_pgmpy(model)


def test_a_mixture_becomes_a_pgmpy_network_with_the_same_answers():
    mixture = random_mixture(0, components=5)
    engine = VariableElimination(bn.Network.from_mixture(mixture).to_pgmpy())
    theirs = engine.query(["c0"], {"c1": "x", "c2": "w"}, show_progress=False).values
    np.testing.assert_allclose(theirs, mixture.query("c0", {"c1": "x", "c2": "w"}).table)
    with pytest.raises(nbe.InputError, match="continuous: 'g0'"):
        bn.Network.from_mixture(random_mixture(0, continuous=1))
    with pytest.raises(nbe.InputError, match="component="):
        bn.Network.from_mixture(mixture, component="c0")


def test_a_partial_row_scores_its_marginal():
    row = pd.DataFrame({"C": [None], "B": [1], "A": [None]})
    assert np.exp(bn.Network.from_rows(FORK).score(row)) == pytest.approx(0.41)


@pytest.mark.parametrize("seed", range(6))
def test_scores_with_gaps_equal_sums_over_the_joint(seed):
    network, rng = random_network(seed, trees=seed % 2, zeros=0.3), np.random.default_rng(seed)
    codes = rng.integers(network.schema.sizes, size=(80, 7))
    gaps = rng.random(codes.shape) < np.linspace(0, 1, len(codes))[:, None]
    joint = full_joint(network)
    expected = [joint[tuple(cells)].sum() for cells in np.where(gaps, slice(None), codes)]
    scores = network.score_samples(pd.DataFrame(codes, columns=network.schema.names).mask(gaps))
    np.testing.assert_allclose(np.exp(scores), expected)


def test_an_unknown_value_is_impossible_or_summed_out():
    network, table = bn.Network.from_rows(FORK), pd.DataFrame({"A": [1, 7], "B": 1, "C": 0})
    for unknown, second in [("impossible", 0), ("missing", 0.108 + 0.126)]:
        with pytest.warns(nbe.DataWarning, match="'A'.*7"):
            scores = network.score_samples(table, unknown)
        np.testing.assert_allclose(np.exp(scores), [0.108, second])


def test_samples_follow_the_joint():
    network, n = random_network(1, 4, trees=True, zeros=0.3), 40_000
    joint, sample = network.joint(), network.sample(n, seed=0)
    shares = sample.value_counts(normalize=True).reindex(joint.index, fill_value=0)
    assert (abs(shares - joint) <= 4.5 * np.sqrt(joint * (1 - joint) / n)).all()
    assert sample.equals(network.sample(n, seed=0))
    for bad in (-1, 2.5, 10**12):
        with pytest.raises(nbe.InputError):
            network.sample(bad)


def test_independence_in_numbers_agrees_with_d_separation():
    network = random_network(5, 5, max_parents=2)
    assert network.schema.sizes.min() > 1
    graph, joint = nx.DiGraph(network.edges), network.joint()
    verdicts = []
    for a, b, c in itertools.permutations(network.schema.names, 3):
        for given in ([], [c]):
            verdicts.append(nx.is_d_separator(graph, a, b, set(given)))
            assert bn.independent(network, a, b, given) == verdicts[-1]
            assert bn.independent(joint, [a], b, given) == verdicts[-1]
    assert 0 < sum(verdicts) < len(verdicts)


def test_the_chain_rule_recovers_the_graph_in_the_causal_order_only():
    joint = bn.Network.from_rows(FORK).joint()
    assert joint[1, 1, 0] == pytest.approx(0.108)
    causal, other = bn.Network.from_joint(joint), bn.Network.from_joint(joint, ["B", "C", "A"])
    assert (causal.edges, causal.n_parameters) == ([("A", "B"), ("A", "C")], 5)
    assert (len(other.edges), other.n_parameters) == (3, 7)


@pytest.mark.parametrize("seed", range(8))
def test_the_chain_rule_keeps_any_joint_in_any_order(seed):
    joint = random_network(seed, 5, zeros=0.4).joint()
    order = np.random.default_rng(seed).permutation(joint.index.names).tolist()
    again = bn.Network.from_joint(joint[joint > 0], order).joint().reorder_levels(joint.index.names)
    np.testing.assert_allclose(again.reindex(joint.index, fill_value=0), joint, atol=1e-12)


def test_what_is_no_joint_is_refused():
    joint = bn.Network.from_rows(FORK).joint()
    for bad in joint * 2, pd.concat([joint, joint]) / 2, joint.reset_index(drop=True), {"A": 1}:
        with pytest.raises(nbe.InputError, match="joint"):
            bn.Network.from_joint(bad)
    with pytest.raises(nbe.InputError, match="every variable"):
        bn.Network.from_joint(joint, ["A"])


def test_a_bad_seed_is_refused():
    with pytest.raises(nbe.InputError, match="seed"):
        bn.Network.from_rows({"coin": {"heads": 0.5, "tails": 0.5}}).sample(3, seed=-1)
