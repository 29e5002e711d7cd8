import numpy as np
import pytest

import ppl_nbe as nbe
from ppl_nbe.tables.splits import evaluation_splits, folds, hold_out

SCHEMA = nbe.Schema(
    (
        nbe.Categorical("size", (0, 1, "very low", "1,5", "né")),
        nbe.Continuous("height", 0.1),
        nbe.Categorical("gene", ("AA", "Aa", "aa")),
    ),
    ignored=("id",),
)


def test_slots_number_every_state_once():
    slots = [slot for states in SCHEMA.slots.values() for slot in states.values()]
    assert slots == list(range(8))
    assert SCHEMA.owners.tolist() == [0] * 5 + [2] * 3
    assert SCHEMA.ranks.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("spelling", "code"),
    [(1, 1), (1.0, 1), ("1", 1), ("1.0", 1), ("01", 1), (" Very  LOW", 2), ("ne\u0301", 4)],
)
def test_spellings_of_a_state(spelling, code):
    assert SCHEMA["size"].code(spelling) == code


def test_case_tells_genotypes_apart():
    assert [SCHEMA["gene"].code(state) for state in ("AA", " Aa", "aa ")] == [0, 1, 2]
    with pytest.raises(nbe.InputError, match="no state 'aa'"):
        nbe.Categorical("gene", ("AA", "BB")).code("aa")


def test_errors_list_what_is_known():
    with pytest.raises(nbe.InputError, match=r"unknown variable 'weight'.*'size', 'height'"):
        SCHEMA["weight"]
    with pytest.raises(nbe.InputError, match="left out"):
        SCHEMA["id"]
    with pytest.raises(nbe.InputError, match="repeat"):
        nbe.Categorical("x", ("a", "a"))


@pytest.mark.parametrize(("rows", "held"), [(2_999, 999), (3_000, 1_000), (20_000, 2_000)])
def test_hold_out_follows_the_paper(rows, held):
    split = hold_out(rows, seed=0)
    assert len(split.held) == held
    assert sorted([*split.kept, *split.held]) == list(range(rows))


def test_folds_test_each_row_once():
    splits = folds(25, 10, seed=0)
    assert sorted(np.concatenate([split.held for split in splits])) == list(range(25))
    assert all(not set(split.kept) & set(split.held) for split in splits)


def test_small_tables_are_cross_validated():
    assert len(evaluation_splits(1_999, seed=0)) == 10
    (split,) = evaluation_splits(2_000, seed=0)
    assert len(split.held) == 200


def test_too_few_rows():
    with pytest.raises(nbe.InputError, match="too few rows"):
        hold_out(2, seed=0)
    with pytest.raises(nbe.InputError, match="too few rows"):
        evaluation_splits(9, seed=0)
