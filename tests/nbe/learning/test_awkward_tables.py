"""Outliers, extreme units, weights, labels and validation rows, as people really pass them."""

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe


def two_groups(rows, seed):
    rng = np.random.default_rng(seed)
    upper = rng.random(rows) < 0.5
    size = (rng.normal(size=rows) + 6 * upper).round(2)
    return pd.DataFrame({"group": np.where(upper, "upper", "lower"), "size": size})


TRAIN, TEST = two_groups(400, 0), two_groups(400, 1)


def quick(**settings):
    return nbe.NBE(effort=0.25, random_state=0, **settings)


@pytest.mark.parametrize(("value", "cells"), [(999_999_999, 1), (-1e7, 1), (999_999_999, 20)])
@pytest.mark.parametrize("recipe", ["ensemble", "paper"])
def test_a_far_value_leaves_the_rest_of_its_column_sharp(value, cells, recipe):
    spoiled = TRAIN.copy()
    spoiled.loc[: cells - 1, "size"] = value
    model = quick(max_components=12, recipe=recipe).fit(spoiled)
    assert model.n_components_ <= 12
    assert model.score(TEST) > quick(recipe=recipe).fit(TRAIN).score(TEST) - 0.15
    assert model.score(spoiled[:cells]) > -100
    # The default model keeps no value that only one row has.
    counted = TRAIN if cells == 1 and recipe == "ensemble" else spoiled
    assert model.query("size").mean == pytest.approx(counted["size"].mean(), rel=0.6)


def test_a_far_validation_value_does_not_blur_the_model():
    validation = TEST.copy()
    validation.loc[0, "size"] = 1e9
    model = quick(refit=False).fit(TRAIN, validation=validation)
    assert model.score(TEST) > quick().fit(TRAIN).score(TEST) - 0.1


@pytest.mark.parametrize("learner", [quick(), nbe.NaiveBayesClassifier()])
@pytest.mark.parametrize(("unit", "word"), [(1e-170, "small"), (1e170, "large")])
def test_units_whose_squares_fit_no_float_are_refused_by_name(learner, unit, word):
    with pytest.raises(nbe.InputError, match=f"'size' has values too {word}"):
        learner.fit(TRAIN[["size"]] * unit, TRAIN.group)


@pytest.mark.parametrize("weight", [2.0**-200, 2.0**-9, 2.0**140])
def test_equal_relative_weights_change_nothing(weight):
    weights, model = np.full(len(TRAIN), weight), nbe.NaiveBayesMixture(2, random_state=0)
    expected = model.fit(TRAIN).bic(TRAIN)
    assert model.fit(TRAIN, sample_weight=weights).bic(TRAIN, weights) == pytest.approx(expected)


def test_an_array_takes_the_names_of_the_fitted_table():
    named, bare = (quick().fit(TRAIN, validation=v) for v in (TEST, TEST.to_numpy()))
    assert bare.score(TEST) == named.score(TEST)
    bins = nbe.Discretizer().fit(TRAIN)
    pd.testing.assert_frame_equal(bins.transform(TEST.to_numpy()), bins.transform(TEST))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["a", np.nan, "b", "a"], "missing"), (pd.Series([1, "a", 1, "a"]), "all text")],
)
def test_unusable_labels_are_refused(labels, cause):
    with pytest.raises(nbe.InputError, match=cause):
        nbe.NaiveBayesClassifier().fit(TRAIN[:4], labels)


def test_bad_arguments_are_refused_by_name():
    with pytest.raises(nbe.InputError, match="refit must be True or False"):
        quick(refit="no").fit(TRAIN)
    with pytest.raises(nbe.InputError, match="sample_weight"):
        quick().fit(TRAIN, sample_weight=TRAIN.group)
    with pytest.raises(nbe.InputError, match="em_tolerance"):
        nbe.PaperRecipe(em_tolerance=-1)  # EM would never stop.
