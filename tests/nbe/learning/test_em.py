"""The compiled EM step against a plain NumPy one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture

import ppl_nbe as nbe
from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.encoding import encode
from random_mixtures import component_likelihoods, random_mixture, with_gaps


@pytest.mark.parametrize("seed", range(8))
def test_a_step_equals_the_textbook_formulas(seed):
    mixture = random_mixture(seed, categorical=5, continuous=seed % 3, zeros=seed % 2)
    schema, table = mixture.schema, with_gaps(mixture.sample(300, seed=seed), 0.15)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(table))
    data = TrainingSet.build(schema, encode(schema, table), weights)
    statistics, score = em.expect(data, data.in_standard_units(mixture.components))
    prior = em.marginal_prior(data, 0.7)
    found = nbe.Mixture(
        schema, *data.in_original_units(em.maximize(data, statistics, prior)).arrays
    )

    joints = np.array([component_likelihoods(mixture, row) for row in table.to_dict("records")])
    shares = weights[:, None] * joints / joints.sum(axis=1, keepdims=True)
    assert score == pytest.approx(np.average(np.log(joints.sum(axis=1)), weights=weights), abs=1e-4)
    np.testing.assert_allclose(found.weights, shares.sum(axis=0) / shares.sum(), atol=1e-6)
    for position, variable in enumerate(schema):
        seen = table[variable.name].notna().to_numpy()
        cells, share = table[variable.name][seen], shares[seen]
        if isinstance(variable, nbe.Categorical):
            counts = pd.get_dummies(cells).to_numpy().T @ share
            marginal = counts.sum(axis=1, keepdims=True) + 0.1
            counts += 0.7 * marginal / marginal.sum()
            np.testing.assert_allclose(found.table(position), counts / counts.sum(0), atol=2e-5)
        else:
            x, total = cells.to_numpy(), share.sum(axis=0) + 0.7
            first, second = (np.average(x**n, weights=weights[seen]) for n in (1, 2))
            means = (x @ share + 0.7 * first) / total
            deviations = np.sqrt((x**2 @ share + 0.7 * second) / total - means**2)
            np.testing.assert_allclose(found.gaussians(position), [means, deviations], rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_likelihood_never_falls(seed):
    table = with_gaps(random_mixture(seed, 4, continuous=2).sample(500, seed=seed), 0.1)
    model = nbe.NaiveBayesMixture(3, pseudo_count=0, max_iter=40, tol=0, random_state=0).fit(table)
    assert model.n_iter_ == 40
    assert np.diff(model.log_likelihoods_).min() > -1e-5


def test_gaussian_classes_equal_scikit_learn_in_any_units():
    rng = np.random.default_rng(0)
    centers = np.array([[0, 0, 0], [6, 0, 3], [0, 7, -4]])
    points = centers[rng.integers(3, size=3_000)] + rng.normal(size=(3_000, 3)) * [1, 0.5, 2]
    theirs = GaussianMixture(3, covariance_type="diag", tol=1e-8, random_state=0).fit(points)
    units = np.array([1e-9, 1e9, 1.0])
    moved = points * units + [0, 0, 1e9]
    ours = nbe.NaiveBayesMixture(3, random_state=0).fit(moved)
    assert ours.score(moved) == pytest.approx(theirs.score(points), abs=1e-4)
    assert ours.bic(moved) == pytest.approx(theirs.bic(points), abs=0.5)
    assert ours.aic(moved) == pytest.approx(theirs.aic(points), abs=0.5)


def test_many_tasks_add_up_to_the_same_counts_on_any_threads():
    mixture = random_mixture(0, components=20, continuous=1)
    table = mixture.sample(20_000, seed=0)
    data = TrainingSet.build(mixture.schema, encode(mixture.schema, table))
    results = []
    for threads in (1, 3):
        with nbe.thread_limit(threads):
            results.append(em.expect(data, data.in_standard_units(mixture.components))[0])
    np.testing.assert_equal(*results)
    expected = np.concatenate(
        [table[v.name].value_counts(sort=False) for v in mixture.schema.categorical]
    )
    np.testing.assert_allclose(results[0].counts.sum(axis=1), expected, rtol=1e-5)
