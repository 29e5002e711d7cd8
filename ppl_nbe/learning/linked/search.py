"""Choose the parents and the size on hold-out rows, and average runs, each with its own graph.

Where links do not pay, the result is the very model that `NBE` would learn.
"""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble import averaging
from ppl_nbe.learning.ensemble.compaction import least_weight, lowest_weight, most_allowed
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked import member, structure
from ppl_nbe.learning.linked.families import Families
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.limits import MAX_LINKED_COLUMNS, MAX_PARAMETERS
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.linked.model import Member
from ppl_nbe.runtime.threads import parallel_map, single_threaded_blas, thread_limit

_PARENTS = (1, 2, 4, 8)
_SIZES = (4, 16, 32, 64, 128, 256)
_FEWEST_RUNS, _MOST_RUNS = 4, 32
_FEWEST_ROWS, _MOST_ROWS = 20, 100_000  # To learn links from, and distinct rows in one run.
_ROWS_FOR_CLIQUES = 150  # With fewer, a second parent learns which rows were there.
_SAMPLE, _MOST_COPIES = 10_000, 0.1  # See `Trial.copies`.
_PARAMETERS = 4e6, 24e6  # The model may have eight for each cell of 10,000 rows, within these.
_TRIAL_WORK, _ALL_RUNS_WORK = 2e9, 4e10  # At an effort of 1, in the units of `Budget.work`.
_THREADED_WORK = 3e7  # A shorter run is mostly Python, and threads would only queue for the GIL.


class Trial(NamedTuple):
    """Some runs with these most parents and components, and how their average does.

    Attributes:
        copies: How much more of the training rows than of the hold-out rows a large sample from
            the model would hold.
        from_averaging: The part of the score by which the average is above its runs.
    """

    parents: int
    size: int
    runs: int
    hold_out_score: float
    copies: float
    from_averaging: float


class Budget(NamedTuple):
    """What a model of some rows may spend, if a component's tables have `table_rows` in all."""

    data: TrainingSet
    effort: float
    components: int
    table_rows: float

    @property
    def parameters(self) -> float:
        wanted = np.clip(8 * min(len(self.data), 10_000) * len(self.data.schema), *_PARAMETERS)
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
        """A run's cost in about nanoseconds. It is counted, not timed: a seed gives one model."""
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
    if 1 < len(given.schema) <= MAX_LINKED_COLUMNS and len(given) >= _FEWEST_ROWS:
        train, hold_out = given.hold_out(rng) if validation is None else (given, validation)
        with single_threaded_blas():
            search = Search(train, hold_out, effort, rng, max_components)
            chosen, trials = search.choose(max_parents), search.trials
            if chosen.parents:
                return search.average(chosen, train.join(hold_out) if refit else train), trials
    return averaging.learn(given, validation, effort, untouched, refit, max_components)[0], trials


