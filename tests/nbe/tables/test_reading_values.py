"""Values that a file must not lose or merge on the way in."""

import warnings

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import ppl_nbe as nbe
from ppl_nbe.tables.encoding import encode
from ppl_nbe.tables.labels import ROW_WEIGHT, as_number

pytestmark = pytest.mark.filterwarnings("error::ppl_nbe.DataWarning")


def read(tmp_path, text, name="table.csv", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return nbe.read_table(tmp_path / name, **options)


@pytest.fixture(params=["frame", "csv", "xlsx"])
def table(request, tmp_path):
    """Makes a table whose column `x` has these texts: as a DataFrame, or by way of a file."""

    def table(cells):
        frame = pd.DataFrame({"x": cells, "group": (["p", "q"] * len(cells))[: len(cells)]})
        if request.param == "frame":
            return frame
        path = tmp_path / f"table.{request.param}"
        (frame.to_csv if request.param == "csv" else frame.to_excel)(path, index=False)
        return nbe.read_table(path)

    return table


def numbers(frame):
    return encode(nbe.infer_schema(frame), frame).values[0].tolist()


@pytest.mark.parametrize("pattern", ["{:05}", "{:03}", "{:04}.1"])
def test_padded_codes_are_labels(table, pattern):
    codes = [pattern.format(37 * n) for n in range(1, 30)]
    assert nbe.infer_schema(table([*codes * 3, "?"]))["x"].states == tuple(codes)


def test_one_stray_zero_in_front_makes_no_codes(table):
    assert numbers(table(["05", *map(str, range(6, 20))] * 3))[:2] == [5, 6]


def test_numbers_stay_numbers_where_no_code_could_be_lost(tmp_path):
    frame = read(tmp_path, "a,b,c\n0.00,2,x\0\n-0.00,2.0,x\n0.50,2.5,y\n")
    assert frame.values.tolist() == [[0, 2, "x"], [0, 2, "x"], [0.5, 2.5, "y"]]


def test_a_workbook_shows_its_padding(tmp_path):
    book = openpyxl.Workbook()
    for row in [["zip", "n"], [37, 1], [10001, 2]]:
        book.active.append(row)
    book.active["A2"].number_format = book.active["A3"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert nbe.read_table(tmp_path / "t.xlsx")["zip"].tolist() == ["00037", "10001"]


def test_codes_that_look_alike_stay_apart(table):
    codes = ["250.0", "250.00", "250.1", "250.10"]
    frame = table(codes * 5)
    with pytest.warns(nbe.DataWarning, match="kept apart"):
        assert nbe.infer_schema(frame)["x"].states == tuple(codes)
    schema = nbe.infer_schema(frame, categorical=["x"])
    assert encode(schema, frame).codes[0].tolist() == [0, 1, 2, 3] * 5


@pytest.mark.parametrize(
    "codes", [["001", "01", "1"], ["1000", "1e3"], ["3", "3.0", "3.1", "3.10"]]
)
def test_a_column_named_as_categorical_keeps_its_spellings(table, codes):
    assert nbe.infer_schema(table(codes * 2), categorical=["x"])["x"].states == tuple(codes)


def test_a_second_spelling_leaves_measurements_as_they_are(table):
    cells = [f"{n}.5" for n in range(20)]
    with pytest.warns(nbe.DataWarning, match=r"'1\.50'.*categorical"):
        assert numbers(table([*cells, "1.50"]))[-1] == 1.5
    with warnings.catch_warnings(action="ignore"):
        assert len(nbe.infer_schema(table(["1", "1.0", "2"]), categorical="x")["x"].states) == 2


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("($576.90)", -576.9),
        ("$(1,576.90)", -1576.9),
        ("($1,576)", -1576),
        ("-$5", -5),
        ("$-5", -5),
        ("$5.25-", -5.25),
        (" $ 1,234,567.00 ", 1234567),
        ("$ -", 0),
    ],
)
def test_amounts_as_accountants_write_them(table, cell, number):
    assert numbers(table(["$12.00", "$3.25", cell])) == [12, 3.25, number]


