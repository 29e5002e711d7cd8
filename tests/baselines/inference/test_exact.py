import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import brute_force, random_markov_network, random_network, random_query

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
