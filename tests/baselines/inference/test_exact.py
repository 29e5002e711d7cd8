import itertools
import tracemalloc
from functools import partial

import numpy as np
import pytest
from pgmpy.inference import VariableElimination

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import (
    KINDS,
    binary_network,
    brute_force,
    brute_log_partition,
    brute_weights,
    ising,
    random_markov_network,
    random_network,
    random_query,
    schema_of,
    wide_tree_network,
)


def assert_all_tasks_equal_brute_force(engine, targets, given):
    network = engine.network
    expected, log_z = brute_force(network, targets, given), brute_log_partition(network, given)
    assert float(engine.log_partition(given)) == pytest.approx(log_z)
    log_probability = log_z - (0 if expected is None else brute_log_partition(network, {}))
    assert float(engine.log_probability(given)) == pytest.approx(log_probability, abs=1e-10)
    if expected is None:
        for task in partial(engine.query, targets), engine.marginals, engine.most_probable:
            with pytest.raises(nbe.ImpossibleEvidence):
                task(given)
        return
    answer = engine.query(targets, given)
    assert answer.exact
    np.testing.assert_allclose(answer.table, expected, atol=1e-12)
    at = [size - 1 for size in expected.shape]
    assert engine.query(targets, given, at=at).table.item() == pytest.approx(expected[*at])
    marginals = engine.marginals(given)
    for name, marginal in marginals.items():
        np.testing.assert_allclose(marginal.table, brute_force(network, [name], given), 0, 1e-12)
    for asked in None, targets:
        best = engine.most_probable(given, asked)
        assert best.exact
        assert list(best.states) == (asked or list(marginals))
        weights = brute_weights(network, best.states, given)
        assert weights[*best.states.values()] == pytest.approx(weights.max())
        assert best.log_probability == pytest.approx(np.log(weights.max()))


@pytest.mark.parametrize("kind", KINDS)
def test_every_task_equals_brute_force(kind):
    for seed in range(60):
        engine = bn.Exact(KINDS[kind](seed))
        engine.table_cells = 1 if seed % 5 else 64
        query = random_query(seed, engine.network, 1 + seed % 3, soft=seed % 2)
        assert_all_tasks_equal_brute_force(engine, *query)


@pytest.mark.parametrize("spread", [1, 80], ids=["plain", "in logarithms"])
def test_too_little_memory_costs_runs_and_no_accuracy(spread):
    for seed in range(8):
        network = random_markov_network(seed, 10, 30, zeros=0.03 * (seed % 2))
        factors = [(scope, (values / values.max()) ** spread) for scope, values in network.factors]
        network = bn.MarkovNetwork(network.schema, tuple(factors))
        engine, ample = bn.Exact(network, max_bytes=1600), bn.Exact(network)
        assert float(engine.log_partition()) == pytest.approx(float(ample.log_partition()))
        best, expected = engine.most_probable(), ample.most_probable()
        assert (best.states, best.log_probability) == (
            expected.states,
            pytest.approx(expected.log_probability),
        )
        for name, marginal in engine.marginals().items():
            np.testing.assert_allclose(marginal.table, ample.query(name).table, atol=1e-10)
        joint = ample.query(["v1", "v0"]).table
        np.testing.assert_allclose(engine.query(["v1", "v0"]).table, joint, atol=1e-10)
        assert engine.query(["v1", "v0"], at=[0, 1]).table.item() == pytest.approx(joint[0, 1])


def test_the_joint_mode_is_not_the_mode_of_each():
    served = {"tea": "cup", "cola": "can", "beer": "can"}
    rows = [({"drink": d}, {"cup": v == "cup", "can": v == "can"}) for d, v in served.items()]
    network = bn.Network.from_rows({"drink": {"tea": 0.4, "cola": 0.3, "beer": 0.3}, "in": rows})
    best = bn.Exact(network).most_probable()
    assert best.states == {"drink": "tea", "in": "cup"}
    assert best.log_probability == pytest.approx(np.log(0.4))
    assert bn.Exact(network).most_probable(variables="in").states == {"in": "can"}


