"""Weighted mini-buckets: elimination within any memory, for bounds in place of exact answers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.arguments import require_positive, require_whole
from ppl_nbe.errors import Declined
from ppl_nbe.queries.query import Evidence
from ppl_nbe.queries.tasks import Estimate, Mode, named_states
from ppl_nbe_baselines.inference.beliefs import EXACT, BeliefEngine, Verdict, fixing
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.elimination.decoding import best_state
from ppl_nbe_baselines.inference.elimination.passes import eliminate
from ppl_nbe_baselines.inference.elimination.splitting import SplitBuckets
from ppl_nbe_baselines.inference.feasibility import made_possible, require_possible
from ppl_nbe_baselines.inference.graph import NONE, NOTHING, FactorGraph, log_weights
from ppl_nbe_baselines.inference.mean_field import fit
from ppl_nbe_baselines.inference.narrowing import held, simplified
from ppl_nbe_baselines.inference.planning import (
    CELL_BYTES,
    Goal,
    fitting_part,
    narrow_order,
)

MINI_BUCKET_BYTES = 2**24
"""The default memory, in which tuning takes about a second."""

TUNING_PASSES = 30

_SEARCH_SECONDS_A_BYTE = 5e-9
_COOLING = 1.0, 0.1
"""A maximum has no slope to follow, so it is tuned as sums with these totals of the weights."""

_UNKNOWN = Verdict(False, None, "buckets were split, and the error of that is unknown")


class BucketSettings(NamedTuple):
    """The arguments of `MiniBuckets`."""

    max_bytes: float
    i_bound: int | None
    iterations: int

    def checked(self) -> "BucketSettings":
        return BucketSettings(
            require_positive("max_bytes", self.max_bytes),
            None if self.i_bound is None else require_whole("i_bound", self.i_bound, 1),
            require_whole("iterations", self.iterations, 0),
        )


class Relaxation:
    """A graph's tuned mini-buckets, and what can be had from them.

    Attributes:
        simpler: The graph without the states that its zeros rule out. The buckets are over that.
        upper: A bound on the log of the graph's sum, or with `maximised` variables of its maximum.
    """

    def __init__(
        self,
        graph: FactorGraph,
        settings: BucketSettings,
        maximised: np.ndarray = NOTHING,
        deadline: float = math.inf,
    ):
        max_bytes, i_bound, passes = settings
        self.slots, self.cells = int(graph.sizes.sum()), max_bytes / CELL_BYTES
        self.simpler = simplified(graph, NOTHING)
        graph, seconds = self.simpler.graph, min(0.5, max_bytes * _SEARCH_SECONDS_A_BYTE)
        self.order = narrow_order(graph, Goal(maximised=maximised), seconds)
        totals, variables = np.ones(len(graph.sizes)), self.order.variables
        if not self.order.complete:
            rest = np.setdiff1d(np.arange(len(totals)), variables)
            variables = np.concatenate(
                [variables, rest[np.isin(rest, maximised).argsort(stable=True)]]
            )
        self.buckets = SplitBuckets(graph, variables.tolist(), self.cells / 2, i_bound or math.inf)
        for total in _COOLING if len(maximised) else _COOLING[:1]:
            totals[maximised] = total
            self.buckets.tighten(totals, passes, deadline)
        totals[maximised] = 0
        self.upper = self.simpler.log_constant + self.buckets.bound(totals)

    def beliefs(self) -> np.ndarray:
        """(slots,) an approximation of every marginal."""
        beliefs = np.zeros(self.slots)
        beliefs[self.simpler.slots] = self.buckets.beliefs()
        return beliefs

    def good_state(self) -> np.ndarray:
        """A state of `simpler.graph` that is possible, and that the buckets favour."""
        return made_possible(self.simpler.graph, best_state(self.buckets.elimination))

    def lower(self) -> float | None:
        """A bound on the log of the sum, from a good state; None if no possible state is found.

        It is the better of mean field's, and the sum over the states that share a cutset with it.
        """
        if not self.buckets.is_split:
            return self.upper
        try:
            graph, state = self.simpler.graph, self.good_state()
        except Declined:
            return None
        bounds = [fit(graph, state, 100, 1e-4).log_bound]
        if self.order.complete and (found := fitting_part(graph, self.order, state, self.cells)):
            part, order = found
            bounds.append(part.log_constant + eliminate(part.graph, order).log_total)
        return min(self.simpler.log_constant + max(bounds), self.upper)


class MiniBuckets(BeliefEngine):
    """Variable elimination that splits the buckets which do not fit, and so gives bounds.

    `log_partition` is its upper bound, and has a lower one too. If no bucket has to be split, every
    answer is exact. A mode that reaches the upper bound is proved the best.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        max_bytes: The memory for the messages, which decides how large a mini-bucket may be.
        i_bound: The most variables in a mini-bucket, if that is to be limited as well.
        iterations: The passes forward and back that are spent on lowering the bound.
    """

    most_runs = 256

    def __init__(
        self,
        network: Any,
        *,
        max_bytes: float = MINI_BUCKET_BYTES,
        i_bound: int | None = None,
        iterations: int = TUNING_PASSES,
    ):
        self.splitting = BucketSettings(max_bytes, i_bound, iterations).checked()
        super().__init__(network)

    def answer_partition(self, evidence: Evidence) -> Estimate:
        graph, *_, log_constant = self.condition([], evidence, whole=True)
        relaxation = Relaxation(graph, self.splitting)
        upper = log_constant + relaxation.upper
        if not relaxation.buckets.is_split:
            return Estimate.exactly(upper)
        lower = relaxation.lower()
        lower = None if lower is None else log_constant + lower
        return Estimate(upper, False, None, None, lower, upper, "the value is the upper bound")

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        conditioned = self.condition(targets, evidence, whole=True)
        require_possible(conditioned.graph)
        relaxation = Relaxation(conditioned.graph, self.splitting, conditioned.targets)
        state = relaxation.simpler.widened(relaxation.good_state())
        return self.judged(targets, conditioned, state, relaxation.upper)

    def judged(
        self, targets: Sequence[int], conditioned: Conditioned, state: np.ndarray, upper: float
    ) -> Mode:
        """The mode at the targets' entries in a state of the graph, given a bound on the best."""
        graph, numbers, _, _, log_constant = conditioned
        value, notes = float(log_weights(graph, state[None])[0]), []
        if len(numbers) < len(state):
            chosen = np.full(len(state), NONE)
            chosen[numbers] = state[numbers]
            part = held(graph, chosen)
            rest = Relaxation(part.graph, self.splitting)
            if (lower := rest.lower()) is not None:
                value = max(value, part.log_constant + lower)
            notes += ["its log probability is a lower bound"] * rest.buckets.is_split
        if (gap := upper - value) > 1e-9 * max(1, abs(upper)):
            notes.insert(0, f"the best has a log probability at most {gap:.3g} higher")
        states = named_states(self.schema, targets, state[numbers].tolist())
        return Mode(states, log_constant + value, not notes, ", and ".join(notes))

    def _beliefs(self, graph: FactorGraph, fixed: dict[int, int]) -> tuple[np.ndarray, Verdict]:
        relaxation = Relaxation(fixing(graph, fixed), self.splitting)
        return relaxation.beliefs(), _UNKNOWN if relaxation.buckets.is_split else EXACT
