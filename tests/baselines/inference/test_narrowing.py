import itertools

import numpy as np
import pytest

from ppl_nbe_baselines.inference.graph import NONE, flatten, log_weights
from ppl_nbe_baselines.inference.narrowing import held, held_outline, simplified
from random_networks import KINDS


def every_state(graph):
    return np.array(list(itertools.product(*map(range, graph.sizes))))


def assert_same_weights(part, graph):
    states = every_state(part.graph)
    found = part.log_constant + log_weights(part.graph, states)
    np.testing.assert_allclose(found, log_weights(graph, part.widened(states)), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_narrowed_graph_gives_each_state_the_weight_that_it_had(kind):
    for seed in range(8):
        graph, rng = flatten(KINDS[kind](seed)), np.random.default_rng(seed)
        state = np.where(rng.random(len(graph.sizes)) < 0.4, rng.integers(graph.sizes), NONE)
        assert_same_weights(part := held(graph, state), graph)
        assert part.graph.sizes.tolist() == np.where(state == NONE, graph.sizes, 1).tolist()
        outline = held_outline(graph, state)
        assert all(map(np.array_equal, outline[:-1], part.graph[:-1]))
        assert not len(outline.values)

        possible = np.isfinite(log_weights(graph, every_state(graph))).sum()
        if possible:
            assert_same_weights(simpler := simplified(graph, np.empty(0, int)), graph)
            kept = log_weights(simpler.graph, every_state(simpler.graph))
            assert np.isfinite(kept).sum() == possible
