"""Values that a file must not lose or merge on the way in."""

import pandas as pd
import pytest

import ppl_nbe as nbe


def read(tmp_path, text, **options):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return nbe.read_table(tmp_path / "table.csv", **options)


@pytest.mark.parametrize("unit", ["%", " %", " €"])
def test_a_unit_after_a_decimal_comma_gives_the_same_variable(tmp_path, unit):
    points = f"rate,kind\n1.5{unit},a\n2.25{unit},b\n-3{unit},a\n"
    commas = points.replace(",", ";").replace(".", ",")
    table = read(tmp_path, commas)
    pd.testing.assert_frame_equal(table, read(tmp_path, points))
    assert nbe.infer_schema(table)["rate"] == nbe.Continuous("rate", 0.01)


def test_long_account_numbers_stay_apart(tmp_path):
    accounts = [f"{10**22 + last}" for last in (1, 2, 1)]
    table = read(tmp_path, "account,n\n" + "".join(f"{account},1\n" for account in accounts))
    assert nbe.infer_schema(table)["account"].states == tuple(accounts[:2])


@pytest.mark.parametrize("marks", [[-9], -9, "-9"])
def test_a_number_can_mark_a_missing_cell(tmp_path, marks):
    assert read(tmp_path, "a,b\n1,-9\n2,3\n", missing_marks=marks).b.isna().tolist() == [1, 0]


def test_parquet_keeps_row_labels_and_drops_row_numbers(tmp_path):
    for index, columns in ((["s1", "s2"], ["index", "a"]), ([4, 9], ["a"])):
        pd.DataFrame({"a": [1, 2]}, index).to_parquet(tmp_path / "table.parquet")
        assert nbe.read_table(tmp_path / "table.parquet").columns.tolist() == columns
