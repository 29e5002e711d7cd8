"""Each idea in the default learner, by a table on which it is needed."""

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from ppl_nbe.learning.ensemble import averaging
from ppl_nbe.learning.ensemble.compaction import topped_up
from random_mixtures import random_mixture


def groups(count, columns, noise, rows, seed):
    """A mixture of well-parted groups beside columns of noise, and rows to learn and to test."""
    rng = np.random.default_rng(seed)
    telling = rng.dirichlet(np.full(4, 0.3), (columns, count)).transpose(0, 2, 1)
    tables = np.vstack([*telling, np.full((4 * noise, count), 0.25)])
    schema = nbe.Schema.from_states({column: range(4) for column in range(columns + noise)})
    truth = nbe.Mixture(schema, np.full(count, 1 / count), tables)
    return truth, truth.sample(rows, seed=seed), truth.sample(5_000, seed=seed + 1)


def test_tuned_smoothing_flattens_the_columns_that_are_noise():
    truth, train, test = groups(12, 10, 40, 900, 0)
    assert nbe.NBE(random_state=0).fit(train).score(test) > truth.score(test) - 0.75


def test_merging_leaves_about_as_many_components_as_there_are_groups():
    truth, train, test = groups(3, 10, 0, 3_000, 0)
    model = nbe.NBE(random_state=0).fit(train)
    assert model.n_components_ <= 9
    assert model.score(test) > truth.score(test) - 0.04


def test_the_size_grows_with_the_groups():
    truth, train, test = groups(100, 16, 0, 6_000, 0)
    assert nbe.NBE(effort=0.5, random_state=0).fit(train).score(test) > truth.score(test) - 0.5


def test_bell_curves_follow_a_link_between_numbers_from_few_rows():
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2_400)
    table = pd.DataFrame(np.exp(x))
    model, alone = (nbe.NBE(max_components=most, random_state=0) for most in (100, 1))
    gain = model.fit(table[:400]).score(table[400:]) - alone.fit(table[:400]).score(table[400:])
    assert gain > 0.8 * -np.log(1 - 0.9**2) / 2  # Of the mutual information.


def test_mending_pairs_does_not_fit_the_noise_of_a_wide_table(monkeypatch):
    """Each pair of indicators for one three-state column is a link that the mixture cannot hold.

    Mending that is judged on the training rows alone loses 3.6 nats.
    """
    states = np.random.default_rng(0).integers(3, size=(2_500, 30))
    table = pd.DataFrame(np.hstack([states == 0, states == 1]))
    mended = nbe.NBE(random_state=0).fit(table[:500]).score(table[500:])
    monkeypatch.setattr(averaging, "repair", lambda model, *_: model)
    assert mended > nbe.NBE(random_state=0).fit(table[:500]).score(table[500:]) - 1.5


@pytest.mark.parametrize("seed", range(4))
def test_topping_up_keeps_the_marginals(seed):
    before = random_mixture(seed, components=20).components
    after = topped_up(before, 0.04)
    assert before.weights.min() < 0.04 < after.weights.min() + 1e-12
    np.testing.assert_allclose(*(m.tables.probabilities @ m.weights for m in (before, after)))
