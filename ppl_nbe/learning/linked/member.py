"""One run: grow a graph, then EM under it, tuning the smoothing on held-out rows as it goes."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.member import seed
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked import structure
from ppl_nbe.learning.linked.families import Families
from ppl_nbe.learning.linked.tables import Tabulator
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.linked.model import Member

_HELD_SHARE = 0.2
_FIRST_CYCLES, _MOST_CYCLES = 3, 15
_PLAIN_STEPS = 2  # Between tunings, which cost several steps each.
_LAST_STEPS = 2
_MOST_CLUSTERS = 8
# In a wide table a row hardly ever leaves its first component, so the seeds first move to clusters.
_WIDE, _CLUSTERING_STEPS = 200, 4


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
    leads: structure.Leads,
    rng: np.random.Generator,
) -> Member:
    """The graph and the smoothing come from two parts of the rows, and the last steps from both."""
    train, hold_out = data.split(math.ceil(_HELD_SHARE * len(data)), rng)
    clusters = rng.integers(1, 1 + np.clip(design.size // 4, 1, _MOST_CLUSTERS))
    graph = structure.grow(
        train, design.parents, design.largest_table, clusters, marginals, leads, rng
    )
    seen, held = Families(train, graph), Families(hold_out, graph)
    model, tabulator = _seeded(train, seen, design.size, marginals, rng)
    best = -math.inf
    for cycle in range(_MOST_CYCLES):
        least = design.least * min(cycle / _FIRST_CYCLES, 1)  # Light components get time to grow.
        for _ in range(_PLAIN_STEPS if len(model.weights) > 1 else 0):
            model, _ = _step(model, seen, tabulator, least, links=not cycle)
        model, counts = _step(model, seen, tabulator, least, links=not cycle)
        _, held_counts, score = held.expect(model)
        model = model._replace(probabilities=tabulator.tables(counts, held_counts))
        if score < best + marginals.negligible / 2 and cycle + 1 >= _FIRST_CYCLES:
            break
        best = max(best, score)

    everything, steps = Families(data, graph), 0
    while steps < _LAST_STEPS or model.weights.min() < min(design.least, 1):
        model, steps = _step(model, everything, tabulator, design.least)[0], steps + 1
    return model


def _seeded(
    train: TrainingSet, seen: Families, size: int, marginals: Marginals, rng: np.random.Generator
) -> tuple[Member, Tabulator]:
    """Components that all have the links of the whole table, and each lean toward a random row."""
    graph = seen.graph
    _, counts, _ = seen.expect(Member(graph, np.ones(1), marginals.probabilities[graph.slots]))
    tabulator = Tabulator(graph, marginals, counts)
    seeds = seed(train.split(min(size, len(train)), rng)[1], marginals, pull=rng.uniform(0.15, 0.6))
    for _ in range(_CLUSTERING_STEPS if len(graph.sizes) > _WIDE else 0):
        seeds = em.step(train, seeds, em.Prior(marginals.model, np.full(len(graph.sizes), 3.0)))
    leanings = seeds.tables.probabilities / marginals.probabilities
    return Member(graph, seeds.weights, tabulator.seeded(counts, leanings)), tabulator


def _step(
    model: Member, rows: Families, tabulator: Tabulator, least: float, links: bool = True
) -> tuple[Member, np.ndarray]:
    """One step of EM, and its counts. The shared `links` move slowly, and need not be refitted."""
    totals, counts, _ = rows.expect(model)
    if not (kept := _heavy_enough(totals, least)).all():
        totals, counts = totals[kept], counts.compress(kept, 1)
        tabulator.leanings = tabulator.leanings.compress(kept, 1)
    return Member(model.graph, totals / totals.sum(), tabulator.tables(counts, links=links)), counts


def _heavy_enough(totals: np.ndarray, least: float) -> np.ndarray:
    """All but the lightest few of those under the `least` share: the rest may take their rows."""
    kept = np.ones(len(totals), bool)
    lightest = np.argsort(totals, kind="stable")[: min(1 + len(totals) // 8, len(totals) - 1)]
    kept[lightest] = totals[lightest] >= least * totals.sum()
    return kept & (totals > 1e-6 * totals.max())