@pytest.mark.parametrize("word", ["(5", "--5", "1.2.3", "1,200", "5+", "1_0", "$", ".", "0x1F"])
def test_what_is_no_number(word):
    assert as_number(word) is None


def test_euros_with_decimal_commas(tmp_path):
    assert numbers(read(tmp_path, "a;b\n€ 1.234,50;x\n(€2,25);y\n")) == [1234.5, -2.25]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["$1.50", "€2.50", "£3.50"], "currencies.*'£', '€'"), (["12.5%", "0.125"], "percentages")],
)
def test_mixed_units_are_not_one_number(table, cells, cause):
    frame = table(cells)
    with pytest.warns(nbe.DataWarning, match=f"left out.*'x'.*{cause}"):
        assert nbe.infer_schema(frame).names == ("group",)
    with pytest.raises(nbe.InputError, match=f"'x'.*{cause}"):
        nbe.infer_schema(frame, continuous=["x"])
    with pytest.raises(nbe.InputError, match=f"'x'.*{cause}"):
        encode(nbe.Schema((nbe.Continuous("x", 1),)), frame)


@pytest.mark.parametrize("place", [0, 400])
def test_a_stray_code_is_a_word_wherever_it_is(table, place):
    cells = [str(n % 50) for n in range(400)]
    with pytest.warns(nbe.DataWarning, match="'0x1F'"):
        assert np.isnan(numbers(table([*cells[:place], "0x1F", *cells[place:]]))[place])


@pytest.mark.parametrize(
    "text",
    [
        "region,n\nNA,1\nEU,2\nAPAC,3\n",
        '"region","n"\nNA,1\nEU,2\nAPAC,3\n',
        "region,n\nNA,1\nEurope,2\n,NA\n",
        "region,n\nNA,1\nEurope,\nAsia,3\n",
    ],
)
def test_na_is_a_label_where_the_file_shows_that(tmp_path, text):
    with pytest.warns(nbe.DataWarning, match="'region'.*label.*missing_marks"):
        assert read(tmp_path, text).region[0] == "NA"


@pytest.mark.parametrize(
    "text",
    [
        "x,n\nNA,1\nred,NA\nblue,3\n",
        "x,n\nNA,1\nyes,2\nno,3\n",
        "x,n\nNA,1\nM,2\nF,3\n",
        "x,n\nNA,1\n2024-01-31,2\n",
        "x,n\nNA,1\nNA,2\n",
        '"x","n"\nNA,1\n"CA",2\n"NY",3\n',
    ],
)
def test_na_is_missing_where_the_file_shows_that(tmp_path, text):
    assert pd.isna(read(tmp_path, text).x[0])


@pytest.mark.parametrize("text", ["x,n\nNA,1\nEurope,2\n", "x,n\nNA,1\nEU,NA\nUS,3\n"])
def test_na_is_asked_about_elsewhere(tmp_path, text):
    with pytest.raises(nbe.InputError, match=r"NA in the column 'x'.*missing_marks"):
        read(tmp_path, text)
    assert read(tmp_path, text, missing_marks="?").x[0] == "NA"
    assert pd.isna(read(tmp_path, text, missing_marks="NA").x[0])


def test_na_is_a_new_value_beside_labels_like_it():
    frame = pd.DataFrame({"x": ["NA"]})
    assert encode(nbe.Schema.from_states({"x": ["red", "blue"]}), frame).codes.tolist() == [[-1]]
    with pytest.raises(nbe.InputError, match="no state 'NA'"):
        encode(nbe.Schema.from_states({"x": ["EU", "APAC"]}), frame)


