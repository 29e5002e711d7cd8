"""Choosing the order in which to sum variables out."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals
from ppl_nbe_baselines.inference.graph import incidence

KEEP, MAY_GO, MUST_GO = 0, 1, 2
"""A variable's role. The search ends when none that must go is left, or none is affordable."""

SMALLEST_TABLE, LEAST_FILL, LEAST_WEIGHTED_FILL = 0, 1, 2
"""Greedy rules. A rule from 3 up is one of the last two with its own fixed jitter."""

NO_RANKS = np.empty(0)
_A_RANK = 1e9
"""More than any score by a rule, so that rules only settle ties between ranks."""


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


class _Lists(NamedTuple):
    """Where each variable's list of neighbours lies in a pool, and marks to compare lists by."""

    firsts: np.ndarray
    degrees: np.ndarray
    rooms: np.ndarray
    marks: np.ndarray


@kernel
def greedy_order(
    sizes: np.ndarray,
    bounds: np.ndarray,
    scopes: np.ndarray,
    roles: np.ndarray,
    ranks: np.ndarray,
    rule: int,
    work_limit: float,
) -> Order:
    """Take the variable that scores best by `rule`, join its neighbours, and repeat.

    If there are `ranks`, no variable goes before one of a lower rank. The steps' products have at
    most `work_limit` cells in all.
    """
    count = len(sizes)
    pool, lists, end = _neighbours(count, bounds, scopes)
    firsts, degrees = lists.firsts, lists.degrees
    scores, stamp = reals(2 * count + 2, math.inf), count
    stale, is_stale, waiting = integers(count, ZERO), integers(count, ZERO), integers(count, ZERO)
    stale_count, left = count, 0
    for variable in range(count):
        stale[variable], waiting[variable] = variable, roles[variable] != KEEP
        left += roles[variable] == MUST_GO

    order, order_bounds = integers(count, ZERO), integers(count + 1, ZERO)
    separators, steps, work, message_cells = integers(4 * count, ZERO), 0, 0.0, 0.0
    while left:
        for variable in stale[:stale_count]:
            is_stale[variable], score, stamp = 0, math.inf, stamp + 1
            if waiting[variable]:
                score = _score(sizes, pool, lists, variable, rule, work_limit, stamp)
                if len(ranks):
                    score = ranks[variable] + min(score / _A_RANK, 0.5)
            _enter(scores, count + variable, score)
        if scores[1] == math.inf:
            break
        variable = _winner(scores, count)
        first, last = order_bounds[steps], order_bounds[steps] + degrees[variable]
        separators = _with_room(separators, last)
        around = separators[first:last]
        cells = _copy_sorted(sizes, pool[firsts[variable] :], around)
        if work + cells * sizes[variable] > work_limit:
            break
        work, message_cells = work + cells * sizes[variable], message_cells + cells
        order[steps], order_bounds[steps + 1] = variable, last
        steps, left = steps + 1, left - (roles[variable] == MUST_GO)

        waiting[variable], stale[0], stale_count = 0, variable, 1
        for other in around:
            start, before, stamp = firsts[other], degrees[other], stamp + 1
            if before + len(around) - 2 > lists.rooms[other]:
                firsts[other], lists.rooms[other] = end, 2 * (before + len(around))
                end += lists.rooms[other]
                pool = _with_room(pool, end)
            _join(pool, lists, other, start, variable, around, stamp)
            # New edges also lower the fill of the variables around them.
            reach = degrees[other] if rule != SMALLEST_TABLE and degrees[other] >= before else 0
            for index in range(-1, reach):
                touched = other if index < 0 else pool[firsts[other] + index]
                if not is_stale[touched]:
                    is_stale[touched], stale[stale_count] = 1, touched
                    stale_count += 1
    separators = separators[: order_bounds[steps]]
    return Order(
        order[:steps], order_bounds[: steps + 1], separators, work, message_cells, not left
    )


