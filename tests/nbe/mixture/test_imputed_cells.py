"""What `impute` leaves alone, how it writes amounts, and a file's own row weights."""

import pandas as pd
import pytest

import ppl_nbe as nbe
from ppl_nbe.tables.labels import ROW_WEIGHT


def fitted(table):
    return nbe.NaiveBayesMixture(1).fit(table)


def test_an_unseen_na_beside_regions_is_no_gap():
    model = fitted(pd.DataFrame({"region": ["EU", "EU", "APAC"]}))
    with pytest.warns(nbe.DataWarning, match="'NA'"):
        assert model.impute(pd.DataFrame({"region": ["NA", "?"]})).region.tolist() == ["NA", "EU"]


@pytest.mark.parametrize(
    ("cells", "filled"), [(["0.25%", "0.75%"], "0.5%"), (["($1.25)", "($3.75)"], "-$2.5")]
)
def test_a_filled_amount_has_its_columns_unit(cells, filled):
    assert (
        fitted(pd.DataFrame({"x": cells})).impute(pd.DataFrame({"x": [*cells, None]})).x[2]
        == filled
    )


def test_the_result_shares_no_column_with_the_table():
    table = pd.DataFrame({"x": [1.5, None], "other": [1.0, 2.0]})
    filled = fitted(pd.DataFrame({"x": [1.5, 2.5]})).impute(table)
    filled.loc[0, "other"] = 9
    assert table.other[0] == 1


def test_a_files_row_weights_are_used():
    model = fitted(pd.DataFrame({"a": ["x", "y"] * 50, ROW_WEIGHT: [3, 1] * 50}))
    assert model.query("a")["x"] == pytest.approx(0.75, abs=0.01)
