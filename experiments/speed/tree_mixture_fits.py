"""Learning a `TreeMixture`, beside deeprob-kit's circuits. Scores are on test rows."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from deeprob.spn.algorithms.inference import log_likelihood
from deeprob.spn.learning import learn_estimator
from deeprob.spn.learning.xpc import learn_expc
from deeprob.spn.structure import Bernoulli
from timing import Race, Side

import ppl_nbe as nbe

EFFORTS = 0.01, 0.03, 0.1, 0.3, 1


def races() -> Iterator[Race]:
    for name in ["nltcs", "dna", "plants", "jester"]:
        yield from fits(name)


def fits(name: str) -> Iterator[Race]:
    """Both sides learn from the training rows, and choose their settings on the validation rows."""
    folder = Path(os.environ["PPL_NBE_DATA"], "twenty")
    train, valid, test = (
        pd.read_csv(folder / f"{name}.{part}.csv.gz", header=None).to_numpy(np.float32)
        for part in ("train", "valid", "test")
    )
    learners, found = circuit_learners(train), {}

    def their_score(circuit: Any, rows: np.ndarray = test) -> float:
        return float(log_likelihood(circuit, rows).mean())

    def search() -> Any:
        circuits = {setting: learn() for setting, learn in learners.items()}
        scores = {setting: their_score(circuit, valid) for setting, circuit in circuits.items()}
        found["setting"] = best = max(scores, key=scores.__getitem__)
        found["score"] = scores[best]
        return circuits[best]

    def ours(effort: float) -> Side:
        model = nbe.TreeMixture(effort=effort, refit=False, categorical="all", random_state=0)
        fit = partial(model.fit, train, validation=valid)
        return Side("ours", fit, score=lambda fitted: fitted.score(test))

    case = f"{name} ({len(train):,} × {train.shape[1]})"
    searching = (Side("deeprob-kit", search, score=their_score),)
    yield Race("TreeMixture, default fit against a search", case, ours(1), searching, 2)
    if not found:  # The race above was left out.
        search()
    least = next((e for e in EFFORTS if ours(e).run().score(valid) >= found["score"]), 1)
    best = (Side("deeprob-kit", learners[found["setting"]], score=their_score),)
    side, note = ours(least), f"effort={least}; {found['setting']}"
    yield Race("TreeMixture, least effort against a search", case, side, searching, 2, note)
    yield Race("TreeMixture, least effort against its best setting", case, side, best, 2, note)


def circuit_learners(train: np.ndarray) -> dict[str, Callable[[], Any]]:
    """LearnSPN with Chow-Liu leaves, and ensembles of extremely randomised circuits."""
    width = train.shape[1]

    def spn(least_rows: int) -> Any:
        leaves = [Bernoulli] * width, [[0, 1]] * width
        settings = {"learn_leaf": "binary-clt", "split_cols": "gvs", "min_rows_slice": least_rows}
        return learn_estimator(train, *leaves, **settings, random_state=0, verbose=False)

    def ensemble(members: int, least_rows: int) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            return learn_expc(train, members, False, 0, least_rows, conj_len=2, arity=4)[0]

    return {
        "LearnSPN, slices of 1,024 rows": partial(spn, 1_024),
        "10 XPCs, parts of 512 rows": partial(ensemble, 10, 512),
        "40 XPCs, parts of 128 rows": partial(ensemble, 40, 128),
    }
