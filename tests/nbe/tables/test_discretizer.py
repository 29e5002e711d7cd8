import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import ppl_nbe as nbe


def bins_of(values, **options):
    binned = nbe.Discretizer(continuous="all", **options).fit_transform(pd.DataFrame({"x": values}))
    return binned["x"]


@pytest.mark.parametrize("ties", ["separate", "paper"])
def test_untied_values_get_scikit_learns_bins(ties):
    values = np.random.default_rng(0).normal(size=200)
    theirs = KBinsDiscretizer(encode="ordinal")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # Of a new default.
        expected = theirs.fit_transform(values[:, None]).ravel()
    assert bins_of(values, ties=ties).cat.codes.tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_default_bins_are_all_used_however_heavy_the_ties(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(20, 200, p=rng.dirichlet(np.full(20, 0.1)))
    counts = bins_of(values).value_counts()
    assert len(counts) == min(5, len(set(values)))
    assert counts.min() > 0


def test_the_papers_rule_can_collapse_a_column():
    values = [0] * 90 + list(range(1, 11))
    assert bins_of(values, ties="paper").nunique() == 1
    assert bins_of(values).value_counts()["<1"] == 90


def test_close_edges_get_distinct_labels():
    assert bins_of(1e9 + np.arange(10) / 1000).nunique() == 5


def test_declared_categories_are_kept():
    frame = pd.DataFrame({"c": pd.Categorical(["red", "blue"], ["red", "green", "blue"])})
    assert nbe.Discretizer().fit_transform(frame)["c"].cat.categories.tolist() == [
        "red",
        "green",
        "blue",
    ]


@pytest.mark.parametrize(("missing", "empty"), [("state", nbe.MISSING), ("marginalize", "nothing")])
def test_what_first_appears_in_transform_is_kept(missing, empty):
    fitted = nbe.Discretizer(2, missing=missing).fit(
        pd.DataFrame({"x": [0.5, 1.5], "c": ["a", "b"]})
    )
    new = pd.DataFrame({"c": ["new", None, "B"], "x": [None, -9, 9]}, index=[7, 8, 9])
    assert fitted.transform(new).astype(object).fillna("nothing").to_dict("index") == {
        7: {"x": empty, "c": "new"},
        8: {"x": "<1.5", "c": empty},
        9: {"x": ">=1.5", "c": "b"},
    }


@pytest.mark.parametrize("options", [{"bins": 1}, {"bins": 2.5}, {"ties": "first"}])
def test_bad_settings(options):
    with pytest.raises(nbe.InputError, match=next(iter(options))):
        bins_of([1.5, 2.5], **options)


class CodeDiscretizer(nbe.Discretizer):
    """scikit-learn's checks subtract one output from another, which labels do not allow."""

    def transform(self, X):
        return super().transform(X).apply(lambda column: column.cat.codes).to_numpy()


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions():
    check_estimator(CodeDiscretizer())


def test_in_a_pipeline():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5]})
    pipeline = make_pipeline(nbe.Discretizer(2), OneHotEncoder()).fit(frame)
    assert pipeline.get_feature_names_out().tolist() == ["x_<2.5", "x_>=2.5"]


@pytest.mark.filterwarnings("ignore::ppl_nbe.DataWarning")
@pytest.mark.parametrize("name", ["adult", "shuttle", "labor"])
def test_the_papers_rule_reproduces_the_marginal_baseline(data_folder, name):
    manifest = json.loads((data_folder / "paper/manifest.json").read_text())
    entry = next(entry for entry in manifest if entry["name"] == name)
    train, test = (nbe.read_table(data_folder / "paper" / file) for file in entry["files"])
    discretizer = nbe.Discretizer(
        missing="state", ties="paper", categorical="all", continuous=entry["continuous"]
    )
    train, test = discretizer.fit_transform(train), discretizer.transform(test)
    score = 0
    for column in train:
        seen, asked = train[column].astype(object), test[column].astype(object)
        counts = seen.value_counts().reindex(list({*seen, *asked}), fill_value=0) + 0.1
        score += np.log(asked.map(counts / counts.sum()).astype(float)).mean()
    assert score == pytest.approx(entry["marginal_here"], abs=0.01)
