"""Running one engine on a workload, within a budget."""

import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ppl_nbe.errors import ConvergenceWarning, Declined, InputError
from ppl_nbe.runtime.threads import thread_limit
from ppl_nbe_experiments.harness.clock import compile_clock, timed
from ppl_nbe_experiments.harness.contestants import Contestant
from ppl_nbe_experiments.harness.replies import Caller
from ppl_nbe_experiments.harness.workload import Group, Question, Workload
from ppl_nbe_experiments.results.statistics import ANSWERED, DECLINED, FAILED, OUT_OF_TIME

CURVE_ROWS = 50


@dataclass(frozen=True)
class Budget:
    """How much one engine is asked. `rows` and `work` give the same queries on any machine.

    Attributes:
        rows: Test rows for each scenario and size.
        work: By scenario, the most unobserved variables, summed over the queries of one size.
            A sampler's cost follows this sum. One row is always asked.
        seconds: Time for all its queries, shared evenly among scenarios and sizes. Those left
            when it is spent are recorded as out of time. A running query is never cut short.
    """

    rows: int = 100
    work: Mapping[str, float] = field(default_factory=dict)
    seconds: float = math.inf

    def __post_init__(self) -> None:
        for name, value in {"rows": self.rows, "seconds": self.seconds}.items():
            if not value > 0:
                raise InputError(f"{name} must be above zero, not {value}")

    def settings(self) -> dict[str, Any]:
        """The limits that are set."""
        return {name: value for name, value in vars(self).items() if value not in (math.inf, {})}

    def share_of(self, contestant: Contestant) -> "Budget":
        """What is left for an engine that takes a share of the rows, or is a point on a curve."""
        rows = math.ceil(self.rows * contestant.row_share)
        if contestant.effort:
            return replace(self, rows=min(rows, CURVE_ROWS), seconds=self.seconds / 2)
        return replace(self, rows=rows)

    def select(self, workload: Workload, group: Group) -> list[Question]:
        """The questions that `rows` and `work` allow, those for one model together."""
        chosen: list[Question] = []
        work = 0
        for questions in islice(workload.questions(group), self.rows):
            work += sum(question.unobserved for question in questions)
            if chosen and work > self.work.get(group.scenario, math.inf):
                break
            chosen += questions
        return sorted(chosen, key=lambda question: question.fold)


class Outcome(NamedTuple):
    """What came of one query. `seconds` is NaN if a kernel was compiled during it."""

    status: str
    reason: str = ""
    log_prob: float = math.nan
    seconds: float = math.nan
    converged: bool | None = None
    table: np.ndarray | None = None


def measure(
    contestant: Contestant, models: Sequence[Any], workload: Workload, budget: Budget
) -> pd.DataFrame:
    """Put the workload to an engine on each fold's model, on one thread. No error ends the run.

    Returns a row for each query that the engine was due to answer.
    """
    budget = budget.share_of(contestant)
    questions = {
        (group, question.number): question
        for group in workload.groups
        for question in budget.select(workload, group)
    }
    waiting = {group: deque(keys) for group, keys in groupby(questions, lambda key: key[0])}
    outcomes = dict.fromkeys(
        questions, Outcome(OUT_OF_TIME, f"its {budget.seconds:g} s were spent")
    )
    with thread_limit(1), warnings.catch_warnings(), compile_clock() as compiling:
        warnings.simplefilter("ignore", ConvergenceWarning)  # They are counted instead.
        bench = _Bench(contestant, models, workload, compiling)
        bench.set_up(questions.values())
        left = budget.seconds
        with threadpool_limits(1):
            # Each group gets an even share. What the quick ones leave is shared out again.
            while waiting and left > 0:
                share = left / len(waiting)
                for queue in waiting.values():
                    spent = 0.0
                    while queue and spent <= share:
                        key = queue.popleft()
                        outcomes[key], seconds = bench.ask(questions[key])
                        spent += seconds
                    left -= spent
                waiting = {group: queue for group, queue in waiting.items() if queue}
    asked = pd.DataFrame(
        [(*group, number, q.row, q.names) for (group, number), q in questions.items()],
        columns=[*Group._fields, "query", "row", "asked"],
    )
    answers = pd.DataFrame(list(outcomes.values())).astype({"converged": "boolean"})
    return asked.join(answers).assign(setup_seconds=bench.setup_seconds)


def describe_error(error: BaseException) -> str:
    """One line: our own errors speak for themselves, and others need their type."""
    text = " ".join(str(error).split())[:300]
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


class _Bench:
    """An engine for each fold, and the time that setting them up has taken."""

    def __init__(
        self,
        contestant: Contestant,
        models: Sequence[Any],
        workload: Workload,
        clock: Callable[[], float],
    ):
        self._contestant, self._models, self._workload = contestant, models, workload
        self._compiling = clock
        self._callers: dict[int, Caller | Outcome] = {}
        self.setup_seconds = 0.0

    def set_up(self, questions: Iterable[Question]) -> None:
        """Build each engine and give it the easiest question, so that it fills its caches."""
        for question in sorted(questions, key=lambda question: question.unobserved):
            if question.fold in self._callers:
                continue
            start = time.perf_counter()
            try:
                engine = self._contestant.build(self._models[question.fold], self._workload.seed)
                self._callers[question.fold] = Caller(engine, self._workload.joint_cells)
            except Exception as error:
                self._callers[question.fold] = _refusal(error)
            self._attempt(question)
            self.setup_seconds += time.perf_counter() - start

    def ask(self, question: Question) -> tuple[Outcome, float]:
        """The outcome, and the seconds to charge to the budget."""
        start, compiled = time.perf_counter(), self._compiling()
        outcome = self._attempt(question)
        seconds, compiled = time.perf_counter() - start, self._compiling() - compiled
        self.setup_seconds += compiled
        return (outcome._replace(seconds=math.nan) if compiled else outcome), seconds - compiled

    def _attempt(self, question: Question) -> Outcome:
        caller = self._callers[question.fold]
        if isinstance(caller, Outcome):
            return caller
        try:
            returned, seconds = timed(caller.prepare(question))
            reply = caller.read(question, returned)
        except Exception as error:
            return _refusal(error)
        log_prob = math.log(reply.probability) if reply.probability else -math.inf
        return Outcome(ANSWERED, "", log_prob, seconds, reply.converged, reply.table)


def _refusal(error: Exception) -> Outcome:
    return Outcome(DECLINED if isinstance(error, Declined) else FAILED, describe_error(error))
