"""`NaiveBayesMixture`: a fixed number of components, by plain EM."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ppl_nbe.arguments import generator, require_between, require_whole, row_weights
from ppl_nbe.errors import InputError
from ppl_nbe.learning import em, outliers
from ppl_nbe.learning.columns import Missing
from ppl_nbe.learning.estimator import MixtureEstimator, most_components
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.clusters import Clusters, find_clusters
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.runtime.threads import parallel_map, thread_limit
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.encoding import encode
from ppl_nbe.tables.weights import Weighting

_SEED_CANDIDATES = 1_000
_TRIAL_STEPS = 10
_TRIAL_COMPONENTS = 48  # In all the trials of one start, so that a large mixture makes just one.


class _Start(NamedTuple):
    model: Components
    scores: list[float]
    converged: bool


class NaiveBayesMixture(MixtureEstimator):
    """A mixture of a chosen size, for latent class analysis.

    Args:
        n_components: The number of classes.
        max_iter: The most EM steps of a start.
        tol: A start stops when a step moves the mean log likelihood by less than this.
        n_init: Starts from different seeds. The likeliest result is kept. Each start is itself
            the best of some short trials, since one often settles on noise.
        pseudo_count: Imaginary rows for each class and categorical column, spread by the column's
            marginal. 0 is maximum likelihood.
        categorical, continuous, missing, weighting, n_jobs, random_state: As in `NBE`.

    Attributes:
        mixture_: The model, its largest class first.
        n_iter_: The steps of the start that was kept.
        converged_: Whether it stopped before `max_iter`.
        log_likelihoods_: The mean log likelihood before each of those steps.

    Examples:
        >>> rows = [["a", "x"]] * 30 + [["b", "y"]] * 10
        >>> NaiveBayesMixture(2, random_state=0).fit(rows).mixture_.weights.round(2)
        array([0.75, 0.25])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        max_iter: int = 500,
        tol: float = 1e-5,
        n_init: int = 1,
        pseudo_count: float = 0.1,
        categorical: Columns = None,
        continuous: Columns = None,
        missing: Missing = "marginalize",
        weighting: Weighting = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ):
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.pseudo_count = pseudo_count
        self.categorical = categorical
        self.continuous = continuous
        self.missing = missing
        self.weighting = weighting
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a table, with `sample_weight` as in `NBE.fit`. `y` is ignored."""
        for name in ("n_components", "max_iter", "n_init"):
            require_whole(name, getattr(self, name))
        for name in ("tol", "pseudo_count"):
            require_between(name, getattr(self, name))
        schema, rows, weights, *_ = self._read(X, sample_weight)
        outliers.refuse_codes(schema, rows)
        if self.n_components > most_components(schema):
            raise InputError(f"this table allows at most {most_components(schema):,} components")
        data = TrainingSet.build(schema, rows, weights)
        if len(data) < self.n_components:
            raise InputError(f"too few rows: {len(data)} sample(s) for {self.n_components} classes")
        with thread_limit(self.n_jobs):
            prior = em.marginal_prior(data, self.pseudo_count)
            prior.strengths[len(schema.categorical) :] = 0
            streams = generator(self.random_state).spawn(self.n_init)
            starts = parallel_map(lambda rng: self._start(data, prior, rng), streams)
        model, self.log_likelihoods_, self.converged_ = max(starts, key=lambda s: s.scores[-1])
        self.n_iter_ = len(self.log_likelihoods_)
        self._keep(data, model)
        return self

    def describe(self, max_clusters: int | None = None, traits: int = 3) -> Clusters:
        """The classes, and what sets each apart. They may overlap: only near-copies are merged."""
        most = self.n_components if max_clusters is None else max_clusters
        return find_clusters(self._fitted(), most, traits, separation=0)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's criterion, 2 × parameters − 2 × log likelihood. Lower is better."""
        return 2 * self._fitted().n_parameters + self._deviance(X, sample_weight)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Schwarz's criterion, log(rows) × parameters − 2 × log likelihood. Lower is better."""
        rows = self._row_count(X, sample_weight)
        return math.log(rows) * self._fitted().n_parameters + self._deviance(X, sample_weight)

    def _deviance(self, X: Any, sample_weight: Any) -> float:
        return -2 * self._row_count(X, sample_weight) * self.score(X, sample_weight=sample_weight)

    def _start(self, data: TrainingSet, prior: em.Prior, rng: np.random.Generator) -> _Start:
        size, steps = self.n_components, min(_TRIAL_STEPS, self.max_iter - 1)
        sample = data.split(min(len(data), max(_SEED_CANDIDATES, size)), rng)[1]
        count = 1 if size == 1 else min(max(_TRIAL_COMPONENTS // size, 1), 12)
        seeds = [spread_seeds(sample, size, prior.toward, rng) for _ in range(count)]
        if count > 1 and steps:
            trials = [self._climb(sample, prior, model, steps) for model in seeds]
            seeds = [max(trials, key=lambda trial: trial.scores[-1]).model]
        return self._climb(data, prior, seeds[0], self.max_iter)

    def _climb(self, data: TrainingSet, prior: em.Prior, model: Components, steps: int) -> _Start:
        scores: list[float] = []
        for _ in range(steps):
            statistics, score = em.expect(data, model)
            model = em.maximize(data, statistics, prior)
            scores.append(score)
            if len(scores) > 1 and abs(score - scores[-2]) < self.tol:
                return _Start(model, scores, True)
        return _Start(model, scores, False)

    def _row_count(self, table: Any, sample_weight: Any) -> float:
        if sample_weight is None:
            return len(table)
        rows = encode(self.schema_, self._frame(table), unknown="missing")
        return float(self._counted(row_weights(sample_weight, len(rows)), rows).sum())


def spread_seeds(
    candidates: TrainingSet, size: int, marginals: Components, rng: np.random.Generator
) -> Components:
    """Seeds from rows that the seeds so far explain badly, in the manner of k-means++."""
    present, odds = candidates.tally
    seeds: list[Components] = []
    chances, unused = odds, np.ones(len(present))
    while (found := sum(seed.size for seed in seeds)) < size:
        if not unused.any():
            unused[:] = 1
        if seeds:
            scores = em.log_likelihoods(candidates, blend(seeds, [s.size for s in seeds]))
            chances = odds * unused * (scores.max() - scores + 1e-6) ** 2
        count = min(1 if found < 4 else found, size - found, int(unused.sum()))
        rows = rng.choice(len(present), count, replace=False, p=chances / chances.sum())
        unused[rows] = 0
        # Unequal pulls let two seeds part, should they come from one row.
        chosen = replace(candidates, members=present[rows], weights=np.ones(count))
        seeds.append(em.seed(chosen, marginals, pull=rng.uniform(0.4, 0.6), spread=0.25))
    return blend(seeds, [seed.size for seed in seeds])
