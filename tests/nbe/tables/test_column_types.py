from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from ppl_nbe.tables.encoding import encode

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 60
RNG = np.random.default_rng(0)
HEIGHTS = RNG.normal(170, 9, ROWS).round(1)


def table(cells, name="x"):
    cells = cells * (ROWS // len(cells)) if isinstance(cells, list) else cells
    return pd.DataFrame({"group": ["p", "q"] * (ROWS // 2), name: cells})


def variable(cells, name="x", **options):
    frame = table(cells, name)
    schema = nbe.infer_schema(frame, **options)
    encode(schema, frame)
    return schema[name]


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (["b", "a", None], ("a", "b")),
        (["None", "mild", " "], ("None", "mild")),
        ([True, False], (False, True)),
        ([True, False, None], (False, True)),
        (pd.array([True, None] * 30, "boolean"), (True,)),
        (pd.array([3, 1, None] * 20, "Int8"), (1, 3)),
        ([2.0, 1.0, np.nan], (1, 2)),
        (list(range(12)), tuple(range(12))),
        (["10", "9", "?"], ("9", "10")),
        (["2", "3", "4", "5more"], ("2", "3", "4", "5more")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["AaBb", "AABB", "aabb"], ("AABB", "AaBb", "aabb")),
        (pd.Categorical(["lo"] * ROWS, ["lo", "LO", "hi"]), ("lo", "LO", "hi")),
    ],
)
def test_categorical_columns(cells, states):
    found = variable(cells).states
    assert (found, list(map(type, found))) == (states, list(map(type, states)))


@pytest.mark.parametrize(
    "cells",
    [
        HEIGHTS,
        np.sort(HEIGHTS),
        HEIGHTS.astype(object),
        pd.array(HEIGHTS, "Float32"),
        list(map(str, HEIGHTS)),
        [Decimal("1.5"), Decimal("2.5"), None],
        list(range(15)),
        [f"{height}%" for height in HEIGHTS],
        [f"${9 * height:,.2f}" for height in HEIGHTS],
        np.arange(1950, 1950 + ROWS),
        np.cumsum(RNG.integers(1, 9, ROWS)),
    ],
)
def test_continuous_columns(cells):
    assert isinstance(variable(cells), nbe.Continuous)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", [f"P{row}" for row in range(ROWS)], "identifiers"),
        ("x", [f"I liked it {row % 50} times" for row in range(ROWS)], "free text"),
        ("x", RNG.permutation(ROWS) + 1, "identifiers"),
        ("patient_id", RNG.choice(10**6, ROWS, replace=False), "identifiers"),
        ("x", ["01/02/2024", "3 Jan 2024", "2024-01-05T10:00:00"], "dates"),
        ("x", [None], "no values"),
        ("x", [np.nan], "no values"),
    ],
)
def test_columns_that_are_left_out(name, cells, reason):
    with pytest.warns(nbe.DataWarning, match=f"'{name}' .*{reason}"):
        schema = nbe.infer_schema(table(cells, name))
    assert (schema.names, schema.ignored) == (("group",), (name,))


def test_a_table_of_nothing_but_identifiers():
    with pytest.raises(nbe.InputError, match="no column can be modelled: 'name'"):
        nbe.infer_schema(pd.DataFrame({"name": list("abcdefghijkl")}))


def test_small_tables_keep_their_columns():
    frame = pd.DataFrame({"a": ["u", "v", "w"], "b": [1, 2, 3], "c": [0.5, 1.5, 2.5]})
    assert nbe.infer_schema(frame).names == ("a", "b", "c")


def test_codes_that_look_like_numbers():
    assert len(variable(list(range(100, 115)), "store_id").states) == 15
    assert variable([f"{code:05}" for code in range(995, 1010)]).states[0] == "00995"