@pytest.mark.parametrize("source", ["arrow", "parquet", "csv"])
def test_long_whole_numbers_keep_every_digit_beside_a_null(tmp_path, source):
    cells = [2**60 + 1, 2**60 + 2, None]
    table = pa.table({"x": cells, "n": [1, None, 3]})
    if source == "parquet":
        pa.parquet.write_table(table, tmp_path / "t.parquet")
        table = nbe.read_table(tmp_path / "t.parquet")
    elif source == "csv":
        table = read(tmp_path, f"x,n\n{cells[0]},1\n{cells[1]},\n,3\n")
    schema = nbe.infer_schema(table)
    assert schema["x"].states == tuple(cells[:2])
    assert encode(schema, table).codes[0].tolist() == [0, 1, -1]


ARFF = "@relation r % a name\n@attribute a{x 'y, %z'} % two\n@attribute b real\n@data\n"


@pytest.mark.parametrize(
    "rows",
    [
        "x\t1\n'y, %z'\t?\n",
        'x 1\n  "y, %z"  ?\n',
        "x,1 % it's one\n% a line\n'y, %z' , ?,\n",
        "{1 1} % sparse\n{0 'y, %z'\t1 ?}\n",
    ],
)
def test_arff_as_weka_reads_it(tmp_path, rows):
    expected = pd.DataFrame({"a": pd.Categorical(["x", "y, %z"]), "b": [1, np.nan]})
    pd.testing.assert_frame_equal(read(tmp_path, ARFF + rows, "t.arff"), expected)


def test_arff_row_weights_are_kept_and_are_no_variable(tmp_path):
    with pytest.warns(nbe.DataWarning, match="weights"):
        frame = read(tmp_path, ARFF + "x,1,{5}\nx,2\n{1 3}, {0.5}\n{1 4}\n", "t.arff")
    assert (frame.b.tolist(), frame[ROW_WEIGHT].tolist()) == ([1, 2, 3, 4], [5, 1, 0.5, 1])
    assert nbe.infer_schema(frame).names == ("a", "b")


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


@pytest.mark.parametrize(
    ("column", "other", "expected"),
    [
        (["1.234", "987"], ["1,5", "2"], [1234, 987]),
        (["1.234", "2.345"], ["1.5", "2"], [1.234, 2.345]),
        (["1,234", "987"], ["1.5", "2"], [1234, 987]),
        (["1.234", "987"], ["1.5", "2"], None),
        (["1.234", "2.345"], ["01.02", "13.04"], None),
        (["1.234", "2.345"], ["1,2", "1,2,3"], None),
    ],
)
def test_a_mark_before_three_digits_is_settled_by_other_amounts(tmp_path, column, other, expected):
    text = "a;b\n" + "".join(f"{a};{b}\n" for a, b in zip(column, other, strict=True))
    if expected:
        assert read(tmp_path, text)["a"].tolist() == expected
    else:
        with pytest.raises(nbe.InputError, match="decimal mark or a thousands separator"):
            read(tmp_path, text)


def test_a_late_number_shows_a_columns_decimal_mark(tmp_path):
    values = [*np.arange(1_000, 1_400) / 1_000, 0.125]
    text = "a;b\n" + "".join(f"{value:.3f};1,5\n" for value in values)
    assert read(tmp_path, text)["a"].tolist() == values


@pytest.mark.parametrize("late", ["2.5", "", "NA", "?", "inf", " 2.5", "word", "1e3"])
def test_a_column_of_measurements_reads_as_a_short_one_does(tmp_path, late):
    rows = [f"{value},x" for value in np.random.default_rng(0).normal(size=1_200)] + [f"{late},y"]
    long, short = (read(tmp_path, "\n".join(["a,b", *rows[start:]])) for start in (0, -50))
    pd.testing.assert_frame_equal(long[-50:].reset_index(drop=True), short)


def test_words_in_capitals_are_no_abbreviations(tmp_path):
    table = read(tmp_path, "mass,sex\n3750,MALE\nNA,NA\n3250,FEMALE\n")
    assert table["sex"].isna().tolist() == [False, True, False]
