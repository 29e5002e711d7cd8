import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem, t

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
    assert np.log(row.error_high / row.error) == pytest.approx(reach / row.error)


@pytest.mark.parametrize(
    ("seeds", "rows", "seed_spread", "same_rows"),
    [(1, 50, 0, False), (3, 1, 0.3, True), (3, 50, 0, False), (3, 50, 0, True), (5, 50, 0.4, True)],
)
def test_the_interval_holds_the_true_mean_about_95_times_in_100(
    seeds, rows, seed_spread, same_rows
):
    found = summarise_errors(experiments(600, seeds, rows, seed_spread, same_rows), ["run"])
    assert 0.9 < ((found["error_low"] < 1) & (found["error_high"] > 1)).mean() < 0.99


def test_one_query_and_one_seed_have_no_interval():
    assert summarise_errors(experiments(1, 1, 1, 0, True), ["run"])["error_low"].isna().all()


def test_a_hellinger_distance_has_no_interval_past_one():
    frame = pd.DataFrame({"row": [0, 1] * 2, "seed": 0, "error": [0.01, 0.3] * 2})
    highs = summarise_errors(frame.assign(task=["mar", "mar", "pr", "pr"]), ["task"])["error_high"]
    assert highs["mar"] == 1 < highs["pr"]
