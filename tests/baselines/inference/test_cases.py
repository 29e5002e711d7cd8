"""Small inputs with known answers, put to every engine."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import (
    asia,
    binary_network,
    random_network,
    random_query,
    schema_of,
    wide_tree_network,
)

FAMILIES = {"A": ("", 0.3), "B": ("A", [0.2, 0.9]), "C": ("A", [0.1, 0.6])}
N = binary_network(**FAMILIES)
OR = binary_network(A=("", 0.1), B=("", 0.2), E=("AB", [[0.0, 1], [1, 1]]), S=("E", [0.1, 0.9]))

ENGINES = {
    "exact": bn.Exact,
    "bp": bn.LoopyBP,
    "bp, nothing dropped": partial(bn.LoopyBP, prune=False),
    "gibbs": partial(bn.Gibbs, seed=0),
    "paper": partial(bn.Gibbs.paper, setting="10x1k", seed=0),
    "metropolis": partial(bn.MetropolisHastings, seed=0),
    "weighting": partial(bn.LikelihoodWeighting, seed=0),
    "mini-buckets": bn.MiniBuckets,
    "importance": partial(bn.ImportanceSampling, seed=0),
    "annealing": partial(bn.AnnealedSampling, seed=0),
    "auto": bn.Auto,
}
every_engine = pytest.mark.parametrize("make", ENGINES.values(), ids=ENGINES)
quietly = pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")


def assert_near(answer, states, expected):
    """To the four digits given, and within the Monte Carlo error."""
    stderr = 0 if answer.stderr is None else answer.stderr[states]
    assert stderr < 0.02
    assert answer[states] == pytest.approx(expected, abs=1e-4 + 4 * stderr)


@every_engine
def test_evidence_joints_and_a_disconnected_graph(make):
    engine = make(binary_network(**FAMILIES, Z=("", 0.4)))
    answer = engine.query("A", {"B": 1})
    assert_near(answer, 1, 0.6585)
    assert answer.converged
    assert answer.exact == isinstance(engine, bn.Exact | bn.LoopyBP | bn.MiniBuckets | bn.Auto)
    assert answer.exact or (answer.stderr > 0).all()
    assert_near(engine.query("A", {"B": 1, "C": 0}), 1, 0.4615)
    assert_near(engine.query(["A", "C"], {"B": 1}), (1, 1), 0.3951)
    assert_near(engine.query(["C", "A"], {"B": 1}, at=[1, 1]), (1, 1), 0.3951)
    assert_near(engine.query("B", at=1), 1, 0.41)
    assert_near(engine.query("Z", {"B": 1}), 1, 0.4)


@every_engine
@quietly
def test_set_and_likelihood_evidence(make):
    engine = make(N)
    assert_near(engine.query("A", {"B": {1}}), 1, 0.6585)
    assert_near(engine.query("A", {"B": {0: 1e200, 1: 3e200}}), 1, 0.84 / (0.84 + 0.98))
    assert engine.query("A", {"A": 1, "B": 0}).table.tolist() == pytest.approx([0, 1], abs=1e-12)
    assert engine.query(["A", "C"], {"A": 1}, at=[0, 1]).table.item() < 1e-200
    with pytest.raises(nbe.ImpossibleEvidence, match="no state of 'B'"):
        engine.query("A", {"B": set()})


@every_engine
def test_marginals_and_batches(make):
    engine = make(N)
    marginals = engine.marginals({"B": 1})
    assert list(marginals) == ["A", "C"]
    assert_near(marginals["C"], 1, 0.4293)
    assert engine.marginals({"A": 0, "B": 0, "C": 0}) == {}
    batch = engine.query_many("A", pd.DataFrame({"B": [1, None]}))
    np.testing.assert_allclose(batch[1], [0.6585, 0.3], atol=0.03)


def test_bp_settles_on_a_wrong_answer_on_a_loop_and_claims_no_accuracy():
    copy = ("A", [0.1, 0.9])
    loop = binary_network(A=("", 0.5), B=copy, C=copy, D=("BC", [[0.9, 0.1], [0.1, 0.9]]))
    assert bn.Exact(loop).query("D")[1] == pytest.approx(0.756)
    answer = bn.LoopyBP(loop).query("D")
    assert (answer[1], answer.converged, answer.exact) == (pytest.approx(0.5), None, False)

    symptoms = {f"s{i}": ("AB", [[0.05, 0.9], [0.9, 0.9]]) for i in range(6)}
    rivals, given = (
        binary_network(A=("", 0.001), B=("", 0.0012), **symptoms),
        dict.fromkeys(symptoms, 1),
    )
    assert bn.Exact(rivals).query("A", given)[1] == pytest.approx(0.455, abs=1e-3)
    answer = bn.LoopyBP(rivals).query("A", given)
    assert answer[1] < 0.01
    assert answer.converged is None
    assert "error is unknown" in answer.verdict


@every_engine
@pytest.mark.parametrize(
    ("target", "given"),
    [
        ("S", {"A": 1, "E": 0}),
        ("B", {"A": 1, "E": 0}),
        ("S", {"A": 1, "B": 0, "E": 0}),
        ("A", {"A": 1, "E": {0}}),
    ],
)
def test_impossible_evidence(make, target, given):
    with pytest.raises(nbe.ImpossibleEvidence):
        make(OR).query(target, given)
    with pytest.raises(nbe.ImpossibleEvidence):
        make(OR).marginals(given)
    with pytest.raises(nbe.ImpossibleEvidence):
        make(OR).most_probable(given)


@cache
def class_with_children(count):
    return binary_network(C=("", 0.5), **{f"x{i}": ("C", [0.2, 0.1]) for i in range(count)})


@every_engine
@quietly
@pytest.mark.parametrize("children", [600, 3000])
def test_tiny_evidence_is_not_impossible(make, children):
    given = {f"x{i}": 1 for i in range(children)}
    assert make(class_with_children(children)).query("C", given)[0] == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize("name", ["exact", "bp", "gibbs"])
def test_odds_too_long_for_a_float_can_cancel(name):
    """Two copies of a variable, which their children pull opposite ways by 2 to the 1,500."""
    for_a = {f"a{i}": ("A", [0.2, 0.1]) for i in range(1500)}
    for_b = {f"b{i}": ("B", [0.1, 0.2]) for i in range(1501)}
    network = binary_network(A=("", 0.5), B=("A", [1e-3, 1 - 1e-3]), **for_a, **for_b)
    engine, given = ENGINES[name](network), dict.fromkeys(for_a | for_b, 1)
    assert_near(engine.query("A", given), 0, 1)
    if name != "bp":  # Its messages are cut off at odds of 1e300.
        network = binary_network(A=("", 0.5), B=("A", [0.0, 1]), **for_a, **for_b)
        engine = ENGINES[name](network)
        assert_near(engine.query("A", given), 1, 2 / 3)
        assert_near(engine.query(["A", "B"], given, at=[1, 1]), (1, 1), 2 / 3)
        assert_near(engine.marginals(given)["B"], 1, 2 / 3)


@pytest.fixture(scope="module")
def hub():
    """Half of the evidence is for each state of the class, by odds of over 1e350."""
    hidden = {f"h{i}": ("C", [0.1, 0.9]) for i in range(800)}
    seen = {f"x{i}": ([f"h{i}"], [0.01, 0.99]) for i in range(800)}
    given = {name: int(i < 400) for i, name in enumerate(seen)}
    return binary_network(C=("", 0.3), **hidden, **seen), given


@every_engine
@quietly
def test_a_hub_with_hundreds_of_hidden_neighbours_does_not_underflow(make, hub):
    engine = make(hub[0])
    answer = engine.query("C", hub[1])
    assert answer.table.sum() == pytest.approx(1)
    if isinstance(engine, bn.Exact | bn.LoopyBP) or answer.converged:
        assert_near(answer, 1, 0.3)


def test_default_gibbs_crosses_a_deterministic_table_and_single_site_says_it_cannot():
    for seed in range(10):
        answer = bn.Gibbs(OR, seed=seed).query("A", {"S": 1})
        assert answer.converged
        assert_near(answer, 1, 0.2778)
        for engine in bn.Gibbs.paper(OR, seed=seed), bn.Gibbs(OR, blocks=False, seed=seed):
            with pytest.warns(nbe.ConvergenceWarning, match="zeros tie"):
                assert engine.query("A", {"S": 1}).converged is False


def test_asia_for_every_seed():
    for seed in range(30):
        answer = bn.Gibbs(asia(), seed=seed).query("lung", {"xray": 1, "dysp": 1})
        assert answer.converged
        assert_near(answer, 1, 0.6213)


@every_engine
@quietly
def test_a_joint_of_sixty_children_is_never_built(make):
    names = [f"x{i}" for i in range(60)]
    engine = make(binary_network(C=("", 0.5), **dict.fromkeys(names, ("C", [0.99, 0.98]))))
    assert_near(engine.query("C", {"x0": 0}), 1, 2 / 3)
    answer = engine.query(names, at=[1] * 60)
    assert answer.table.item() == pytest.approx((0.99**60 + 0.98**60) / 2, abs=0.04)


@pytest.mark.parametrize("name", ["bp", "gibbs", "paper", "weighting"])
def test_a_tree_with_seventy_parents_stays_a_tree(name):
    network = wide_tree_network(0, children=1)
    tree = network.conditionals[-1]
    on = np.array([network.conditionals[parent].probabilities[1] for parent in tree.tested])
    reach = np.append(on, 1) * np.cumprod(np.append(1, 1 - on))
    likelihoods = tree.distributions[:, 1]
    engine = ENGINES[name](network)
    assert_near(engine.query("v70"), 1, reach @ likelihoods)
    first = engine.query(f"v{tree.tested[0]}", {"v70": 1})
    assert_near(first, 1, reach[0] * likelihoods[0] / (reach @ likelihoods))


def tables_of(engine, queries):
    return [engine.query(*query).table.tolist() for query in queries]


@every_engine
@quietly
def test_answers_do_not_depend_on_threads_earlier_queries_or_the_process(make):
    network = random_network(0, 40, trees=True)
    queries = [random_query(seed, network, 1 + seed % 2) for seed in range(4)]
    engine = make(network)
    with nbe.thread_limit(1):
        expected = tables_of(engine, queries)
    with nbe.thread_limit(3):
        assert tables_of(make(network), queries[::-1]) == expected[::-1]
    assert tables_of(pickle.loads(pickle.dumps(engine)), queries) == expected
    forked = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    for pool in forked, ThreadPoolExecutor(4):
        with pool:
            assert list(pool.map(tables_of, [engine] * 4, [queries] * 4)) == [expected] * 4


@pytest.mark.parametrize(
    ("engine", "setting"),
    [
        (bn.Exact, {"max_bytes": "1 GB"}),
        (bn.LoopyBP, {"damping": 1}),
        (bn.LoopyBP, {"tolerance": float("nan")}),
        (bn.LoopyBP, {"max_iterations": 0}),
        (bn.Gibbs, {"chains": 0}),
        (bn.Gibbs, {"chains": 10**9}),
        (bn.Gibbs, {"draws": 2.5}),
        (bn.Gibbs, {"burn_in": -1}),
        (bn.Gibbs, {"seed": -1}),
        (bn.Gibbs, {"prior_count": -1}),
        (bn.Gibbs.paper, {"setting": "2x2k"}),
        (bn.MetropolisHastings, {"time_limit": 0}),
        (bn.LikelihoodWeighting, {"target_stderr": -0.1}),
        (bn.Exact, {"time_limit": None}),
        (bn.MeanField, {"restarts": 0}),
        (bn.MiniBuckets, {"i_bound": 0}),
        (bn.ImportanceSampling, {"max_bytes": -1}),
        (bn.AnnealedSampling, {"particles": 1}),
        (bn.Auto, {"time_limit": "soon"}),
    ],
)
def test_bad_settings_are_named(engine, setting):
    with pytest.raises(nbe.InputError, match=next(iter(setting))):
        engine(N, **setting)


@pytest.mark.parametrize("make", [bn.Exact, bn.Gibbs])
def test_odds_longer_than_a_float_are_not_impossible(make):
    odds = {0: 1e200, 1: 1e-200}
    assert make(binary_network(A=("", 1.0))).query("A", {"A": odds})[1] == pytest.approx(1)
    lopsided = bn.MarkovNetwork(schema_of([2]), (bn.Factor((0,), np.array([*odds.values()])),))
    assert make(lopsided).query("v0", {"v0": 1})[1] == pytest.approx(1)


@pytest.mark.parametrize("make", [*ENGINES.values(), bn.MeanField], ids=[*ENGINES, "mean field"])
def test_tasks_with_nothing_left_to_infer(make):
    engine, given = make(N), {"A": 1, "B": 1, "C": 0}
    best = engine.most_probable(given)
    assert (best.states, best.exact) == ({}, True)
    assert best.log_probability == pytest.approx(np.log(0.3 * 0.9 * 0.4))
    if isinstance(engine, bn.Gibbs | bn.MetropolisHastings):
        with pytest.raises(nbe.Declined, match="probability of evidence"):
            engine.log_probability(given)
        return
    assert engine.log_probability(given) == pytest.approx(best.log_probability)
    assert make(OR).log_probability({"A": 1, "E": 0}) == -np.inf
    assert make(N).log_partition() == pytest.approx(0, abs=1e-12)


def test_an_estimate_is_a_float_that_keeps_its_verdict_when_pickled():
    estimate = pickle.loads(pickle.dumps(bn.Exact(N).log_probability({"B": 1})))
    assert (np.exp(estimate), f"{estimate:.2f}", estimate.exact) == (
        pytest.approx(0.41),
        "-0.89",
        True,
    )


@pytest.mark.parametrize("name", ["exact", "bp", "mini-buckets", "importance", "annealing"])
def test_a_variable_in_no_factor_and_a_factor_of_no_free_variable_count_in_the_partition(name):
    factors = ((0,), np.array([2.0, 5.0])), ((0, 1), np.array([[1e300, 1e-300], [3.0, 1.0]]))
    engine = ENGINES[name](bn.MarkovNetwork(schema_of([2, 2, 3]), factors))
    assert engine.log_partition({"v0": 1}) == pytest.approx(np.log(5 * 4 * 3), abs=0.02)
    assert engine.log_partition({"v0": 0, "v1": 1}) == pytest.approx(np.log(6e-300))
