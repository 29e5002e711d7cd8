"""Numeric columns with a shape: every answer against sums over the column's own values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_nbe as nbe
from small_problems import pair

VALUES = np.arange(-50, 4_000) / 2


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pair(800, rng)
    table["x"] = (rng.gamma(2 + 6 * table.a, 3) * (rng.random(800) > 0.3) * 2).round() / 2
    table["y"] = table.x + rng.normal(size=800)
    return table


@pytest.fixture(scope="module", params=["NBE", "TreeMixture"])
def model(request, table):
    return getattr(nbe, request.param)(effort=0.3, random_state=0).fit(table).mixture_


@pytest.mark.parametrize("interval", [(None, None), (0.2, 17), (30, None)])
def test_a_density_is_the_sum_over_the_grid(model, interval):
    rows = pd.DataFrame({"a": None, "b": True, "x": VALUES, "y": 14.25})
    chances = np.exp(model.score_samples(rows)) * rows.x.between(
        interval[0] or -99, interval[1] or 1e9
    )
    given = {"b": True, "x": interval, "y": 14.25}
    steps = 0.5 * model.schema["y"].resolution
    assert model.probability(given) == pytest.approx(chances.sum() * steps, rel=1e-4)
    density, chances = model.query("x", given), chances.to_numpy() / chances.sum()
    mean = chances @ VALUES
    assert density.mean == pytest.approx(mean, rel=1e-3)
    assert density.std == pytest.approx(np.sqrt(chances @ (VALUES - mean) ** 2), rel=0.02)
    np.testing.assert_allclose(density.cdf(VALUES + 0.2), chances.cumsum(), atol=1e-4)
    np.testing.assert_allclose(density.pdf(VALUES) / 2, chances, atol=1e-4)
    levels = np.array([0.03, 0.2, 0.5, 0.97])
    assert (
        density.quantile(levels).tolist() == VALUES[chances.cumsum().searchsorted(levels)].tolist()
    )


def test_batches_equal_lone_queries(model, table):
    rows = table[:8].mask(np.random.default_rng(0).random((8, 4)) < 0.3)
    for engine in model, nbe.PyroEnumeration(model):
        moments, filled = engine.query_many("x", rows), model.impute(rows)
        for label, row in rows.iterrows():
            density = engine.query("x", row.drop("x"))
            np.testing.assert_allclose(moments.loc[label], [density.mean, density.std])
            if np.isnan(row.x):
                assert filled.x[label] == round(2 * density.mean) / 2


def test_samples_follow_the_queries(model):
    given = {"b": True, "y": (3, 30)}
    rows = model.sample(5_000, given, seed=0)
    assert rows.y.between(3, 30).all()
    assert stats.kstest(rows.y, model.query("y", given).cdf).pvalue > 1e-3
    points = np.arange(0, 40, 2.5)
    shares = (rows.x.to_numpy()[:, None] <= points).mean(axis=0)
    np.testing.assert_allclose(shares, model.query("x", given).cdf(points), atol=0.025)


def test_a_rows_gaps_are_drawn_together(model):
    rows = pd.DataFrame({"a": None, "b": None, "x": np.nan, "y": [12.0] * 4_000})
    filled = model.impute(rows, draw=True, seed=0)
    assert (filled.y == 12).all()
    expected = model.query(["a", "b"], {"y": 12.0}).table.ravel() * len(rows)
    assert stats.chisquare(filled.groupby(["a", "b"]).size(), expected).pvalue > 1e-3
    assert filled.equals(model.impute(rows, draw=True, seed=0))
    assert not filled.equals(model.impute(rows, draw=True, seed=1))


def test_it_saves_and_loads(model, table, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = nbe.load(tmp_path / "model.npz")
    assert loaded.schema == model.schema
    assert loaded.score(table) == model.score(table)


def test_check_reports_the_queries_and_the_rows(model, table):
    assert not model.check(table)["off"].any()
    other = table.assign(b=~table.b)
    worst = model.check(other, pairs=4).iloc[0]
    assert worst.off
    assert {worst.given, worst.variable} == {"a", "b"}
    rows = other[other[worst.given] == worst.value]
    assert worst.rows == len(rows)
    assert worst.share == pytest.approx((rows[worst.variable] == worst.state).mean())
    answer = model.query(worst.variable, {worst.given: worst.value})
    assert worst.model == pytest.approx(answer[worst.state])


def test_clusters_are_described_in_the_columns_units():
    rng = np.random.default_rng(0)
    owner = rng.random(900) < 0.3
    rent = np.where(owner, 0, rng.integers(500, 900, 900))
    table = pd.DataFrame({"owner": owner, "rent": rent, "noise": rng.normal(size=900)})
    clusters = nbe.NBE(random_state=0).fit(table).describe()
    assert "rent = 0: 100%" in " ".join(clusters.table.loc[1].iloc[1:]).replace("99%", "100%")
    assert "noise" not in repr(clusters)


@pytest.mark.parametrize("seed", range(40))
def test_any_column_has_a_shape_that_sums_to_one_and_keeps_its_bounds(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([3, 5, 20, 200, 2_000]))
    x = rng.standard_t(rng.choice([1, 30]), rows) * 10.0 ** rng.integers(-6, 9)
    x = [
        x,
        abs(x),
        -abs(x),
        x.round(),
        x.round(2),
        x * (rng.random(rows) < 0.2),
        0 * x + 7,
        1e9 * abs(x).max() + x,
    ][seed % 8]
    model = nbe.NBE(continuous="all", effort=0, random_state=0).fit(x[:, None])
    assert model.probability({0: (None, None)}) == pytest.approx(1)
    assert np.isfinite(model.score_samples(np.r_[x, -1e99, 1e99][:, None])).all()
    assert model.sample(500, seed=0)[0].between(x.min(), x.max()).all()
    gaps = model.query(0).cdf(x) - stats.rankdata(x, "max") / rows
    assert np.abs(gaps).max() < 0.02 + 1.5 / np.sqrt(rows)
