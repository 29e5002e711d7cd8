"""Improving an assignment by exact inference on parts of a graph, with the rest held."""

import math
import time

import numpy as np

from ppl_nbe_baselines.inference.elimination.buckets import MAX, fill_buckets
from ppl_nbe_baselines.inference.elimination.decoding import best_state
from ppl_nbe_baselines.inference.elimination.ordering import (
    LEAST_WEIGHTED_FILL,
    MUST_GO,
    NO_RANKS,
    greedy_order,
)
from ppl_nbe_baselines.inference.elimination.passes import send_messages
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, log_weights
from ppl_nbe_baselines.inference.narrowing import held

_PATIENCE = 400
"""Regions tried with no gain, after which the search ends."""


def improved(
    graph: FactorGraph, state: np.ndarray, cells: float, deadline: float, rng: np.random.Generator
) -> np.ndarray:
    """Large-neighbourhood search: set one random region after another to its best states.

    The regions grow until their products take about `cells`.
    """
    value, size, idle = log_weights(graph, state[None])[0], 8.0, 0
    roles = np.full(len(state), MUST_GO)
    while idle < _PATIENCE and time.perf_counter() < deadline:
        region = _region(graph, size, rng)
        part = held(graph, np.where(region, NONE, state))
        order = greedy_order(
            *part.graph[:3], roles, NO_RANKS, LEAST_WEIGHTED_FILL, float(cells + len(state))
        )
        size, idle = size * (1.1 if order.complete else 0.8), idle + 1
        if not order.complete:
            continue
        extended, buckets = fill_buckets(part.graph, order)
        buckets.powers[:] = MAX
        elimination = send_messages(extended, buckets, False)
        best = part.log_constant + elimination.log_total
        idle = 0 if best > value + 1e-9 else idle
        value, state = best, part.widened(best_state(elimination))
        if region.all():
            break
    return state


def _region(graph: FactorGraph, size: float, rng: np.random.Generator) -> np.ndarray:
    """(variables,) about `size` of them, gathered from a random one through random factors."""
    inside, arities = np.zeros(len(graph.sizes), bool), np.diff(graph.bounds)
    wanted, reach = min(math.ceil(size), len(inside)), rng.uniform(0.15, 0.7)
    while (missing := wanted - np.count_nonzero(inside)) > 0:
        touching = np.logical_or.reduceat(inside[graph.scopes], graph.bounds[:-1])
        chosen = graph.scopes[np.repeat(touching & (rng.random(len(arities)) < reach), arities)]
        if len(fresh := chosen[~inside[chosen]]):
            inside[rng.permutation(fresh)[:missing]] = True
        else:
            inside[rng.choice(np.flatnonzero(~inside))] = True
    return inside
