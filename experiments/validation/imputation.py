"""Imputation on raw tables, beside scikit-learn's `IterativeImputer` and the mode or mean.

`PPL_NBE_DATA=DIR python experiments/validation/imputation.py`

A tenth of the cells are hidden at random, and each method learns from the table with its holes.
"""

import os
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

import ppl_nbe as nbe
from ppl_nbe_experiments import find_entry

SEEDS = {"credit-screening": 10, "hepatitis": 10, "adult": 1}


def plain_mixture(table: pd.DataFrame, numeric: list[str]) -> pd.DataFrame:
    return nbe.NBE(continuous=numeric, categorical="all", random_state=0).fit(table).impute(table)


def tree_mixture(table: pd.DataFrame, numeric: list[str], effort: float = 1) -> pd.DataFrame:
    model = nbe.TreeMixture(effort=effort, continuous=numeric, categorical="all", random_state=0)
    return model.fit(table).impute(table)


def mode_or_mean(table: pd.DataFrame, numeric: list[str]) -> pd.DataFrame:
    return table.fillna(table.mode().iloc[0].to_dict() | table[numeric].mean().to_dict())


def iterative_linear(table: pd.DataFrame, numeric: list[str]) -> pd.DataFrame:
    """`IterativeImputer` as it comes, with states as codes that are rounded afterwards."""
    return _on_codes(IterativeImputer(random_state=0), table, numeric)


def iterative_forest(table: pd.DataFrame, numeric: list[str]) -> pd.DataFrame:
    """`IterativeImputer` with random forests that classify states, in the manner of missForest."""
    imputer = IterativeImputer(Forest(), max_iter=3, initial_strategy="median", random_state=0)
    return _on_codes(imputer, table, numeric)


class Forest(BaseEstimator):
    """A classifier for a column of codes, and a regressor for a standardised one."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Forest":
        kind = RandomForestRegressor if (y % 1).any() else RandomForestClassifier
        self.forest_ = kind(50, min_samples_leaf=5, max_features=0.33, random_state=0).fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.forest_.predict(X)


def _on_codes(imputer: IterativeImputer, table: pd.DataFrame, numeric: list[str]) -> pd.DataFrame:
    center, scale = table[numeric].mean(), table[numeric].std()
    states = table.drop(columns=numeric).astype("category")
    codes = states.apply(lambda column: column.cat.codes).mask(states.isna())
    coded = codes.join((table[numeric] - center) / scale)
    filled = imputer.set_output(transform="pandas").fit_transform(coded)
    for name, column in states.items():
        nearest = filled[name].round().clip(0, len(column.cat.categories) - 1).astype(int)
        filled[name] = column.cat.categories[nearest]
    return filled.drop(columns=numeric).join(filled[numeric] * scale + center)


def load(name: str) -> tuple[pd.DataFrame, list[str]]:
    """A dataset's first file, and its numeric columns."""
    entry = find_entry(name)
    table = pd.read_csv(entry.paths(os.environ["PPL_NBE_DATA"])[0])
    numeric = list(entry.continuous or table.columns.drop(entry.categorical))
    return table.astype(dict.fromkeys(numeric, float)), numeric


def hide(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Which cells to hide: a tenth of those that have a value."""
    return table.notna() & (np.random.default_rng(seed).random(table.shape) < 0.1)


def errors(
    filled: pd.DataFrame, table: pd.DataFrame, numeric: list[str], hidden: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each hidden state is wrong, and each hidden number's error in standard deviations."""
    labels = table.columns.difference(numeric)
    wrong = (filled[labels] != table[labels]).to_numpy()[hidden[labels]]
    sizes = abs(filled[numeric] - table[numeric]) / table[numeric].std()
    return wrong, sizes.to_numpy()[hidden[numeric]]


def trials(name: str) -> pd.DataFrame:
    (table, numeric), results = load(name), []
    for seed in range(SEEDS[name]):
        hidden = hide(table, seed)
        for method in tree_mixture, plain_mixture, iterative_linear, iterative_forest, mode_or_mean:
            start = time.perf_counter()
            filled = method(table.mask(hidden), numeric)
            seconds = time.perf_counter() - start
            wrong, sizes = errors(filled, table, numeric, hidden)
            figures = wrong.mean(), sizes.mean(), np.sqrt(np.mean(sizes**2)), seconds
            results.append((name, method.__name__, *figures))
    return pd.DataFrame(results, columns=["table", "method", "wrong", "MAE", "RMSE", "seconds"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    small = pd.DataFrame({"a": [0.5, 1.5, np.nan, 4.0] * 20, "b": list("xyxy") * 20})
    for method in tree_mixture, plain_mixture:  # Compile the kernels off the clock.
        method(small.join(small, rsuffix="2"), ["a", "a2"])
    with nbe.thread_limit(1), threadpool_limits(1):
        results = pd.concat(map(trials, SEEDS))
    print(results.groupby(["table", "method"], sort=False).mean().round(3).to_string())
