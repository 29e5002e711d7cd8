import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.causal_discovery import HillClimbSearch
from pgmpy.structure_score import BIC

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_baselines.learning.graph_search import bic
from random_networks import full_joint, random_network


def test_marginals_add_a_tenth_to_every_count_and_keep_declared_states():
    colour = pd.Categorical(["red"] * 3 + ["blue", None], ["red", "blue", "green"])
    row = (
        bn.Marginals().fit(pd.DataFrame({"colour": colour})).network_.conditional("colour").iloc[0]
    )
    expected = {"red": 3.1, "blue": 1.1, "green": 0.1, nbe.MISSING: 1.1}
    assert (row * 5.4).to_dict() == pytest.approx(expected)


def test_parameters_are_the_frequencies_in_each_family():
    table = random_network(0).sample(2_000, 0)
    edges = [("v2", "v0"), ("v1", "v0")]
    learned = bn.FixedNetwork(edges, pseudo_count=0).fit(table).network_.conditional("v0")
    expected = pd.crosstab([table.v1, table.v2], table.v0, normalize="index")
    np.testing.assert_allclose(learned.loc[expected.index], expected)


def test_an_incomplete_row_still_counts_for_its_observed_cells():
    table = pd.DataFrame({"a": list("uuuuvvvv"), "b": [*"ppqqp", None, None, None]})
    forward = bn.FixedNetwork([("a", "b")], pseudo_count=0).fit(table).network_
    assert forward.conditional("a")["u"].item() == 0.5
    backward = bn.FixedNetwork([("b", "a")], pseudo_count=0, tol=1e-8).fit(table).network_
    np.testing.assert_allclose(backward.joint(), forward.joint(), atol=1e-5)


def test_em_is_unbiased_when_emptiness_depends_on_an_observed_cell():
    truth = bn.Network.from_rows(
        {
            "a": {0: 0.7, 1: 0.3},
            "b": [({"a": 0}, {0: 0.8, 1: 0.2}), ({"a": 1}, {0: 0.1, 1: 0.9})],
        }
    )
    table = truth.sample(20_000, 0)
    table.loc[(table.b == 1) & (np.arange(len(table)) % 4 > 0), "a"] = np.nan
    assert table.a.dropna().astype(int).mean() < 0.2
    learned = bn.FixedNetwork(truth).fit(table).network_
    np.testing.assert_allclose(learned.joint(), truth.joint(), atol=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_em_ends_at_a_fixed_point_of_the_brute_force_step(seed):
    truth = random_network(seed, 5, max_parents=2)
    table = truth.sample(150, seed)
    table = table.mask(np.random.default_rng(seed).random(table.shape) < 0.25)
    learned = bn.FixedNetwork(truth, pseudo_count=0, tol=1e-6, max_iter=2_000).fit(table).network_

    joint = full_joint(learned)
    expected = np.zeros_like(joint)
    for row in np.array([table[name].cat.codes for name in table]).T:
        cells = tuple(slice(None) if code < 0 else code for code in row)
        expected[cells] += joint[cells] / joint[cells].sum()
    for child, conditional in enumerate(learned.conditionals):
        counts = np.einsum(expected, range(5), [*conditional.parents, child])
        fitted = conditional.probabilities * counts.sum(axis=-1, keepdims=True)
        np.testing.assert_allclose(counts, fitted, atol=0.01)


def test_em_warns_when_it_is_stopped_early():
    table = pd.DataFrame({"a": [0, 1, None, None], "b": [0, 1, 1, 1]})
    with pytest.warns(nbe.ConvergenceWarning, match="1 steps"):
        bn.FixedNetwork([("a", "b")], max_iter=1).fit(table)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("a", "b"), ("b", "a")], "cycle"),
        ([("a", "a")], "'a'"),
        ([("a", "z")], "unknown variable 'z'"),
        (("a", "b"), "pair"),
    ],
)
def test_a_bad_graph_is_refused(edges, message):
    with pytest.raises(nbe.InputError, match=message):
        bn.FixedNetwork(edges).fit(pd.DataFrame({"a": [0, 1], "b": [1, 0]}))


def test_the_score_of_a_family_is_pgmpys_bic():
    truth = random_network(0)
    table = truth.sample(1_000, 0).astype(int)
    for family in [(0,), (1, 0), (3, 5, 2)]:
        *parents, child = (f"v{member}" for member in family)
        expected = BIC(table).local_score(child, tuple(parents))
        assert bic(truth.schema, table.to_numpy().T, family) == pytest.approx(expected)


@pytest.mark.parametrize("seed", [0, 5])
def test_pgmpys_own_search_cannot_improve_on_the_graph(seed):
    table = random_network(seed, 7).sample(2_000, 0).astype(int)
    found = DAG(bn.HillClimbNetwork().fit(table).network_.edges)
    found.add_nodes_from(table)
    search = HillClimbSearch("bic-d", found, return_type="dag", show_progress=False)
    assert set(search.fit(table).causal_graph_.edges) == set(found.edges) != set()


def test_hill_climbing_finds_a_chain_and_respects_its_limits():
    rng = np.random.default_rng(0)
    table = pd.DataFrame((rng.random((3_000, 4)) < [0.5, 0.1, 0.1, 0.1]).cumsum(axis=1) % 2)
    edges = bn.HillClimbNetwork().fit(table).network_.edges
    assert sorted(map(sorted, edges)) == [[0, 1], [1, 2], [2, 3]]

    limited = bn.HillClimbNetwork(max_parents=1).fit(random_network(0).sample(3_000, 0)).network_
    assert max(len(conditional.parents) for conditional in limited.conditionals) == 1
    with pytest.raises(nbe.Declined, match="TreeNetwork"):
        bn.HillClimbNetwork().fit(rng.integers(2, size=(20, 600)))
