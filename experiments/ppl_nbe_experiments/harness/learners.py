"""Fitting one learner to every fold, and scoring it on the test rows."""

import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError, listing
from ppl_nbe.runtime.clock import compile_clock
from ppl_nbe.tables.encoding import encode
from ppl_nbe_experiments.datasets.protocol import Fold

# Each entry is a function, so that only the learners in use are imported.
_BUILT_IN: dict[str, Callable[[], Any]] = {
    "nbe": lambda: nbe.NBE(),
    "nbe-paper": lambda: nbe.NBE.paper(),
    "tree-mixture": lambda: nbe.TreeMixture(),
    "tree-network": lambda: bn.TreeNetwork(),
    "hill-climb": lambda: bn.HillClimbNetwork(),
    "marginal": lambda: bn.Marginals(),
}


def make_learner(name: str, seed: int, options: Mapping[str, Any]) -> Any:
    """The unfitted estimator of this name, for folds whose columns are all categorical."""
    if name not in _BUILT_IN:
        raise InputError(f"unknown learner {name!r}; the learners are {listing(_BUILT_IN)}")
    estimator = _BUILT_IN[name]()
    known = estimator.get_params()
    if unknown := [option for option in options if option not in known]:
        raise InputError(f"{name} has no option {unknown[0]!r}; it has {listing(known, 20)}")
    return estimator.set_params(**{"random_state": seed, "categorical": "all", **options})


def learn(estimator: Any, folds: list[Fold]) -> tuple[list[Any], pd.DataFrame]:
    """A model for each fold, and a score for each test row. Compilation is off the clock."""
    _warm_up(estimator, folds[0])
    models, scores = [], []
    for fold in folds:
        with compile_clock() as compiling:
            start = time.perf_counter()
            estimator.fit(fold.train, validation=fold.hold_out)
            seconds = time.perf_counter() - start - compiling()
        models.append(estimator.mixture_ if hasattr(estimator, "mixture_") else estimator.network_)
        scores.append(_scores(models[-1], fold, estimator.score_samples(fold.test), seconds))
    return models, pd.concat(scores, ignore_index=True)


def known(network: Any, fold: Fold) -> pd.DataFrame:
    """The scores of the true network, which took no learning."""
    log_likelihoods = network.log_likelihoods(encode(network.schema, fold.test).codes)
    return _scores(network, fold, log_likelihoods, np.nan)


def _warm_up(estimator: Any, fold: Fold) -> None:
    """Fit a corner of the table, so that the learner loads its libraries before it is timed."""
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        estimator.fit(fold.train.iloc[:20, :2], validation=fold.hold_out.iloc[:10, :2])


def _scores(model: Any, fold: Fold, values: Any, seconds: float) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "row": fold.test.index,
            "log_likelihood": np.asarray(values),
            "learn_seconds": seconds,
            "components": len(model.weights) if hasattr(model, "weights") else np.nan,
            "arcs": len(model.edges) if hasattr(model, "edges") else np.nan,
        }
    )
