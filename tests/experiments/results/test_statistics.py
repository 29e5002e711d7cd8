import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem, t

from ppl_nbe_experiments.report.tallies import mean_errors
from ppl_nbe_experiments.results.statistics import mean_and_stderr, summarise_errors


def experiments(count, seeds, rows, seed_spread, same_rows):
    """Errors whose mean is 1, with a factor for each row, each seed, and each of both."""
    rng = np.random.default_rng(0)

    def factors(spread, *shape):
        return np.exp(rng.normal(-(spread**2) / 2, spread, shape))

    errors = factors(0.5, count, seeds, rows) * factors(seed_spread, count, seeds, 1)
    errors *= factors(0.7, count, 1 if same_rows else seeds, rows) if rows > 1 else 1
    names = ["run", "seed", "row"]
    index = pd.MultiIndex.from_product(map(range, errors.shape), names=names)
    return pd.Series(errors.ravel(), index, name="error").reset_index()


@pytest.mark.parametrize(("seeds", "rows"), [(1, 8), (4, 1)])
def test_with_one_source_of_noise_it_is_students_t(seeds, rows):
    frame = experiments(1, seeds, rows, 0.3, False)
    [found] = mean_and_stderr(frame, "error", ["run"]).itertuples()
    assert (found.stderr, found.freedom) == pytest.approx((sem(frame["error"]), len(frame) - 1))
    [row] = summarise_errors(frame, ["run"]).itertuples()
    reach = t.ppf(0.975, len(frame) - 1) * found.stderr
    # The slope of the cube root turns the mean's reach into that of its cube root.
    assert np.cbrt(row.error_high) - np.cbrt(row.error) == pytest.approx(
        reach / (3 * row.error ** (2 / 3))
    )


@pytest.mark.parametrize(
    ("seeds", "rows", "seed_spread", "same_rows"),
    [(1, 50, 0, False), (3, 1, 0.3, True), (3, 50, 0, False), (3, 50, 0, True), (5, 50, 0.4, True)],
)
def test_the_interval_holds_the_true_mean_about_95_times_in_100(
    seeds, rows, seed_spread, same_rows
):
    found = summarise_errors(experiments(600, seeds, rows, seed_spread, same_rows), ["run"])
    assert 0.9 < ((found["error_low"] < 1) & (found["error_high"] > 1)).mean() < 0.99


@pytest.mark.parametrize(("seeds", "rows"), [(1, 1), (1, 2), (2, 1)])
def test_one_or_two_errors_have_no_interval(seeds, rows):
    found = summarise_errors(experiments(1, seeds, rows, 0, True), ["run"])
    assert found[["error_low", "error_high"]].isna().all(axis=None)


def test_one_miss_in_three_has_an_interval_of_its_own_scale_and_a_distance_stops_at_one():
    frame = pd.DataFrame({"row": [0, 1, 2] * 2, "seed": 0, "error": [0, 0, 0.3] * 2})
    found = summarise_errors(frame.assign(task=["mar"] * 3 + ["map"] * 3), ["task"])
    assert found["error_high"]["mar"] == 1 < found["error_high"]["map"] < 5 * 0.3
    assert found["error_low"].tolist() == [0, 0]


def test_datasets_of_two_queries_each_pool_into_an_interval_that_holds_the_true_mean():
    frame = experiments(400 * 20, 1, 2, 0, False)
    parts = summarise_errors(frame.assign(study=frame["run"] // 20), ["study", "run"])
    others = ["seconds_per_query", "mean_log_prob", "queries", "failed", "out_of_time"]
    found = mean_errors(parts.reset_index().assign(**dict.fromkeys(others, 0)), ["study"])
    assert 0.9 < ((found["error_low"] < 1) & (found["error_high"] > 1)).mean() < 0.99
