"""Tables as people have them: the default model's answers against the rows' own shares."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ppl_nbe as nbe
from ppl_nbe.learning.lopsided import capped
from ppl_nbe_experiments import find_entry, load_folds
from small_problems import pair

LEARNERS = ["NBE", "TreeMixture"]
GAUSSIAN = [nbe.NBE.paper(random_state=0), nbe.NaiveBayesMixture(random_state=0)]


@pytest.fixture(scope="module", params=LEARNERS)
def fit(request):
    def fit(table, seed=0, sample_weight=None, **settings):
        learner = getattr(nbe, request.param)(random_state=seed, **settings)
        return learner.fit(table, sample_weight=sample_weight)

    return fit


def paper_table(name, folder):
    return pd.concat(map(nbe.read_table, find_entry(name).paths(folder)), ignore_index=True)


def test_mostly_zero_columns_cost_no_components(fit):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(size=(6_000, 6)) * (rng.random((6_000, 6)) > 0.6)
    model = fit(pair(6_000, rng).join(pd.DataFrame(amounts).add_prefix("x")))
    assert model.query("b", {"a": True})[True] == pytest.approx(0.95, abs=0.02)
    assert model.n_components_ <= 10


def test_columns_with_two_humps_leave_a_link_alone(fit):
    rng = np.random.default_rng(0)
    humps = rng.normal(size=(600, 6)) + 20 * (rng.random((600, 6)) < 0.5)
    table = pair(600, rng).join(pd.DataFrame(humps).add_prefix("x"))
    model = fit(table)
    assert model.query("b", {"a": True})[True] == pytest.approx(table.b[table.a].mean(), abs=0.025)
    assert model.probability({"x0": (5, 15)}) < 0.002


def test_a_column_that_copies_another_among_skewed_ones(fit, data_folder):
    model = fit(paper_table("credit-screening", data_folder))
    assert model.query("A5", {"A4": "y"})["p"] > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_category_keeps_its_link(fit, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["a", "b", "rare"], 20_000, p=[0.5, 0.49, 0.01])
    table = pd.DataFrame(rng.integers(3, size=(20_000, 6))).add_prefix("x").assign(kind=kind)
    table["flag"] = rng.random(20_000) < np.where(kind == "rare", 0.9, 0.03)
    answer = fit(table, seed).query("flag", {"kind": "rare"})[True]
    assert answer == pytest.approx(table.flag[kind == "rare"].mean(), abs=0.05)


def test_informative_gaps_in_annealing(fit, data_folder):
    model = fit(paper_table("annealing", data_folder))
    assert model.query("class", {"family": "TN"})["5"] > 0.95


def test_only_gaps_that_tell_become_a_state(fit):
    rng = np.random.default_rng(0)
    table = pair(1_000, rng).assign(colour=rng.choice(list("rgb"), 1_000))
    table["rent"] = np.where(table.a, np.nan, rng.normal(900, 90, 1_000).round())
    table["lender"] = np.where(table.a, rng.choice(["bank", "kin"], 1_000), None)
    table["height"] = rng.normal(170, 9, 1_000).round()
    table[["colour", "height"]] = table[["colour", "height"]].mask(rng.random((1_000, 2)) < 0.3)
    model = fit(table)
    emptiness = model.schema_.to_frame()["empty cells"]
    assert emptiness[emptiness == "a state"].index.tolist() == ["rent", "lender"]
    assert model.query("a", {"rent": nbe.MISSING})[True] > 0.97
    assert model.query("a", {"rent": (None, None)})[False] > 0.97
    assert model.query("rent").missing == pytest.approx(table.a.mean(), abs=0.02)
    assert model.query("rent").mean == pytest.approx(table.rent.mean(), rel=0.01)
    assert model.sample(2_000, seed=0).rent.isna().mean() == pytest.approx(0.5, abs=0.06)
    for draw in (False, True):
        filled = model.impute(table, draw=draw, seed=0)
        assert filled.rent.between(500, 1_300).all()
        assert set(filled.lender) <= {"bank", "kin"}
    assert not any(v.has_missing for v in fit(table, missing="marginalize").schema_)


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "visits": rng.negative_binomial(2, 0.35, 3_000),
            "kids": rng.integers(6, size=3_000),
            "spent": (rng.lognormal(3, 1, 3_000) * (rng.random(3_000) > 0.68)).round(2),
            "score": rng.normal(90, 15, 3_000).clip(None, 100),
        }
    )


@pytest.fixture(scope="module")
def model(fit, counts):
    return fit(counts)


def test_ranges_and_values_have_the_rows_shares(model, counts):
    for given, inside in [
        ({"visits": (1, 2)}, counts.visits.between(1, 2)),
        ({"visits": (2, 2)}, counts.visits == 2),
        ({"visits": pd.Interval(1, 3)}, counts.visits.isin([2, 3])),
        ({"kids": (1, None)}, counts.kids >= 1),
        ({"spent": 0}, counts.spent == 0),
        ({"spent": (0.01, None)}, counts.spent > 0),
        ({"score": 100}, counts.score == 100),
    ]:
        assert model.probability(given) == pytest.approx(inside.mean(), abs=0.01), given
    assert model.probability({"spent": (0, None), "score": (None, 100)}) == pytest.approx(1)


@pytest.mark.parametrize("learner", GAUSSIAN)
def test_gaussians_share_the_rules_for_ranges_and_samples(learner, counts):
    model = learner.fit(counts)
    each = [model.probability({"visits": visits}) for visits in range(200)]
    assert sum(each) == pytest.approx(1)
    assert model.probability({"visits": (1, 2)}) == pytest.approx(each[1] + each[2])
    assert model.query("visits").cdf(2) == pytest.approx(sum(each[:3]))
    assert model.probability({"spent": (0, None)}) == pytest.approx(1)
    assert model.probability({"spent": 0}) < 1
    rows = model.sample(20_000, seed=0)
    assert (rows.visits == 1).mean() == pytest.approx(each[1], abs=0.01)
    assert rows.visits.dtype == np.int64
    assert (rows.spent.min(), rows.score.max()) == (0, 100)


def test_samples_and_imputations_are_values_that_the_column_could_hold(model, counts):
    gappy = counts.mask(np.random.default_rng(0).random(counts.shape) < 0.3)
    drawn = model.sample(5_000, seed=0)
    for rows in drawn, model.impute(gappy), model.impute(gappy, draw=True, seed=0):
        for name in ("visits", "spent", "score"):
            assert rows[name].between(counts[name].min(), counts[name].max()).all()
        assert (rows.visits % 1 == 0).all()
        assert (rows.spent == rows.spent.round(2)).all()
    assert (drawn.spent == 0).mean() == pytest.approx(0.68, abs=0.03)


def test_adult(fit, data_folder):
    adult = paper_table("adult", data_folder)[:8_000]
    model = fit(adult, effort=0.1)
    assert model.probability({"capital-gain": (0, None)}) == pytest.approx(1)
    assert model.probability({"capital-gain": (1, None)}) == pytest.approx(0.08, abs=0.01)
    numbers = model.sample(5_000, seed=0).select_dtypes("number")
    assert (numbers.dtypes == np.int64).all()
    assert numbers.min(axis=None) == 0
    assert (numbers["capital-gain"] == 0).mean() == pytest.approx(0.92, abs=0.02)


def test_a_value_past_the_range_scores_less_the_further_it_is(model, counts):
    scores = model.score_samples(counts.iloc[[0] * 4].assign(spent=[3e3, 1e6, 1e9, 1e200]))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()
    assert np.isfinite(model.score(counts[:1].assign(spent=-1, score=101)))
    assert model.query("spent", {"spent": (1e5, None)}).quantile(0.01) >= 1e5


@pytest.fixture(scope="module")
def coded():
    """Two groups that a measurement tells apart, and three 9999s."""
    rng = np.random.default_rng(0)
    upper = rng.random(600) < 0.5
    table = pd.DataFrame({"upper": upper, "x": (rng.normal(40, 5, 600) + 25 * upper).round()})
    table.loc[:2, "x"] = 9999
    return table


def test_wild_codes_are_a_point_mass(fit, coded):
    model = fit(coded)
    assert model.query("upper", {"x": 66})[True] > 0.95
    assert model.probability({"x": 9999}) == pytest.approx(3 / 600, rel=0.3)
    assert not model.sample(20_000, seed=0).x.between(100, 9998).any()


def test_wild_codes_under_gaussians(coded):
    assert nbe.NBE.paper(random_state=0).fit(coded).query("upper", {"x": 66})[True] > 0.95
    for learner in nbe.NaiveBayesMixture(), nbe.NaiveBayesClassifier():
        with pytest.raises(nbe.InputError, match="'x' has 9999 in 3 row"):
            learner.fit(coded[["x"]], coded.upper)


def test_clear_clusters_are_found_for_every_seed():
    rng = np.random.default_rng(0)
    upper = rng.random(400) < 0.5
    table = pd.DataFrame({"x": rng.normal(size=400) + 6 * upper, "noise": rng.normal(size=400)})
    for seed in range(100):
        found = nbe.NaiveBayesMixture(2, random_state=seed).fit(table).predict(table)
        assert abs((found == upper).mean() - 0.5) > 0.48, seed


def test_survey_weights_are_asked_about():
    rng = np.random.default_rng(0)
    keen = rng.random(800) < 0.5
    table = pd.DataFrame(rng.random((800, 6)) < np.where(keen, 0.85, 0.15)[:, None])
    weights = rng.integers(500, 3_001, 800)

    def classes(weights, **settings):
        fits = [nbe.NaiveBayesMixture(k, random_state=0, **settings) for k in range(1, 5)]
        return 1 + np.argmin([m.fit(table, None, weights).bic(table, weights) for m in fits])

    with pytest.raises(nbe.InputError, match=r"set weighting to 'relative'.*or to 'counts'"):
        classes(weights)
    assert classes(weights, weighting="relative") == classes(weights + 0.25) == 2
    assert classes(weights, weighting="counts") > 2


@pytest.mark.parametrize(
    "learner",
    [nbe.NaiveBayesMixture(pseudo_count=0), nbe.NBE(recipe=nbe.PaperRecipe(pseudo_count=0))],
)
def test_with_no_smoothing_a_state_that_no_row_has_is_impossible(learner):
    colours = pd.Categorical(["red", "blue"] * 20, categories=["red", "blue", "green"])
    learner.fit(pd.DataFrame({"colour": colours, "even": [True, False] * 20}))
    with pytest.raises(nbe.ImpossibleEvidence):
        learner.query("even", {"colour": "green"})


def test_the_file_is_the_same_whatever_one_persons_far_salary(fit, tmp_path):
    rng = np.random.default_rng(0)
    table = pair(500, rng).assign(salary=rng.lognormal(10.7, 0.3, 500).round())
    for salary in (2_345_678, 7_654_321):
        table.loc[0, "salary"] = salary
        fit(table).mixture_.save(tmp_path / f"{salary}.npz")
    with np.load(tmp_path / "2345678.npz") as one, np.load(tmp_path / "7654321.npz") as other:
        np.testing.assert_equal(dict(one), dict(other))


@pytest.mark.parametrize("rows", [12, 60, 400])
def test_no_component_stands_for_a_few_rows(fit, rows):
    rng = np.random.default_rng(rows)
    kinds = rng.integers(6, size=(rows // 2, 12))  # Each row has one near twin, and no other kin.
    assert fit(pd.DataFrame(kinds.repeat(2, axis=0))).mixture_.weights.min() * rows > 4.99


@pytest.mark.parametrize("name", ["audiology", "soybean", "auto-imports", "credit-screening"])
def test_training_rows_are_hard_to_tell_from_others(fit, data_folder, name):
    """Averaged over three halvings: with a hundred rows, one halving is good to only 0.04."""
    whole, figures = pd.concat(load_folds(name, data_folder)[0]), []
    for seed in range(3):
        table, trained = whole.sample(frac=1, random_state=seed), np.arange(len(whole)) % 2 == 0
        model = fit(table[trained], seed)
        drawn = model.sample(10_000, seed=0).astype(object).fillna(nbe.MISSING)
        copied = pd.MultiIndex.from_frame(table.astype(object)).isin(
            pd.MultiIndex.from_frame(drawn)
        )
        auc = roc_auc_score(trained, model.score_samples(table))
        figures.append((auc, copied[trained].mean() - copied[~trained].mean()))
    auc, copies = np.mean(figures, axis=0)
    assert auc <= 0.75
    assert copies <= 0.15


def copied_column(rows, rng):
    """`b` copies `a`, which has six states, in 95% of the rows."""
    table = pd.DataFrame(rng.integers(6, size=(rows, 4)), columns=list("abcd"))
    return table.assign(b=table.a.where(rng.random(rows) < 0.94, table.b))


@pytest.mark.parametrize("spread", [2, 5])
def test_lopsided_weights_keep_links_and_raise_no_false_alarms(fit, spread):
    rng = np.random.default_rng(1)
    table, weights = copied_column(1_000, rng), rng.lognormal(0, spread, 1_000)
    with pytest.warns(nbe.DataWarning, match="a few rows have most of the weight"):
        model = fit(table, sample_weight=weights)
    assert min(model.query("b", {"a": state})[state] for state in range(6)) > 0.8
    assert not model.check(table, sample_weight=weights).off.any()


def test_a_few_heavy_rows_of_one_kind_keep_their_share(fit):
    rng = np.random.default_rng(0)
    table = copied_column(1_000, rng).assign(rural=np.arange(1_000) < 12)
    table["miles"] = (rng.lognormal(1, 0.3, 1_000) * np.where(table.rural, 10, 1)).round(1)
    weights = np.where(table.rural, 330.5, 1.0)
    with pytest.warns(nbe.DataWarning, match="say only as much as 19 equal ones"):
        model = fit(table, sample_weight=weights)
    assert model.probability({"rural": True}) == pytest.approx(0.8, abs=0.01)
    assert model.probability({"miles": (10, None)}) == pytest.approx(0.8, abs=0.1)
    assert min(model.query("b", {"a": s, "rural": False})[s] for s in range(6)) > 0.8


@pytest.mark.parametrize("rows", [30, 1_000, 20_000])
def test_capping_leaves_the_ratios_of_the_lighter_rows(rows):
    weights = np.r_[1e9, np.random.default_rng(0).lognormal(0, 3, rows - 1)]
    found = capped(weights)
    assert (found.mean(), found.max()) == pytest.approx((1, max(5, rows / 1_000)))
    ratios = (found / weights)[found < found.max()]
    assert ratios == pytest.approx(ratios[0])
    assert capped(found) is found


def test_a_threshold_on_a_numeric_column_is_kept_sharp(fit):
    rng = np.random.default_rng(0)
    income = rng.lognormal(5, 1, 3_000).round()
    model = fit(pair(3_000, rng).assign(income=income, taxed=income >= 1_300))
    assert model.query("taxed", {"income": (1_300, None)})[True] > 0.85
    assert model.query("taxed", {"income": (1_000, 1_250)})[True] < 0.15
