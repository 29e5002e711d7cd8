import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import ppl_nbe as nbe

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)"]
LABELS = [*FORMULAS, "'=x", "NA", "?", "'NA", "None", "-", "1,5", 'say "hi"', "a\nb", "né", "#N/A"]
TABLE = pd.DataFrame(
    {
        "=label": [*LABELS, None],
        "number": [*np.linspace(-3, 1, len(LABELS)).round(9), None],
    }
)


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE[["=label"]],
        pd.DataFrame({"one column": ["a b c", "d;e f"]}),
        pd.DataFrame({"count": [-1, 2], "flag": [True, False]}),
    ],
    ids=["labels", "one column", "separators", "numbers"],
)
def test_what_is_written_reads_back(tmp_path, table, ending):
    nbe.write_table(table, tmp_path / f"t.{ending}")
    assert_frame_equal(nbe.read_table(tmp_path / f"t.{ending}"), table)


def test_a_carriage_return_stays_in_its_cell(tmp_path):
    table = pd.DataFrame({"a": ["x\r=y", "z"], "b": [1, 2]})
    nbe.write_table(table, tmp_path / "t.csv")
    assert_frame_equal(nbe.read_table(tmp_path / "t.csv"), table)


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_csv_has_no_formula_and_keeps_negative_numbers(tmp_path, dtype):
    cells = pd.Series([*FORMULAS, "-1.5", "-"], dtype=dtype)
    nbe.write_table(pd.DataFrame({"=a": cells, "b": -2.5}), tmp_path / "t.csv")
    text, numbers = zip(*csv.reader((tmp_path / "t.csv").read_text().splitlines()), strict=True)
    assert text == ("'=a", *(f"'{formula}" for formula in FORMULAS), "-1.5", "-")
    assert set(numbers) == {"b", "-2.5"}


def test_xlsx_stores_text_as_text(tmp_path):
    nbe.write_table(TABLE[:4], tmp_path / "t.xlsx")
    text, numbers = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in text] == [
        (x, "s") for x in ["=label", *FORMULAS]
    ]
    assert (numbers[1].value, numbers[1].data_type) == (-3, "n")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(nbe.InputError, match="cannot hold"):
        nbe.write_table(pd.DataFrame({"a": ["fine", "\0"]}), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.xlsx", "old")]


@pytest.mark.parametrize("name", ["t.arff", "t.json", "t.xlsx.gz"])
def test_a_name_never_promises_another_format(tmp_path, name):
    with pytest.raises(nbe.InputError, match="use"):
        nbe.write_table(TABLE, tmp_path / name)


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(3, 40)
    kinds = [
        lambda: rng.integers(-5, 2000, rows),
        lambda: rng.normal(0, 10.0 ** rng.integers(-6, 9), rows),
        lambda: np.r_[np.nan, rng.uniform(1, 9, rows - 1).round(3)],
        lambda: rng.random(rows) < 0.5,
        lambda: np.r_[["word"] * 2, rng.choice([x for x in LABELS if x != "1,5"], rows - 2)],
        lambda: rng.choice(["a b", "c;d", "e|f", "g\th"], rows),
    ]
    table = pd.DataFrame({f"c {j}": rng.choice(kinds)() for j in range(rng.integers(1, 6))})
    path = tmp_path / f"t.{rng.choice(['csv', 'tsv', 'xlsx'])}"
    nbe.write_table(table, path)
    assert_frame_equal(nbe.read_table(path), table, rtol=1e-14, atol=0)
