"""Choosing the order in which to sum variables out."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals
from ppl_nbe_baselines.inference.graph import incidence

KEEP, MAY_GO, MUST_GO = 0, 1, 2
"""A variable's role. The search ends when none that must go is left, or none is affordable."""

SMALLEST_TABLE, LEAST_FILL, LEAST_WEIGHTED_FILL = 0, 1, 2
"""Greedy rules. A rule from 3 up is one of the last two with its own fixed jitter."""


class Order(NamedTuple):
    """Variables to sum out, one a step.

    Attributes:
        variables: (steps,).
        bounds: (steps + 1,) where each step's part of `separators` begins.
        separators: The variables of the message that each step leaves.
        work: The cells of all the products that are summed.
        cells: The cells of all the messages.
        complete: Whether every variable that must go does.
    """

    variables: np.ndarray
    bounds: np.ndarray
    separators: np.ndarray
    work: float
    cells: float
    complete: bool


@kernel
def greedy_order(
    sizes: np.ndarray,
    bounds: np.ndarray,
    scopes: np.ndarray,
    roles: np.ndarray,
    rule: int,
    work_limit: float,
) -> Order:
    """Take the variable that scores best by `rule`, join its neighbours, and repeat.

    The steps' products have at most `work_limit` cells in all.
    """
    count = len(sizes)
    pool, firsts, degrees, end = _neighbours(count, bounds, scopes)
    rooms, marks, stamp = integers(count, ZERO), integers(count, UNSET), 0
    # A tournament: variable v's score is at count + v, and every other entry is its pair's least.
    scores = reals(2 * count + 2, math.inf)
    stale, is_stale, stale_count, left = integers(count, ZERO), integers(count, ZERO), 0, 0
    waiting = integers(count, ZERO)
    for variable in range(count):
        rooms[variable], waiting[variable] = degrees[variable], roles[variable] != KEEP
        stale[variable] = variable
        left += roles[variable] == MUST_GO
    stale_count = count

    order, order_bounds = integers(count, ZERO), integers(count + 1, ZERO)
    separators, steps, work, message_cells = integers(4 * count, ZERO), 0, 0.0, 0.0
    while left:
        for variable in stale[:stale_count]:
            is_stale[variable], score = 0, math.inf
            if waiting[variable]:
                stamp += 1
                around = pool[firsts[variable] : firsts[variable] + degrees[variable]]
                cells, weight = float(sizes[variable]), 0
                for other in around:
                    marks[other] = stamp
                    cells *= sizes[other]
                    weight += sizes[other] if rule % 2 == 0 else 1
                    if cells > work_limit:
                        break
                if cells <= work_limit:
                    score = math.log(cells) / 64
                    has_fill = rule != SMALLEST_TABLE and len(around) > 1
                    for other in around[: len(around) * has_fill]:
                        own = sizes[other] if rule % 2 == 0 else 1
                        missing = weight - own
                        for place in range(firsts[other], firsts[other] + degrees[other]):
                            if marks[pool[place]] == stamp:
                                missing -= sizes[pool[place]] if rule % 2 == 0 else 1
                        score += own * missing
                    if rule > LEAST_WEIGHTED_FILL:
                        score *= 1 + (variable + 1) * (rule * 0.7548776662) % 1 / 2
            place = count + variable
            scores[place] = score
            while place > 1:
                place //= 2
                scores[place] = min(scores[2 * place], scores[2 * place + 1])
        if scores[1] == math.inf:
            break
        place = 1
        while place < count:
            place = 2 * place + (scores[2 * place] > scores[2 * place + 1])
        variable = place - count

        first, degree = order_bounds[steps], degrees[variable]
        separators = _with_room(separators, first + degree)
        cells = 1.0
        for index in range(degree):  # An insertion sort, so that all messages agree on axis order.
            other, place = pool[firsts[variable] + index], first + index
            while place > first and separators[place - 1] > other:
                separators[place] = separators[place - 1]
                place -= 1
            separators[place] = other
            cells *= sizes[other]
        if work + cells * sizes[variable] > work_limit:
            break
        work, message_cells = work + cells * sizes[variable], message_cells + cells
        order[steps], order_bounds[steps + 1] = variable, first + degree
        steps, left = steps + 1, left - (roles[variable] == MUST_GO)

        waiting[variable], stale[0], stale_count = 0, variable, 1
        for other in separators[first : first + degree]:
            start = firsts[other]
            if degrees[other] + degree - 2 > rooms[other]:
                firsts[other], rooms[other] = end, 2 * (degrees[other] + degree)
                end += rooms[other]
                pool = _with_room(pool, end)
            stamp += 1
            marks[other], kept = stamp, 0
            for place in range(start, start + degrees[other]):
                if pool[place] != variable:
                    pool[firsts[other] + kept], marks[pool[place]] = pool[place], stamp
                    kept += 1
            for joined in separators[first : first + degree]:
                if marks[joined] != stamp:
                    pool[firsts[other] + kept] = joined
                    kept += 1
            # New edges also lower the fill of the variables around them.
            reach = kept if rule != SMALLEST_TABLE and kept >= degrees[other] else 0
            degrees[other] = kept
            for index in range(-1, reach):
                touched = other if index < 0 else pool[firsts[other] + index]
                if not is_stale[touched]:
                    is_stale[touched], stale[stale_count] = 1, touched
                    stale_count += 1
    separators = separators[: order_bounds[steps]]
    return Order(
        order[:steps], order_bounds[: steps + 1], separators, work, message_cells, not left
    )


@kernel
def _neighbours(
    count: int, bounds: np.ndarray, scopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Lists of the variables that share a factor with each: their pool, starts, lengths and end."""
    places, factors, _ = incidence(count, bounds, scopes)
    pool, end = integers(4 * len(scopes), ZERO), 0
    firsts, degrees, marks = integers(count, ZERO), integers(count, ZERO), integers(count, UNSET)
    for variable in range(count):
        firsts[variable], marks[variable] = end, variable
        pool = _with_room(pool, end + count)
        for factor in factors[places[variable] : places[variable + 1]]:
            for edge in range(bounds[factor], bounds[factor + 1]):
                if marks[scopes[edge]] != variable:
                    pool[end], marks[scopes[edge]] = scopes[edge], variable
                    end += 1
        degrees[variable] = end - firsts[variable]
    return pool, firsts, degrees, end


@kernel
def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    grown = np.empty(2 * length, np.int64)
    for index in range(len(array)):
        grown[index] = array[index]
    return grown


def best_order(
    sizes: np.ndarray,
    bounds: np.ndarray,
    scopes: np.ndarray,
    roles: np.ndarray,
    work_limit: float,
) -> Order:
    """Try one rule after another, while the search is cheap beside the work that it may save."""
    problem = sizes, bounds, scopes, roles
    best = greedy_order(*problem, SMALLEST_TABLE, work_limit)
    for rule in range(1, 16):
        if best.complete and best.work < 400 * len(scopes) * rule**2:
            break
        if not best.complete and (rule > 2 or len(sizes) - len(best.variables) > 400):
            break
        order = greedy_order(*problem, rule, best.work if best.complete else work_limit)
        if order.complete or (not best.complete and len(order.variables) > len(best.variables)):
            best = order
    return best
