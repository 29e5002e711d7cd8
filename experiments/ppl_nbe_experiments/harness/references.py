"""The answers that engines are held against.

A query's reference is, in this order: the answer in the model's files; exact inference; the
strongest engine, with a long budget. For MAP it is the best assignment that anything found.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

import ppl_nbe_baselines as bn
from ppl_nbe_experiments.datasets.known_models import KnownModel
from ppl_nbe_experiments.harness.budget import Trials
from ppl_nbe_experiments.harness.contestants import Contestant
from ppl_nbe_experiments.harness.measuring import Bench, listed
from ppl_nbe_experiments.harness.workload import Group
from ppl_nbe_experiments.results.layout import (
    ANSWERED,
    FILE,
    POSED,
    QUERY,
)

REFERENCE_SECONDS = {"table": 5.0, "model": 60.0}
"""The time for all the queries on one model that exact inference leaves unanswered. A table gets
less, as its engines are judged by its test rows."""

_SECONDS_A_QUERY = (0.25, 20.0)
"""The least and the most of that time that one query gets."""

_SEED = 2**31 - 1
"""The reference must not share a sampler's random numbers, which would flatter that sampler."""


def in_files(truth: KnownModel | None) -> list[Group]:
    """The groups whose answer came with the model."""
    answers = {"mar": truth.marginals, "pr": truth.log10_z} if truth else {}
    return [Group(task, POSED, 1) for task, answer in answers.items() if answer is not None]


def from_files(truth: KnownModel | None) -> pd.DataFrame:
    """Those answers, as rows of references."""
    rows = []
    for group in in_files(truth):
        assert truth is not None
        row = group._asdict() | {"query": 0, "status": ANSWERED, "reference": FILE}
        if group.task == "mar":
            hidden = [
                m for v, m in enumerate(truth.marginals or ()) if v not in (truth.given or ())
            ]
            row |= {"table": np.concatenate(hidden), "sizes": np.array([*map(len, hidden)])}
        elif (value := truth.log10_z) is not None:
            # The competitions' files have six significant digits.
            rounding = 0.5 * 10.0 ** (math.floor(math.log10(abs(value) or 1)) - 5)
            row |= {"log10_value": value, "uncertainty": rounding}
        rows.append(row)
    return pd.DataFrame(rows)


def estimate(
    bench: Bench, trials: Callable[[], Trials], exact: pd.DataFrame, seconds: float
) -> pd.DataFrame:
    """Put to the strongest engine the trials that exact inference gave no answer to."""
    unanswered = exact.loc[exact["status"] != ANSWERED, QUERY].itertuples(index=False)
    missing = sorted((Group(*group), number) for *group, number in unanswered)
    due = trials() if missing else {}
    whole = {
        key: due[key] for key in missing if key in due and not due[key].is_large(bench.joint_cells)
    }
    if not whole:
        return listed(whole)
    limit = min(float(np.clip(seconds / len(whole), *_SECONDS_A_QUERY)), seconds)
    contestant = Contestant("reference", bn.Auto, options={"time_limit": limit})
    return replace(bench, seed=_SEED).measure(contestant, whole, seconds)
