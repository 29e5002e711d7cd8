from functools import partial

import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.datasets.narrow_modes import narrow_mode
from random_networks import (
    brute_force,
    brute_log_partition,
    brute_weights,
    ising,
    random_markov_network,
    random_network,
    random_query,
)

pytestmark = pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")

SAMPLERS = {
    "gibbs": lambda network, seed: bn.Gibbs(network, seed=seed),
    "small blocks": lambda network, seed: bn.Gibbs(network, block_cells=60, seed=seed),
    "paper": lambda network, seed: bn.Gibbs.paper(network, "10x1k", seed=seed),
    "metropolis": lambda network, seed: bn.MetropolisHastings(network, seed=seed),
    "weighting": lambda network, seed: bn.LikelihoodWeighting(network, seed=seed),
    "importance": lambda network, seed: bn.ImportanceSampling(
        network, i_bound=2, iterations=4, seed=seed
    ),
    "annealing": lambda network, seed: bn.AnnealedSampling(
        network, blocks=seed % 3 == 0, particles=1024, rungs=16, seed=seed
    ),
}
NETWORKS = {
    "tables": lambda seed: random_network(seed),
    "trees": lambda seed: random_network(seed, trees=True, max_parents=5),
    "zeros": lambda seed: random_network(seed, trees=seed % 2, zeros=0.7),
    "markov": lambda seed: random_markov_network(seed, zeros=0.2 * (seed % 2)),
}


def assert_within_error(answer, expected):
    assert (abs(answer.table - expected) <= 6 * answer.table_stderr).all()


@pytest.mark.parametrize(
    ("sampler", "kind"),
    [(s, k) for s in SAMPLERS for k in NETWORKS if (s, k) != ("weighting", "markov")],
)
def test_converged_answers_are_within_their_error_of_brute_force(sampler, kind):
    verdicts = []
    for seed in range(10 if sampler in ("importance", "annealing", "metropolis") else 24):
        network = NETWORKS[kind](seed)
        engine = SAMPLERS[sampler](network, seed)
        engine.table_cells = 1
        targets, given = random_query(seed, network, 1 + seed % 3, soft=seed % 4 == 0)
        expected = brute_force(network, targets, given)
        if expected is None:
            with pytest.raises(nbe.ImpossibleEvidence):
                engine.query(targets, given)
            continue
        answer = engine.query(targets, given)
        assert not answer.exact
        assert answer.table.sum() == pytest.approx(1)
        verdicts.append(answer.converged is True)
        at = [size - 1 for size in expected.shape]
        checks = [(answer, expected), (engine.query(targets, given, at=at), expected[*at])]
        for name, marginal in engine.marginals(given).items():
            checks.append((marginal, brute_force(network, [name], given)))
        for answer, expected in checks:
            if answer.converged:
                assert_within_error(answer, expected)
    if sampler == "gibbs" or kind in ("tables", "trees"):
        assert np.mean(verdicts) >= (0.95 if sampler == "gibbs" else 0.8)


@pytest.mark.parametrize("sampler", ["weighting", "importance", "annealing"])
def test_partition_functions_are_within_their_error_and_their_bounds(sampler):
    verdicts = []
    for seed in range(40):
        kind = list(NETWORKS)[seed % (3 if sampler == "weighting" else 4)]
        network = NETWORKS[kind](seed)
        _, given = random_query(seed, network, soft=seed % 3 == 0)
        expected, engine = brute_log_partition(network, given), SAMPLERS[sampler](network, seed)
        estimate = engine.log_partition(given)
        verdicts.append(estimate.converged)
        if estimate.converged:
            assert estimate == pytest.approx(expected, abs=1e-9 + 5 * (estimate.stderr or 0))
        assert estimate.lower is None or estimate.lower <= expected + 1e-9
        assert estimate.upper is None or estimate.upper >= expected - 1e-9
    assert verdicts.count(True) >= 30


def test_the_probability_of_evidence_in_a_markov_network_is_a_ratio_with_both_errors():
    grid, given = ising(5, 0.3, 0.1), {"v0": 1, "v24": 0}
    engine = bn.ImportanceSampling(grid, i_bound=3, seed=0)
    estimate, expected = engine.log_probability(given), bn.Exact(grid).log_probability(given)
    assert estimate.stderr > engine.log_partition(given).stderr
    assert estimate == pytest.approx(expected, abs=5 * estimate.stderr)
    assert estimate.lower < expected < estimate.upper


