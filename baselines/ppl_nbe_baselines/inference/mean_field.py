"""Naive mean field: the product of marginals that is nearest to the posterior."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.arguments import Seed, generator, require_positive, require_whole
from ppl_nbe.errors import Declined
from ppl_nbe.queries.query import Evidence
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.beliefs import EXACT, BeliefEngine, Verdict, fixing
from ppl_nbe_baselines.inference.compiling import FALSE, reals
from ppl_nbe_baselines.inference.feasibility import made_possible, require_possible
from ppl_nbe_baselines.inference.graph import FactorGraph, incidence, logarithms
from ppl_nbe_baselines.inference.messages import (
    Messages,
    from_factor,
    likeliest,
    scratch_for,
    softmax,
    uniform_messages,
)
from ppl_nbe_baselines.inference.narrowing import as_tables
from ppl_nbe_baselines.inference.propagation import most_believed

_LOG_ZERO = -1e250
"""Stands for log 0, so that a belief of zero in such a cell costs nothing."""

_LEAST_BELIEF = 1e-30
_WORK_A_CALL = 50_000_000


class Fit(NamedTuple):
    """A product of marginals, its lower bound on log Z, and how far the last pass moved it."""

    messages: Messages
    log_bound: float
    change: float


class MeanField(BeliefEngine):
    """Coordinate ascent on a lower bound on the partition function, over products of marginals.

    `log_partition` is that bound. The marginals tend to be too sure of one mode, and their error is
    unknown, so `converged` is None at best. `most_probable` takes each belief's likeliest state.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        restarts: The starts to keep the best of: the state that max-product points to, even
            beliefs if no table has a zero, and then random states.
        tolerance, max_iterations, prune: As for `LoopyBP`.
        seed: The source of the random starts.
    """

    table_cells = 32

    def __init__(
        self,
        network: Any,
        *,
        restarts: int = 4,
        tolerance: float = 1e-6,
        max_iterations: int = 1000,
        prune: bool = True,
        seed: Seed = 0,
    ):
        self.restarts = require_whole("restarts", restarts, 1)
        self.tolerance = require_positive("tolerance", tolerance)
        self.max_iterations = require_whole("max_iterations", max_iterations, 1)
        self._seed = int(generator(seed).integers(2**63))
        super().__init__(network, prune)

    def answer_partition(self, evidence: Evidence) -> Estimate:
        graph, *_, log_constant = self.condition([], evidence, whole=True)
        require_possible(graph)
        best, (exact, converged, note) = self._best_fit(graph)
        value = log_constant + best.log_bound
        if exact:
            return Estimate.exactly(value)
        return Estimate(value, False, converged, lower=value, note=note)

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        self._require_all(targets, evidence)
        conditioned = self.condition(targets, evidence, whole=True)
        require_possible(conditioned.graph)
        best, verdict = self._best_fit(conditioned.graph)
        doubt = "" if verdict.exact else "mean field finds a local optimum"
        return self._mode(targets, conditioned, likeliest(best.messages), doubt)

    def _beliefs(self, graph: FactorGraph, fixed: dict[int, int]) -> tuple[np.ndarray, Verdict]:
        best, verdict = self._best_fit(fixing(graph, fixed))
        return best.messages.beliefs, verdict

    def _best_fit(self, graph: FactorGraph) -> tuple[Fit, Verdict]:
        rng, settings = np.random.default_rng(self._seed), (self.max_iterations, self.tolerance)
        fits = [fit(graph, made_possible(graph, most_believed(graph)[0]), *settings)]
        if len(graph.scopes) == len(graph.roots):
            return fits[0], EXACT
        for restart in range(1, self.restarts):
            with suppress(Declined):
                even = restart == 1 and graph.values.all()
                start = None if even else made_possible(graph, rng.integers(graph.sizes))
                fits = [max(*fits, fit(graph, start, *settings), key=lambda each: each.log_bound)]
        if (change := fits[0].change) > self.tolerance:
            note = f"after {self.max_iterations:,} passes a probability still moves by {change:.2g}"
            return fits[0], Verdict(False, False, note)
        return fits[0], Verdict(False, None, "the beliefs settled, but their error is unknown")


def fit(graph: FactorGraph, start: np.ndarray | None, passes: int, tolerance: float) -> Fit:
    """Ascend from a state of positive probability, or from even beliefs if there are no zeros."""
    if not graph.values.all():
        graph = as_tables(graph)
    graph = graph._replace(values=np.maximum(logarithms(graph.values), _LOG_ZERO))
    messages, least = uniform_messages(graph), _LEAST_BELIEF if len(graph.nodes) else 0.0
    if start is None:
        messages.beliefs[:] = np.repeat(1 / graph.sizes, graph.sizes)
    else:
        messages.beliefs[:] = least
        messages.beliefs[messages.offsets[:-1] + start] = 1
    each = 1 + _WORK_A_CALL // (1 + int(np.diff(graph.starts) @ np.diff(graph.bounds)))
    for done in range(0, passes, each):
        log_bound, change = _ascend(graph, messages, min(each, passes - done), tolerance, least)
        if change <= tolerance:
            break
    return Fit(messages, log_bound, change)


@kernel
def _ascend(
    graph: FactorGraph, messages: Messages, passes: int, tolerance: float, least: float
) -> tuple[float, float]:
    """Set each q_i(x) ∝ exp Σ_f E[log f | x_i = x] in turn, in a graph whose values are logs.

    Returns the bound Σ_f E[log f] + Σ_i H(q_i), and the last pass's greatest change. A negligible
    belief becomes `least`, which a tree needs above zero to tell what that state would bring.
    """
    offsets, logs, beliefs = messages.offsets, messages.log_beliefs, messages.beliefs
    firsts, around, _ = incidence(len(graph.sizes), graph.bounds, graph.scopes)
    outgoing, scratch = reals(len(beliefs), 0.0), scratch_for(graph)
    change = 0.0
    for _ in range(passes):
        change = 0.0
        for variable in range(len(graph.sizes)):
            slots = range(offsets[variable], offsets[variable + 1])
            for slot in slots:
                logs[slot] = 0.0
            for factor in around[firsts[variable] : firsts[variable + 1]]:
                from_factor(graph, messages, factor, beliefs, outgoing, scratch, FALSE)
                for slot in slots:
                    logs[slot] += outgoing[slot]
            softmax(logs, slots.start, slots.stop, outgoing)
            for slot in slots:
                belief = outgoing[slot]
                change = max(change, abs(belief - beliefs[slot]))
                beliefs[slot] = belief if belief > _LEAST_BELIEF else least
        if change <= tolerance:
            break
    bound = 0.0
    for factor in range(len(graph.roots)):
        bound += from_factor(graph, messages, factor, beliefs, outgoing, scratch, FALSE)
    for belief in beliefs:
        bound -= belief * math.log(belief) if belief else 0.0
    return bound, change
