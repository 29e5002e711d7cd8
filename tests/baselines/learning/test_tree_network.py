import itertools
import json
import math
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_baselines.learning import forest
from random_networks import random_network


def naive_trees(table, kappa, min_rows):
    """log P(row) for each training row, by scoring every split of every leaf at every step."""
    codes = np.array([table[name].cat.codes for name in table])
    sizes = [len(table[name].cat.categories) for name in table]

    def score(target, rows):
        counts = np.bincount(codes[target, rows], minlength=sizes[target])
        prior = (sizes[target] - 1) * math.log(kappa) + math.lgamma(sizes[target])
        return prior - math.lgamma(len(rows) + sizes[target]) + sum(map(math.lgamma, counts + 1))

    def splits(rows, variable):
        parts = [rows[codes[variable, rows] == state] for state in range(sizes[variable])]
        yield from ([part, np.setdiff1d(rows, part)] for part in parts)
        own = sorted((part for part in parts if len(part) >= min_rows), key=lambda p: -len(p))
        if len(own) > 1:
            rare = np.setdiff1d(rows, np.concatenate(own))
            yield [*own, rare] if len(rare) >= min_rows else [np.r_[own[0], rare], *own[1:]]

    graph = nx.empty_graph(len(sizes), nx.DiGraph)
    leaves = [(target, np.arange(len(table))) for target in graph]
    while True:
        moves = [
            (sum(score(target, part) for part in parts) - score(target, rows), i, variable, parts)
            for i, (target, rows) in enumerate(leaves)
            for variable in graph
            if not nx.has_path(graph, target, variable)
            for parts in splits(rows, variable)
            if min(map(len, parts)) >= min_rows
        ]
        gain, i, variable, parts = max(moves, key=lambda move: move[0], default=[0] * 4)
        if gain < 1e-7:
            break
        target, _ = leaves.pop(i)
        graph.add_edge(variable, target)
        leaves += [(target, part) for part in parts]

    scores = np.zeros(len(table))
    for target, rows in leaves:
        counts = np.bincount(codes[target, rows], minlength=sizes[target]) + 1
        scores[rows] += np.log(counts / counts.sum())[codes[target, rows]]
    return scores


@pytest.mark.parametrize(("seed", "kappa"), list(enumerate([1, 1, 1, 0.5, 0.1, 0.01])))
def test_grows_the_trees_of_a_naive_greedy_search(seed, kappa):
    table = random_network(seed, 6, zeros=0.4).sample(300, seed)
    learner = bn.TreeNetwork(kappa=kappa, min_rows=12).fit(table)
    assert learner.network_.edges
    np.testing.assert_allclose(learner.score_samples(table), naive_trees(table, kappa, 12))


def test_rare_states_share_a_branch_as_in_the_naive_search():
    rng = np.random.default_rng(0)
    wide = rng.choice(9, 400, p=[0.3, 0.3, 0.3] + [0.1 / 6] * 6)
    table = pd.DataFrame({"wide": wide, "rare": np.minimum(wide, 3), "x": wide % 3, "y": wide < 2})
    table = table.mask(rng.random(table.shape) < 0.05, table.iloc[0], axis=1).astype("category")
    for min_rows in (10, 45):
        learner = bn.TreeNetwork(kappa=1, min_rows=min_rows).fit(table)
        np.testing.assert_allclose(learner.score_samples(table), naive_trees(table, 1, min_rows))


def test_shrinkage_adds_rows_of_the_parents_estimate_to_each_leaf():
    table = pd.DataFrame({"a": [0] * 29 + [1] * 69, "b": [0] * 29 + [1] * 69})
    network = bn.TreeNetwork(kappa=1, shrinkage=10).fit(table).network_
    assert network.conditional("a")[0].tolist() == pytest.approx([(30 + 3) / 41, (1 + 3) / 81])


def test_kept_counts_change_nothing(monkeypatch):
    table = random_network(1, 9).sample(3_000, 0)
    scores = bn.TreeNetwork(kappa=1).fit(table).score_samples(table)
    monkeypatch.setattr(forest, "_KEPT_CELLS", 0)
    assert np.array_equal(bn.TreeNetwork(kappa=1).fit(table).score_samples(table), scores)


def test_comes_near_the_true_network_and_keeps_leaves_full():
    truth = random_network(3, 8, trees=True)
    train, test = truth.sample(20_000, 0), truth.sample(5_000, 1)
    learner = bn.TreeNetwork(random_state=0, min_rows=25).fit(train)
    assert truth.score(test) - 0.03 < learner.score(test) < truth.score(test) + 0.005
    codes = np.array([train[name].cat.codes for name in train], np.int16)
    assert (
        min(np.bincount(tree.locate(codes)).min() for tree in learner.network_.conditionals) >= 25
    )


def test_rows_wider_than_one_integer_stay_distinct():
    table = pd.DataFrame(np.zeros((60, 150), int))
    table.iloc[:20, 0] = table.iloc[10:40, 149] = 1
    table = table.astype(pd.CategoricalDtype([0, 1]))
    network = bn.TreeNetwork(kappa=1e-9).fit(table).network_
    assert network.conditional(0)[1].item() == pytest.approx(21 / 62)
    assert network.conditional(149)[1].item() == pytest.approx(31 / 62)


