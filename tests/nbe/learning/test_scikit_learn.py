"""The estimators as scikit-learn sees them."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import ppl_nbe as nbe
from random_mixtures import random_mixture

NBE_EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Weighted and repeated rows are the same data, but one seed draws other hold-out rows "
        "from them, so the two models are alike and not equal."
    ),
}


@pytest.mark.filterwarnings("ignore::ppl_nbe.DataWarning")
@parametrize_with_checks(
    [
        nbe.NBE(effort=0.05),
        nbe.TreeMixture(effort=0.05),
        nbe.NBE.paper(),
        nbe.NaiveBayesMixture(),
        nbe.NaiveBayesClassifier(),
    ],
    expected_failed_checks=lambda estimator: NBE_EXCEPTIONS if hasattr(estimator, "effort") else {},
)
def test_estimator_checks(estimator, check):
    if "equivalence_on_sparse_data" in repr(check):
        pytest.skip("scikit-learn 1.6 runs this even for estimators that take no sparse input")
    check(estimator)


@pytest.mark.parametrize("alpha", [1.0, 0.3])
def test_the_classifier_equals_categorical_nb(alpha):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(3, size=300), rng.uniform(0.5, 2, 300)
    X = (rng.integers(3, size=(300, 5)) + y[:, None] * (rng.random((300, 5)) < 0.5)) % 4
    ours = nbe.NaiveBayesClassifier(alpha=alpha).fit(X, y, weights)
    theirs = CategoricalNB(alpha=alpha).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("smoothing", [0.0, 1e-9, 1e-4])
def test_the_classifier_equals_gaussian_nb(smoothing):
    X, y = load_wine(return_X_y=True)
    ours = nbe.NaiveBayesClassifier(var_smoothing=smoothing).fit(X, y)
    theirs = GaussianNB(var_smoothing=smoothing).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)


def test_the_classifier_leaves_out_an_empty_cell():
    X, y = load_wine(return_X_y=True)
    expected = GaussianNB(var_smoothing=0).fit(X[:, 1:], y).predict_proba(X[:, 1:])
    model = nbe.NaiveBayesClassifier().fit(X, y)
    X[:, 0] = np.nan
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-10)


def test_a_grid_search_and_bic_find_the_number_of_classes():
    table = random_mixture(2, components=3, categorical=6, continuous=4).sample(1_500, seed=0)
    base = nbe.NaiveBayesMixture(n_init=4, random_state=0)
    assert GridSearchCV(base, {"n_components": [1, 3, 30]}, cv=3).fit(table).best_params_ == {
        "n_components": 3
    }
    assert (
        min(range(1, 6), key=lambda k: base.set_params(n_components=k).fit(table).bic(table)) == 3
    )


def test_pipelines():
    X, y = load_iris(return_X_y=True, as_frame=True)
    folds = KFold(3, shuffle=True, random_state=0)
    classifier = make_pipeline(nbe.Discretizer(), nbe.NaiveBayesClassifier())
    assert (
        GridSearchCV(classifier, {"discretizer__bins": [3, 5]}, cv=folds).fit(X, y).best_score_
        > 0.85
    )
    density = make_pipeline(nbe.Discretizer(), nbe.NBE(effort=0.1, random_state=0))
    search = GridSearchCV(density, {"nbe__max_components": [1, 100]}, cv=folds).fit(X)
    assert search.best_params_ == {"nbe__max_components": 100}
