import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import brute_force, random_markov_network, random_network, random_query

pytestmark = pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")

SAMPLERS = {
    "gibbs": lambda network, seed: bn.Gibbs(network, seed=seed),
    "small blocks": lambda network, seed: bn.Gibbs(network, block_cells=60, seed=seed),
    "paper": lambda network, seed: bn.Gibbs.paper(network, "10x1k", seed=seed),
    "metropolis": lambda network, seed: bn.MetropolisHastings(network, seed=seed),
    "weighting": lambda network, seed: bn.LikelihoodWeighting(network, seed=seed),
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
    for seed in range(30):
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