@pytest.mark.parametrize("sampler", ["gibbs", "metropolis", "weighting", "importance", "annealing"])
def test_the_best_draw_of_a_small_network_is_its_mode_and_is_not_called_proved(sampler):
    for seed in range(6):
        network = random_network(seed, 5, trees=seed % 2)
        _, given = random_query(seed, network)
        engine = SAMPLERS[sampler](network, seed)
        best = engine.most_probable(given)
        weights = brute_weights(network, best.states, given)
        assert weights[*best.states.values()] == weights.max()
        assert best.log_probability == pytest.approx(np.log(weights.max()))
        assert not best.exact
        with pytest.raises(nbe.Declined, match="all the free variables"):
            engine.most_probable(variables="v0")


def narrow_truth(symptoms, prior, sure, tests):
    """P(first symptom = 0) in `narrow_mode`, with no effects."""
    zero = np.array([0.1, sure]) * tests[0]
    positive = zero + np.array([0.9, 1 - sure]) * tests[1]
    weights = np.array([1 - prior, prior]) * positive**symptoms
    return weights @ (zero / positive) / weights.sum()


@pytest.mark.parametrize(
    ("make", "symptoms", "prior", "tests", "causes", "truth"),
    [
        (bn.Gibbs, 40, 2e-5, (0.28, 0.2), 1, 0.54),
        (bn.Gibbs, 40, 2e-5, (0.28, 0.2), 2, 0.54),
        (bn.MetropolisHastings, 20, 1e-7, (0.6, 0.2), 1, 0.77),
        (
            partial(bn.AnnealedSampling, particles=1024, rungs=16, blocks=False),
            40,
            2e-5,
            (0.28, 0.2),
            1,
            0.54,
        ),
        (bn.LikelihoodWeighting, 40, 2e-5, (0.28, 0.2), 1, 0.54),
    ],
    ids=["gibbs", "two causes", "metropolis", "annealing", "weighting"],
)
def test_a_narrow_mode_is_weighed_or_the_answer_is_not_converged(
    make, symptoms, prior, tests, causes, truth
):
    assert narrow_truth(symptoms, prior, 0.91, tests) == pytest.approx(truth, abs=0.005)
    for seed in (0, 1) if make is bn.Gibbs and causes == 1 else (1,):
        network, given = narrow_mode(
            seed, symptoms, prior=prior, tests=tests, causes=causes, effect=0.02 * seed
        )
        settings = {"draws": 2000, "block_cells": 2**16} if make is bn.Gibbs else {}
        answer = make(network, seed=seed, **settings).query(f"v{causes}", given)
        assert not answer.converged or answer[0] == pytest.approx(truth, abs=0.05)


def test_probes_that_come_back_leave_a_rare_cause_converged():
    """The cause is as rare as ever, but two symptoms cannot hold a chain there."""
    network, given = narrow_mode(0, 2)
    answer = bn.Gibbs(network, blocks=False, seed=0).query("v1", given)
    assert answer.converged
    assert answer[0] == pytest.approx(narrow_truth(2, 2e-5, 0.91, (0.28, 0.2)), abs=0.002)


def test_mini_buckets_as_a_proposal_weigh_a_narrow_mode():
    network, given = narrow_mode(0)
    answer = bn.ImportanceSampling(network, seed=0).query("v1", given)
    assert answer.converged
    assert answer[0] == pytest.approx(0.54, abs=4 * answer.stderr[0])


def test_annealing_weighs_two_modes_that_chains_cannot_cross_between():
    grid = ising(8, 0.8, 0.01)
    answer = bn.AnnealedSampling(grid, blocks=False, seed=0, target_stderr=0.02).query("v0")
    assert answer.converged
    assert answer[1] == pytest.approx(bn.Exact(grid).query("v0")[1], abs=4 * answer.stderr[1])


def test_particles_that_trickle_into_a_narrow_mode_do_not_pass_for_having_weighed_it():
    settings = {"prior": 1e-3, "sure": 0.8, "tests": (0.5, 0.2)}
    for seed in range(3):
        network, given = narrow_mode(seed, 9, **settings)
        engine = bn.AnnealedSampling(network, blocks=False, particles=2048, rungs=16, seed=seed)
        answer = engine.query("v1", given)
        error = abs(answer[0] - narrow_truth(9, **settings))
        assert not answer.converged or error < 5 * answer.stderr[0]
