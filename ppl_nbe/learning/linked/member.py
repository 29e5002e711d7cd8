"""One run: grow a graph, then EM under it, tuning the smoothing on held-out rows as it goes."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning.ensemble.member import seed
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked import structure
from ppl_nbe.learning.linked.families import Families
from ppl_nbe.learning.linked.tables import Tabulator
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.linked.model import Member

_HELD_SHARE = 0.2
_MOST_CYCLES = 15
_PLAIN_STEPS = 2
_LAST_STEPS = 2
_MOST_CLUSTERS = 8
_PER_CLUSTER = 4
_PATIENCE = 1
LINKS = False
PULL = [0.15, 0.6]


class Design(NamedTuple):
    """What a run is given.

    Attributes:
        parents: The most for one variable.
        largest_table: The most rows in the table of a variable with several parents.
        size: The components to start with.
        least: The share of the rows that a component must keep.
    """

    parents: int
    largest_table: float
    size: int
    least: float


def run(
    data: TrainingSet,
    design: Design,
    marginals: Marginals,
    near: np.ndarray,
    rng: np.random.Generator,
) -> Member:
    """The graph and the smoothing come from two parts of the rows, and the last steps from both."""
    train, hold_out = data.split(math.ceil(_HELD_SHARE * len(data)), rng)
    clusters = rng.integers(1, 1 + np.clip(design.size // _PER_CLUSTER, 1, _MOST_CLUSTERS))
    graph = structure.grow(
        train, design.parents, design.largest_table, clusters, marginals, near, rng
    )
    seen, held = Families(train, graph), Families(hold_out, graph)

    model = Member(graph, np.ones(1), marginals.probabilities[graph.slots])
    counts = seen.expect(model)[1]
    tabulator = Tabulator(graph, marginals, counts)
    seeds = seed(train.split(min(design.size, len(train)), rng)[1], marginals, rng.uniform(*PULL))
    leanings = seeds.tables.probabilities / marginals.probabilities
    model = Member(graph, seeds.weights, tabulator.seeded(counts, leanings))

    def step(
        model: Member, rows: Families, least: float, tune: bool = False
    ) -> tuple[Member, float]:
        totals, counts, score = rows.expect(model)
        if not (kept := _heavy_enough(totals, least)).all():
            totals, counts = totals[kept], counts.compress(kept, 1)
            tabulator.leanings = tabulator.leanings.compress(kept, 1)
        model = Member(
            graph,
            totals / totals.sum(),
            tabulator.tables(counts, links=LINKS or rows is not seen or not cycle),
        )
        if tune:
            _, others, score = held.expect(model)
            model = model._replace(probabilities=tabulator.tables(counts, others))
        return model, score

    best, stalls = -math.inf, 0
    for cycle in range(_MOST_CYCLES):
        least = design.least * min(cycle / 3, 1)
        for _ in range(_PLAIN_STEPS if len(model.weights) > 1 else 0):
            model, _ = step(model, seen, least)
        model, score = step(model, seen, least, tune=True)
        stalls = 0 if score > best + marginals.negligible / 2 else stalls + 1
        best = max(best, score)
        if stalls >= _PATIENCE and cycle >= 2:
            break
    everything = Families(data, graph)
    for _ in range(_LAST_STEPS):
        model, _ = step(model, everything, design.least)
    while len(model.weights) > 1 and model.weights.min() < design.least:
        model, _ = step(model, everything, design.least)
    run.cycles = cycle
    return model


def _heavy_enough(totals: np.ndarray, least: float) -> np.ndarray:
    """All but the lightest few of those under the `least` share: the rest may take their rows."""
    kept = np.ones(len(totals), bool)
    lightest = np.argsort(totals, kind="stable")[: min(1 + len(totals) // 8, len(totals) - 1)]
    kept[lightest] = totals[lightest] >= least * totals.sum()
    return kept & (totals > 1e-6 * totals.max())
