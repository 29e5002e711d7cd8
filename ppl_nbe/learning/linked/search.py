"""Choose the parents and the size on hold-out rows, and average runs that each have their own graph.

Where links do not pay, the result is the very model that `NBE` would learn.
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble import averaging
from ppl_nbe.learning.ensemble.compaction import least_weight, most_allowed
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked import member, structure
from ppl_nbe.learning.linked.families import Families
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.limits import MAX_LINKED_COLUMNS, MAX_PARAMETERS
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.linked.model import Member
from ppl_nbe.runtime.threads import parallel_map, single_threaded_blas, thread_limit

_PARENTS = (1, 2, 4, 8)
_SIZES = (1, 4, 16, 32, 64, 128, 256)
_SIZE_FOR_PARENTS = 4  # The size at which the parents are chosen.
_FEWEST_RUNS, _MOST_RUNS = 4, 32
_FEWEST_ROWS, _MOST_ROWS = 20, 100_000  # To learn links from, and distinct rows in one run.
_PARAMETERS = 4e6, 24e6  # The model may have four for each of the table's cells, within these.
_TRIAL_WORK, _ALL_RUNS_WORK = 4e9, 4e10  # At an effort of 1, in the units of `Budget.work`.
_THREADED_WORK = 3e7  # A shorter run is mostly Python, and threads would only queue for the GIL.


class Trial(NamedTuple):
    """Some runs with these most parents and components, and their average's hold-out score."""

    parents: int
    size: int
    runs: int
    hold_out_score: float


