"""The Markov chains of one query: where they start, and how they advance."""

import math
import time
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import Declined
from ppl_nbe.runtime.threads import blocks, parallel_map, thread_count
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.feasibility import repair
from ppl_nbe_baselines.inference.graph import NO_VALUES, NOTHING, FactorGraph
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.chains.blocks import TIE, Blocking, form_block
from ppl_nbe_baselines.sampling.chains.schedule import (
    FIELDS,
    MEMO_CELLS,
    STATES,
    VARIABLE,
    Schedule,
    lay_out,
)
from ppl_nbe_baselines.sampling.chains.sweeps import GRAIN, Factors, Record, sweep
from ppl_nbe_baselines.sampling.forward import sample_forward
from ppl_nbe_baselines.sampling.sampler import WORK_A_SECOND

_WORK_FOR_THREADS = 1_000_000
_NONE_HELD = np.empty((0, 0), bool)


class Transition(NamedTuple):
    """How a chain gets from one draw to the next."""

    blocking: Blocking
    factors: Factors
    schedule: Schedule
    metropolis: bool

    @classmethod
    def of(
        cls,
        blocking: Blocking,
        targets: np.ndarray = NOTHING,
        metropolis: bool = False,
        memo_cells: int = MEMO_CELLS,
    ) -> "Transition":
        """The sweep that resamples every site, and as much of the block as the targets need."""
        graph, log_values = blocking.graph, blocking.log_values
        in_logs = len(log_values) > 0
        factors = Factors(
            graph.roots, graph.nodes, log_values if in_logs else graph.values, in_logs, 1.0
        )
        schedule = lay_out(graph, blocking.drawn_by, blocking.block, targets, memo_cells)
        return cls(blocking, factors, schedule, metropolis)

    @property
    def sites(self) -> np.ndarray:
        """The variables outside the block, in the order of `Record.visits`."""
        return self.schedule.steps[VARIABLE::FIELDS][: self.schedule.sites]


