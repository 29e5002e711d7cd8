import gzip
import io
import json
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import ppl_nbe as nbe

pytestmark = pytest.mark.filterwarnings("error::ppl_nbe.DataWarning")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "city": RNG.choice(["Zürich", "Paris, TX", "a;b", "None"], 30),
        "age": RNG.integers(18, 80, 30),
        "income": [*RNG.normal(0, 3000, 29).round(2), np.nan],
        "smoker": RNG.random(30) < 0.5,
    }
)
CSV = TABLE.to_csv(index=False)
HEADER, *LINES = CSV.splitlines(keepends=True)
BODY = "".join(LINES)
EUROPEAN = TABLE.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return nbe.read_table(tmp_path / name, **options)

    return read


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


SHEET = [list(TABLE), *TABLE.astype(object).where(TABLE.notna(), None).values.tolist()]

SAME = {
    "plain": CSV,
    "gzip": gzip.compress(CSV.encode()),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "pipes": TABLE.to_csv(index=False, sep="|"),
    "spaces": TABLE.to_csv(index=False, sep=" ", na_rep="?"),
    "decimal commas": EUROPEAN,
    "thousands commas": TABLE.to_csv(index=False, float_format="{:,.2f}".format),
    "thousands points": TABLE.to_csv(
        index=False, sep=";", float_format=lambda x: f"{x:,.2f}".translate({44: ".", 46: ","})
    ),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CSV).encode("utf-16-be"),
    "separate accents": CSV.replace("ü", "u\u0308"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "blank rows": "\n" + HEADER + "\n,,,\n" + LINES[0] + "  \n" + "".join(LINES[1:]) + ",,,\n\n",
    "spaces around cells": TABLE.to_csv(index=False, sep="\t").replace("\t", " \t "),
    "spaces before quotes": TABLE.to_csv(index=False, sep="|", quoting=1).replace("|", ", "),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "question marks": TABLE.to_csv(index=False, na_rep="?"),
    "NA": TABLE.to_csv(index=False, na_rep="NA"),
    "n/a among numbers": TABLE.to_csv(index=False, na_rep="n/a"),
}

SAME_WITH_A_NOTE = {
    "cp1252": CSV.encode("cp1252"),
    "Survey.*above": "Survey\n\n" + CSV,
    "Survey.*header": "Survey,,,\n,,,\n" + CSV,
    "Exported": "Survey, 2024\nExported:,today,,\n" + CSV,
    "sep=": "sep=;\n" + EUROPEAN,
    "repeat the header": HEADER + "".join(LINES[:15]) + HEADER + "".join(LINES[15:]),
    "totals": f"{CSV}Total,{TABLE['age'].sum()},,\n",
    "read as decimal marks": TABLE.to_csv(index=False, decimal=","),
    "read as negative": TABLE.to_csv(
        index=False, float_format=lambda x: f"({-x})" if x < 0 else str(x)
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(read, form):
    assert_frame_equal(read(SAME[form]), TABLE)


@pytest.mark.parametrize("note", SAME_WITH_A_NOTE)
def test_what_is_skipped_or_assumed_is_named(read, note):
    with pytest.warns(nbe.DataWarning) as caught:
        assert_frame_equal(read(SAME_WITH_A_NOTE[note]), TABLE)
    assert pd.Series([str(warning.message) for warning in caught]).str.contains(note).any()


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (BODY, (30, 4)),
        ("0,1,1\n1,0,1\n0,0,0\n", (3, 3)),
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", (2, 3)),
        ("1,5;2,25\n3,5;4,75\n", (2, 2)),
        ("x,x,o\nx,o,b\no,x,o\n", (3, 3)),
        ("?,1,a\n2,1,a\n3,2,b\n", (3, 3)),
        ('18.0   8  307.0\t"chevy malibu"\n15.0   8  ?\t"buick"\n', (2, 4)),
        ("7\n8\n", (2, 1)),
        ("3,1,4\n", (1, 3)),
        ("#f00;1\n#0f0;2\n#f00;2\n", (3, 2)),
    ],
)
def test_headerless_files_lose_no_row(read, text, shape):
    frame = read(text, "table.data")
    assert (frame.shape, list(frame)) == (shape, list(range(shape[1])))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,b\nx,y\n", ["a", "b"]),
        ("y,age\ny,30\nn,40\n", ["y", "age"]),
        ("0,1,2\n0.5,0.1,7\n0.2,0.3,9\n", [0, 1, 2]),
        (",a,b\n0,x,1.5\n1,y,2.5\n", ["Unnamed: 0", "a", "b"]),
        ("city\nNew York\nSan Jose\n", ["city"]),
        ("home town\nNew York\nSan Jose\n", ["home town"]),
    ],
)
def test_headers(read, text, names):
    frame = read(text)
    assert (list(frame), len(frame)) == (names, text.count("\n") - 1)