@folded
def _score(
    sizes: np.ndarray,
    pool: np.ndarray,
    lists: _Lists,
    variable: int,
    rule: int,
    work_limit: float,
    stamp: int,
) -> float:
    """How bad it would be to sum a variable out next; infinite if its product is past the limit."""
    firsts, degrees, _, marks = lists
    around = pool[firsts[variable] : firsts[variable] + degrees[variable]]
    cells, weight, weighted = float(sizes[variable]), 0, rule % 2 == 0
    for other in around:
        marks[other] = stamp
        cells *= sizes[other]
        weight += sizes[other] if weighted else 1
        if cells > work_limit:
            return math.inf
    score = math.log(cells) / 64
    for other in around[: len(around) * (rule != SMALLEST_TABLE and len(around) > 1)]:
        own = sizes[other] if weighted else 1
        missing = weight - own
        for place in range(firsts[other], firsts[other] + degrees[other]):
            if marks[pool[place]] == stamp:
                missing -= sizes[pool[place]] if weighted else 1
        score += own * missing
    if rule > LEAST_WEIGHTED_FILL:
        score *= 1 + (variable + 1) * (rule * 0.7548776662) % 1 / 2
    return score


@folded
def _enter(scores: np.ndarray, place: int, score: float) -> None:
    """Change a score in a tournament, in which entry i is the least of entries 2i and 2i + 1."""
    scores[place] = score
    while place > 1:
        place //= 2
        scores[place] = min(scores[2 * place], scores[2 * place + 1])


@folded
def _winner(scores: np.ndarray, count: int) -> int:
    """The variable with the least score, where variable v's is at count + v."""
    place = 1
    while place < count:
        place = 2 * place + (scores[2 * place] > scores[2 * place + 1])
    return place - count


@folded
def _copy_sorted(sizes: np.ndarray, source: np.ndarray, separator: np.ndarray) -> float:
    """Fill a separator in rising order, so that all messages agree on it; return its cells."""
    cells = 1.0
    for index in range(len(separator)):
        other, place = source[index], index
        while place and separator[place - 1] > other:
            separator[place] = separator[place - 1]
            place -= 1
        separator[place] = other
        cells *= sizes[other]
    return cells


@folded
def _join(
    pool: np.ndarray,
    lists: _Lists,
    variable: int,
    start: int,
    gone: int,
    joined: np.ndarray,
    stamp: int,
) -> None:
    """Rewrite a variable's list, which was at `start`, without `gone` and with all of `joined`."""
    firsts, degrees, _, marks = lists
    marks[variable], end = stamp, firsts[variable]
    for place in range(start, start + degrees[variable]):
        if pool[place] != gone:
            pool[end], marks[pool[place]] = pool[place], stamp
            end += 1
    for other in joined:
        if marks[other] != stamp:
            pool[end] = other
            end += 1
    degrees[variable] = end - firsts[variable]


@kernel
def _neighbours(
    count: int, bounds: np.ndarray, scopes: np.ndarray
) -> tuple[np.ndarray, _Lists, int]:
    """Lists of the variables that share a factor with each: their pool, places, and its end."""
    places, factors, _ = incidence(count, bounds, scopes)
    pool, end = integers(4 * len(scopes), ZERO), 0
    firsts, degrees, marks = integers(count, ZERO), integers(count, ZERO), integers(count, UNSET)
    rooms = integers(count, ZERO)
    for variable in range(count):
        firsts[variable], marks[variable] = end, variable
        pool = _with_room(pool, end + count)
        for factor in factors[places[variable] : places[variable + 1]]:
            for edge in range(bounds[factor], bounds[factor + 1]):
                if marks[scopes[edge]] != variable:
                    pool[end], marks[scopes[edge]] = scopes[edge], variable
                    end += 1
        degrees[variable] = rooms[variable] = end - firsts[variable]
    return pool, _Lists(firsts, degrees, rooms, marks), end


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
    ranks: np.ndarray = NO_RANKS,
) -> Order:
    """Try one rule after another, while the search is cheap beside the work that it may save."""
    problem = sizes, bounds, scopes, roles, ranks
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
