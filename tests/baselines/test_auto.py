"""Auto, where exact inference is out of reach. Its clock here ticks once each time it is read."""

import itertools
import time

import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_baselines.inference.graph import flatten
from ppl_nbe_baselines.inference.local_search import improved
from ppl_nbe_experiments.datasets.narrow_modes import narrow_mode
from random_networks import spin_glass, wide_tree_network

pytestmark = pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")


@pytest.fixture(autouse=True)
def ticking_clock(monkeypatch):
    ticks = itertools.count(step=0.002)
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))


@pytest.mark.parametrize("strength", [0.5, 4], ids=["weak", "strong"])
def test_with_too_little_memory_it_samples_and_keeps_the_bounds(strength, monkeypatch):
    monkeypatch.setattr("ppl_nbe_baselines.inference.toulbar2.is_installed", lambda: False)
    grid = spin_glass(10, strength)
    exact, auto = bn.Exact(grid), bn.Auto(grid, max_bytes=2**12, time_limit=0.25)
    expected = exact.marginals()
    for name, answer in auto.marginals().items():
        assert not answer.exact
        assert abs(answer[1] - expected[name][1]) < max(5 * answer.stderr[1], 0.01)
    estimate, log_z = auto.log_partition(), exact.log_partition()
    assert estimate.lower < log_z < estimate.upper
    assert estimate == pytest.approx(log_z, abs=5 * estimate.stderr)
    best = auto.most_probable()
    assert not best.exact
    assert (
        best.log_probability
        >= bn.MiniBuckets(grid, max_bytes=2**12).most_probable().log_probability
    )
    assert best.log_probability == pytest.approx(exact.log_partition(best.states))


def test_it_weighs_a_narrow_mode_whose_symptoms_affect_each_other():
    network, given = narrow_mode(0, effect=0.02)
    answer = bn.Auto(network, max_bytes=2**21, time_limit=0.5).query("v1", given)
    assert answer.converged
    assert not answer.exact
    assert answer[0] == pytest.approx(0.54, abs=0.03)


def test_trees_too_wide_for_tables_are_answered_on_every_task():
    network = wide_tree_network(0, children=1)
    with pytest.raises(nbe.Declined):
        bn.Exact(network).query("v70")
    auto, expected = bn.Auto(network, time_limit=0.2), bn.LoopyBP(network).query("v70")
    assert expected.exact
    answer = auto.query("v70")
    assert answer[1] == pytest.approx(expected[1], abs=5 * answer.stderr[1])
    estimate = auto.log_probability({"v70": 1})
    assert estimate == pytest.approx(np.log(expected[1]), abs=5 * estimate.stderr)
    states = auto.most_probable({"v70": 1}).states
    assert sum(states.values()) <= 1


def test_local_search_climbs_from_any_state_to_the_mode():
    grid, rng = spin_glass(10, 2), np.random.default_rng(0)
    state = improved(flatten(grid), np.zeros(100, int), 2**12, np.inf, rng)
    assert state.tolist() == list(bn.Exact(grid).most_probable().states.values())


def test_marginal_map_past_exact_inference_is_not_called_proved():
    grid, asked = spin_glass(8, 1), [f"v{spin}" for spin in range(0, 64, 5)]
    best = bn.Auto(grid, max_bytes=2**11).most_probable(variables=asked)
    assert list(best.states) == asked
    assert not best.exact
    assert best.log_probability <= bn.Exact(grid).log_partition(best.states) + 1e-9