@pytest.mark.parametrize(
    ("text", "message", "options", "cells"),
    [
        ("2019,2020\n5,6\n", "header", {"header": True}, [[5, 6]]),
        ("1,2,3\n3,1,2\n", "header", {"header": False}, [[1, 2, 3], [3, 1, 2]]),
        ("a;b\n1.234;x\n", "'1.234'.*'a'.*decimal", {"decimal": ","}, [[1234, "x"]]),
        ('a,b\n"1,234",x\n', "decimal", {"decimal": ","}, [[1.234, "x"]]),
        ("a;b\n1.5;x\n2,5;x\n", "both", {"decimal": ","}, [[1.5, "x"], [2.5, "x"]]),
        ("a,b;c\nx,y;z\n", "separator", {"separator": ";"}, [["x,y", "z"]]),
        ("h\n1,5\n1,75\n", "row 2.*separator", {"separator": ";"}, [[1.5], [1.75]]),
        ("a,b\nkg,cm\n1,2\n", "row 2.*units", {"skip_rows": [2]}, [[1, 2]]),
        ("A, B\n\na,b\nx,y\nx,y\n", "row 3", {"skip_rows": [1]}, [["x", "y"]] * 2),
        ("a,b\n1,2\n\n3\n", "row 4.*1 cell", {"skip_rows": [4]}, [[1, 2]]),
        ("a,b\n1,2\n1,2,3\n", "row 3.*3 cell", {"skip_rows": [3]}, [[1, 2]]),
        ("a,b\n1,2\n".encode("utf-16-le"), "encoding", {"encoding": "utf-16-le"}, [[1, 2]]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, message, options, cells):
    with pytest.raises(nbe.InputError, match=message):
        read(text)
    assert read(text, **options).values.tolist() == cells


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("\n \n", "t.csv", "empty"),
        (HEADER, "t.csv", "no rows"),
        ('a,b\n1,"x\n2,y\n', "t.csv", "row 2.*quote"),
        ("a,b\n" + "1,x\n" * 400 + '1,"x\n2,y\n3,"z\n4,w\n', "t.csv", "row 402.*quote"),
        ("a,b\n" + "1,x\n" * 400 + "2\n", "t.csv", "row 402"),
        (gzip.compress(CSV.encode())[:-20], "t.csv.gz", "damaged"),
        (workbook(data=SHEET), "t.csv", "encoding"),
        (CSV, "t.xlsx", "another format"),
        (CSV, "t.parquet", "another format"),
        (CSV, "t.arff", "Invalid layout"),
        (CSV, "t.xls", "use CSV, xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_broken_files(read, content, name, message):
    with pytest.raises(nbe.InputError, match=f"cannot read .*{name}: .*{message}"):
        read(content, name)


def test_a_first_row_that_could_be_names_is_named(read):
    with pytest.warns(nbe.DataWarning, match="'sunny'.*read as data"):
        assert len(read("sunny,hot,no\nsunny,mild,yes\nrain,hot,no\n")) == 3


def test_excels_separator_line_above_a_headerless_table(read):
    with pytest.warns(nbe.DataWarning, match="sep="):
        assert read("sep=,\n1.5,1,p\n2.5,2,p\n").shape == (2, 3)


def test_a_missing_file(tmp_path):
    with pytest.raises(nbe.InputError, match="No such file"):
        nbe.read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "options",
    [{"separator": ";;"}, {"decimal": ";"}, {"header": 0}, {"encoding": "x"}, {"skip_rows": 2}],
)
def test_bad_options(read, options):
    with pytest.raises(nbe.InputError, match=next(iter(options))):
        read(CSV, **options)


def test_a_named_encoding_is_used_or_refused(read):
    assert read("a\nщи\n".encode("cp1251"), encoding="cp1251")["a"][0] == "щи"
    with pytest.raises(nbe.InputError, match="not utf-8"):
        read(CSV.encode("cp1252"), encoding="utf-8")


def test_missing_marks(read):
    frame = read("land,n\nNA,-999\nFR,1\n", missing_marks=["-999"])
    assert_frame_equal(frame, pd.DataFrame({"land": ["NA", "FR"], "n": [np.nan, 1]}))


def test_cells_keep_their_value(read):
    frame = read('code,big,text\n01,9007199254740993,"two\nlines"\n1.0,,0\n')
    assert frame["code"].tolist() == [1, 1]
    assert frame["big"][0] == 2**53 + 1
    assert frame["text"].tolist() == ["two\nlines", "0"]


def test_hexadecimal_codes_stay_text(read):
    assert read("a,b\n0x1A,1\n0x2B,2\n")["a"].tolist() == ["0x1A", "0x2B"]


def test_a_stray_word_among_decimal_commas(read):
    assert read("a;b\nx;1,5\nx;2,5\nx;lost\n")["b"].tolist() == ["1.5", "2.5", "lost"]


def test_repeated_names(read):
    with pytest.warns(nbe.DataWarning, match="repeat"):
        assert list(read("x,x\n1,2\n")) == ["x", "x.1"]


def test_xlsx(read):
    assert_frame_equal(read(workbook(blank=[], data=SHEET), "t.xlsx"), TABLE)
    with pytest.warns(nbe.DataWarning, match="Survey|'data' was read"):
        found = read(workbook(notes=[["Read me"]], data=[["Survey"], [], *SHEET]), "t.XLSX")
    assert_frame_equal(found, TABLE)


def test_xlsx_with_two_tables(read):
    book = workbook(first=SHEET, second=SHEET[:3])
    with pytest.raises(nbe.InputError, match=r"'first', 'second'.*sheet"):
        read(book, "t.xlsx")
    assert len(read(book, "t.xlsx", sheet="second")) == len(read(book, "t.xlsx", sheet=2)) == 2


def test_parquet_keeps_a_named_index(read):
    assert_frame_equal(read(TABLE.set_index("city").to_parquet(), "t.parquet"), TABLE)


def test_arff(read):
    frame = read(
        "% A comment\r\n@RELATION test\r\n@attribute 'the colour'\t{red, 'sky blue', né}\r\n"
        "@attribute n integer\r\n@attribute day date 'yyyy-MM-dd'\r\n@data\r\n"
        "'sky blue',1.5,2024-01-02\r\n?,?,?\r\n{1 3, 2 2024-01-03}\r\n",
        "t.arff",
    )
    expected = {
        "the colour": pd.Categorical(["sky blue", None, "red"], ["red", "sky blue", "né"]),
        "n": [1.5, None, 3],
        "day": ["2024-01-02", None, "2024-01-03"],
    }
    assert_frame_equal(frame, pd.DataFrame(expected))


ARFF = "@relation r\n@attribute a {x,y}\n@attribute b real\n@data\nx,1\ny,2\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", CSV[:90]), ("t.csv", EUROPEAN[:90]), ("t.csv", "1 2\n3 4\n"), ("t.arff", ARFF)],
    ids=["commas", "semicolons", "spaces", "arff"],
)
def test_fuzzed_files_are_read_or_refused(read, name, content):
    rng = np.random.default_rng(0)
    messages = []
    for _ in range(80):
        data = bytearray(content.encode())
        for place in rng.integers(len(data), size=rng.integers(1, 5)):
            data[place : place + rng.integers(4)] = (
                rng.choice(list(b',;"\n\r\t .1a?\0\xff'), 1).astype("u1").tobytes()
            )
        with warnings.catch_warnings(action="ignore"):
            try:
                nbe.infer_schema(read(bytes(data), name))
            except nbe.InputError as error:
                messages.append(str(error))
    assert len(messages) < 80
    # A fault of our own must not pass for a damaged file.
    assert name == "t.arff" or not [message for message in messages if "damaged" in message]


def test_benchmark_files_need_no_options(data_folder):
    for entry in json.loads((data_folder / "paper/manifest.json").read_text()):
        frames = [nbe.read_table(data_folder / "paper" / file) for file in entry["files"]]
        assert not frames or sum(map(len, frames)) == entry["rows"], entry["name"]
        assert all(frame.shape[1] == entry["variables"] for frame in frames)
    for path in (data_folder / "twenty").glob("*.valid.csv.gz"):
        assert np.array_equal(nbe.read_table(path), pd.read_csv(path, header=None)), path.name
