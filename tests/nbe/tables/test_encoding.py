import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import ppl_nbe as nbe
from ppl_nbe.tables.encoding import decode, encode
from ppl_nbe.tables.frames import as_frame

SCHEMA = nbe.Schema(
    (
        nbe.Categorical("doors", (2, 4, 5)),
        nbe.Continuous("price", 0.5),
        nbe.Categorical("colour", ("blue", "red", nbe.MISSING)),
    ),
    ignored=("id",),
)
TABLE = pd.DataFrame({"doors": [4, 2, 5], "price": [1.5, None, 3], "colour": ["red", None, "blue"]})


@pytest.mark.parametrize("doors", ["int64", "int8", "float64", "Int64", "category", "str", object])
@pytest.mark.parametrize("others", [None, "category", object, "string"])
def test_every_storage_gives_the_same_codes(doors, others):
    table = TABLE.astype({"doors": doors} | ({"price": others, "colour": others} if others else {}))
    rows = encode(SCHEMA, table)
    assert rows.codes.tolist() == [[1, 0, 2], [1, 2, 0]]
    assert_array_equal(rows.values, [[1.5, np.nan, 3]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("seed", range(3))
def test_blocks_match_a_cell_by_cell_look_up(order, seed):
    rng = np.random.default_rng(seed)
    states = [rng.choice(np.arange(-4, 9), 4, replace=False).tolist() for _ in range(6)]
    cells = np.column_stack([rng.choice(own, 300) for own in states]).astype(float, order=order)
    cells[rng.random(cells.shape) < 0.1] = np.nan
    cells[-1, :3] = 0.5, 99, -1e300
    with pytest.warns(nbe.DataWarning, match="not seen in training"):
        rows = encode(nbe.Schema.from_states(dict(enumerate(states))), cells, unknown="impossible")
    pairs = zip(states, cells.T, strict=True)
    assert rows.codes.tolist() == [[s.index(x) if x in s else -1 for x in c] for s, c in pairs]
    assert np.flatnonzero(rows.impossible).tolist() == [299]


def test_columns_are_matched_by_name():
    table = TABLE.iloc[:, ::-1].rename(columns={"doors": "Doors "}).assign(extra=1)
    assert_array_equal(encode(SCHEMA, table).codes, encode(SCHEMA, TABLE).codes)
    with pytest.raises(nbe.InputError, match=r"lacks.*'price'"):
        encode(SCHEMA, TABLE.drop(columns="price"))


def test_numbered_columns_cannot_be_extra():
    with pytest.raises(nbe.InputError, match="3 columns and the model has 2"):
        encode(nbe.Schema.from_states({0: [0], 1: [0]}), np.zeros((4, 3)))


def test_an_exact_name_beats_a_loose_one():
    assert encode(SCHEMA, TABLE.assign(DOORS=2)).codes[0].tolist() == [1, 0, 2]


def test_evidence_may_lack_columns_but_not_misname_them():
    rows = encode(SCHEMA, TABLE[["colour"]].assign(ID=7), evidence=True)
    assert rows.codes.tolist() == [[-1, -1, -1], [1, -1, 0]]
    assert np.isnan(rows.values).all()
    with pytest.raises(nbe.InputError, match="unknown variable 'color'"):
        encode(SCHEMA, TABLE.rename(columns={"colour": "color"}), evidence=True)


def test_hidden_variables_are_unobserved():
    assert encode(SCHEMA, TABLE.assign(doors=99), hidden=[0]).codes[0].tolist() == [-1] * 3


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_unknown_values(dtype):
    table = TABLE.assign(colour=pd.Series(["red", "green", " RED"], dtype=dtype))
    with pytest.raises(nbe.InputError, match="no state 'green'; its states are 'blue'"):
        encode(SCHEMA, table)
    with pytest.warns(nbe.DataWarning, match="'colour'.*'green'"):
        rows = encode(SCHEMA, table, unknown="missing")
    assert rows.codes[1].tolist() == [1, -1, 1]
    assert not rows.impossible.any()


def test_categories_are_looked_up_afresh_for_each_table():
    for categories in (["red", "blue"], ["blue", "red"]):
        table = TABLE.assign(colour=pd.Categorical(TABLE["colour"], categories))
        assert encode(SCHEMA, table).codes[1].tolist() == [1, 2, 0]


@pytest.mark.parametrize("stray", ["n.d.", np.inf])
def test_a_stray_cell_is_missing_but_is_no_evidence(stray):
    table = TABLE.assign(price=[1.5, stray, 3])
    with pytest.warns(nbe.DataWarning, match="'price'.*count as missing"):
        assert_array_equal(encode(SCHEMA, table).values, [[1.5, np.nan, 3]])
    with pytest.raises(nbe.InputError, match="finite number"):
        encode(SCHEMA, table, evidence=True)


def test_a_column_of_words_is_not_continuous():
    with pytest.raises(nbe.InputError, match="must hold numbers"):
        encode(SCHEMA, TABLE.assign(price=["low", "high", "low"]))


def test_decode_undoes_encode():
    rows = encode(SCHEMA, TABLE)
    decoded = decode(SCHEMA, rows.codes, rows.values)
    pd.testing.assert_frame_equal(decoded.astype(TABLE.dtypes.to_dict()), TABLE)


def test_other_kinds_of_table():
    pd.testing.assert_frame_equal(
        as_frame([[1, "a"], [2, "b"]]), pd.DataFrame([[1, "a"], [2, "b"]])
    )
    assert as_frame(pa.table({"x": [1]})).columns.tolist() == ["x"]
    assert as_frame(np.ma.masked_equal([[1, -9]], -9)).isna().values.tolist() == [[False, True]]
    with pytest.raises(nbe.InputError, match="1-D"):
        as_frame([1, 2])