def test_a_wide_grid_is_answered_in_a_tenth_of_the_memory_that_a_greedy_order_needs():
    """The transfer matrix of a grid with no field gives its partition function."""
    side, coupling = 16, 0.4
    bond = np.exp(coupling * np.array([[1.0, -1.0], [-1.0, 1.0]]))
    spins = np.indices([2] * side)
    row = np.prod([bond[spins[i], spins[i + 1]] for i in range(side - 1)], axis=0)
    weights = row
    for _ in range(side - 1):
        for _ in range(side):
            weights = np.tensordot(weights, bond, (0, 0))
        weights = weights * row
    estimate = bn.Exact(ising(side, coupling), max_bytes=2**22).log_partition()
    assert float(estimate) == pytest.approx(np.log(weights.sum()), abs=1e-9)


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
    expected = [answer.table for answer in engine.marginals().values()]
    monkeypatch.setattr("ppl_nbe_baselines.inference.elimination.passes._WORK_A_CALL", 0)
    np.testing.assert_allclose([a.table for a in engine.marginals().values()], expected, 1e-13)


@pytest.mark.parametrize("spread", [1, 300], ids=["plain", "in logarithms"])
def test_many_small_factors_in_buckets_of_many_tiles_equal_brute_force(spread):
    """Each of a core's pairs shares a factor or a hidden variable, which sends them a message."""
    rng, core = np.random.default_rng(0), 13
    pairs = list(itertools.combinations(range(core), 2))
    tables = rng.uniform(0.5, 1, (len(pairs), 2, 2, 2)) ** spread
    direct = tuple(zip(pairs, tables.sum(axis=-1), strict=True))
    hidden = [((*pair, core + n), tables[n]) for n, pair in enumerate(pairs[:40])]
    small = bn.MarkovNetwork(schema_of([2] * core), direct)
    engine = bn.Exact(bn.MarkovNetwork(schema_of([2] * (core + 40)), (*hidden, *direct[40:])))
    states = np.indices([2] * core).reshape(core, -1)
    logs = sum(np.log(table)[states[a], states[b]] for (a, b), table in small.factors)
    log_z = np.logaddexp.reduce(logs)
    assert engine.log_partition() == pytest.approx(log_z, abs=1e-8)
    marginals = [answer[1] for answer in engine.marginals().values()]
    np.testing.assert_allclose(marginals[:core], states @ np.exp(logs - log_z), atol=1e-9)
    shares = [(tables[n, ..., 1] / direct[n][1])[*states[list(pairs[n])]] for n in range(40)]
    np.testing.assert_allclose(marginals[core:], shares @ np.exp(logs - log_z), atol=1e-9)
    assert bn.Exact(small).most_probable().log_probability == pytest.approx(logs.max())


def test_a_tree_is_expanded_only_if_there_is_time():
    network = wide_tree_network(0, parents=19, children=1)
    expected = bn.LoopyBP(network).query("v19")
    assert expected.exact
    np.testing.assert_allclose(bn.Exact(network).query("v19").table, expected.table)
    with pytest.raises(nbe.Declined, match="expand the query's trees"):
        bn.Exact(network, time_limit=0.01).query("v19")


@pytest.mark.parametrize(
    ("network", "target", "reason"),
    [(ising(40, 0.3), "v0", r"tables of \S+ bytes"), (wide_tree_network(0), "v70", "expand")],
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


@pytest.mark.parametrize("kind", KINDS)
def test_enumeration_and_elimination_agree(kind, monkeypatch):
    def tables():
        for seed in range(40):
            network = KINDS[kind](seed)
            targets, given = random_query(seed, network, 1 + seed % 3)
            if brute_force(network, targets, given) is not None:
                yield bn.Exact(network).query(targets, given).table.ravel()

    enumerated = np.concatenate(list(tables()))
    monkeypatch.setattr("ppl_nbe_baselines.inference.exact.MOST_FREE", 0)
    np.testing.assert_allclose(np.concatenate(list(tables())), enumerated, atol=1e-12)
