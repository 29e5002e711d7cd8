import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import (
    binary_network,
    brute_force,
    brute_log_partition,
    brute_weights,
    ising,
    random_network,
    random_query,
    schema_of,
)


@pytest.mark.parametrize("zeros", [0, 0.7])
@pytest.mark.parametrize("trees", [False, True])
def test_polytrees_equal_brute_force(trees, zeros):
    for seed in range(60):
        network = random_network(seed, 8, trees=trees, zeros=zeros, polytree=True, max_parents=5)
        engine = bn.LoopyBP(network, prune=seed % 4 > 0)
        engine.table_cells = 1
        targets, given = random_query(seed, network, 1 + seed % 3, soft=seed % 2)
        expected = brute_force(network, targets, given)
        if expected is None:
            with pytest.raises(nbe.ImpossibleEvidence):
                engine.query(targets, given)
            continue
        answer = engine.query(targets, given)
        assert answer.exact
        np.testing.assert_allclose(answer.table, expected, atol=1e-9)
        at = [size - 1 for size in expected.shape]
        probability = engine.query(targets, given, at=at).table.item()
        assert probability == pytest.approx(expected[*at], abs=1e-9)
        for name, marginal in engine.marginals(given).items():
            np.testing.assert_allclose(marginal.table, brute_force(network, [name], given), 0, 1e-9)
        log_z = brute_log_partition(network, given)
        assert engine.log_partition(given) == pytest.approx(log_z, abs=1e-9)
        best = engine.most_probable(given)
        assert best.exact
        weights = brute_weights(network, best.states, given)
        assert best.log_probability == pytest.approx(np.log(weights.max()))


def test_the_bethe_estimate_of_a_ring_is_that_of_an_endless_chain():
    bond = np.array([[3.0, 1.0], [1.0, 2.0]])
    ring = bn.MarkovNetwork(schema_of([2] * 5), tuple(((i, (i + 1) % 5), bond) for i in range(5)))
    estimate = bn.LoopyBP(ring, tolerance=1e-12).log_partition()
    assert estimate == pytest.approx(5 * np.log(np.linalg.eigvalsh(bond).max()))
    assert (estimate.exact, estimate.converged) == (False, None)


def test_max_product_chooses_one_of_two_equal_modes():
    differ = np.array([[1.0, 2.0], [2.0, 1.0]])
    chain = bn.MarkovNetwork(schema_of([2] * 6), tuple(((i, i + 1), differ) for i in range(5)))
    assert bn.LoopyBP(chain).most_probable().log_probability == pytest.approx(5 * np.log(2))


def test_trees_and_tables_reach_the_same_fixed_point_on_loops():
    for seed in range(20):
        network = random_network(seed, 12, trees=True, max_parents=5)
        _, given = random_query(seed, network)
        on_trees = bn.LoopyBP(network, tolerance=1e-11, damping=0.3)
        on_trees.table_cells = 1
        on_tables = bn.LoopyBP(bn.Network(network.schema, network.tables()), tolerance=1e-11)
        expected = on_tables.marginals(given)
        for name, answer in on_trees.marginals(given).items():
            np.testing.assert_allclose(answer.table, expected[name].table, atol=1e-8)


def test_messages_that_have_not_settled_warn():
    with pytest.warns(nbe.ConvergenceWarning, match="after 2 passes"):
        answer = bn.LoopyBP(ising(6, 0.4, 0.01), max_iterations=2).query("v0")
    assert answer.converged is False


def test_a_zero_that_is_outvoted_past_the_cut_off_warns():
    children = {f"c{i}": ("A", [0.9, 0.1]) for i in range(400)}
    engine, given = bn.LoopyBP(binary_network(A=("", 1.0), **children)), dict.fromkeys(children, 1)
    with pytest.warns(nbe.ConvergenceWarning, match="cut off"):
        engine.query("A", given)
    with pytest.warns(nbe.ConvergenceWarning, match="1 of 1"):
        engine.query_many("A", pd.DataFrame([given]))


def test_the_papers_setting_stops_sooner():
    grid = ising(6, 0.3, 0.05)
    gap = abs(bn.LoopyBP.paper(grid).query("v14")[1] - bn.LoopyBP(grid).query("v14")[1])
    assert 1e-5 < gap < 0.05


def test_a_joint_that_needs_too_many_runs_is_declined():
    with pytest.raises(nbe.Declined, match="16,384 runs"):
        bn.LoopyBP(ising(4, 0.1)).query([f"v{i}" for i in range(15)])


@pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")
@pytest.mark.parametrize("max_iterations", [3, 1000])
def test_a_batch_equals_its_rows_one_at_a_time(max_iterations):
    network = random_network(1, 15, trees=True, zeros=0.3, max_parents=4)
    rows = network.sample(200, seed=0).drop(columns="v3")
    rows = rows.where(np.random.default_rng(0).random(rows.shape) < 0.4)
    engine = bn.LoopyBP(network, max_iterations=max_iterations)
    expected = [engine.query("v3", row).table for row in rows.to_dict("records")]
    with nbe.thread_limit(2):
        np.testing.assert_allclose(engine.query_many("v3", rows), expected, atol=1e-12)


def test_a_batch_names_its_impossible_row():
    network = binary_network(A=("", 0.5), B=("A", [0.0, 1]), C=("", 0.5))
    rows = pd.DataFrame({"A": [0, 1, 1], "B": [0, 0, 1]}, index=["ok", "bad", "fine"])
    with pytest.raises(nbe.ImpossibleEvidence, match="'bad'"):
        bn.LoopyBP(network).query_many("C", rows)


def test_damped_messages_are_not_settled_while_long_odds_are_still_coming_in():
    network = binary_network(
        A=("", 1e-20), B=("A", [0.5, 1e-20]), C=("B", [1e-20, 0.5]), D=("AB", np.full((2, 2), 0.5))
    )
    for damping in 0.3, 0.5, 0.8:
        answer = bn.LoopyBP(network, damping=damping).query("A", {"A": 1, "C": 1, "D": 1})
        assert answer.converged is None
        assert answer[1] == pytest.approx(1, abs=1e-4)
