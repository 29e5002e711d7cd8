import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import brute_force, random_network, random_query


@pytest.mark.parametrize("zeros", [0, 0.7])
@pytest.mark.parametrize("trees", [False, True])
def test_polytrees_equal_brute_force(trees, zeros):
    for seed in range(60):
        network = random_network(seed, 8, trees=trees, zeros=zeros, polytree=True, max_parents=5)
        engine = bn.LoopyBP(network, prune=seed % 4 > 0, tolerance=1e-10)
        engine.table_cells = 1
        targets, given = random_query(seed, network, 1 + seed % 3, soft=seed % 2)
        expected = brute_force(network, targets, given)
        if expected is None:
            with pytest.raises(nbe.ImpossibleEvidence):
                engine.query(targets, given)
            continue
        answer = engine.query(targets, given)
        assert answer.converged
        np.testing.assert_allclose(answer.table, expected, atol=1e-9)
        at = [size - 1 for size in expected.shape]
        probability = engine.query(targets, given, at=at).table.item()
        assert probability == pytest.approx(expected[*at], abs=1e-9)
        for name, marginal in engine.marginals(given).items():
            np.testing.assert_allclose(marginal.table, brute_force(network, [name], given), 0, 1e-9)
