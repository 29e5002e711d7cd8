"""Our figures beside the published ones."""

from typing import Any

import pandas as pd

from ppl_nbe_experiments.datasets.catalogue import find_entry
from ppl_nbe_experiments.results.tables import Tables

COMPARABLE_WITHIN = 0.02
"""How far our product of marginals may be from the paper's, for the data to count as the same."""

METHODS = {
    "nbe": "paper's NBE",
    "winmine": "paper's WinMine",
    "marginal": "paper's marginal",
    "id_spn": "ID-SPN",
    "learnspn": "LearnSPN",
    "mixture_of_trees": "mixture of trees",
    "hclt_logs": "HCLT logs",
}
"""The published columns that reports show, by their key in the catalogue."""

TABLE_3 = {
    ("gibbs-1x1k", "marginal"): (38, 40, 41, 47, 47),
    ("gibbs-1x1k", "single"): (18, 17, 20, 18, 23),
    ("gibbs-1x1k", "multiple"): (18, 19, 25, 26, 26),
    ("gibbs-10x1k", "marginal"): (28, 36, 39, 39, 41),
    ("gibbs-10x1k", "single"): (18, 15, 20, 16, 21),
    ("gibbs-10x1k", "multiple"): (18, 19, 23, 22, 24),
    ("gibbs-10x10k", "marginal"): (23, 29, 31, 30, 29),
    ("gibbs-10x10k", "single"): (18, 15, 20, 15, 20),
    ("gibbs-10x10k", "multiple"): (18, 18, 23, 21, 22),
    ("bp", "single"): (31, 36, 30, 34, 30),
}
"""Lowd and Domingos (2005), Table 3: datasets of 50 where NBE was more accurate, for n = 1 to 5."""


def is_comparable(marginal: Any, published: Any) -> Any:
    """Whether our product of marginals scores near enough to the paper's."""
    return abs(marginal / published - 1) <= COMPARABLE_WITHIN


def by_model(results: Tables, column: str) -> pd.DataFrame:
    """One column of `models`, with a row a dataset and a column a model."""
    models = results.models
    wide = models.pivot(index="dataset", columns="model", values=column)
    return wide.reindex(index=results.datasets["dataset"], columns=models["model"].unique())


def beside_published(results: Tables) -> pd.DataFrame:
    """Test log likelihoods: a row a dataset, with a column for each model and published method.

    Datasets of the paper also get `comparable`, by measurement, and the catalogue's `identity`.
    """
    rows = {}
    for dataset, key in results.datasets[["dataset", "entry"]].itertuples(index=False):
        if key:
            entry = find_entry(key)
            row: dict[str, object] = {
                METHODS[method]: value
                for method, value in entry.published.items()
                if method in METHODS
            }
            if entry.collection == "paper":
                row["identity"] = entry.identity
            elif METHODS["winmine"] in row:
                row["WinMine"] = row.pop(METHODS["winmine"])
            rows[dataset] = row
    table = by_model(results, "test_log_likelihood").join(pd.DataFrame.from_dict(rows, "index"))
    if {"marginal", METHODS["marginal"]} <= {*table.columns}:
        both = table[["marginal", METHODS["marginal"]]].dropna()
        table["comparable"] = is_comparable(both.iloc[:, 0], both.iloc[:, 1]).astype("boolean")
    return table.rename_axis(index="dataset", columns=None)
