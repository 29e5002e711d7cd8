"""Whole tables: unknown values, prediction, imputation and sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_nbe as nbe
from random_mixtures import component_likelihoods, random_mixture, with_gaps


@pytest.fixture(scope="module")
def mixture():
    return random_mixture(7, components=9, continuous=2)


def test_an_unknown_value_in_each_method(mixture):
    table = mixture.sample(3, seed=0).astype({"c1": object})
    strange, blank = table.copy(), table.copy()
    strange.loc[1, "c1"], blank.loc[1, "c1"] = "purple", None
    named = {"expected_warning": nbe.DataWarning, "match": "'c1'.*'purple'"}
    with pytest.raises(nbe.InputError, match="no state 'purple'; its states are 'w'"):
        mixture.query_many("c0", strange)
    with pytest.warns(**named):
        assert np.isinf(mixture.score_samples(strange)).tolist() == [False, True, False]
    with pytest.warns(**named):
        assert mixture.score(strange, unknown="missing") == pytest.approx(mixture.score(blank))
    with pytest.warns(**named):
        pd.testing.assert_series_equal(mixture.predict(strange, "g0"), mixture.predict(blank, "g0"))
    strange.loc[1, "g1"] = blank.loc[1, "g1"] = np.nan
    with pytest.warns(**named):
        filled = mixture.impute(strange)
    assert filled.loc[1, "c1"] == "purple"
    assert filled.loc[1, "g1"] == pytest.approx(mixture.impute(blank).loc[1, "g1"])


def test_imputed_cells_are_the_modes_and_means_of_their_queries(mixture):
    table = with_gaps(mixture.sample(30, seed=1), 0.3).set_axis(range(100, 130))
    table = table.astype({"c0": "string", "c1": object}).assign(note="kept")
    before, filled = table.copy(), mixture.impute(table)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(filled.mask(table.isna()), table)
    for label, row in table.drop(columns="note").iterrows():
        for name in row.index[row.isna()]:
            answer = mixture.query(name, row)
            expected = (
                pytest.approx(answer.mean) if name[0] == "g" else answer.probabilities.idxmax()
            )
            assert filled.loc[label, name] == expected


def test_an_empty_column_and_a_question_mark_are_filled(mixture):
    table = mixture.sample(4, seed=0).assign(c0=np.nan, c1=["w", "?", "x", "?"], g0=None)
    filled = mixture.impute(table)
    assert set(filled.c0) | set(filled.c1) <= set("wxyz")
    assert filled.g0.between(0, 20).all()


def test_an_array_is_imputed_as_an_array():
    points = np.random.default_rng(0).normal(size=(50, 2))
    model = nbe.NaiveBayesMixture(1).fit(points)
    filled = model.impute(np.array([[1.5, np.nan]]))
    np.testing.assert_allclose(filled, [[1.5, points[:, 1].mean()]], atol=1e-6)


def test_conditional_samples_follow_the_queries(mixture):
    given = {"c0": "w", "c1": {"w", "x"}, "g0": (8, 11)}
    rows = mixture.sample(20_000, given, seed=0)
    assert (rows.c0 == "w").all()
    assert rows.g0.between(8, 11).all()
    expected = mixture.query(["c1", "c2"], given).table.ravel()
    counts = rows.groupby(["c1", "c2"], observed=False).size().to_numpy()
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0] * len(rows)).pvalue > 1e-3
    for name in ("g0", "g1"):
        assert stats.kstest(rows[name], mixture.query(name, given).cdf).pvalue > 1e-3


def test_a_long_table_scores_as_its_parts_on_any_threads():
    mixture = random_mixture(0, components=70, continuous=1)
    table = mixture.sample(70_000, seed=0)
    with nbe.thread_limit(3):
        whole = mixture.score_samples(table)
    with nbe.thread_limit(1):
        np.testing.assert_array_equal(whole, mixture.score_samples(table))
    np.testing.assert_allclose(whole[-100:], mixture.score_samples(table[-100:]))


def test_no_rows_give_no_answers(mixture):
    table = mixture.sample(0)
    assert len(mixture.query_many("c0", table)) == len(mixture.impute(table)) == 0


@pytest.mark.parametrize("rows", [-1, 2.5, 10**12])
def test_a_bad_sample_size_is_refused(mixture, rows):
    with pytest.raises(nbe.InputError, match="rows"):
        mixture.sample(rows)


@pytest.mark.parametrize("components", [1, 9, 32, 70])
def test_a_long_table_of_states_is_multiplied_out_exactly(components):
    model = random_mixture(components, components, categorical=12, zeros=components == 9)
    table = with_gaps(model.sample(600, seed=0), np.linspace(0, 0.3, 12) ** 2).assign(c5=None)
    joints = np.array([component_likelihoods(model, row) for row in table[:30].to_dict("records")])
    np.testing.assert_allclose(model.score_samples(table)[:30], np.log(joints.sum(axis=1)))
    np.testing.assert_allclose(model.predict_proba(table)[:30], joints / joints.sum(1)[:, None])


def test_a_row_too_unlikely_to_multiply_out_is_still_scored():
    schema = nbe.Schema.from_states(dict.fromkeys("abcd", (0, 1, 2)))
    model = nbe.Mixture(schema, [0.5, 0.5], [[1, 1], [1e-100, 3e-100], [0, 0]] * 4)
    table = pd.DataFrame([[0] * 4] * 200 + [[1] * 4, [2] * 4], columns=list("abcd"))
    assert model.score_samples(table)[-3:] == pytest.approx(
        [0, np.log(41) - 400 * np.log(10), -np.inf]
    )
    assert model.predict_proba(table[:-1])[-1] == pytest.approx([1 / 82, 81 / 82])
