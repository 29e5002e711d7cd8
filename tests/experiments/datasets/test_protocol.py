import json

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from ppl_nbe_experiments import Dataset, catalogue, find_entry, load_folds
from small_problems import clustered_table


def test_ten_folds_test_every_row_once_and_keep_their_three_sets_apart():
    folds = Dataset(clustered_table(300)).folds(seed=3)
    assert sorted(row for fold in folds for row in fold.test.index) == list(range(300))
    for fold in folds:
        assert [len(rows) for rows in fold] == [180, 90, 30]
        assert sorted(row for rows in fold for row in rows.index) == list(range(300))


def test_a_large_table_has_one_fold():
    [fold] = Dataset(clustered_table(5_000)).folds()
    assert [len(rows) for rows in fold] == [3_500, 1_000, 500]


def test_bins_owe_nothing_to_test_rows():
    table = clustered_table()
    [near] = Dataset(table, test=table).folds()
    [far] = Dataset(table, test=table.assign(size=table["size"] + 100)).folds()
    pd.testing.assert_frame_equal(near.train, far.train)
    assert far.test["size"].nunique() == 2  # The top bin, and missing.


def test_what_only_a_test_row_holds_is_still_a_state():
    train = pd.DataFrame({"a": list("xy") * 10, "b": np.arange(20) / 3, "c": np.nan})
    test = pd.DataFrame({"c": [0.5, np.nan], "b": [np.nan, 1.0], "a": ["z", None]})
    [fold] = Dataset(train, test=test, continuous=["b", "c"]).folds()
    assert list(fold.train["a"].cat.categories) == ["x", "y", "z", nbe.MISSING]
    assert fold.test.iloc[0].tolist() == ["z", nbe.MISSING, "any"]
    assert (fold.train.dtypes == fold.test.dtypes).all()


def test_given_validation_rows_are_the_hold_out_set():
    table = clustered_table()
    [fold] = Dataset(table[:200], table[250:], table[200:250]).folds()
    assert [list(rows.index[[0, -1]]) for rows in fold] == [[0, 199], [200, 249], [250, 299]]


def test_parts_with_other_columns_are_refused():
    table = clustered_table()
    with pytest.raises(nbe.InputError, match="'count' differ"):
        Dataset(table, test=table.drop(columns="count")).folds()


def test_names_in_both_collections_need_their_prefix():
    assert len(catalogue()) == 70
    for name in ("msweb", "kdd", "jester"):
        assert find_entry(f"twenty/{name}").collection == "twenty"
        with pytest.raises(nbe.InputError, match="both collections"):
            find_entry(name)


@pytest.mark.parametrize("name", ["annealing", "house-votes", "hepatitis", "shuttle", "thyroid"])
def test_the_protocol_gives_the_recorded_marginal_baseline(name, data_folder):
    manifest = json.loads((data_folder / "paper/manifest.json").read_text())
    [recorded] = [entry["marginal_here"] for entry in manifest if entry["name"] == name]
    scores = []
    for train, hold_out, test in load_folds(name, data_folder):
        counts = {c: pd.concat([train[c], hold_out[c]]).value_counts() + 0.1 for c in test}
        scores += [*sum(np.log(counts[c] / counts[c].sum())[test[c]].to_numpy() for c in test)]
    assert np.mean(scores) == pytest.approx(recorded, abs=0.011)
