"""`fit` and then `impute`, on files whose cells could be misread."""

import re

import pytest

from ppl_nbe_experiments.cli import main


@pytest.fixture
def impute(tmp_path, monkeypatch, capsys):
    """Fit one table and impute another. Gives the rows that come back, and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        output = capsys.readouterr()
        assert not stop.value.code, output.err
        return output

    def impute(train, gappy):
        (tmp_path / "train.csv").write_text("\n".join(["x,y", *train * 20]))
        (tmp_path / "gappy.csv").write_text("\n".join(["x,y", *gappy]))
        run("fit", "train.csv", "--out", "model.npz")
        rows, messages = run("impute", "model.npz", "gappy.csv")
        return rows.splitlines()[1:], messages

    return impute


def test_na_stays_a_region(impute):
    rows, messages = impute(["NA,a", "EU,b", "APAC,c"], ["NA,b", "NA,", "NA,?"])
    assert rows == ["NA,b", "NA,a", "NA,a"]
    assert messages.splitlines() == ["filled 2 cell(s) in 'y'"]


def test_a_gap_among_padded_codes_gets_one_of_them(impute):
    train = [f"{37 * n:05},{'ab'[n == 2]}" for n in range(1, 20)]
    assert impute(train, ["00037,a", ",b"])[0] == ["00037,a", "00074,b"]


def test_codes_that_look_alike_are_told_apart_in_a_file_that_has_one_of_them(impute):
    train = ["250.0,a", "250.00,b", "250.1,c", "250.10,d"]
    assert impute(train, ["250.10,", ",b"])[0] == ["250.10,d", "250.00,b"]


def test_a_full_table_comes_back_as_it_was(impute):
    rows = ["($576.90),a", "$12.00,b", "-$3.50,b"]
    assert impute(rows, rows) == (rows, "no cell was empty\n")


def test_a_filled_amount_has_the_files_decimal_mark(impute):
    rows, _ = impute(['"1,25 €",a', '"7,75 €",b'], ['"1,25 €",a', ",b"])
    assert re.fullmatch(r'"\d,\d+ ?€?",b', rows[1])
