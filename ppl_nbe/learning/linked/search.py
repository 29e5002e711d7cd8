"""Choose the parents and the size on hold-out rows, and average runs, each with its own graph.

A naive Bayes mixture joins the average if it explains rows that the links do not. Where links do
not pay, the result is the very model that `NBE` would learn.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble import averaging
from ppl_nbe.learning.ensemble.compaction import (
    least_weight,
    lowest_weight,
    merged_to,
    most_allowed,
    sharpened,
    topped_up,
)
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked import member, structure
from ppl_nbe.learning.linked.budget import FEWEST_RUNS, MOST_ROWS, Budget
from ppl_nbe.learning.linked.families import Families
from ppl_nbe.learning.linked.repair import repair
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.limits import MAX_LINKED_COLUMNS
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.mixture.linked.model import Member
from ppl_nbe.runtime.threads import parallel_map, single_threaded_blas, thread_limit

_PARENTS = (1, 2, 4, 8)
_SIZES = (4, 16, 32, 64, 128, 256)
_FEWEST_ROWS = 20  # To learn links from.
_ROWS_FOR_CLIQUES = 150  # With fewer, a second parent learns which rows were there.
_SAMPLE, _MOST_COPIES = 10_000, 0.1  # See `Trial.copies`.
_PLAIN_SHARES = np.linspace(0.1, 0.9, 17)
_TRIAL_WORK = 2e9  # At an effort of 1, in the units of `Budget.work`.
_THREADED_WORK = 3e7  # A shorter run is mostly Python, and threads would only queue for the GIL.


class Trial(NamedTuple):
    """Some runs with these most parents and components, and how their average does.

    Attributes:
        plain_share: The weight of the naive Bayes mixture in the average.
        copies: How much more of the training rows than of the hold-out rows a large sample from
            the model would hold.
        from_averaging: The part of the score by which the average is above its runs.
    """

    parents: int
    size: int
    runs: int
    plain_share: float
    hold_out_score: float
    copies: float
    from_averaging: float


def learn(
    given: TrainingSet,
    validation: TrainingSet | None,
    effort: float,
    rng: np.random.Generator,
    refit: bool,
    max_components: int,
    max_parents: int,
) -> tuple[Sequence[Member] | Components, list[Trial]]:
    """The members of the average, or else a naive Bayes mixture; and what was tried."""
    untouched, trials = copy.deepcopy(rng), []
    if 1 < len(given.schema) <= MAX_LINKED_COLUMNS and len(given) >= _FEWEST_ROWS:
        train, hold_out = given.hold_out(rng) if validation is None else (given, validation)
        with single_threaded_blas():
            search = Search(train, hold_out, effort, rng, max_components)
            chosen, trials = search.choose(max_parents), search.trials
            if chosen.parents:
                return search.average(chosen, refit), trials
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
        self._train, self._hold_out = train, hold_out
        self._effort, self._rng, self._most = effort, rng, most
        self._marginals = Marginals.of(train)
        self._leads = structure.Leads.of(train, self._marginals, rng)
        self._table_rows = {1: 2.0 * train.bounds[-1]}  # By the most parents.
        self._seed = int(rng.integers(2**63))
        self._tolerance = self._marginals.negligible / 2
        self._judges = hold_out.at_most(MOST_ROWS // 4, rng), train.at_most(1_000, rng)
        self._logs: dict[Trial, list[np.ndarray]] = {}  # Of the average, for each set of judges.
        self.trials: list[Trial] = []
        self._plain = plain = self._learn_plain(refit=False, most=most)
        self._record(0, plain.size, lambda rows: [em.log_likelihoods(rows, plain)])

    def choose(self, max_parents: int) -> Trial:
        """The number of parents, then the size, and then the share of the plain mixture."""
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
        self._try_blend(self._best(self.trials[1:]))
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

    def average(self, chosen: Trial, refit: bool) -> Sequence[Member]:
        """As many runs of the chosen kind as pay and fit. More rows bear more components."""
        rows = self._train.join(self._hold_out) if refit else self._train
        marginals, share = Marginals.of(rows), 1 - chosen.plain_share
        budget = self._budget(rows, chosen.parents, share)
        size = min(round(chosen.size * len(rows) / len(self._train)), budget.largest_size)
        paying = (
            2 + int(2 * chosen.from_averaging / self._tolerance) if chosen.runs > 1 else math.inf
        )
        runs = int(min(budget.runs(size), paying))
        models = self._runs(budget, marginals, chosen.parents, size, runs, self._rng)
        members = [model._replace(weights=model.weights * share / runs) for model in models]
        if chosen.plain_share:
            plain = self._plain_at(chosen.plain_share, rows)
            graph, weights = Graph.without_links(np.diff(rows.bounds)), plain.weights
            members.append(Member(graph, weights * chosen.plain_share, plain.tables.probabilities))
        return repair(members, rows, marginals, self._leads.steps, self._effort, self._rng)

    def _learn_plain(self, refit: bool, most: int) -> Components:
        """With more rows, averaging adds less, and so takes less of the effort."""
        effort = self._effort * float(np.clip(1_000 / len(self._train), 0.25, 1))
        return averaging.learn(self._train, self._hold_out, effort, self._rng, refit, most)[0]

    def _plain_at(self, share: float, rows: TrainingSet) -> Components:
        """A plain mixture whose components are heavy enough at that `share` of the weight."""
        least = min(lowest_weight(rows) / share, 0.9)
        most = max(1, int(min(share * self._most, 0.9 / least)))
        plain = self._plain if rows is self._train else self._learn_plain(refit=True, most=most)
        if plain.size > most:
            plain = sharpened(merged_to(plain, most), rows.at_most(MOST_ROWS, self._rng))
        return topped_up(plain, least)

    def _try(self, parents: int, size: int) -> int:
        """Add a trial, and return the most parents that it used.

        Trials share their seed, and so their rows, which takes most of the luck out of comparing.
        """
        budget, rng = self._budget(self._train, parents), np.random.default_rng(self._seed)
        quick = budget.work(size) * FEWEST_RUNS < self._effort * _TRIAL_WORK
        runs = min(budget.runs(size), FEWEST_RUNS if quick else 2)
        models = self._runs(budget, self._marginals, parents, size, runs, rng)

        def logs(rows: TrainingSet) -> list[np.ndarray]:
            return [Families(rows, model.graph).log_likelihoods(model) for model in models]

        self._record(parents, size, logs)
        self._table_rows[parents] = float(np.mean([len(m.probabilities) for m in models]))
        return max(model.graph.parents.shape[1] for model in models)

    def _try_blend(self, linked: Trial) -> None:
        """Add a trial of these runs beside the plain mixture, at its posterior mean share."""
        if most_allowed(self._train, self._most) < 2 * FEWEST_RUNS:
            return
        plain = self._logs[self.trials[0]]

        def judged(share: float) -> tuple[float, float]:
            both = zip(plain, self._logs[linked], strict=True)
            return self._judged(
                [np.logaddexp(a + np.log(share), b + np.log1p(-share)) for a, b in both]
            )

        scores = np.array([judged(share)[0] for share in _PLAIN_SHARES])
        evidence = np.exp((scores - scores.max()) * self._judges[0].effective_size)
        share = float(np.average(_PLAIN_SHARES, weights=evidence))
        smaller = self._plain_at(share, self._train)
        plain = [em.log_likelihoods(rows, smaller) for rows in self._judges]
        score, copies = judged(share)
        self.trials.append(linked._replace(plain_share=share, hold_out_score=score, copies=copies))

    def _record(
        self, parents: int, size: int, logs: Callable[[TrainingSet], list[np.ndarray]]
    ) -> None:
        """`logs` gives each run's log likelihood for each of some distinct rows."""
        each = [np.array(logs(rows)) for rows in self._judges]
        runs = len(each[0])
        average = [np.logaddexp.reduce(rows) - math.log(runs) for rows in each]
        score, copies = self._judged(average)
        alone = np.average(each[0].mean(axis=0), weights=self._judges[0].tally[1])
        self.trials.append(
            Trial(parents, size, runs, float(not parents), score, copies, score - alone)
        )
        self._logs[self.trials[-1]] = average

    def _judged(self, logs: list[np.ndarray]) -> tuple[float, float]:
        """The score and the copies, from the log likelihoods of the hold-out and training rows."""
        held, trained = (rows.tally[1] / rows.total_weight for rows in self._judges)
        drawn = [-np.expm1(-_SAMPLE * np.exp(each)) for each in logs]
        return float(logs[0] @ held), float(drawn[1] @ trained - drawn[0] @ held)

    def _runs(
        self,
        budget: Budget,
        marginals: Marginals,
        parents: int,
        size: int,
        count: int,
        rng: np.random.Generator,
    ) -> list[Member]:
        largest_table = budget.parameters / len(self._train.schema) / (2 * FEWEST_RUNS)
        runs = budget.runs(size)

        def run(stream: np.random.Generator) -> Member:
            rows = budget.data.at_most(budget.rows, stream)
            # A component needs company in its own run, and keeps only a share of its weight.
            least = max(2 * least_weight(rows), runs * lowest_weight(budget.data) / budget.share)
            design = member.Design(parents, largest_table, size, least)
            return member.run(rows, design, marginals, self._leads, stream)

        with thread_limit(1 if budget.work(size) < _THREADED_WORK else None):
            return parallel_map(run, rng.spawn(count))

    def _budget(self, rows: TrainingSet, parents: int, share: float = 1.0) -> Budget:
        """Tables with an untried number of parents are taken to be the largest so far."""
        table_rows = self._table_rows.get(parents, max(self._table_rows.values()))
        components = max(1, int(share * most_allowed(rows, self._most)))
        return Budget(rows, self._effort, components, table_rows, share)

    def _best(self, trials: list[Trial]) -> Trial:
        """The smallest that is about as good as any, of those that do not give their rows away.

        A tie goes to more parents. Each had to earn its place in a graph, perhaps by a rare state
        that the hold-out rows hardly show.
        """
        allowed = max(_MOST_COPIES, self.trials[0].copies + 0.02)
        trials = [trial for trial in trials if trial.copies <= allowed] or trials[:1]
        lowest = max(map(self._promise, trials)) - self._tolerance
        good = [trial for trial in trials if self._promise(trial) >= lowest]
        return min(
            good,
            key=lambda trial: (trial.parents > 0, trial.size, -trial.parents, trial.plain_share),
        )

    def _promise(self, trial: Trial) -> float:
        """Its score with all the runs that fit. Of what averaging can gain, n runs miss 1 / n."""
        if trial.runs == 1:
            return trial.hold_out_score
        runs = max(self._budget(self._train, trial.parents).runs(trial.size), trial.runs)
        more = (1 / trial.runs - 1 / runs) / (1 - 1 / trial.runs)
        return trial.hold_out_score + more * trial.from_averaging * (1 - trial.plain_share)
