"""Merging components, and describing what is left."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import ppl_nbe as nbe
from ppl_nbe.mixture.merging import closest_pairs, pool
from random_mixtures import full_joint, random_mixture


@pytest.mark.parametrize("seed", range(4))
def test_a_merge_keeps_the_marginals_and_costs_no_less_than_it_loses(seed):
    mixture = random_mixture(seed, components=12)
    pairs = closest_pairs(mixture.components)
    merged = nbe.Mixture(mixture.schema, *pool(mixture.components, pairs.labels(2, 12)).arrays)
    assert merged.n_components == 10
    np.testing.assert_allclose(merged.query("c0").table, mixture.query("c0").table)
    before, after = full_joint(mixture).p, full_joint(merged).p
    assert 0 < before @ np.log(before / after) <= pairs.costs[:2].sum()


def test_pooling_keeps_the_moments():
    mixture = random_mixture(0, components=5, continuous=1)
    whole, density = pool(mixture.components, np.zeros(5, int)), mixture.query("g0")
    assert [moment.item() for moment in whole.gaussians] == pytest.approx(
        [density.mean, density.std**2]
    )


def test_an_averaged_model_shows_the_planted_groups():
    rng = np.random.default_rng(0)
    group = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame(
        {
            "noise": rng.choice(["u", "v"], 900),
            "<b>pet": np.array(["cat", "dog", "$\\fish$"])[group],
            "age": rng.normal(np.array([20, 45, 70])[group], 4),
            "income": rng.normal(np.array([10, 50, 30])[group], 3),
        }
    )
    clusters = nbe.NBE(random_state=0).fit(table).describe(traits=3)
    assert clusters.table["size"].tolist() == pytest.approx(np.bincount(group) / 900, abs=0.01)
    assert (clusters.mixture.predict(table) == group).mean() > 0.99
    assert "pet = dog" in " ".join(clusters.table.loc[1].iloc[1:])
    assert "noise" not in repr(clusters)
    assert "<b>" not in clusters._repr_html_()
    figure = clusters.plot()
    figure.canvas.draw()
    assert "<b>pet" in [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_links_do_not_hide_the_clusters():
    iris = load_iris(as_frame=True).frame
    model = nbe.TreeMixture(random_state=0).fit(iris).mixture_
    clusters = model.describe(3).mixture
    assert isinstance(model, nbe.LinkedMixture)
    assert adjusted_rand_score(iris.target, clusters.predict(iris)) > 0.7
    assert clusters.query("target").table == pytest.approx(model.query("target").table, abs=0.01)
