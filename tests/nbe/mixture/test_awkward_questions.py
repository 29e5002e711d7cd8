"""Evidence, names and column types that could be misread."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ppl_nbe as nbe


def only(*variables, probabilities=(), means=(), variances=()):
    """A mixture of one component."""
    columns = (np.reshape(array, (-1, 1)) for array in (probabilities, means, variances))
    return nbe.Mixture(nbe.Schema(variables), [1], *columns)


CARS = only(
    nbe.Categorical("doors", (2, 3, 4)),
    nbe.Categorical("make", ("Fiat", "Saab")),
    nbe.Continuous("price", 1),
    probabilities=[0.2, 0.5, 0.3, 0.6, 0.4],
    means=[1200.4],
    variances=[100],
)


def test_an_interval_on_a_categorical_variable_is_not_taken_for_its_two_ends():
    assert CARS.probability({"doors": (2, 4)}) == pytest.approx(1)
    assert CARS.probability({"doors": {2, 4}}) == pytest.approx(0.5)
    assert CARS.probability({"doors": (2, 3)}) == pytest.approx(0.7)
    assert CARS.probability({"doors": range(3, 5)}) == pytest.approx(0.8)


def test_evidence_reads_numbers_as_a_table_does():
    assert CARS.probability({"price": "$1,200"}) == CARS.probability({"price": 1200})


@pytest.mark.parametrize(
    "ask",
    [
        lambda: CARS.query("doors", pd.Series(["Fiat", "Saab"], ["make", "make"])),
        lambda: CARS.query("make", {"doors": [[2]]}),
        lambda: CARS.query("make", {"price": 10**400}),
        lambda: CARS.query(["make", "doors"])["Fiat"],
        lambda: CARS.sample(seed=-1),
        lambda: nbe.Mixture(CARS.schema, [1], [[1], [1, 2]]),
        lambda: CARS.describe(traits=1.5),
        lambda: nbe.ExactMixture(nbe.NBE()),
    ],
)
def test_a_malformed_question_is_an_input_error(ask):
    with pytest.raises(nbe.InputError):
        ask()


def test_a_tuple_that_is_a_name_or_a_state_is_not_a_list():
    name = ("move", "to")
    mixture = only(nbe.Categorical(name, ((0, 1), (1, 0))), probabilities=[0.25, 0.75])
    assert mixture.query(name)[1, 0] == mixture.query(name, at=(1, 0)).table[0] == 0.75
    assert mixture.query(name, {name: (0, 1)})[0, 1] == 1


def test_a_density_past_the_largest_float_is_infinite():
    variables = [nbe.Continuous(name, 1e-120) for name in range(4)]
    mixture = only(*variables, means=[0] * 4, variances=[1e-200] * 4)
    assert mixture.probability(dict.fromkeys(range(4), 0)) == np.inf


def test_missing_is_never_the_prediction():
    mixture = only(nbe.Categorical("a", ("u", "v", nbe.MISSING)), probabilities=[0.1, 0.2, 0.7])
    table = pd.DataFrame({"a": [None]})
    assert mixture.predict(table, "a")[0] == mixture.impute(table).a[0] == "v"


@pytest.mark.parametrize(
    ("name", "cells", "guess", "same_type"),
    [
        ("doors", pd.arrays.SparseArray([2, np.nan]), 3, True),
        ("doors", pd.array([2, None], "int8[pyarrow]"), 3, True),
        ("make", pd.array(["Saab", None], pd.ArrowDtype(pa.string())), "Fiat", True),
        ("price", pd.array([1190, None], "Int16"), 1200, True),
        ("price", pd.array([100, None], "Int8"), 1200, False),
    ],
)
def test_a_column_keeps_its_type_if_that_holds_the_guess(name, cells, guess, same_type):
    filled = CARS.impute(CARS.sample(2, seed=0).assign(**{name: cells}))[name]
    assert filled.tolist() == [cells[0], guess]
    assert (filled.dtype == cells.dtype) == same_type


def test_a_guess_is_not_rounded_to_a_state_that_does_not_exist():
    mixture = only(nbe.Categorical("baths", (1, 1.5)), probabilities=[0.1, 0.9])
    filled = mixture.impute(pd.DataFrame({"baths": pd.array([1, None], "Int64")}))
    assert filled.baths.tolist() == [1, 1.5]


def test_a_cdf_takes_a_column():
    assert CARS.query("price").cdf(pd.Series([1200.4, 1e6])) == pytest.approx([0.5, 1])


@pytest.mark.parametrize("dtype", ["Int64", "float64", "boolean"])
def test_the_missing_state_leaves_a_column_its_type(dtype):
    table = pd.DataFrame({"a": pd.array([0, 1, 1, None], "Int64").astype(dtype)})
    model = nbe.NaiveBayesMixture(1, missing="state").fit(table)
    pd.testing.assert_frame_equal(model.impute(table), table.ffill())
    assert model.predict(table, "a").dtype != object
