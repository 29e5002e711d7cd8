"""Holding each engine against exact inference: on its own model, and on the true network."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.harness.contestants import OWN, TRUE_NETWORK, Contestant

_QUERY = ["scenario", "size", "query"]


def choose_references(
    contestants: Sequence[Contestant], known_network: bool
) -> dict[str, Contestant]:
    """For each model in use: the first contestant that is exact on it, else a new one."""
    models = [*(c.model for c in contestants if c.model != OWN), *[TRUE_NETWORK] * known_network]
    added = {model: Contestant(f"reference on {model}", _exact_engine, model) for model in models}
    return added | {c.model: c for c in reversed(contestants) if c.reference}


def with_errors(
    answers: pd.DataFrame, model: str, exact: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Replace each answer's `table` by its total variation from the exact ones, by model."""
    return answers.drop(columns="table").assign(
        error_vs_exact=_distances(answers, exact.get(model)),
        error_vs_truth=_distances(answers, exact.get(TRUE_NETWORK)),
    )


def _distances(answers: pd.DataFrame, exact: pd.DataFrame | None) -> np.ndarray:
    """NaN where either engine gave no whole joint."""
    distances = np.full(len(answers), math.nan)
    if exact is not None:
        tables = answers.merge(exact[[*_QUERY, "table"]], "left", _QUERY, suffixes=("", "_exact"))
        both = tables[["table", "table_exact"]].dropna()
        if len(both):
            gaps = np.abs(
                np.concatenate(list(both["table"])) - np.concatenate(list(both["table_exact"]))
            )
            cells = both["table"].map(len).to_numpy()
            distances[both.index] = np.add.reduceat(gaps, cells.cumsum() - cells) / 2
    return distances


def _exact_engine(model: Any) -> nbe.Engine:
    return nbe.ExactMixture(model) if isinstance(model, nbe.Mixture) else bn.Exact(model)
