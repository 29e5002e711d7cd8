"""Mean field and mini-buckets, whose estimates are bounds, and toulbar2."""

import numpy as np
import pytest
from scipy.optimize import brentq

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import (
    KINDS,
    brute_force,
    brute_log_partition,
    brute_weights,
    random_network,
    random_query,
    schema_of,
    spin_glass,
)


def possible_queries(kind, count=25):
    for seed in range(count):
        network = KINDS[kind](seed)
        targets, given = random_query(seed, network, 2, soft=seed % 2)
        if (log_z := brute_log_partition(network, given)) > -np.inf:
            yield network, targets, given, log_z


def assert_mode_is_honest(best, network, given):
    weights = brute_weights(network, best.states, given)
    value = np.log(weights[*best.states.values()])
    if "lower bound" in best.note:
        assert best.log_probability <= value + 1e-9
    else:
        assert best.log_probability == pytest.approx(value)
    assert not best.exact or value == pytest.approx(np.log(weights.max()))


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_and_only_the_best_mode_is_called_proved(kind):
    splits = 0
    for network, targets, given, log_z in possible_queries(kind):
        field, buckets = bn.MeanField(network), bn.MiniBuckets(network, i_bound=2, iterations=5)
        field.table_cells = 1
        assert -np.inf < field.log_partition(given).lower <= log_z + 1e-9
        estimate = buckets.log_partition(given)
        assert estimate.lower - 1e-9 <= log_z <= estimate.upper + 1e-9
        splits += not estimate.exact
        for engine in field, buckets:
            assert_mode_is_honest(engine.most_probable(given), network, given)
            answer = engine.query(targets, given)
            assert answer.table.sum() == pytest.approx(1)
            assert answer.converged is (True if answer.exact else None)
            if answer.exact:
                np.testing.assert_allclose(
                    answer.table, brute_force(network, targets, given), 0, 1e-9
                )
        assert_mode_is_honest(buckets.most_probable(given, targets), network, given)
    assert splits or "zeros" in kind


def test_mini_buckets_tighten_with_tuning_and_with_memory_until_they_are_exact():
    grid = spin_glass(8, 1.0)
    settings = [(2**13, 0), (2**13, 30), (2**15, 30), (2**20, 30)]
    estimates = [
        bn.MiniBuckets(grid, max_bytes=b, iterations=i).log_partition() for b, i in settings
    ]
    assert (np.diff(estimates) < -0.05).all()
    assert estimates[-1].exact
    assert estimates[-1] == pytest.approx(bn.Exact(grid).log_partition())


def test_mean_field_solves_the_curie_weiss_equation_on_a_ring():
    coupling, field, spins = 0.7, 0.1, 6
    bond = np.exp(coupling * np.array([[1.0, -1.0], [-1.0, 1.0]]))
    factors = [((i, (i + 1) % spins), bond) for i in range(spins)]
    factors += [((i,), np.exp([-field, field])) for i in range(spins)]
    engine = bn.MeanField(bn.MarkovNetwork(schema_of([2] * spins), tuple(factors)), tolerance=1e-12)
    mean = brentq(lambda m: np.tanh(2 * coupling * m + field) - m, 0.1, 1)
    up = (1 + mean) / 2
    assert engine.query("v0")[1] == pytest.approx(up)
    entropy = -up * np.log(up) - (1 - up) * np.log(1 - up)
    assert engine.log_partition() == pytest.approx(
        spins * (coupling * mean**2 + field * mean + entropy)
    )


def test_mean_field_is_the_same_on_trees_as_on_their_tables():
    for seed in range(10):
        network = random_network(seed, 10, trees=True, max_parents=5)
        on_trees = bn.MeanField(network, restarts=2, tolerance=1e-12)
        on_trees.table_cells = 1
        on_tables = bn.MeanField(
            bn.Network(network.schema, network.tables()), restarts=2, tolerance=1e-12
        )
        evidence = {network.schema.names[network.order[-1]]: 0}
        assert on_trees.log_partition(evidence) == pytest.approx(on_tables.log_partition(evidence))


def test_toulbar2_proves_the_mode_that_brute_force_finds():
    pytest.importorskip("pytoulbar2")
    for kind in "trees with zeros", "markov":
        for network, _, given, _ in possible_queries(kind, 4):
            best = bn.Toulbar2(network).most_probable(given)
            assert best.exact
            assert_mode_is_honest(best, network, given)
    triangle = [((a, b), 1 - np.eye(2)) for a, b in [(0, 1), (1, 2), (0, 2)]]
    engine = bn.Toulbar2(bn.MarkovNetwork(schema_of([2] * 3), tuple(triangle)))
    with pytest.raises(nbe.ImpossibleEvidence):
        engine.most_probable()
    with pytest.raises(nbe.Declined, match="only finds"):
        engine.query("v0")


def test_toulbar2_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("ppl_nbe_baselines.inference.toulbar2.find_spec", lambda name: None)
    with pytest.raises(nbe.Declined, match="pip install"):
        bn.Toulbar2(random_network(0))
