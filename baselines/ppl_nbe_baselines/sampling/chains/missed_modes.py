"""Looking for modes that the chains never reached.

Chains that all miss a mode agree with each other, so no statistic of their draws can show it. A
*probe* is a further chain that is put where a mode may hide: it is held at states that the chains
seldom took, while the other variables adapt, and is then let go. If it soon comes back, that place
has little probability: probability flows in and out alike, and the chains seldom went in. If it
stays away, there is a mode whose weight is unknown.
"""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe.tables.labels import Label
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, cell_of, first_slots
from ppl_nbe_baselines.inference.propagation import most_believed
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.chains.blocks import TIE
from ppl_nbe_baselines.sampling.chains.running import Chains, Transition

RARE = 0.02
"""The chains seldom took states whose shares of their draws multiply to less than this."""

AWAY = 0.4
"""A probe is away while it spends this much more of its time in some states than the chains did."""

_MOST_PROBES = 256
"""With more places to try than this, each probe is held at several."""

_STREAM_KEY = b"scouts"
"""Sets the probes' random numbers apart. To change it is to change every seed's verdicts."""

_HELD_SWEEPS, _FIRST_WINDOW, _LEAST_PATIENCE = 4, 8, 64


class Report(NamedTuple):
    """What the probes found.

    Attributes:
        stray: A variable that kept a probe away to the end; NONE if all came back.
        waited: The sweeps for which the slowest of them was away, if all came back.
        finished: False if the time ran out first.
    """

    stray: int
    waited: int
    finished: bool

    def unseen(self, chains: Chains) -> float:
        """The probability of a place that holds a chain so long, and that they would enter once."""
        return self.waited / (chains.count * chains.draws)


