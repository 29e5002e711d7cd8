"""The default learner and the paper's recipe."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import ppl_nbe as nbe
from ppl_nbe.learning import em
from ppl_nbe.learning import nbe as recipe
from ppl_nbe.learning.ensemble.targets import Marginals, cooccurring, regressed
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.encoding import encode
from ppl_nbe_experiments.datasets.catalogue import find_entry, load_folds
from random_mixtures import random_mixture, with_gaps


def training_set(table):
    schema = nbe.infer_schema(table)
    return TrainingSet.build(schema, encode(schema, table))


@pytest.fixture(scope="module")
def truth():
    return random_mixture(4, components=5, categorical=8, continuous=2)


def test_seeds_follow_the_papers_formulas():
    data = training_set(pd.DataFrame({"c": list("aaab"), "x": [0.5, 2.25, 4.125, 9.0]}))
    marginals = em.marginals(data, pseudo_count=0)
    grown, remaining = recipe.add_components(
        marginals, data, 3, marginals, np.random.default_rng(0)
    )
    model = data.in_original_units(grown)
    assert len(remaining) == 1
    assert model.weights == pytest.approx([0.25] * 4)
    assert model.gaussians.variances[0, 1:] == pytest.approx(
        [0.4 * np.var([0.5, 2.25, 4.125, 9.0])] * 3
    )
    for mean, chance_of_a in zip(
        model.gaussians.means[0, 1:], model.tables.probabilities[0, 1:], strict=True
    ):
        assert chance_of_a == pytest.approx(((mean < 8) + 0.1 * 0.75) / 1.1)


def test_the_papers_rounds_double_and_never_get_worse(truth):
    history = nbe.NBE.paper(random_state=0).fit(truth.sample(3_000, seed=0)).history_
    assert history.added.tolist() == [0] + [50 * 2**i for i in range(len(history) - 1)]
    gains = history.hold_out_score.diff().dropna() / -history.hold_out_score.shift().dropna()
    assert (gains.iloc[:-1] > 0.001).all()
    assert 0 <= gains.iloc[-1] <= 0.001


def test_a_round_records_each_step_of_em(truth):
    model = nbe.NBE(recipe=nbe.PaperRecipe(kept_mass=0.95), random_state=0)
    history = model.fit(truth.sample(600, seed=0)).history_
    pruned = 0
    for before, now in pairwise(history.itertuples()):
        assert len(now.step_components) == len(now.step_scores) == now.steps
        assert now.step_components[0] == before.components + now.added
        assert now.hold_out_score == max(before.hold_out_score, *now.step_scores)
        for step, change in enumerate(np.diff(now.step_components), start=1):
            assert change == 0 or (change < 0 and step % 5 == 0)
            pruned -= change
    assert pruned > 0


def test_both_learners_come_near_the_truth_through_empty_cells(truth):
    train, test = with_gaps(truth.sample(3_000, seed=0), 0.2), truth.sample(3_000, seed=1)
    default = nbe.NBE(effort=0.5, random_state=0).fit(train).score(test)
    paper = nbe.NBE.paper(missing="marginalize", random_state=0).fit(train).score(test)
    assert truth.score(test) - 0.4 < paper < default < truth.score(test) + 0.01
    assert default > truth.score(test) - 0.12


@pytest.mark.parametrize("recipe", ["ensemble", "paper"])
def test_refit_decides_whether_validation_rows_enter_the_parameters(recipe):
    train = pd.DataFrame({"x": ["a"] * 90 + ["b"] * 10})
    validation = pd.DataFrame({"x": ["b"] * 100})
    kept_out, joined = (
        nbe.NBE(recipe=recipe, refit=refit, random_state=0).fit(train, validation=validation)
        for refit in (False, True)
    )
    assert kept_out.query("x")["b"] < 0.25
    assert joined.query("x")["b"] == pytest.approx(0.55, abs=0.06)


@pytest.mark.parametrize("recipe", ["ensemble", "paper"])
@pytest.mark.parametrize("most", [1, 5, 30])
def test_the_cap_on_components_holds(truth, recipe, most):
    model = nbe.NBE(recipe=recipe, max_components=most, effort=0.25, random_state=0)
    test = truth.sample(2_000, seed=1)
    assert model.fit(truth.sample(1_000, seed=0)).n_components_ <= most
    assert most == 1 or model.score(test) > truth.score(test) - 0.6


def test_missing_as_a_state_learns_from_what_is_missing():
    table = pd.DataFrame({"asked": ["yes", "no"] * 100, "reply": ["fine", None] * 100})
    model = nbe.NBE(missing="state", effort=0.25, random_state=0).fit(table)
    assert model.query("asked", {"reply": nbe.MISSING})["no"] > 0.95
    assert (model.impute(table).reply == "fine").all()


def test_a_raw_table_of_every_type_fits():
    wine = load_wine(as_frame=True).frame
    table = pd.DataFrame(
        {
            "text": wine.target.map({0: "a", 1: "b", 2: "c"}),
            "flag": wine.hue > 1,
            "maybe": (wine.ash > 2.3).astype("boolean").mask(wine.index % 7 == 0),
            "count": wine.magnesium.astype("Int64").mask(wine.index % 5 == 0),
            "band": pd.cut(wine.proline, 3),
            "alcohol": wine.alcohol.astype("Float32").mask(wine.index % 3 == 0),
        }
    )
    model = nbe.NBE(effort=0.25, random_state=0).fit(table)
    assert [variable.name for variable in model.schema_.continuous] == ["count", "alcohol"]
    assert (model.predict(table, "text") == table.text).mean() > 0.8  # The mode scores 0.4.
    filled = model.impute(table)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(table.isna()), table)


def test_a_table_of_2000_columns_fits_and_answers():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=120)
    table = pd.DataFrame(rng.random((120, 2_000)) < rng.uniform(0.2, 0.8, (2, 2_000))[group])
    model = nbe.NBE(effort=0.1, random_state=0).fit(table.assign(group=group))
    assert model.query("group", table.iloc[0])[group[0]] > 0.9


def test_the_regressed_target_is_ridge_regression_on_the_other_components():
    data = training_set(random_mixture(4, components=5, categorical=8).sample(400, seed=0))
    marginals = Marginals.of(data)
    overall = marginals.probabilities
    for size in (6, 60):
        seeds = em.seed(data.split(size, np.random.default_rng(0))[1], marginals.model, 0.5, 0.5)
        statistics, _ = em.expect(data, seeds)
        own = em.maximize(data, statistics, em.marginal_prior(data, 0.1)).tables.probabilities
        scale = np.sqrt(statistics.totals / overall)
        u = (own - overall) * scale
        others, ridge = u[:, 1:], len(u) + 0.1 * len(data)
        fitted = others @ np.linalg.solve(
            others.T @ others + ridge * np.eye(size - 1), others.T @ u[:, 0]
        )
        expected = overall[:, 0] + fitted / scale[:, 0]
        found = regressed(statistics.counts, statistics.totals, marginals)
        assert found[:, 0] == pytest.approx(expected, abs=1e-4)


def test_states_that_share_components_lend_to_each_other():
    counts = np.array([[9.0, 9, 0, 0, 1], [9, 9, 0, 0, 0], [0, 0, 9, 9, 0], [0, 0, 9, 9, 0]])
    target = cooccurring(counts, np.array([0, 4]), np.full((4, 1), 0.25))
    assert target.sum(axis=0) == pytest.approx(1)
    assert target[1, 4] > 10 * target[2, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": -1}, "effort must be"),
        ({"max_components": 0}, "max_components must be"),
        ({"recipe": "best"}, "recipe must be"),
        ({"random_state": -1}, "seed"),
        ({"missing": "drop"}, "missing must be"),
    ],
)
def test_a_bad_setting_is_named(truth, settings, message):
    with pytest.raises(nbe.InputError, match=message):
        nbe.NBE(**settings).fit(truth.sample(20, seed=0))


def test_too_few_rows():
    with pytest.raises(nbe.InputError, match="too few rows"):
        nbe.NBE().fit(pd.DataFrame({"a": ["x", "y"]}))


@pytest.mark.parametrize("name", ["house-votes", "tic-tac-toe", "mushroom", "landsat", "letter"])
def test_the_recipe_reproduces_table_2(data_folder, name):
    scores = [
        nbe.NBE.paper(random_state=0).fit(fold.train, validation=fold.hold_out).score(fold.test)
        for fold in load_folds(name, data_folder)
    ]
    assert np.mean(scores) > 1.02 * find_entry(name).published["nbe"]


def test_columns_that_are_nearly_constant_do_not_loosen_the_tolerances():
    rng = np.random.default_rng(0)
    coins, rare = rng.random((2_000, 10)) < 0.5, rng.random((2_000, 500)) < 1e-4
    narrow, wide = (training_set(pd.DataFrame(x)) for x in (coins, np.hstack([coins, rare])))
    assert Marginals.of(narrow).width == pytest.approx(10 * np.log(2), abs=0.01)
    assert Marginals.of(wide).width < 8