class Search:
    """Trials on the training rows, each scored on the hold-out rows. The first has no links."""

    def __init__(
        self,
        train: TrainingSet,
        hold_out: TrainingSet,
        effort: float,
        rng: np.random.Generator,
        most: int,
    ):
        self._train, self._effort, self._rng, self._most = train, effort, rng, most
        self._marginals = Marginals.of(train)
        self._leads = structure.Leads.of(train, self._marginals, rng)
        self._table_rows = {1: 2.0 * train.bounds[-1]}  # By the most parents.
        self._seed = int(rng.integers(2**63))
        self._tolerance = self._marginals.negligible / 2
        self._judges = hold_out.at_most(_MOST_ROWS // 4, rng), train.at_most(1_000, rng)
        share = 0.5 if len(train) < 5_000 else 0.25  # With more rows, averaging adds less.
        plain = averaging.learn(train, hold_out, share * effort, rng, False, most)[0]
        self.trials = [self._judged(0, plain.size, lambda rows: [em.log_likelihoods(rows, plain)])]

    def choose(self, max_parents: int) -> Trial:
        """The number of parents, and then the size."""
        most = max_parents if len(self._train) >= _ROWS_FOR_CLIQUES else 1
        size = min(_SIZES[0], self._budget(self._train, 1).largest_size)
        for parents in sorted({min(count, most) for count in _PARENTS}):
            if (
                self._try(parents, size) < parents
                or self._best(self.trials[1:]) in self.trials[:-1]
            ):
                break
        first = self._best(self.trials[1:])
        self._grow(first)
        if size > 1 and self._best(self.trials[1:]).size == size:
            self._try(first.parents, 1)
        return self._best(self.trials)

    def _grow(self, last: Trial) -> None:
        """Try more components, until they gain nothing or the budget runs out."""
        largest = self._budget(self._train, last.parents).largest_size
        for size in sorted({min(size, largest) for size in _SIZES}):
            if size > last.size:
                self._try(last.parents, size)
                if self._best([last, self.trials[-1]]) is last:
                    return
                last = self.trials[-1]
        # Fewer parents may leave room for far more components.
        fewer = max((count for count in self._table_rows if count < last.parents), default=1)
        roomier = min(self._budget(self._train, fewer).largest_size, _SIZES[-1])
        if roomier >= 2 * last.size:
            self._try(fewer, roomier)

    def average(self, chosen: Trial, rows: TrainingSet) -> list[Member]:
        """As many runs of the chosen kind as pay and fit. More rows bear more components."""
        budget = self._budget(rows, chosen.parents)
        size = min(round(chosen.size * len(rows) / len(self._train)), budget.largest_size)
        paying = (
            2 + int(2 * chosen.from_averaging / self._tolerance) if chosen.runs > 1 else math.inf
        )
        runs = int(min(budget.runs(size), paying))
        models = self._runs(budget, Marginals.of(rows), chosen.parents, size, runs, self._rng)
        return [model._replace(weights=model.weights / len(models)) for model in models]

    def _try(self, parents: int, size: int) -> int:
        """Add a trial, and return the most parents that it used.

        Trials share their seed, and so their rows, which takes most of the luck out of comparing.
        """
        budget, rng = self._budget(self._train, parents), np.random.default_rng(self._seed)
        quick = budget.work(size) * _FEWEST_RUNS < self._effort * _TRIAL_WORK
        runs = min(budget.runs(size), _FEWEST_RUNS if quick else 2)
        models = self._runs(budget, self._marginals, parents, size, runs, rng)

        def logs(rows: TrainingSet) -> list[np.ndarray]:
            return [Families(rows, model.graph).log_likelihoods(model) for model in models]

        self.trials.append(self._judged(parents, size, logs))
        self._table_rows[parents] = float(np.mean([len(m.probabilities) for m in models]))
        return max(model.graph.parents.shape[1] for model in models)

    def _judged(
        self, parents: int, size: int, logs: Callable[[TrainingSet], list[np.ndarray]]
    ) -> Trial:
        """`logs` gives each run's log likelihood for each of some distinct rows."""
        held, trained = (np.array(logs(rows)) for rows in self._judges)
        held_shares, trained_shares = (rows.tally[1] / rows.total_weight for rows in self._judges)
        both = [np.logaddexp.reduce(each) - math.log(len(each)) for each in (held, trained)]
        drawn = [-np.expm1(-_SAMPLE * np.exp(each)) for each in both]
        score, copies = both[0] @ held_shares, drawn[1] @ trained_shares - drawn[0] @ held_shares
        return Trial(parents, size, len(held), score, copies, score - np.mean(held @ held_shares))

    def _runs(
        self,
        budget: Budget,
        marginals: Marginals,
        parents: int,
        size: int,
        count: int,
        rng: np.random.Generator,
    ) -> list[Member]:
        largest_table = budget.parameters / len(self._train.schema) / (2 * _FEWEST_RUNS)
        runs = budget.runs(size)

        def run(stream: np.random.Generator) -> Member:
            rows = budget.data.at_most(_MOST_ROWS, stream)
            # A component needs company in its own run, and keeps only a share of its weight.
            least = max(2 * least_weight(rows), runs * lowest_weight(budget.data))
            design = member.Design(parents, largest_table, size, least)
            return member.run(rows, design, marginals, self._leads, stream)

        with thread_limit(1 if budget.work(size) < _THREADED_WORK else None):
            return parallel_map(run, rng.spawn(count))

    def _budget(self, rows: TrainingSet, parents: int) -> Budget:
        """Tables with an untried number of parents are taken to be the largest so far."""
        table_rows = self._table_rows.get(parents, max(self._table_rows.values()))
        return Budget(rows, self._effort, most_allowed(rows, self._most), table_rows)

    def _best(self, trials: list[Trial]) -> Trial:
        """The smallest that is about as good as any, of those that do not give their rows away.

        A tie goes to more parents. Each had to earn its place in a graph, perhaps by a rare state
        that the hold-out rows hardly show.
        """
        allowed = max(_MOST_COPIES, self.trials[0].copies + 0.02)
        trials = [trial for trial in trials if trial.copies <= allowed] or trials[:1]
        lowest = max(map(self._promise, trials)) - self._tolerance
        good = [trial for trial in trials if self._promise(trial) >= lowest]
        return min(good, key=lambda trial: (trial.parents > 0, trial.size, -trial.parents))

    def _promise(self, trial: Trial) -> float:
        """Its score with all the runs that fit. Of what averaging can gain, n runs miss 1 / n."""
        if trial.runs == 1:
            return trial.hold_out_score
        runs = max(self._budget(self._train, trial.parents).runs(trial.size), trial.runs)
        more = (1 / trial.runs - 1 / runs) / (1 - 1 / trial.runs)
        return trial.hold_out_score + more * trial.from_averaging
