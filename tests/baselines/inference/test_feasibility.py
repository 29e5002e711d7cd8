from itertools import combinations

import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import binary_network, full_joint, schema_of

pytestmark = pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")


def colouring(edges, vertices, colours):
    factors = tuple(bn.Factor(edge, 1 - np.eye(colours)) for edge in edges)
    return bn.MarkovNetwork(schema_of([colours] * vertices), factors)


def test_search_agrees_with_brute_force_on_whether_a_graph_can_be_coloured():
    outcomes = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        edges = [edge for edge in combinations(range(8), 2) if rng.random() < 0.5]
        network = colouring(edges, 8, 3)
        joint = full_joint(network)
        outcomes.add(joint.any())
        engine = bn.Gibbs(network, blocks=False, burn_in=0, draws=1, seed=seed)
        if not joint.any():
            with pytest.raises(nbe.ImpossibleEvidence):
                engine.query("v0")
            continue
        draws = engine.trace(list(network.schema.names))
        states = [draws[name].values.argmax(axis=-1) for name in network.schema.names]
        assert joint[*states].all()
    assert outcomes == {True, False}


def test_a_contradiction_too_deep_for_search_is_found_by_summing_out():
    """Two running sums of the same bits, each of which swaps its neighbours, must end alike."""
    xor, bits = [[0.0, 1], [1, 0]], [f"x{i}" for i in range(120)]
    families = dict.fromkeys([*bits, "lone"], ("", 0.5))
    for total, order in ("a", bits), ("b", [bits[i ^ 7] for i in range(120)]):
        families[f"{total}0"] = ("", 0.0)
        families |= {f"{total}{i + 1}": ([f"{total}{i}", x], xor) for i, x in enumerate(order)}
    engine = bn.LoopyBP(binary_network(**families))
    assert engine.query("lone", {"a120": 1, "b120": 1})[1] == pytest.approx(0.5)
    with pytest.raises(nbe.ImpossibleEvidence):
        engine.query("lone", {"a120": 0, "b120": 1})


@pytest.mark.parametrize("make", [bn.LoopyBP, bn.Gibbs])
def test_evidence_that_cannot_be_settled_gets_no_numbers(make):
    """Fifteen pigeons, and fourteen holes."""
    with pytest.raises(nbe.Declined, match="no state that fits"):
        make(colouring(combinations(range(15), 2), 15, 14)).query("v0")