def search_for_modes(
    chains: Chains,
    graph: FactorGraph,
    key: bytes,
    deadline: float,
    patience: float,
    weighed: Any = False,
) -> Report:
    """Send probes out from chains that have run on the conditioned `graph`.

    They are judged over ever longer windows, of up to `patience` sweeps. `weighed` marks those of
    the sites' slots that belong to modes whose weight is known.
    """
    blocking, _, _, metropolis = chains.transition
    transition, sites = Transition.of(blocking, metropolis=metropolis), chains.transition.sites
    sizes, draws = graph.sizes[sites], chains.count * chains.draws
    shares, firsts = chains.visit_shares.mean(axis=0), first_slots(sizes)[:-1]
    usual, rare = np.where(weighed, 1, shares), shares < RARE

    places = _places(transition, np.maximum(shares, 1 / draws), most_believed(graph)[0])
    places = np.concatenate([places, np.full_like(chains.record.states, NONE)])
    starts = chains.record.states[np.arange(len(places)) % chains.count]
    streams = counters(key + _STREAM_KEY, len(places))
    probes = Chains(transition, np.where(places == NONE, starts, places), streams, 1)
    # Metropolis-Hastings proposes a given state only once in so many sweeps.
    pace = min(int(sizes.max()), 1 + chains.draws // _LEAST_PATIENCE) if metropolis else 1
    probes.wander(_HELD_SWEEPS * pace, held=places != NONE)

    window, waited = _FIRST_WINDOW * pace, 0
    while time.perf_counter() < deadline:
        probes.advance(0, window)
        extra = probes.visit_shares - usual
        in_rare = np.add.reduceat(extra * rare, firsts, axis=1)
        excess = np.maximum(np.maximum.reduceat(extra, firsts, axis=1), in_rare)
        if not (away := excess.max(axis=1) > AWAY).any():
            return Report(NONE, waited, True)
        window, waited = 2 * window, waited + window
        if window > max(_LEAST_PATIENCE * pace, patience):
            return Report(int(sites[(excess + in_rare).max(axis=0).argmax()]), 0, True)
        probes = Chains(transition, probes.record.states[away], probes.record.counters[away], 1)
    return Report(NONE, 0, False)


def _places(transition: Transition, shares: np.ndarray, likeliest: np.ndarray) -> np.ndarray:
    """(probes, variables) the state that each is held at, or NONE. `shares` are the sites'.

    A narrow mode has a high peak, so the first is held at a whole state of high probability. The
    rest take the seldom seen peak of each factor, and the rare states of each tied site.
    """
    blocking, sites = transition.blocking, transition.sites
    graph, couplings = blocking.graph, blocking.couplings
    owners = np.repeat(sites, graph.sizes[sites])
    firsts = np.zeros(len(graph.sizes), np.int64)
    firsts[sites] = first_slots(graph.sizes[sites])[:-1]
    rare = np.flatnonzero((shares < RARE) & (couplings[owners] > TIE))

    tied = np.diff(np.append(0, np.cumsum(couplings[graph.scopes] > TIE))[graph.bounds]) > 0
    factors = np.flatnonzero(tied & (blocking.drawn_by == NONE) & (np.diff(graph.bounds) > 1))
    count = min(len(rare) + len(factors), max(_MOST_PROBES, int(graph.sizes[sites].max())))
    places = np.full((1 + count, len(graph.sizes)), NONE)
    used = _hold_peaks(graph, factors, firsts, np.log(shares), places[1:])
    places[0, sites] = likeliest[sites]
    if len(rare):
        places[1 + (used + np.arange(len(rare))) % count, owners[rare]] = (
            rare - firsts[owners[rare]]
        )
    return places[: 1 + used + len(rare)]


@kernel
def _hold_peaks(
    graph: FactorGraph,
    factors: np.ndarray,
    firsts: np.ndarray,
    log_shares: np.ndarray,
    places: np.ndarray,
) -> int:
    """Enter in `places`, row after row, each factor's peak if that was seldom seen; count those.

    A peak is a cell whose value is high beside its states' shares. It is climbed to from the rarest
    states, and from a table's highest cell.
    """
    sizes, bounds, scopes, strides, starts, roots, _, _, values = graph
    state, peak, used = integers(len(sizes), ZERO), integers(len(sizes), UNSET), 0
    for factor in factors:
        edges, best = range(bounds[factor], bounds[factor + 1]), -math.inf
        highest = values[starts[factor] : starts[factor + 1]].argmax()
        for start in range(2 if roots[factor] == NONE else 1):
            for edge in edges:
                first, size = firsts[scopes[edge]], sizes[scopes[edge]]
                state[scopes[edge]] = (
                    highest // strides[edge] % size
                    if start
                    else log_shares[first : first + size].argmin()
                )
            score = _climb(graph, factor, firsts, log_shares, state)
            if score >= best:
                best = score
                for edge in edges:
                    peak[scopes[edge]] = state[scopes[edge]]
        seen = 0.0
        for edge in edges:
            seen += log_shares[firsts[scopes[edge]] + peak[scopes[edge]]]
        if seen < math.log(RARE):
            for edge in edges:
                places[used % len(places), scopes[edge]] = peak[scopes[edge]]
            used += 1
    return used


@folded
def _climb(
    graph: FactorGraph, factor: int, firsts: np.ndarray, log_shares: np.ndarray, state: np.ndarray
) -> float:
    """Set each variable in turn to raise log(value / Π shares), and return that."""
    total = 0.0
    for variable in graph.scopes[graph.bounds[factor] : graph.bounds[factor + 1]]:
        best, chosen = -math.inf, state[variable]
        for code in range(graph.sizes[variable]):
            state[variable] = code
            score = (
                math.log(graph.values[cell_of(graph, factor, state)])
                - log_shares[firsts[variable] + code]
            )
            if score > best:
                best, chosen = score, code
        state[variable] = chosen
        total -= log_shares[firsts[variable] + chosen]
    return total + math.log(graph.values[cell_of(graph, factor, state)])


def in_words(
    report: Report, conditioned: Conditioned, names: Sequence[Label]
) -> tuple[bool | None, str]:
    """The verdict that a report leaves, and its note. `names` are the whole network's."""
    if not report.finished:
        return None, "the time ran out before the search for other modes had ended"
    if report.stray == NONE:
        return True, ""
    name = names[conditioned.position(report.stray)]
    return False, (
        f"a chain that is started elsewhere stays there, with {name!r} in states that the draws "
        "seldom took, so there is a mode whose weight is unknown"
    )
