"""Each answer's error: its distance from the reference, in the measure of its task."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppl_nbe_experiments.results.layout import (
    ANSWERED,
    BEST_FOUND,
    ESTIMATED,
    EXACT,
    FILE,
    OUT_OF_TIME,
    QUERY,
    STATED,
    TRUE_NETWORK,
)

_ROUNDING = 1e-9
"""A smaller gap between two logarithms is two ways of computing one number."""


def with_errors(answers: pd.DataFrame, candidates: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One dataset's answers, with their errors in place of their tables.

    `candidates` are rows of references, the most trusted first.
    """
    references = _usable(candidates)
    own = _errors(answers, references, ["model"], "log10_value")
    true = _errors(answers, references[references["model"] == TRUE_NETWORK], [], "log10_true")
    on_truth = (answers["model"] == TRUE_NETWORK).to_numpy()
    judged = true if TRUE_NETWORK in {*references["model"]} or on_truth.any() else own
    return answers.drop(columns=["table", "sizes"]).assign(
        error_vs_exact=np.where(on_truth, true["distance"], own["distance"]),
        error_vs_truth=true["distance"],
        **judged.drop(columns="distance"),
    )


def _usable(candidates: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The first reference for each query, labelled with its kind.

    Where the last resort ran out of time, the later queries of that group lose their references
    too. They come in a random order, so what is left is a fair sample, and not the easy ones.
    """
    keys = ["seed", "model", *QUERY]
    columns = [*keys, "status", "reference", "exact", "table", "log10_value", "uncertainty"]
    types = dict.fromkeys(["reference", "exact", "table"], object)
    parts = [each.reindex(columns=columns).astype(types) for each in candidates or [pd.DataFrame()]]
    rows = pd.concat(parts, ignore_index=True)
    late = (rows["status"] == OUT_OF_TIME) & (rows["reference"] == ESTIMATED)
    end = rows["query"].where(late).groupby([rows[key] for key in keys[:-1]]).transform("min")
    rows = rows[(rows["status"] == ANSWERED) & ~(rows["query"] > end)].drop_duplicates(keys)
    kind = np.select(
        [rows["reference"] == FILE, rows["exact"].eq(True), rows["task"].isin(["map", "mmap"])],
        [FILE, EXACT, BEST_FOUND],
        np.where(rows["reference"] == EXACT, EXACT, ESTIMATED),
    )
    return rows.assign(reference=kind, uncertainty=rows["uncertainty"].mask(kind == EXACT, 0.0))


def _errors(
    answers: pd.DataFrame, references: pd.DataFrame, same: list[str], value: str
) -> pd.DataFrame:
    """Each answer's distance from the reference that has the same query and the `same` columns.

    For MAR, `distance` is total variation and `error` is Hellinger distance.
    """
    keys = ["seed", *same, *QUERY]
    if len(references):
        theirs = answers[keys].merge(references, "left", keys)
    else:
        theirs = references.reindex(answers.index)
    is_mode = answers["task"].isin(["map", "mmap"])
    gap = (answers[value] - theirs["log10_value"].astype(float)).abs()
    # Exact answers differ from a file's by its rounding.
    gap = gap.mask((theirs["reference"] == FILE) & (gap <= theirs["uncertainty"]), 0.0)
    gap = gap.mask(is_mode, _best(answers, theirs, same, value) - answers[value])
    gap = gap.mask((gap < _ROUNDING) | (answers[value] == theirs["log10_value"]), 0.0)
    errors = pd.DataFrame({"distance": gap, "error": gap, "score": math.nan})
    both = answers["table"].notna() & theirs["table"].notna()
    if both.any():
        errors.loc[both] = _distances(answers[both], theirs.loc[both, "table"])
    known = errors["error"].notna()
    kind = theirs["reference"].where(theirs["reference"].notna(), BEST_FOUND)
    return errors.assign(
        reference=kind.where(known, ""),
        reference_uncertainty=theirs["uncertainty"].astype(float).where(known),
    )


def _best(answers: pd.DataFrame, theirs: pd.DataFrame, same: list[str], value: str) -> pd.Series:
    """The greatest weight found for each query. A stated one on the truth is pooled over seeds."""
    seeds = answers["seed"].mask(answers["scenario"].isin(STATED) & (not same), -1)
    found = np.fmax(answers[value], theirs["log10_value"].astype(float))
    return found.groupby([seeds, *(answers[key] for key in [*same, *QUERY])]).transform("max")


def _distances(answers: pd.DataFrame, references: pd.Series) -> np.ndarray:
    """(answers, 3): total variation, Hellinger distance and score, each a mean over marginals.

    The score is 100 for the reference, and 0 for uniform marginals or worse.
    """
    parts = [
        [len(table)] if sizes is None else sizes
        for table, sizes in zip(answers["table"], answers["sizes"], strict=True)
    ]
    sizes, counts = np.concatenate(parts), np.array([len(part) for part in parts])
    ours, theirs = np.concatenate(list(answers["table"])), np.concatenate(list(references))

    def sums(cells: np.ndarray, lengths: np.ndarray = sizes) -> np.ndarray:
        return np.add.reduceat(cells, lengths.cumsum() - lengths)

    def hellinger(table: np.ndarray) -> np.ndarray:
        return sums(np.sqrt(sums((np.sqrt(table) - np.sqrt(theirs)) ** 2) / 2), counts) / counts

    error, trivial = hellinger(ours), hellinger(np.repeat(1 / sizes, sizes))
    score = 100 * (1 - np.minimum(1, error / np.maximum(trivial, 1e-6)))
    return np.column_stack([sums(sums(np.abs(ours - theirs)) / 2, counts) / counts, error, score])