def test_kappa_rises_until_the_hold_out_score_falls():
    truth = random_network(0, 12)
    train, held = truth.sample(400, 0), truth.sample(400, 1)
    learner = bn.TreeNetwork(refit=False).fit(train, validation=held)
    scores = learner.history_.set_index("kappa").hold_out_score
    assert scores.iloc[:-1].is_monotonic_increasing
    assert scores.index[-1] == 1 or scores.iloc[-1] < scores.iloc[-2]
    assert learner.score(held) == pytest.approx(scores[learner.kappa_]) == scores.max()


@pytest.mark.parametrize(
    "learner", [bn.TreeNetwork(), bn.TreeNetwork(kappa=0.1), bn.Marginals(pseudo_count=1)]
)
def test_refit_decides_whether_validation_rows_are_counted(learner):
    train, held = pd.DataFrame({"a": ["x"] * 6 + ["y"] * 2}), pd.DataFrame({"a": ["y"] * 10})
    for refit, expected in [(False, 7 / 10), (True, 7 / 20)]:
        fitted = clone(learner).set_params(refit=refit).fit(train, validation=held)
        assert fitted.network_.conditional("a")["x"].item() == pytest.approx(expected)


@pytest.mark.parametrize("learner", [bn.TreeNetwork(random_state=0), bn.HillClimbNetwork()])
def test_independent_columns_get_no_edges_when_one_is_partly_empty(learner):
    rows = list(itertools.product([0, 0, 1, None, None], *[[0, 1]] * 4))
    network = learner.fit(pd.DataFrame(rows * 20, columns=list("abcde"))).network_
    assert network.edges == []
    assert network.conditional("a")[nbe.MISSING].item() == pytest.approx(0.4, abs=0.01)


def test_luck_on_the_hold_out_rows_seldom_adds_an_edge():
    tables = np.random.default_rng(0).integers(2, size=(60, 300, 5))
    networks = [bn.TreeNetwork(random_state=0).fit(table).network_ for table in tables]
    assert sum(bool(network.edges) for network in networks) <= 3


def test_codes_and_column_order_do_not_change_the_score():
    table = random_network(2).sample(500, 0).astype(int)
    learner = bn.TreeNetwork(random_state=0).fit(table)
    assert bn.TreeNetwork(random_state=0).fit(table + 1).score(table + 1) == learner.score(table)
    assert learner.score(table[table.columns[::-1]]) == learner.score(table)


def test_the_same_networks_whatever_the_hash_seed():
    script = """
import numpy as np, pandas as pd, ppl_nbe_baselines as bn
x = np.random.default_rng(0).choice(list("pqr"), (300, 2))
table = pd.DataFrame({name: x[:, i % 2] for i, name in enumerate(["a", "bb", "c", "dd", "e", "f"])})
for learner in bn.TreeNetwork(random_state=0), bn.HillClimbNetwork():
    print(learner.fit(table).network_.edges, learner.score(table))
"""
    runs = [
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed, "NUMBA_NUM_THREADS": seed},
        )
        for seed in "12"
    ]
    assert runs[0] == runs[1]
    assert runs[0].count(b"(") == 8


@pytest.mark.parametrize(
    "learner", [bn.TreeNetwork(), bn.Marginals(), bn.HillClimbNetwork(), bn.FixedNetwork()]
)
def test_every_learner_reads_tables_alike(learner):
    table = pd.DataFrame({"age": np.arange(60) % 20 + 0.5, "kind": ["a", "b", "c"] * 20})
    with pytest.raises(NotFittedError):
        clone(learner).score(table)
    with pytest.raises(nbe.InputError, match=r"'age'.*nbe\.Discretizer"):
        clone(learner).fit(table)
    with pytest.raises(nbe.InputError, match="empty"):
        clone(learner).fit(table[["kind"]][:0])
    with pytest.raises(nbe.InputError, match=r"lacks.*'age'"):
        clone(learner).set_params(categorical="all").fit(table, validation=table[["kind"]])
    assert make_pipeline(nbe.Discretizer(), clone(learner)).fit(table).score(table) > -2.8
    assert len(clone(learner).fit(table[["kind"]].to_numpy()).sample(3, seed=0)) == 3


def test_works_in_a_grid_search():
    search = GridSearchCV(bn.TreeNetwork(), {"kappa": [1e-100, 0.1]}, cv=2)
    assert search.fit(random_network(0).sample(600, 0)).best_params_ == {"kappa": 0.1}


@pytest.mark.parametrize(
    "setting", [{"kappa": 0}, {"kappa": 2}, {"kappa": "big"}, {"min_rows": 0}, {"pseudo_count": -1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(nbe.InputError, match=next(iter(setting))):
        bn.TreeNetwork(**setting).fit(pd.DataFrame({"a": [0, 1, 0]}))


def test_too_many_states_to_count_are_refused():
    table = pd.DataFrame({"code": pd.Categorical(range(9_000))})
    with pytest.raises(nbe.Declined, match="'code' has 9,000 states"):
        bn.TreeNetwork(categorical="all").fit(table)


@pytest.mark.parametrize("name", ["house-votes", "tic-tac-toe", "mushroom", "landsat", "letter"])
def test_matches_the_published_figures(data_folder, name):
    from ppl_nbe_experiments.datasets.catalogue import load_folds

    manifest = json.loads((data_folder / "paper" / "manifest.json").read_text())
    [published] = [entry["paper"] for entry in manifest if entry["name"] == name]
    folds = load_folds(name, data_folder)

    def score(learner):
        return np.mean([learner.fit(f.train, validation=f.hold_out).score(f.test) for f in folds])

    assert score(bn.TreeNetwork()) > 1.03 * published["winmine"]
    assert score(bn.Marginals()) == pytest.approx(published["marginal"], rel=0.02)
