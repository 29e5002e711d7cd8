"""Learning from a DataFrame: the tree network at one κ, beside pyAgrum's hill climbing."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyagrum as gum
from timing import Race, Side

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.datasets.catalogue import load_folds

# Plants has 69 columns, and the others more.
DATASETS = [
    "twenty/plants",
    "twenty/baudio",
    "twenty/jester",
    "twenty/accidents",
    "paper/musk",
    "twenty/dna",
]


def races() -> Iterator[Race]:
    gum.setNumberOfThreads(1)
    for name in DATASETS:
        yield learning(name)


def learning(name: str) -> Race:
    """Both sides learn a graph and its parameters from the same integer codes.

    κ and shrinkage are chosen beforehand, on hold-out rows that neither side learns from.
    """
    fold = load_folds(name, os.environ["PPL_NBE_DATA"])[0]
    train, test = (
        pd.DataFrame({f"x{i}": rows[column].cat.codes for i, column in enumerate(rows)})
        for rows in (fold.train, fold.test)
    )
    sizes = [len(fold.train[column].cat.categories) for column in fold.train]
    schema = nbe.Schema.from_states(dict(zip(train, map(range, sizes), strict=True)))
    declared = train.astype({v.name: pd.CategoricalDtype(v.states) for v in schema.categorical})

    trials = [
        bn.TreeNetwork(shrinkage=rows, refit=False).fit(fold.train, validation=fold.hold_out)
        for rows in (0, 10, 100)
    ]
    best = max(trials, key=lambda trial: trial.score(fold.hold_out))
    learner = bn.TreeNetwork(kappa=best.kappa_, shrinkage=best.shrinkage)
    ours = Side("ours", partial(learner.fit, declared), score=lambda model: model.score(test))
    theirs = Side(
        "pyAgrum",
        partial(climb, train, schema),
        score=lambda learned: as_network(learned, schema).score(test),
    )
    case = f"{name} ({len(train):,} × {len(schema)})"
    note = f"κ {best.kappa_:g}, shrinkage {best.shrinkage}"
    return Race("Tree network at one κ", case, ours, (theirs,), 2, note)


def climb(train: pd.DataFrame, schema: nbe.Schema) -> Any:
    template = gum.BayesNet()
    for name, size in zip(schema.names, schema.sizes.tolist(), strict=True):
        template.add(gum.LabelizedVariable(name, "", size))
    learner = gum.BNLearner(train, template)
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    learner.useSmoothingPrior(0.1)
    return learner.learnBN()


def as_network(learned: Any, schema: nbe.Schema) -> bn.Network:
    """pyAgrum's network as ours, so that one piece of code scores both."""
    tables = []
    for name in schema.names:
        table = learned.cpt(name)
        parents = map(schema.position, reversed(table.names[1:]))
        tables.append(bn.Table(tuple(parents), np.array(table.toarray())))
    return bn.Network(schema, tuple(tables))
