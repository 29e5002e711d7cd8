"""The Markov chains of one query: where they start, and how they advance."""

import math
import time

import numpy as np

from ppl_nbe.errors import Declined
from ppl_nbe.runtime.threads import blocks, parallel_map, thread_count
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.feasibility import repair
from ppl_nbe_baselines.inference.graph import FactorGraph
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.chains.blocks import TIE, form_block
from ppl_nbe_baselines.sampling.chains.schedule import FIELDS, STATES, lay_out
from ppl_nbe_baselines.sampling.chains.sweeps import GRAIN, Factors, Record, sweep
from ppl_nbe_baselines.sampling.forward import sample_forward
from ppl_nbe_baselines.sampling.sampler import WORK_A_SECOND

_WORK_FOR_THREADS = 1_000_000
_NO_VALUES = np.empty(0)


class Chains:
    """Several chains over a conditioned graph, which advance in step.

    Attributes:
        count: The number of chains.
        draws: The draws that each chain has recorded.
        memoryless: Whether no walker has another for a neighbour, so that Gibbs draws are
            independent from the first sweep on.
        tied: Whether some walker is tied to others, so that the chains may stick.
        may_be_cut: Whether zeros or near-zeros join walkers, so that states may be out of reach.
    """

    def __init__(
        self,
        conditioned: Conditioned,
        key: bytes,
        count: int | None,
        *,
        block_cells: int,
        dispersed: bool,
        metropolis: bool,
    ):
        graph, log_values, readers, block, constraints, sways = form_block(
            conditioned.graph, block_cells
        )
        in_logs = len(log_values) > 0
        self.factors = Factors(
            graph.roots, graph.nodes, log_values if in_logs else graph.values, in_logs
        )
        self.schedule = lay_out(graph, readers, block, conditioned.targets)
        self.metropolis, self.single_site = metropolis, not len(block)
        self.sways, self.draws = sways, 0
        strongest = max(sways.tolist())
        self.memoryless = strongest == 0 and not metropolis
        self.tied, self.may_be_cut = strongest > TIE, strongest == math.inf
        # Four chains all fall into the same one of two equal modes once in eight runs.
        self.count = count = count or (16 if self.tied and not self.may_be_cut else 4)

        streams = counters(key, count + 1)
        if self.memoryless:
            states = np.zeros((count, len(sways)), np.int64)
        else:
            states = _starts(conditioned.graph, streams[-1], count, dispersed)
        if constraints.any():
            repair(graph, constraints, states[0])
            for state in states[1:]:
                try:
                    repair(graph, constraints, state)
                except Declined:  # Only under zeros that join walkers, which fail the verdict.
                    state[:] = states[0]
        sizes = self.schedule.steps[STATES::FIELDS].tolist()
        self.slots = sum([sizes[step] for step in self.schedule.targets.tolist()])
        self.record = Record(
            states,
            streams[:count],
            np.empty((len(conditioned.targets), count, 0), np.int32),
            np.empty((count, 0, self.slots)),
            np.zeros((count, sum(sizes[: self.schedule.walkers])), np.int64),
        )
        self._memos: dict[int, np.ndarray] = {}

    @property
    def work_a_draw(self) -> int:
        """About how many table cells are read to advance all the chains by one sweep."""
        return self.count * (self.schedule.cost + 4 * len(self.schedule.targets))

    @property
    def bytes_a_draw(self) -> float:
        """The memory that one more draw of every chain takes."""
        return self.count * (4 * len(self.schedule.targets) + 8 * self.slots / GRAIN)

    def advance(self, burn_in: int, draws: int, deadline: float) -> None:
        """Sweep `burn_in` times and record `draws` more; past the deadline, record only a few."""
        first, last = self.draws - (0 if self.memoryless else burn_in), self.draws + draws
        self._resize(last)
        while first < last:
            seconds = min(0.5, (deadline - time.perf_counter()) / 2)
            if seconds <= 0:
                first, last = max(first, 0), min(last, max(first, GRAIN))
            sweeps = max(1, int(seconds * WORK_A_SECOND / self.work_a_draw))
            self._sweep(first, min(first + sweeps, last))
            first += sweeps
        self.draws = last
        self._resize(last)

    def _sweep(self, first: int, last: int) -> None:
        def run(group: slice) -> None:
            if group.start not in self._memos:
                self._memos[group.start] = np.zeros(self.schedule.memo_cells)
            model = self.factors, self.schedule, self.record, self._memos[group.start]
            sweep(*model, self.metropolis, group.start, group.stop, first, last)

        if (last - first) * self.work_a_draw < _WORK_FOR_THREADS:
            run(slice(0, self.count))
        else:
            parallel_map(run, blocks(self.count, -(-self.count // thread_count())))

    def _resize(self, draws: int) -> None:
        states, streams, old_codes, old_counts, visits = self.record
        if draws == old_codes.shape[2]:
            return
        codes = np.empty((len(old_codes), self.count, draws), np.int32)
        partial_counts = np.zeros((self.count, -(-draws // GRAIN), self.slots))
        if self.draws:
            rows = -(-self.draws // GRAIN)
            codes[..., : self.draws] = old_codes[..., : self.draws]
            partial_counts[:, :rows] = old_counts[:, :rows]
        self.record = Record(states, streams, codes, partial_counts, visits)


def _starts(graph: FactorGraph, stream: np.uint64, count: int, dispersed: bool) -> np.ndarray:
    """(chains, variables): each variable drawn given its parents.

    With `dispersed`, every second chain is instead the one before it with each variable moved on
    by a random number of states: it is unlikely to lie in the same mode.
    """
    variables = len(graph.sizes)
    codes = np.empty((variables, count), np.int32)
    sample_forward(graph, _NO_VALUES, stream, np.arange(variables), codes, _NO_VALUES)
    states = codes.T.astype(np.int64, order="C")
    if dispersed:
        noise = counters(stream.tobytes(), count // 2 * variables).view(np.int64)
        shifts = 1 + noise.reshape(-1, variables) % np.maximum(graph.sizes - 1, 1)
        states[1::2] = (states[: count - 1 : 2] + shifts) % graph.sizes
    return states
