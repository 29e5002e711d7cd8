import tracemalloc

import numpy as np
import pytest
from pgmpy.inference import VariableElimination

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import (
    binary_network,
    brute_force,
    ising,
    random_markov_network,
    random_network,
    random_query,
    wide_tree_network,
)

KINDS = {
    "tables": lambda seed: random_network(seed),
    "trees": lambda seed: random_network(seed, trees=True, max_parents=5),
    "tables with zeros": lambda seed: random_network(seed, zeros=0.7),
    "trees with zeros": lambda seed: random_network(seed, trees=True, zeros=0.7, max_parents=5),
    "markov": lambda seed: random_markov_network(seed, zeros=0.2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_joints_configurations_and_marginals_equal_brute_force(kind):
    for seed in range(60):
        network = KINDS[kind](seed)
        engine = bn.Exact(network)
        engine.table_cells = 1 if seed % 5 else 64
        targets, given = random_query(seed, network, 1 + seed % 3, soft=seed % 2)
        expected = brute_force(network, targets, given)
        if expected is None:
            with pytest.raises(nbe.ImpossibleEvidence):
                engine.query(targets, given)
            with pytest.raises(nbe.ImpossibleEvidence):
                engine.marginals(given)
            continue
        answer = engine.query(targets, given)
        assert answer.exact
        np.testing.assert_allclose(answer.table, expected, atol=1e-12)
        at = [size - 1 for size in expected.shape]
        assert engine.query(targets, given, at=at).table.item() == pytest.approx(expected[*at])
        for name, marginal in engine.marginals(given).items():
            np.testing.assert_allclose(
                marginal.table, brute_force(network, [name], given), 0, 1e-12
            )


@pytest.mark.parametrize("trees", [False, True])
def test_larger_networks_equal_pgmpy_and_its_models_are_taken_as_they_are(trees):
    for seed in range(5):
        network = random_network(seed, 30, trees=trees, max_parents=4)
        model = network.to_pgmpy()
        targets, given = random_query(seed, network, 2)
        expected = VariableElimination(model).query(targets, given, show_progress=False)
        table = expected.values.transpose([expected.variables.index(name) for name in targets])
        for source in network, model:
            np.testing.assert_allclose(bn.Exact(source).query(targets, given).table, table)


def test_a_pass_that_pauses_after_every_tile_gives_the_same_marginals(monkeypatch):
    engine = bn.Exact(ising(10, 0.3, 0.1))
    expected = [answer.table.tolist() for answer in engine.marginals().values()]
    monkeypatch.setattr("ppl_nbe_baselines.inference.elimination.passes._WORK_A_CALL", 0)
    assert [answer.table.tolist() for answer in engine.marginals().values()] == expected


@pytest.mark.parametrize(
    ("network", "target", "reason"),
    [(ising(40, 0.3), "v0", "memory budget"), (wide_tree_network(0), "v70", "expand")],
    ids=["grid", "tree"],
)
def test_it_declines_before_it_allocates(network, target, reason):
    engine = bn.Exact(network)
    bn.Exact(random_network(0, trees=True)).marginals()  # Compiling allocates too.
    tracemalloc.start()
    with pytest.raises(nbe.Declined, match=reason):
        engine.query(target)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6


def test_the_budget_is_the_callers_and_evidence_can_bring_a_query_within_it():
    grid = ising(8, 0.3)
    with pytest.raises(nbe.Declined, match="1,000 bytes"):
        bn.Exact(grid, max_bytes=1000).query("v0")
    given = {"v1": 1, "v8": 1}
    assert bn.Exact(grid, max_bytes=1000).query("v0", given)[1] == pytest.approx(
        1 / (1 + np.exp(-1.2))
    )


def test_marginals_too_wide_for_one_pass_are_answered_one_by_one():
    roots = {f"r{i}": ("", 0.5) for i in range(30)}
    both = [[0.0, 0], [0, 1]]
    pairs = {a + b: ([a, b], both) for a in roots for b in roots if a < b}
    marginals = bn.Exact(binary_network(**roots, **pairs)).marginals()
    assert [marginals[name][1] for name in pairs] == pytest.approx([0.25] * len(pairs))


def test_a_long_chain_is_answered():
    links = {f"x{i}": ([f"x{i - 1}"], [1e-4, 1 - 1e-4]) for i in range(1, 10_001)}
    chain = binary_network(x0=("", 0.5), **links)
    expected = pytest.approx((1 + (1 - 2e-4) ** 10_000) / 2)
    assert bn.Exact(chain).query("x0", {"x10000": 1})[1] == expected
    assert bn.LoopyBP(chain).query("x0", {"x10000": 1})[1] == expected
