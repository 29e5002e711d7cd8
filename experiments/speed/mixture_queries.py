"""Asking a mixture, by name and by the table, beside pyAgrum, matrix products and StepMix."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyagrum as gum
from matrix_products import batch_queries
from mixture_learning import CODED, case
from mixture_peers import as_stepmix, binned, fitted, raw
from timing import Race, Side

import ppl_nbe as nbe

METHODS = gum.LazyPropagation, gum.ShaferShenoyInference, gum.VariableElimination
ASKED = 20  # Rows that are asked one at a time.
PRECISIONS = {np.float64: 1e-12, np.float32: 1e-4}  # How near a peer must come to our float64.


def races() -> Iterator[Race]:
    gum.setNumberOfThreads(1)
    for name, size in [
        ("house-votes", 16),
        ("letter", 128),
        ("letter", 1024),
        ("twenty/plants", 256),
    ]:
        table = binned(name)
        mixture = fitted(table, size, **CODED)
        for observed in (3, table.shape[1] - 1):
            rows = mixture.sample(10_000, seed=0).iloc[:, : observed + 1].astype(int)
            shape = f"{name}, {size:,} components, {observed} observed"
            yield lone_queries(shape, mixture, rows)
            yield from batches(shape, mixture, rows)
    for name, table, types in [
        ("contraceptive", binned("contraceptive"), CODED),
        ("letter", binned("letter"), CODED),
        ("bnetflix", binned("twenty/bnetflix"), CODED),
        ("adult", raw("adult"), {}),
    ]:
        for size in (16, 256):
            yield from whole_table(name, fitted(table, size, **types), table)


def lone_queries(shape: str, mixture: nbe.Mixture, rows: pd.DataFrame) -> Race:
    """The first column, given the others. Every query has new evidence, drawn from the model."""
    target, asked = rows.columns[0], rows.iloc[:ASKED, 1:].to_dict("records")
    network = as_pyagrum(mixture)

    def ours() -> list[np.ndarray]:
        return [mixture.query(target, given).table for given in asked]

    def ask(engine: Any) -> list[np.ndarray]:
        answers = []
        for given in asked:
            engine.updateEvidence(given)
            answers.append(engine.posterior(target).toarray())
        return answers

    peers = []
    for method in METHODS:
        engine = method(network)
        engine.setTargets({target})
        np.testing.assert_allclose(ask(engine), ours(), atol=1e-9)
        peers.append(Side(f"pyAgrum {method.__name__}", partial(ask, engine), ASKED))
    return Race("One mixture query", shape, Side("ours", ours, ASKED), tuple(peers), 30)


def batches(shape: str, mixture: nbe.Mixture, rows: pd.DataFrame) -> Iterator[Race]:
    """The same for 10,000 rows. We start from the DataFrame, and always work in float64."""
    ours = Side("ours", partial(mixture.query_many, rows.columns[0], rows), len(rows))
    codes = np.ascontiguousarray(rows.iloc[:, 1:])
    note = f"{len(np.unique(codes, axis=0)):,} distinct rows"
    for dtype, tolerance in PRECISIONS.items():
        ways = batch_queries(mixture, codes, dtype)
        for run in ways.values():
            np.testing.assert_allclose(run(), ours.run(), rtol=0, atol=tolerance)
        peers = tuple(Side(name, run, len(rows)) for name, run in ways.items())
        yield Race(
            f"10,000 mixture queries, peers in {dtype.__name__}", shape, ours, peers, 8, note
        )


def whole_table(name: str, mixture: nbe.Mixture, table: pd.DataFrame) -> Iterator[Race]:
    """We start from the DataFrame, and StepMix from an array of the same cells as numbers."""
    holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    for job, rows in [(mixture.score_samples, table), (mixture.impute, holed)]:
        stepmix, array = as_stepmix(mixture, rows, one_hot=False)
        np.testing.assert_allclose(stepmix.score(array), mixture.score(rows), rtol=1e-6)
        ours, peer = (
            Side("ours", partial(job, rows)),
            Side("StepMix", partial(stepmix.score, array)),
        )
        yield Race(job.__name__, case(name, table, mixture), ours, (peer,), 10)


def as_pyagrum(mixture: nbe.Mixture) -> Any:
    network = gum.BayesNet()
    network.add(gum.RangeVariable("component", "", 0, mixture.n_components - 1))
    network.cpt("component").fillWith(mixture.weights.tolist())
    for position, name in enumerate(mixture.schema.names):
        table = mixture.table(position)
        network.add(gum.RangeVariable(name, "", 0, len(table) - 1))
        network.addArc("component", name)
        network.cpt(name).fillWith(table.T.ravel().tolist())
    return network
