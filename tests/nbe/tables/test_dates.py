"""Dates and times: modelled, asked about and given back in the column's own form."""

import datetime

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.tables.encoding import encode

RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(730, size=600), "D"))
LATE = DAYS >= "2024-01-01"
CLOCK = pd.Series(pd.to_timedelta(RNG.integers(480, 1_020, 600), "min"))

FORMS = {
    "timestamps": DAYS,
    "with times": DAYS + CLOCK,
    "in a zone": (DAYS + CLOCK).dt.tz_localize("Europe/Oslo"),
    "date objects": DAYS.dt.date,
    "periods": DAYS.dt.to_period("M"),
    "first of the month": DAYS.dt.to_period("M").dt.to_timestamp(),
    "ISO text": DAYS.dt.strftime("%Y-%m-%d"),
    "day first": DAYS.dt.strftime("%d/%m/%Y"),
    "month first": (DAYS + CLOCK).dt.strftime("%m/%d/%Y %H:%M"),
    "named months": DAYS.dt.strftime("%d %b %Y"),
    "whole numbers": DAYS.dt.strftime("%Y%m%d").astype("Int64"),
}


def timestamps(cells):
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype.kind in "if":
        return pd.to_datetime(cells.astype("int64").astype(str), format="%Y%m%d")
    return cells.dt.tz_localize(None)


@pytest.mark.parametrize("learner", [nbe.NBE(effort=0.2), nbe.NaiveBayesMixture()])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_date(form, learner, tmp_path):
    table = pd.DataFrame({"when": FORMS[form], "late": LATE})
    learner.set_params(random_state=0).fit(table).mixture_.save(tmp_path / "model.npz")
    model = nbe.load(tmp_path / "model.npz")
    assert model.query("late", {"when": ("2024-04-01", None)})[True] > 0.9
    assert model.query("late", {"when": table.when[DAYS.idxmin()]})[False] > 0.9
    when = model.query("when", {"late": True})
    assert abs(when.mean.tz_localize(None) - DAYS[LATE].mean()) < pd.Timedelta(days=30)
    assert when.cdf(datetime.date(2024, 7, 1)) == pytest.approx(0.5, abs=0.1)

    drawn = timestamps(model.sample(500, seed=0).when)
    assert drawn.between("2023-01-01", "2024-12-31").all()
    assert drawn.dt.day.max() == 1 or form not in ("periods", "first of the month")

    gappy = table.assign(when=table.when.mask(table.index % 3 == 0))
    filled = model.impute(gappy)
    assert filled.when.dtype == gappy.when.dtype
    assert set(map(type, filled.when)) == set(map(type, table.when))
    assert (model.predict(filled, "late") == LATE).mean() > 0.95
    assert nbe.infer_schema(filled)["when"].calendar == model.schema["when"].calendar


def test_a_range_takes_in_the_whole_of_its_last_day():
    model = nbe.NBE(effort=0.2, random_state=0).fit(pd.DataFrame({"when": FORMS["with times"]}))
    days = [model.probability({"when": (day, day)}) for day in ("2023-06-01", "2023-06-02")]
    assert model.probability({"when": ("2023-06-01", "2023-06-02")}) == pytest.approx(sum(days))
    assert days[0] == pytest.approx(1 / 730, rel=0.5)


@pytest.mark.parametrize("form", ["durations", "times", "text"])
def test_times_of_day_and_durations(form):
    times = (DAYS + CLOCK).dt
    cells = {"durations": CLOCK, "times": times.time, "text": times.strftime("%H:%M")}[form]
    table = pd.DataFrame({"at": cells, "morning": pd.Timedelta(hours=12) > CLOCK})
    model = nbe.NBE(effort=0.2, random_state=0).fit(table)
    assert model.query("morning", {"at": (None, "11:00")})[True] > 0.9
    assert abs(model.query("at").mean - CLOCK.mean()) < pd.Timedelta(minutes=10)
    assert np.isfinite(model.score(model.sample(50, seed=0)))
    filled = model.impute(table.assign(at=cells.mask(table.index == 0)))
    assert type(filled["at"][0]) is type(cells[0])


def test_dates_that_could_be_read_two_ways_are_not_guessed():
    table = pd.DataFrame({"when": ["01/02/2024", "03/04/2024"] * 10, "x": [0, 1] * 10})
    with pytest.warns(nbe.DataWarning, match="'when' .*day or the month first"):
        assert nbe.infer_schema(table).ignored == ("when",)
    with pytest.raises(nbe.InputError, match=r"'when'.*day or the month first"):
        nbe.infer_schema(table, continuous=["when"])


def moments(cells):
    table = pd.DataFrame({"when": cells})
    schema = nbe.infer_schema(table)
    return pd.Series(schema["when"].calendar.moments(encode(schema, table).values[0]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", ["%Y-%m-%d", "%d %b %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y%m%d"])
@pytest.mark.parametrize("second", ["%d/%m/%Y", "%m/%d/%y"])
def test_a_column_that_mixes_two_forms(first, second):
    days = DAYS[:90]
    cells = days.dt.strftime(first).where(days.index % 3 == 0, days.dt.strftime(second))
    assert moments(cells).tolist() == days.tolist()


def test_one_cell_that_could_be_read_two_ways_is_missing():
    with pytest.warns(nbe.DataWarning, match="'01/02/2024'.*missing"):
        assert pd.isna(moments([*FORMS["ISO text"], "01/02/2024"]).iloc[-1])


def test_the_century_of_a_birthday_is_not_guessed():
    with pytest.raises(nbe.InputError, match="two centuries"):
        moments((DAYS - pd.DateOffset(years=55)).dt.strftime("%d/%m/%y"))


def test_evidence_that_is_no_date_is_refused():
    model = nbe.NaiveBayesMixture(1).fit(pd.DataFrame({"when": DAYS, "late": LATE}))
    for value in ("soon", 5, "2024-02-31"):
        with pytest.raises(nbe.InputError, match="needs a date"):
            model.query("late", {"when": value})


def test_networks_take_dates_once_they_are_binned():
    table = pd.DataFrame({"when": DAYS, "late": LATE})
    assert nbe.Discretizer(bins=2).fit(table).categories_["when"][0].startswith("<202")
    with pytest.warns(nbe.DataWarning, match="'when'.*Discretizer"):
        assert bn.Marginals().fit(table).network_.schema.names == ("late",)


@pytest.mark.parametrize("hours", [0, 6])
def test_a_spreadsheets_serials_are_dates_under_a_name_that_says_so(hours):
    serials = 45_292 + np.arange(0, 600, 3) + (hours / 24 if hours else 0)
    dates = pd.date_range(f"2024-01-01 {hours}:00", periods=200, freq="3D")
    tables = [pd.DataFrame({"Order date": x, "cost": serials}) for x in (serials, dates)]
    model, expected = (nbe.NBE(effort=0.1, random_state=0).fit(table) for table in tables)
    assert model.schema_["cost"].calendar is None
    given = {"Order date": ("2024-03-01", "2024-09-01")}
    assert model.probability(given) == pytest.approx(expected.probability(given))
    np.testing.assert_allclose(model.score_samples(tables[0]), expected.score_samples(tables[1]))
    filled = model.impute(tables[0].mask(np.eye(200, 2, dtype=bool)))
    for rows in model.sample(50, seed=0), filled:
        assert rows["Order date"].between(45_292, 45_892).all()