def test_overrides():
    assert len(variable(np.arange(ROWS), categorical=["x"]).states) == ROWS
    assert variable([1, 2], continuous="x") == nbe.Continuous("x", 1.0)
    assert variable([0.5, 1.5], categorical="all").states == (0.5, 1.5)
    assert variable(["mW", "MW"], categorical=["x"]).states == ("MW", "mW")
    assert variable([1, 2], categorical=["group"], continuous="all").resolution == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": ["y"]}, "no column 'y'"),
        ({"categorical": ["x"], "continuous": ["x"]}, "both"),
        ({"categorical": "all", "continuous": "all"}, "both"),
        ({"continuous": ["group"]}, "must hold numbers"),
        ({"missing": "drop"}, "missing must be"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(nbe.InputError, match=message):
        nbe.infer_schema(table([1, 2]), **options)


def test_missing_as_a_state():
    assert variable(["a", None], missing="state").states == ("a", nbe.MISSING)
    assert variable(["a", "b"], missing="state").states == ("a", "b")


@pytest.mark.parametrize("stray", ["unknown", "#DIV/0!", np.inf, -np.inf])
def test_a_stray_cell_leaves_a_column_continuous(stray):
    with pytest.warns(nbe.DataWarning, match=f"'x'.*{stray}.*count as missing"):
        assert variable([*HEIGHTS[1:], stray]) == nbe.Continuous("x", 0.1)


def test_strays_among_codes_are_named():
    with pytest.warns(nbe.DataWarning, match="'oops'"):
        assert variable([1] * 30 + [2] * 29 + ["oops"]).states == (1, 2, "oops")
    with pytest.warns(nbe.DataWarning, match="inf"):
        assert variable([1, 2, np.inf]).states == (1, 2)


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (["Yes", "Yes", "yes", " Yes", "No", "No"], ("No", "Yes")),
        (["M", "M", "m", "F"], ("F", "M")),
        (["1", "1", "1.0", "01", "2", "2"], ("1", "2")),
        (["Aa", "Aa ", "aa"], ("Aa", "aa")),
    ],
)
def test_spellings_are_merged(cells, states):
    with pytest.warns(nbe.DataWarning, match="count as one"):
        assert variable(cells).states == states


@pytest.mark.parametrize("cells", [["A", "a"], [">50K", ">50K."]])
def test_doubtful_twins_are_named(cells):
    with pytest.warns(nbe.DataWarning, match="kept apart"):
        assert variable(cells).states == tuple(cells)


@pytest.mark.parametrize("pattern", ["{},5", "{} kg"])
def test_numbers_in_another_notation_are_named(pattern):
    with pytest.warns(nbe.DataWarning, match="looks numeric"):
        variable([pattern.format(number) for number in range(15)])


def test_repeated_names():
    frame = pd.DataFrame([["a", 1], ["b", 2]], columns=["x", "x"])
    with pytest.warns(nbe.DataWarning, match=r"repeat.*'x\.1'"):
        schema = nbe.infer_schema(frame)
    assert schema.names == ("x", "x.1")
    assert encode(schema, frame).codes.tolist() == [[0, 1], [0, 1]]


STEPS = RNG.integers(0, 200, ROWS)


@pytest.mark.parametrize(
    ("cells", "step"),
    [
        (STEPS * 0.1, 0.1),
        (np.where(np.arange(ROWS) % 2, STEPS * 0.1, STEPS / 10), 0.1),
        ((STEPS / 100).astype(np.float32), 0.01),
        (STEPS * 0.25 + 1e6, 0.25),
        (STEPS * 500, 500),
        (STEPS / 255, 1 / 255),
        (STEPS * 1e-12, 1e-12),
        (RNG.normal(0, 1e4, ROWS).round(2), 0.01),
        ([0.0] * 58 + [12.25, 700.5], 0.01),
        ([3.0], 1),
        ([0.0], 1),
        ([0.25], 0.01),
        ([np.pi], 1),
    ],
)
def test_resolution_is_the_recording_step(cells, step):
    assert variable(cells, continuous=["x"]).resolution == pytest.approx(step, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e6])
def test_unrounded_numbers_resolve_to_their_usual_gap(scale):
    numbers = np.random.default_rng(1).normal(0, scale, ROWS)
    gap = np.median(np.diff(np.sort(numbers)))
    assert variable(numbers).resolution == pytest.approx(gap, abs=0)