class Budget(NamedTuple):
    """What a model of some rows may spend, if a component's tables have `table_rows` in all."""

    data: TrainingSet
    effort: float
    components: int
    table_rows: float

    @property
    def parameters(self) -> float:
        wanted = np.clip(4 * len(self.data) * len(self.data.schema), *_PARAMETERS)
        return min(wanted * max(self.effort, 1), MAX_PARAMETERS)

    @property
    def largest_size(self) -> int:
        """The most components a run that leave room for `_FEWEST_RUNS`."""
        affordable = self.effort * _ALL_RUNS_WORK / self.work(1)
        room = min(self.components, self.parameters / self.table_rows, affordable)
        return max(1, int(room / _FEWEST_RUNS))

    def runs(self, size: int) -> int:
        wanted = self.effort * np.clip(len(self.data) / 100, 2 * _FEWEST_RUNS, _MOST_RUNS)
        affordable = self.effort * _ALL_RUNS_WORK / self.work(size)
        room = min(self.components, self.parameters / self.table_rows) / size
        return max(1, int(min(wanted, affordable, room)))

    def work(self, size: int) -> float:
        """The cost of a run in about nanoseconds. It is counted, not timed: a seed gives one model."""
        data, columns = self.data, len(self.data.schema)
        changes = min(3 * len(data.sparse.changes) / len(data.distinct), columns)
        gaps = (data.distinct.codes[:, :: 1 + len(data.distinct) // 1_000] < 0).mean()
        summed = 100 * gaps * min(self.table_rows, 300 * columns)
        rows = min(len(data.tally[0]), _MOST_ROWS)
        return size * (rows * (6 * (changes + 15) + summed) + 600 * self.table_rows)


def learn(
    given: TrainingSet,
    validation: TrainingSet | None,
    effort: float,
    rng: np.random.Generator,
    refit: bool,
    max_components: int,
    max_parents: int,
) -> tuple[list[Member] | Components, list[Trial]]:
    """The members of the average, or else a naive Bayes mixture; and what was tried."""
    untouched, trials = copy.deepcopy(rng), []
    if max_parents and 1 < len(given.schema) <= MAX_LINKED_COLUMNS and len(given) >= _FEWEST_ROWS:
        train, hold_out = given.hold_out(rng) if validation is None else (given, validation)
        with single_threaded_blas():
            search = Search(train, hold_out, effort, rng, max_components)
            chosen, trials = search.choose(max_parents), search.trials
            rival = averaging.learn(train, hold_out, effort / 2, rng, False, max_components)[0]
            trials.append(Trial(0, rival.size, 1, em.score(search.hold_out, rival)))
            if chosen.hold_out_score > trials[-1].hold_out_score + search.tolerance:
                return search.average(chosen, train.join(hold_out) if refit else train), trials
    return averaging.learn(given, validation, effort, untouched, refit, max_components)[0], trials


class Search:
    """Trials on the training rows, each scored on the hold-out rows."""

    def __init__(
        self,
        train: TrainingSet,
        hold_out: TrainingSet,
        effort: float,
        rng: np.random.Generator,
        most: int,
    ):
        self.hold_out, self.trials = hold_out.at_most(_MOST_ROWS // 4, rng), list[Trial]()
        self._train, self._effort, self._rng, self._most = train, effort, rng, most
        self._marginals = Marginals.of(train)
        self._near = structure.shortlist(train, self._marginals, rng)
        self._table_rows = dict[int, float]()  # By the most parents.
        self.tolerance = self._marginals.negligible / 2

    def choose(self, max_parents: int) -> Trial:
        """The fewest parents, and then the smallest size, that score about as well as any."""
        seed, table_rows = self._rng.integers(2**63), 2.0 * self._train.bounds[-1]
        budget = self._budget(self._train, table_rows)
        size = min(_SIZE_FOR_PARENTS, budget.largest_size)
        runs = min(budget.runs(size), _FEWEST_RUNS if budget.work(size) < _TRIAL_WORK / 40 else 2)
        for parents in sorted({min(count, max_parents) for count in _PARENTS}):
            if self._try(parents, size, runs, seed) < parents or self._stalled(self.trials, 2):
                break
        parents, first = self._best(self.trials).parents, len(self.trials)

        budget = self._budget(self._train, self._table_rows[parents])
        for size in sorted({min(size, budget.largest_size) for size in _SIZES}):
            affordable = max(2, int(self._effort * _TRIAL_WORK / budget.work(size)))
            self._try(parents, size, min(budget.runs(size), affordable, 2 * _FEWEST_RUNS), seed)
            if self._stalled(self.trials[first:], 1 if size > 16 else 2):
                break
        return self._best(self.trials[first:])

    def average(self, chosen: Trial, rows: TrainingSet) -> list[Member]:
        """As many runs of the chosen kind as the budget allows. More rows bear more components."""
        budget = self._budget(rows, self._table_rows[chosen.parents])
        size = min(round(chosen.size * len(rows) / len(self._train)), budget.largest_size)
        models = self._runs(
            budget, Marginals.of(rows), chosen.parents, size, budget.runs(size), self._rng
        )
        return [model._replace(weights=model.weights / len(models)) for model in models]

    def _try(self, parents: int, size: int, runs: int, seed: int) -> int:
        """Add a trial, and return the most parents that it used.

        Trials share their seed, and so their rows, which takes most of the luck out of comparing.
        """
        budget = self._budget(self._train, self._table_rows.get(parents, self._train.bounds[-1]))
        rng = np.random.default_rng(seed)
        models = self._runs(budget, self._marginals, parents, size, runs, rng)
        logs = [Families(self.hold_out, m.graph).log_likelihoods(m) for m in models]
        score = np.average(np.logaddexp.reduce(logs), weights=self.hold_out.tally[1])
        self.trials.append(Trial(parents, size, runs, float(score) - math.log(runs)))
        self._table_rows[parents] = float(np.mean([len(m.probabilities) for m in models]))
        return max(model.graph.parents.shape[1] for model in models)

    def _runs(
        self,
        budget: Budget,
        marginals: Marginals,
        parents: int,
        size: int,
        count: int,
        rng: np.random.Generator,
    ) -> list[Member]:
        largest_table = budget.parameters / len(self._near) / (2 * _FEWEST_RUNS)
        # In its own run a component has twice the rows that `NBE` asks; in the average, over half.
        company = max(2.0, 0.6 * budget.runs(size))

        def run(stream: np.random.Generator) -> Member:
            rows = budget.data.at_most(_MOST_ROWS, stream)
            design = member.Design(parents, largest_table, size, company * least_weight(rows))
            return member.run(rows, design, marginals, self._near, stream)

        with thread_limit(1 if budget.work(size) < _THREADED_WORK else None):
            return parallel_map(run, rng.spawn(count))

    def _budget(self, rows: TrainingSet, table_rows: float) -> Budget:
        return Budget(rows, self._effort, most_allowed(rows, self._most), table_rows)

    def _best(self, trials: list[Trial]) -> Trial:
        """The first that is about as good as any."""
        best = max(trial.hold_out_score for trial in trials)
        return next(trial for trial in trials if trial.hold_out_score >= best - self.tolerance)

    def _stalled(self, trials: list[Trial], times: int) -> bool:
        return self._best(trials) in trials[:-times]