class Chains:
    """Several chains over a conditioned graph, which advance in step.

    Attributes:
        count: The number of chains.
        draws: The draws that each chain has recorded.
        memoryless: Whether no site has another for a neighbour, so that Gibbs draws are
            independent from the first sweep on.
        tied: Whether some site is tied to others, so that the chains may stick.
        may_be_cut: Whether zeros or near-zeros join sites, so that states may be out of reach.
    """

    def __init__(
        self, transition: Transition, states: np.ndarray, streams: np.ndarray, visit_every: int = 8
    ):
        self.transition, self.schedule = transition, transition.schedule
        self.count, self.draws = len(states), 0
        strongest = transition.blocking.strongest
        self.memoryless = strongest == 0 and not transition.metropolis
        self.tied, self.may_be_cut = strongest > TIE, strongest == math.inf
        sizes = self.schedule.steps[STATES::FIELDS].tolist()
        self.slots = sum([sizes[step] for step in self.schedule.targets.tolist()])
        self.record = Record(
            states,
            streams,
            np.empty((len(self.schedule.targets), self.count, 0), np.int32),
            np.empty((self.count, 0, self.slots)),
            np.zeros((self.count, sum(sizes[: self.schedule.sites])), np.int32),
            visit_every,
            _NONE_HELD,
        )
        self._memos: dict[int, np.ndarray] = {}

    @property
    def work_a_draw(self) -> int:
        """About how many table cells are read to advance all the chains by one sweep."""
        return self.count * (1 + self.schedule.cost + 4 * len(self.schedule.targets))

    @property
    def bytes_a_draw(self) -> float:
        """The memory that one more draw of every chain takes."""
        return self.count * (4 * len(self.schedule.targets) + 8 * self.slots / GRAIN)

    @property
    def visits_counted(self) -> int:
        """The draws of each chain at which visits were counted."""
        return -(-self.draws // self.record.visit_every)

    @property
    def visit_shares(self) -> np.ndarray:
        """(chains, sites' slots) the share of its draws that each chain has spent in each state."""
        return self.record.visits / self.visits_counted

    def advance(self, burn_in: int, draws: int, deadline: float = math.inf) -> None:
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

    def wander(self, sweeps: int, power: float = 1.0, held: np.ndarray = _NONE_HELD) -> None:
        """Sweep before any draw is recorded: at a power, or with (chains, variables) some held."""
        factors = self.transition.factors
        if power != factors.power:
            self.transition = self.transition._replace(factors=factors._replace(power=power))
            self._memos.clear()
        self.record = self.record._replace(held=held)
        each = max(1, int(0.5 * WORK_A_SECOND / self.work_a_draw))
        for first in range(-sweeps, 0, each):
            self._sweep(first, min(first + each, 0))
        self.record = self.record._replace(held=_NONE_HELD)

    def forget(self) -> None:
        """Drop the recorded draws, and go on from where the chains are."""
        self.draws = 0
        self.record.visits[:] = 0
        self._resize(0)

    def _sweep(self, first: int, last: int) -> None:
        _, factors, schedule, metropolis = self.transition

        def run(group: slice) -> None:
            if group.start not in self._memos:
                self._memos[group.start] = np.zeros(schedule.memo_cells)
            model = factors, schedule, self.record, self._memos[group.start]
            sweep(*model, metropolis, group.start, group.stop, first, last)

        if (last - first) * self.work_a_draw < _WORK_FOR_THREADS:
            run(slice(0, self.count))
        else:
            parallel_map(run, blocks(self.count, -(-self.count // thread_count())))

    def _resize(self, draws: int) -> None:
        old_codes, old_counts = self.record.codes, self.record.partial_counts
        if draws == old_codes.shape[2]:
            return
        codes = np.empty((len(old_codes), self.count, draws), np.int32)
        partial_counts = np.zeros((self.count, -(-draws // GRAIN), self.slots))
        if self.draws:
            rows = -(-self.draws // GRAIN)
            codes[..., : self.draws] = old_codes[..., : self.draws]
            partial_counts[:, :rows] = old_counts[:, :rows]
        self.record = self.record._replace(codes=codes, partial_counts=partial_counts)


def start_chains(
    conditioned: Conditioned,
    key: bytes,
    count: int | None,
    *,
    block_cells: int,
    dispersed: bool,
    metropolis: bool,
) -> Chains:
    """Chains at states that are possible: `count` of them, or as many as the graph calls for."""
    blocking = form_block(conditioned.graph, block_cells)
    # Four chains all fall into the same one of two equal modes once in eight runs.
    count = count or (16 if TIE < blocking.strongest < math.inf else 4)
    streams = counters(key, count + 1)
    if blocking.strongest or metropolis:
        states = _starts(conditioned.graph, streams[-1], count, dispersed)
    else:
        states = np.zeros((count, len(blocking.couplings)), np.int64)
    if blocking.constraints.any():
        repair(blocking.graph, blocking.constraints, states[0])
        for state in states[1:]:
            try:
                repair(blocking.graph, blocking.constraints, state)
            except Declined:  # Only under zeros that join sites, which fail the verdict.
                state[:] = states[0]
    return Chains(Transition.of(blocking, conditioned.targets, metropolis), states, streams[:count])


def _starts(graph: FactorGraph, stream: np.uint64, count: int, dispersed: bool) -> np.ndarray:
    """(chains, variables): each variable drawn given its parents.

    With `dispersed`, every second chain is instead the one before it with each variable moved on
    by a random number of states: it is unlikely to lie in the same mode.
    """
    variables = len(graph.sizes)
    codes = np.empty((variables, count), np.int32)
    sample_forward(graph, NO_VALUES, stream, np.arange(variables), codes, NO_VALUES)
    states = codes.T.astype(np.int64, order="C")
    if dispersed:
        noise = counters(stream.tobytes(), count // 2 * variables).view(np.int64)
        shifts = 1 + noise.reshape(-1, variables) % np.maximum(graph.sizes - 1, 1)
        states[1::2] = (states[: count - 1 : 2] + shifts) % graph.sizes
    return states
