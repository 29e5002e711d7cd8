"""Three measures of a model of a raw table, which no spike in a likelihood can flatter.

`PPL_NBE_DATA=DIR python experiments/validation/raw_tables.py [NBE] [TreeMixture] [boosting]`

- Given the rest: the mean log probability of a test row's true cell, given its other values.
- Pairs missed: the conditions on one column under which another is far from the rows' shares.
- Detection: the AUC of a classifier that tells test rows from sampled ones. 0.5 is ideal.

A cell is a state, or a fifth of a numeric column. Only public methods are used, so the script
also runs on an earlier release.
"""

import os
import sys
import time
import warnings
from itertools import pairwise, permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import ppl_nbe as nbe
from ppl_nbe_experiments import find_entry

RAW = ["college", "credit_data", "diamonds", "doctorvisits", "email", "flchain"]
RAW += ["loans_full_schema", "nmes1988", "recreationdemand"]
FROM_THE_PAPER = ["credit-screening", "adult", "abalone", "housing", "pima"]

# Smaller trees and steps than scikit-learn's defaults, which overfit these tables.
PEER = {"learning_rate": 0.06, "max_iter": 400, "max_leaf_nodes": 8, "l2_regularization": 1.0}


class Problem:
    """A table's complete rows, shuffled and split, and the edges of its numeric columns' cells."""

    def __init__(self, name: str, seed: int = 0):
        folder = Path(os.environ["PPL_NBE_DATA"])
        path = (
            folder / "raw" / f"{name}.csv.gz" if name in RAW else find_entry(name).paths(folder)[0]
        )
        table = pd.read_csv(path, keep_default_na=False, na_values=[""]).dropna()
        table = table.sample(frac=1, random_state=seed)[:12_000].reset_index(drop=True)
        cut = min(len(table) // 4, 1_500)
        numeric = [variable.name for variable in nbe.infer_schema(table[cut:]).continuous]
        table = table.astype({name: "category" for name in table if name not in numeric})
        self.train, self.test = table[cut:], table[:cut]
        self.edges = {name: fifths(self.train[name].to_numpy()) for name in numeric}

    def cells(self, rows: pd.DataFrame, name: str) -> np.ndarray:
        if name in self.edges:
            return np.searchsorted(self.edges[name], rows[name])
        return rows[name].cat.codes.to_numpy()

    def conditions(self, name: str) -> list[Any]:
        """Each cell of a column, as evidence."""
        if name in self.edges:
            return list(pairwise([None, *self.edges[name], None]))
        return self.train[name].cat.categories.tolist()

    def chances(self, model: Any, name: str, given: dict[str, Any]) -> np.ndarray:
        """The model's probability for each cell of a column."""
        answer = model.query(name, given)
        if name in self.edges:
            return np.diff([0, *answer.cdf(self.edges[name]), 1])
        return answer.table


def fifths(values: np.ndarray) -> np.ndarray:
    """Edges between recorded values. A value on over 30% of the rows is a cell of its own."""
    distinct, counts = np.unique(values, return_counts=True)
    after = np.searchsorted(counts.cumsum(), np.arange(1, 5) * len(values) / 5)
    heavy = np.flatnonzero(counts > 0.3 * len(values))
    after = np.unique(np.r_[after, heavy, heavy - 1])
    after = after[(after >= 0) & (after < len(distinct) - 1)]
    return (distinct[after] + distinct[after + 1]) / 2


def given_the_rest(problem: Problem, model: Any) -> float:
    rows, logs = problem.test.to_dict("records"), []
    for name in problem.test:
        for row, cell in zip(rows, problem.cells(problem.test, name), strict=True):
            rest = {other: value for other, value in row.items() if other != name}
            logs.append(np.log(max(problem.chances(model, name, rest)[cell], 1e-6)))
    return float(np.mean(logs))


def boosted_given_the_rest(problem: Problem) -> float:
    """The peer: a classifier for each column, stopped early."""
    logs = []
    for name in problem.train:
        cells, truth = (problem.cells(rows, name) for rows in (problem.train, problem.test))
        counts = np.bincount(cells, minlength=len(problem.conditions(name)))
        chances = np.zeros((len(truth), len(counts)))
        learnable = counts >= 5  # Early stopping needs each class on both sides of its split.
        if learnable.sum() > 1:
            peer = HistGradientBoostingClassifier(**PEER, early_stopping=True, random_state=0)
            kept = learnable[cells]
            peer.fit(problem.train.drop(columns=name)[kept], cells[kept])
            chances[:, learnable] = peer.predict_proba(problem.test.drop(columns=name))
        else:
            chances[:, learnable] = 1
        chances += np.where(learnable, 1e-6, (counts + 0.5) / len(cells))
        logs.append(np.log(chances[np.arange(len(truth)), truth] / chances.sum(axis=1)))
    return float(np.mean(logs))


def pairs_missed(problem: Problem, model: Any) -> int:
    cells, missed = {name: problem.cells(problem.train, name) for name in problem.train}, 0
    for known, asked in permutations(cells, 2):
        for cell, condition in enumerate(problem.conditions(known)):
            found = cells[asked][cells[known] == cell]
            if len(found) >= 100:
                chances = problem.chances(model, asked, {known: condition})
                shares = np.bincount(found, minlength=len(chances)) / len(found)
                allowed = 0.05 + 4 * np.sqrt(shares * (1 - shares) / len(found))
                missed += (abs(chances - shares) > allowed).any()
    return int(missed)


def detection(problem: Problem, drawn: pd.DataFrame) -> float:
    categorical = problem.test.dtypes.drop(list(problem.edges)).to_dict()
    both = pd.concat([problem.test, drawn.astype(categorical)], ignore_index=True)
    real = np.arange(len(both)) < len(drawn)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    judge = HistGradientBoostingClassifier(random_state=0)
    return float(cross_val_score(judge, both, real, cv=folds, scoring="roc_auc").mean())


def measure(problem: Problem, learner: str) -> dict[str, float]:
    if learner == "boosting":
        return {"given the rest": boosted_given_the_rest(problem)}
    start = time.perf_counter()
    model = getattr(nbe, learner)(random_state=0).fit(problem.train)
    return {
        "seconds": time.perf_counter() - start,
        "components": model.n_components_,
        "given the rest": given_the_rest(problem, model),
        "pairs missed": pairs_missed(problem, model),
        "detection": detection(problem, model.sample(len(problem.test), seed=0)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    problems = {name: Problem(name) for name in RAW + FROM_THE_PAPER}
    for learner in sys.argv[1:] or ["NBE", "TreeMixture", "boosting"]:
        figures = pd.DataFrame({name: measure(p, learner) for name, p in problems.items()}).T
        figures.loc["mean"] = figures.mean()
        print(learner, figures.round(3).to_string(), sep="\n", flush=True)
