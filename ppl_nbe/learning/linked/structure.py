"""Growing a graph of bounded treewidth, as Prim's algorithm grows a tree."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble import member
from ppl_nbe.learning.ensemble.repair import completed
from ppl_nbe.learning.ensemble.steps import sharp_steps
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked.gains import Sample, offer_parents
from ppl_nbe.learning.linked.levels import coarser, level_counts, parent_levels
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.linked.graph import NO_PARENT, Graph
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.runtime.draws import pick

_MOST_ROWS = 16_000
_SHORTLIST = 24
_SHORTLIST_WORK = 1e11  # Multiplications in finding it. Past them, rows are left out.
_UNCLUSTERED = 0.25
_LARGEST_TABLE = 1_024, 8_192  # With several parents: two table rows for each row, within these.
_MOST_SUMMED = 64.0  # The entries of such a table that the gaps of an average row may leave open.


class Clustered(NamedTuple):
    """Distinct rows with their gaps drawn, each with its weight in rows and a rough cluster."""

    codes: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray

    @classmethod
    def of(
        cls, data: TrainingSet, count: int, marginals: Marginals, rng: np.random.Generator
    ) -> "Clustered":
        model, prior = marginals.model, em.Prior(marginals.model, np.ones(len(data.schema)))
        if count > 1:
            model = member.seed(data.split(min(count, len(data)), rng)[1], marginals, pull=0.3)
            for _ in range(8):
                model = em.step(data, model, prior)
        rows, uniforms = completed(model, data, rng), rng.random(len(data.tally[0]))
        clusters = np.zeros(len(rows), np.int64)

        def assign(block: slice, posteriors: np.ndarray) -> None:
            clusters[block] = pick(posteriors, uniforms[block])

        if count > 1:
            Mixture(data.schema.leaves, *model.arrays).engine.scan(rows, assign)
            # Clusters can hide a strong link whole. A few rows that are in none still show it.
            clusters[rng.random(len(rows)) < _UNCLUSTERED] = model.size
        return cls(rows.codes, data.tally[1] * data.effective_size / data.total_weight, clusters)

    def correlations(self, features: np.ndarray) -> np.ndarray:
        """Of (features, rows) float32 values, within the clusters."""
        inside = (self.clusters[:, None] == np.unique(self.clusters)).astype(np.float32)
        weighted = inside * (self.weights[:, None] / (self.weights @ inside)).astype(np.float32)
        features -= features @ weighted @ inside.T
        features *= np.sqrt(self.weights, dtype=np.float32)
        features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-3)
        return features @ features.T


class Leads(NamedTuple):
    """What all runs share: the pairs worth trying, and the numeric columns' `sharp_steps`."""

    near: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet, marginals: Marginals, rng: np.random.Generator) -> "Leads":
        near = _shortlist(data, marginals, rng)
        return cls(near, sharp_steps(data.at_most(_MOST_ROWS, rng), marginals, near))


def _shortlist(data: TrainingSet, marginals: Marginals, rng: np.random.Generator) -> np.ndarray:
    """(variables, variables): all the pairs; or in a wide table, each column's closest."""
    bounds, count = data.bounds, len(data.schema)
    if count <= 2 * _SHORTLIST:
        return np.ones((count, count), bool)
    levels = parent_levels(
        marginals, np.full(len(marginals.ranked), 3), np.zeros(bounds[-1], bool), rng
    )
    wanted = []  # A column of two levels needs only one.
    for column in range(count):
        own = slice(*bounds[column : column + 2])
        commonest = np.argsort(-np.bincount(levels[own], marginals.probabilities[own, 0]))
        wanted += [(column, level) for level in commonest[: 1 if len(commonest) < 3 else None]]
    owners, states = np.array(wanted).T
    data = data.at_most(min(_MOST_ROWS, int(_SHORTLIST_WORK / len(owners) ** 2) + 500), rng)
    rows = Clustered.of(data, min(4, 1 + len(data) // 500), marginals, rng)
    coarse = levels.astype(np.int16)[rows.codes + bounds[:-1, None]]
    squares = rows.correlations((coarse[owners] == states[:, None]).astype(np.float32)) ** 2
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    squares -= 1 / data.effective_size  # What chance alone would give.
    closeness = np.add.reduceat(np.add.reduceat(squares, starts, axis=1), starts)
    near = np.zeros((count, count), bool)
    np.put_along_axis(near, np.argpartition(-closeness, _SHORTLIST)[:, :_SHORTLIST], True, 1)
    return near | near.T


def grow(
    data: TrainingSet,
    most_parents: int,
    largest_table: float,
    clusters: int,
    marginals: Marginals,
    leads: Leads,
    rng: np.random.Generator,
) -> Graph:
    """Start anywhere, and keep adding the variable that gains most from parents already there.

    Those parents are one variable and some of its own, which is what bounds the treewidth.
    """
    sample, levels = _sample(
        data.at_most(_MOST_ROWS, rng), largest_table, clusters, marginals, leads.steps, rng
    )
    count = len(leads.near)
    parents, order = np.full((count, most_parents), NO_PARENT), np.empty(count, np.int64)
    gains = rng.uniform(0, 1e-9, count)
    for place in range(count):
        order[place] = newest = gains.argmax()
        gains[newest] = -np.inf
        clique = np.array([newest, *parents[newest][parents[newest] != NO_PARENT]])
        if len(children := np.flatnonzero(leads.near[newest] & (gains >= 0))):
            offer_parents(sample, clique, children, gains, parents)
    widest = max(1, (parents != NO_PARENT).sum(axis=1).max())
    return Graph(np.diff(data.bounds), order, parents[:, :widest], levels)


def _sample(
    data: TrainingSet,
    largest_table: float,
    clusters: int,
    marginals: Marginals,
    steps: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Sample, np.ndarray]:
    """The rows as `offer_parents` takes them, and the graph's levels."""
    rows, firsts = Clustered.of(data, clusters, marginals, rng), data.bounds[:-1]
    slots, sizes = rows.codes + firsts[:, None].astype(np.int32), np.diff(data.bounds)
    correlations, is_ranked = np.empty((0, 0)), data.schema.sizes == 0
    if is_ranked.any():
        scores = marginals.scores.astype(np.float32)
        scores[firsts[data.schema.sizes == 2]] = 1
        correlations = rows.correlations(scores[slots]).astype(float)
        np.fill_diagonal(correlations, 1)
    levels = parent_levels(marginals, level_counts(correlations, marginals.ranked), steps, rng)
    coarse = coarser(levels, marginals, 3 if len(data) < 1_000 else 5, steps)
    spans, coarse_spans = (np.maximum.reduceat(each, firsts) + 1 for each in (levels, coarse))
    gaps = (data.distinct.codes.take(data.tally[0], 1) < 0).mean(axis=1)
    sample = Sample(
        coarse.astype(np.int16)[slots],
        coarse_spans,
        rows.weights,
        rows.clusters,
        correlations,
        is_ranked,
        np.array([sizes, spans, 1 + gaps * (spans - 1)]),
        np.array([min(largest_table, np.clip(2 * len(data), *_LARGEST_TABLE)), _MOST_SUMMED]),
        1 + math.log(len(sizes)) / 4,
    )
    return sample, levels
