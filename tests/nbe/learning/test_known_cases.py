"""Small tables whose right answers are known."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from random_mixtures import random_mixture

LEARNERS = {
    "default": lambda: nbe.NBE(effort=0.25, random_state=0),
    "paper": lambda: nbe.NBE.paper(random_state=0),
    "fixed": lambda: nbe.NaiveBayesMixture(3, random_state=0),
}


@pytest.fixture(params=LEARNERS)
def learner(request):
    return LEARNERS[request.param]


@pytest.fixture(scope="module")
def table():
    return random_mixture(5, components=3, continuous=1).sample(300, seed=0)


def test_a_partial_row_has_its_marginal_probability():
    schema = nbe.Schema.from_states({name: [0, 1] for name in "ABC"})
    rows = [[1, 0], [0, 1], [0.8, 0.1], [0.2, 0.9], [0.9, 0.4], [0.1, 0.6]]
    mixture = nbe.Mixture(schema, [0.7, 0.3], rows)
    partial = pd.DataFrame({"A": [None], "B": [1], "C": [None]})
    assert np.exp(mixture.score(partial)) == pytest.approx(0.41)
    assert mixture.query(["A", "C"], {"B": 1})[1, 1] == pytest.approx(0.3951, abs=5e-5)


@pytest.mark.parametrize("size", [1, 2])
def test_incomplete_rows_still_count(size):
    table = pd.DataFrame({"a": list("uuuuvvvv"), "b": [*"ppqqp", None, None, None]})
    model = nbe.NaiveBayesMixture(size, pseudo_count=0, random_state=0).fit(table)
    assert model.query("a")["u"] == pytest.approx(0.5)


def test_a_declared_state_that_no_row_has_is_possible(learner):
    colours = pd.Categorical(["red"] * 3 + ["blue"], categories=["red", "blue", "green"])
    table = pd.DataFrame({"colour": colours})
    classifier = nbe.NaiveBayesClassifier().fit(table, ["one"] * 4)
    assert classifier.mixture_.query("colour")["green"] == pytest.approx(1 / 7)
    assert 0 < learner().fit(pd.concat([table] * 5)).query("colour")["green"] < 0.1


def test_the_coding_of_a_binary_column_does_not_matter(learner):
    bits = pd.DataFrame(np.random.default_rng(0).random((200, 5)) < [0.1, 0.3, 0.5, 0.7, 0.9]) * 1
    assert learner().fit(bits).score(bits) == learner().fit(bits + 1).score(bits + 1)


def test_columns_are_matched_by_name(learner, table):
    model = learner().fit(table)
    assert model.score(table[table.columns[::-1]]) == model.score(table)
    with pytest.raises(nbe.InputError, match=r"lacks.*'c1'"):
        model.score(table.drop(columns="c1"))


def test_row_weights():
    table = pd.DataFrame({"x": ["a", "b"]})
    model = nbe.NaiveBayesMixture(1, pseudo_count=0).fit(table, sample_weight=[3, 1])
    assert model.score_samples(table) @ [3, 1] == pytest.approx(-2.249, abs=5e-4)


def test_counts_as_weights_learn_what_the_repeated_rows_would(learner):
    truth = random_mixture(1, components=3)
    counts = truth.sample(20_000, seed=0).value_counts().reset_index()
    model = learner().fit(counts.drop(columns="count"), sample_weight=counts["count"])
    fresh = truth.sample(5_000, seed=1)
    assert model.score(fresh) > truth.score(fresh) - 0.02


def test_relative_weights_may_have_any_scale(table):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(table))
    first, second = (LEARNERS["default"]().fit(table, sample_weight=weights / n) for n in (1, 1024))
    assert first.score(table) == second.score(table)


def test_parameter_count():
    table = pd.DataFrame({"a": list("xyxy") * 3, "b": list("pqrs") * 3})
    assert nbe.NaiveBayesMixture(2, random_state=0).fit(table).mixture_.n_parameters == 9


def test_duplicate_components_are_described_once(learner):
    table = pd.DataFrame([["a", "a"]] * 50 + [["b", "b"]] * 50, columns=["x", "y"])
    clusters = learner().fit(table).describe()
    assert clusters.table["size"].tolist() == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("continuous", [None, ["flat"]])
def test_a_constant_column_changes_no_other_answer(table, continuous):
    wider = table.assign(flat=3.0)
    settings = {"n_components": 2, "n_init": 5, "tol": 1e-7, "random_state": 0}
    plain = nbe.NaiveBayesMixture(**settings).fit(table)
    padded = nbe.NaiveBayesMixture(continuous=continuous, **settings).fit(wider)
    np.testing.assert_allclose(
        padded.query("c0", {"c1": "w", "flat": 3.0}).table,
        plain.query("c0", {"c1": "w"}).table,
        atol=1e-3,
    )
    assert np.isfinite(nbe.NBE(effort=0.25, continuous=continuous).fit(wider).score(wider))


def test_tied_values_give_a_bounded_density(learner):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"gain": np.where(rng.random(600) < 0.8, 0, rng.integers(1, 900, 600))})
    assert learner().fit(table).score_samples(table).max() < -0.5 * np.log(2 * np.pi / 12)


def test_a_seed_gives_one_model_whatever_the_hash_seed_and_threads():
    script = """
import hashlib, numpy as np, pandas as pd, ppl_nbe as nbe
words = np.random.default_rng(0).choice(["red", "green", "blue"], (400, 2))
table = pd.DataFrame({"a": words[:, 0], "twin": words[:, 0], "b": words[:, 1]})
model = nbe.NBE(effort=0.25, random_state=3).fit(table).mixture_
print(model.schema, hashlib.sha1(model.probabilities.tobytes()).hexdigest())
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ
            | {"PYTHONHASHSEED": n, "NUMBA_NUM_THREADS": n, "OPENBLAS_NUM_THREADS": n},
        )
        for n in ("1", "2")
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("seed", range(5))
def test_xor_needs_a_hidden_component(seed):
    table = pd.DataFrame({"x1": [0, 0, 1, 1] * 25, "x2": [0, 1, 0, 1] * 25})
    table["v"] = table.x1 ^ table.x2
    inputs = table[["x1", "x2"]]
    assert nbe.NaiveBayesClassifier().fit(inputs, table.v).predict_proba(inputs) == pytest.approx(
        0.5
    )
    for model in (nbe.NBE(random_state=seed), nbe.NBE.paper(random_state=seed)):
        assert model.fit(table).predict(inputs, "v").tolist() == table.v.tolist()
