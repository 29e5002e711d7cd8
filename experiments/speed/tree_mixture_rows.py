"""Filling in and making up rows with a `TreeMixture`, beside two methods that use forests."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from arfpy.arf import arf
from timing import Race, Side

import ppl_nbe as nbe
from validation import imputation
from validation.raw_tables import Problem, detection


def races() -> Iterator[Race]:
    for name in ["hepatitis", "credit-screening", "abalone", "adult"]:
        yield from imputing(name)
    for name in ["credit-screening", "college", "abalone", "credit_data"]:
        yield synthesis(name)


def imputing(name: str) -> Iterator[Race]:
    """Learning from a table with a tenth of its cells hidden, and filling them in."""
    table, numeric = imputation.load(name)
    table = table[:10_000]
    hidden = imputation.hide(table, seed=0)

    def score(filled: pd.DataFrame) -> float:
        """Minus the mean error of a cell: 1 for a wrong state, and deviations for a number."""
        return -np.concatenate(imputation.errors(filled, table, numeric, hidden)).mean()

    case, given = f"{name} ({len(table):,} × {table.shape[1]})", (table.mask(hidden), numeric)
    forests = Side("IterativeImputer", partial(imputation.iterative_forest, *given), score=score)
    for job, effort in [("Imputation", 1), ("Imputation at effort 0.1", 0.1)]:
        ours = Side("ours", partial(imputation.tree_mixture, *given, effort), score=score)
        yield Race(job, case, ours, (forests,), 2)


def synthesis(name: str) -> Race:
    """Learning, and drawing as many rows as there are for test. The score is minus the AUC."""
    problem = Problem(name)
    train, count = problem.train, len(problem.test)

    def score(drawn: pd.DataFrame) -> float:
        return -detection(problem, drawn)

    def fit_and_sample() -> pd.DataFrame:
        return nbe.TreeMixture(random_state=0).fit(train).sample(count, seed=0)

    ours = Side("ours", fit_and_sample, score=score)
    forests = Side("arfpy", partial(adversarial_forest, train, count), score=score)
    return Race(
        "Synthetic rows", f"{name} ({len(train):,} × {train.shape[1]})", ours, (forests,), 2
    )


def adversarial_forest(train: pd.DataFrame, count: int) -> pd.DataFrame:
    """arfpy's rows, rounded as the columns are, since stray decimals would give them away.

    It calls NumPy's `isin` by its old name, and finds a column by its number.
    """
    vars(np).setdefault("in1d", np.isin)
    np.random.seed(0)  # noqa: NPY002  It draws from the global generator.
    forest = arf(train.set_axis(range(train.shape[1]), axis=1), verbose=False, random_state=0)
    forest.forde()
    drawn = forest.forge(count).set_axis(train.columns, axis=1)
    for name, column in train.select_dtypes("number").items():
        places = next((n for n in range(9) if column.round(n).equals(column)), 9)
        drawn[name] = drawn[name].round(places)
    return drawn
