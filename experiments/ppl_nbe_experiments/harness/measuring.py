"""Putting trials to one engine, on the clock."""

import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from ppl_nbe.errors import ConvergenceWarning, Declined, InputError
from ppl_nbe.runtime.clock import compile_clock, timed
from ppl_nbe.runtime.threads import thread_limit
from ppl_nbe_experiments.harness.budget import Trials
from ppl_nbe_experiments.harness.contestants import Contestant, exact_engine
from ppl_nbe_experiments.harness.replies import LN_10, Caller, Reply
from ppl_nbe_experiments.harness.trials import Trial
from ppl_nbe_experiments.harness.workload import Group
from ppl_nbe_experiments.results.layout import ANSWERED, DECLINED, FAILED, OUT_OF_TIME

_SLOW_SECONDS = 0.5
"""A stated query that takes this long is timed on its first asking, and not asked again."""


class Outcome(NamedTuple):
    """What came of one query. `seconds` is NaN if compiling a kernel would spoil it."""

    status: str
    reason: str = ""
    seconds: float = math.nan
    reply: Reply = Reply()


@dataclass(frozen=True, eq=False)
class Bench:
    """What one engine runs on.

    Attributes:
        models: One for each fold; None for an engine that brings its own.
        truth: The true model, if there is one.
    """

    models: Sequence[Any]
    truth: Any
    joint_cells: int
    seed: int

    def measure(self, contestant: Contestant, trials: Trials, seconds: float) -> pd.DataFrame:
        """Put the trials to an engine, on one thread: a row for each. No error ends the run."""
        outcomes = dict.fromkeys(trials, Outcome(OUT_OF_TIME, f"its {seconds:g} s were spent"))
        waiting = {group: deque(keys) for group, keys in groupby(trials, lambda key: key[0])}
        with thread_limit(1), warnings.catch_warnings(), compile_clock() as compiling:
            warnings.simplefilter("ignore", ConvergenceWarning)  # They are counted instead.
            run = _Run(self, contestant, compiling)
            run.set_up(trials.values())
            with threadpool_limits(1):
                # Each group gets an even share. What the quick ones leave is shared out again.
                while waiting and seconds > 0:
                    share = seconds / len(waiting)
                    for queue in waiting.values():
                        spent = 0.0
                        while queue and spent <= share:
                            key = queue.popleft()
                            outcomes[key], cost = run.ask(trials[key])
                            spent += cost
                        seconds -= spent
                    waiting = {group: queue for group, queue in waiting.items() if queue}
            rows = [self._row(trials[key], outcome) for key, outcome in outcomes.items()]
        answers = pd.DataFrame(rows, columns=_ANSWER).astype({"converged": "boolean"})
        return listed(trials).join(answers).assign(setup_seconds=run.setup_seconds)

    def sums_to_one(self, fold: int) -> bool:
        model = self.truth if self.models[fold] is None else self.models[fold]
        return model is None or hasattr(model, "sample")

    def _row(self, trial: Trial, outcome: Outcome) -> dict[str, Any]:
        """An assignment is weighed here, by its model and by the truth, and not by its finder."""
        row = outcome._asdict() | outcome.reply._asdict()
        row["log10_true"] = row["log10_value"]
        if outcome.reply.states is not None:
            own, true = (
                _weight(judge, trial, outcome.reply.states)
                for judge in (self._judges[trial.fold], self._judges[-1])
            )
            row |= {"log10_value": own, "log10_true": true}
        return row

    @cached_property
    def _judges(self) -> list[Any]:
        return [None if m is None else exact_engine(m) for m in [*self.models, self.truth]]


_ANSWER = [*Outcome._fields[:-1], *(name for name in Reply._fields if name != "states")]
_ANSWER += ["log10_true"]


def listed(trials: Trials) -> pd.DataFrame:
    """The columns that name each trial."""
    return pd.DataFrame(
        [(*group, number, t.row, t.names) for (group, number), t in trials.items()],
        columns=[*Group._fields, "query", "row", "asked"],
    )


def describe_error(error: BaseException) -> str:
    """One line: our own errors speak for themselves, and others need their type."""
    text = " ".join(str(error).split())[:300]
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


class _Run:
    """An engine for each task and fold, and the time that setting them up has taken."""

    def __init__(self, bench: Bench, contestant: Contestant, compiling: Callable[[], float]):
        self._bench, self._contestant, self._compiling = bench, contestant, compiling
        self._callers: dict[tuple[str, int], Caller | Outcome] = {}
        self._kept: dict[int, tuple[Outcome, float]] = {}
        self.setup_seconds = 0.0

    def set_up(self, trials: Iterable[Trial]) -> None:
        """Build each engine, and give it the easiest trial so that it loads its kernels.

        A stated query may be the only one, so it must gain nothing from having been seen: it goes
        to a new engine the second time. If it is slow, the first time counts.
        """
        for trial in sorted(trials, key=lambda t: t.unobserved if t.scored else math.inf):
            if (trial.task, trial.fold) in self._callers:
                continue
            start = time.perf_counter()
            self._build(trial)
            outcome, seconds, compiled = self._attempt(trial)
            if not trial.scored:
                if seconds > max(_SLOW_SECONDS, 4 * compiled):
                    outcome = outcome._replace(seconds=outcome.seconds - compiled)
                    self._kept[id(trial)] = outcome, seconds
                    start += seconds
                else:
                    self._build(trial)
            self.setup_seconds += time.perf_counter() - start

    def ask(self, trial: Trial) -> tuple[Outcome, float]:
        """The outcome, and the seconds to charge to the budget."""
        if id(trial) in self._kept:
            return self._kept[id(trial)]
        outcome, seconds, compiled = self._attempt(trial)
        self.setup_seconds += compiled
        return (outcome._replace(seconds=math.nan) if compiled else outcome), seconds

    def _build(self, trial: Trial) -> None:
        bench, key = self._bench, (trial.task, trial.fold)
        try:
            engine = self._contestant.build(bench.models[trial.fold], bench.seed)
            self._callers[key] = Caller(engine, bench.joint_cells, bench.sums_to_one(trial.fold))
        except Exception as error:
            self._callers[key] = _refusal(error)

    def _attempt(self, trial: Trial) -> tuple[Outcome, float, float]:
        """The outcome, the seconds spent on it, and those spent on compiling besides."""
        start, compiled = time.perf_counter(), self._compiling()
        outcome = self._callers[trial.task, trial.fold]
        if isinstance(caller := outcome, Caller):
            try:
                returned, seconds = timed(caller.prepare(trial))
                outcome = Outcome(ANSWERED, "", seconds, caller.read(trial, returned))
            except Exception as error:
                outcome = _refusal(error)
        assert isinstance(outcome, Outcome)
        compiled = self._compiling() - compiled
        return outcome, time.perf_counter() - start - compiled, compiled


def _refusal(error: Exception) -> Outcome:
    return Outcome(DECLINED if isinstance(error, Declined) else FAILED, describe_error(error))


def _weight(judge: Any, trial: Trial, states: Mapping[Any, Any]) -> float:
    """log10 of the weight of an assignment with its evidence; NaN if that is out of reach."""
    given = trial.given()
    for name, state in states.items():
        given[name] = {state: given[name][state]} if name in given else state
    try:
        return math.nan if judge is None else float(judge.log_partition(given)) / LN_10
    except Declined:
        return math.nan
