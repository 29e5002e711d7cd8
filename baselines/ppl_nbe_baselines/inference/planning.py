"""Fitting an elimination into memory and time: a search for an order, and a cutset.

What does not fit in memory is done in several *runs*, one for each configuration of a cutset of
variables. Time is predicted from the sizes of the tables, so no clock decides a plan.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import Declined
from ppl_nbe_baselines.inference.compiling import integers
from ppl_nbe_baselines.inference.elimination.buckets import MAX, fill_buckets, first_steps
from ppl_nbe_baselines.inference.elimination.ordering import (
    KEEP,
    MUST_GO,
    NO_RANKS,
    SMALLEST_TABLE,
    Order,
    best_order,
    greedy_order,
)
from ppl_nbe_baselines.inference.elimination.passes import Elimination, send_messages
from ppl_nbe_baselines.inference.elimination.rearranging import (
    ProductTree,
    anneal,
    product_tree,
    ranks,
)
from ppl_nbe_baselines.inference.graph import NONE, NOTHING, FactorGraph, logarithms
from ppl_nbe_baselines.inference.narrowing import (
    Narrowed,
    held,
    held_outline,
    simplified,
    tree_cells,
)
from ppl_nbe_baselines.inference.streams import counters

CELL_BYTES = 8

_SECONDS_A_READ, _SECONDS_A_STEP, _SECONDS_A_RUN = 0.45e-9, 1e-6, 1e-4
_SECONDS_AN_EXCHANGE = 3e-8
_SECONDS_A_TREE_CELL = 2e-8
"""For turning a tree into a table."""

_READS_A_CELL = 5
"""What a cell of a product costs besides reading its inputs."""

_EASY_WORK, _EASY_WORK_A_CELL, _EASY_WORK_A_TREE_CELL = 2.0**21, 32, 8
"""A greedy order is used as it is within this work: a sum, and more for each cell of the graph."""

_SEARCH_SHARE = 0.08
"""The search takes about this share of the time of the best plan so far, or of the time limit."""

_SEARCH_GAIN = 2.0**13
"""The most that the search is expected to save. A job that needs more is declined without one."""

_MOST_SEARCHED = 8_000
"""Variables past which the search's sets of bits would take too much memory."""

_MOST_HELD = 40
_NO_VARIABLE = np.array([NONE])

_REMEMBERED_EDGES = 500_000
"""Easy orders are remembered until their graphs have this many edges in all."""


class Goal(NamedTuple):
    """What an elimination is for.

    Attributes:
        spared: Variables that keep all their states in every run.
        joint: Whether their joint is left, as the last message.
        maximised: Variables that are maximised over, once the others have been summed out.
        passes: 2 if a pass back is to follow, which takes as much memory again.
    """

    spared: np.ndarray = NOTHING
    joint: bool = False
    maximised: np.ndarray = NOTHING
    passes: int = 1

    @property
    def kept(self) -> np.ndarray:
        return self.spared if self.joint else NOTHING


class Run(NamedTuple):
    """An elimination of part of a graph; of all of it, if `part` is None."""

    elimination: Elimination
    part: Narrowed | None
    log_total: float


class Plan(NamedTuple):
    """How to reach a goal on a graph.

    Attributes:
        graph: The graph to work on.
        simpler: How that was narrowed from the graph that was given, if it was.
        order: The order for the graph with its cutset held.
        cutset: The variables to hold, at each of their configurations in turn.
        seconds: The predicted time.
    """

    goal: Goal
    graph: FactorGraph
    simpler: Narrowed | None
    order: Order
    cutset: np.ndarray
    seconds: float

    @property
    def run_count(self) -> int:
        return math.prod(self.graph.sizes[self.cutset].tolist())

    @property
    def planning_seconds(self) -> float:
        """About how long it took to make."""
        each = _SECONDS_A_STEP * (1 if self.simpler is None else 10)
        return _SECONDS_A_RUN + each * len(self.graph.scopes) + _SEARCH_SHARE * self.seconds

    def runs(self) -> Iterator[Run]:
        """The runs that have any weight. Each one's messages are overwritten by the next."""
        elimination = None
        for part in self._parts() if len(self.cutset) else [self.simpler]:
            graph = part.graph if part else self.graph
            if elimination is None:
                extended, buckets = fill_buckets(graph, self.order)
                if len(self.goal.maximised):
                    buckets.powers[-len(self.goal.maximised) :] = MAX
                elimination = send_messages(extended, buckets, False)
            else:
                values = logarithms(graph.values) if elimination.in_logs else graph.values
                extended.values[: len(values)] = values
                elimination = send_messages(extended, buckets, elimination.in_logs)
            if (log_total := elimination.log_total) > -math.inf:
                yield Run(elimination, part, log_total + (part.log_constant if part else 0.0))

    def _parts(self) -> Iterator[Narrowed]:
        assert self.simpler is not None
        state = np.full(len(self.graph.sizes), NONE)
        for codes in product(*map(range, self.graph.sizes[self.cutset])):
            state[self.cutset] = codes
            part = held(self.graph, state).within(self.simpler)
            if part.log_constant > -math.inf:
                yield part


class Planner:
    """Plans within some memory. It remembers the easy orders that it has found."""

    def __init__(self, max_bytes: float):
        self.max_bytes = max_bytes
        self._orders: dict[tuple, Order] = {}
        self._edges = 0

    def plan(self, graph: FactorGraph, goal: Goal, seconds: float) -> Plan:
        """The quickest plan that is found; `Declined` if it would take more than `seconds`."""
        expanded = tree_cells(graph)
        if expanded * _SECONDS_A_TREE_CELL > seconds:
            raise Declined(
                f"exact inference would expand the query's trees to {expanded:.3g} cells, and "
                f"cannot do so within {seconds:.3g} seconds; raise time_limit, or use Auto"
            )
        cells = (self.max_bytes / CELL_BYTES - expanded) / goal.passes
        order = self._easy_order(graph, goal, expanded)
        predicted = 4 * _READS_A_CELL * _SECONDS_A_READ * order.work
        if order.complete and order.cells <= cells and predicted <= seconds:
            return Plan(goal, graph, None, order, NOTHING, predicted)
        simpler = simplified(graph, goal.spared)
        search = _Search(simpler.graph, goal, cells, seconds)
        if search.best_seconds > seconds:
            raise Declined(
                f"exact inference on the {len(graph.sizes):,} variables that bear on this query "
                f"would fill tables of {search.size_in_words(goal.passes)}, and cannot do so "
                f"within its memory budget of {self.max_bytes:,.0f} bytes and {seconds:.3g} "
                "seconds; raise max_bytes or time_limit, or use Auto"
            )
        order = _with_joint(search.order, graph, goal.kept)
        return Plan(goal, simpler.graph, simpler, order, search.cutset, search.best_seconds)

    def _easy_order(self, graph: FactorGraph, goal: Goal, expanded: float) -> Order:
        arrays = graph.sizes, graph.bounds, graph.scopes, goal.kept, goal.maximised
        structure = tuple([array.tobytes() for array in arrays])
        if (order := self._orders.get(structure)) is None:
            work = _EASY_WORK + _EASY_WORK_A_CELL * len(graph.values)
            work += _EASY_WORK_A_TREE_CELL * expanded
            order = _with_joint(_greedy(graph, goal, work), graph, goal.kept)
            if self._edges > _REMEMBERED_EDGES:
                self._orders, self._edges = {}, 0
            self._orders[structure] = order
            self._edges += len(graph.scopes) + 200
        return order


def narrow_order(graph: FactorGraph, goal: Goal, seconds: float) -> Order:
    """The order with the least work that a search of about `seconds` finds, whatever its size.

    It is not complete if its tables would be astronomical.
    """
    order = _greedy(graph, goal, 1e20)
    if not order.complete:  # The other rules are slow on such wide tables.
        last = _last(graph, goal)
        return greedy_order(*graph[:3], _roles(graph, goal), last, SMALLEST_TABLE, 1e100)
    if order.work > _EASY_WORK and _can_rearrange(graph, goal):
        tree = product_tree(graph, order, NOTHING)
        _anneal(tree, seconds, b"")
        return min(order, _following(graph, goal, ranks(tree)), key=lambda each: each.work)
    return order


def fitting_part(
    graph: FactorGraph, order: Order, state: np.ndarray, cells: float
) -> tuple[Narrowed, Order] | None:
    """The graph with enough of a state held for its messages to fit in `cells`, and their order.

    It is None if that would take too many variables to be worth the search.
    """
    chosen, positions = np.full(len(state), NONE), _positions(order, len(state))
    part = held_outline(graph, chosen)
    for _ in range(_MOST_HELD if order.cells < cells * 2.0**_MOST_HELD else 0):
        if order.cells <= cells:
            return held(graph, chosen), order
        if (variable := _next_cut(part, order, chosen == NONE)) == NONE:
            break
        chosen[variable] = state[variable]
        part = held_outline(graph, chosen)
        order = _following(part, Goal(), positions)
    return None


def _positions(order: Order, count: int) -> np.ndarray:
    """(variables,) ranks under which the variables go as they do in an order."""
    positions = np.zeros(count)
    positions[order.variables] = np.arange(len(order.variables))
    return positions


def _next_cut(graph: FactorGraph, order: Order, cuttable: np.ndarray) -> int:
    """The variable that, for its number of states, saves most memory if held; NONE if none does."""
    log_sizes, (steps, log_cells) = np.log(graph.sizes), _message_sizes(graph, order)
    weights = np.exp(log_cells - log_cells.max(initial=0))
    shares = np.bincount(order.separators, weights[steps], len(log_sizes)) / weights.sum()
    gains = -np.log1p(-shares * (1 - 1 / graph.sizes)) / np.maximum(log_sizes, 0.1) * cuttable
    return int(gains.argmax()) if gains.any() else NONE


class _Search:
    """Rounds of rearranging the products and cutting until they fit, each longer than the last.

    Attributes:
        order, cutset, best_seconds: The best plan. Its time is infinite if there is none.
        uncut: The order with the least work that holds no variable.
    """

    def __init__(self, graph: FactorGraph, goal: Goal, cells: float, seconds: float):
        self.graph, self.goal, self.limit = graph, goal, seconds
        self.cells = cells - math.prod(graph.sizes[goal.kept].tolist())
        most_work = seconds / (_READS_A_CELL * _SECONDS_A_READ) * _SEARCH_GAIN
        self.order = self.uncut = _greedy(graph, goal, 1e6 * most_work)
        self.cutset, self.best_seconds, self.spent = NOTHING, math.inf, 0.0
        if not self.uncut.complete or self.uncut.work > most_work:
            return
        self._cut_down(self.uncut, None, 0.0)
        effort = 0.002
        while _can_rearrange(graph, goal) and self._may_spend(effort):
            tree = product_tree(graph, self.uncut, goal.kept)
            self.spent += _anneal(tree, effort, str(self.spent).encode())
            order = _following(graph, goal, ranks(tree))
            self.uncut = min(self.uncut, order, key=lambda each: each.work)
            self._cut_down(order, tree, effort / 4)
            effort = max(effort, self.spent / 8)

    def size_in_words(self, passes: int) -> str:
        size = f"{passes * CELL_BYTES * (self.uncut.cells):.2g} bytes"
        return size if self.uncut.complete else f"over {size}"

    def _may_spend(self, effort: float) -> bool:
        """Whether to go on. A job that a first search leaves far too large gets no more."""
        least = _seconds(self.graph, self.uncut, self.goal.passes)
        share = _SEARCH_SHARE / (4 if least > 4 * self.limit else 1)
        return self.spent + effort <= share * min(self.best_seconds, self.limit)

    def _cut_down(self, order: Order, tree: ProductTree | None, effort: float) -> None:
        """Hold one variable after another until the messages fit; keep the plan if it is best."""
        graph, goal, state = self.graph, self.goal, np.full(len(self.graph.sizes), NONE)
        cuttable, runs = np.full(len(state), not _is_mixed(graph, goal)), 1.0
        cuttable[goal.maximised], cuttable[goal.spared] = True, False
        positions = _positions(order, len(state))
        while True:
            self.spent += _SECONDS_A_RUN + _SECONDS_A_STEP * (
                len(graph.scopes) + len(order.separators)
            )
            seconds = runs * _seconds(graph, order, goal.passes)
            if seconds > 1.5 * min(self.best_seconds, self.limit):
                return
            if order.cells <= self.cells:
                break
            if (variable := _next_cut(graph, order, cuttable)) == NONE:
                return
            state[variable], runs = 0, runs * graph.sizes[variable]
            graph = held_outline(self.graph, state)
            if tree is None:
                order = _following(graph, goal, positions)
            else:
                tree.hold(variable)
                self.spent += _anneal(tree, effort, state.tobytes(), coolest=True)
                order = _following(graph, goal, ranks(tree))
        if seconds < self.best_seconds:
            self.order, self.best_seconds = order, seconds
            self.cutset = np.flatnonzero(state != NONE)


def _is_mixed(graph: FactorGraph, goal: Goal) -> bool:
    """Whether some variables are summed and some maximised, which constrains order and cutset."""
    return 0 < len(goal.maximised) < len(graph.sizes)


def _can_rearrange(graph: FactorGraph, goal: Goal) -> bool:
    joins = int(np.count_nonzero(np.diff(graph.bounds) > 1))
    return joins > 2 and len(graph.sizes) <= _MOST_SEARCHED and not _is_mixed(graph, goal)


def _roles(graph: FactorGraph, goal: Goal) -> np.ndarray:
    roles = integers(len(graph.sizes), MUST_GO)
    roles[goal.kept] = KEEP
    return roles


def _last(graph: FactorGraph, goal: Goal) -> np.ndarray:
    """Ranks under which the maximised variables go after the summed ones."""
    if not _is_mixed(graph, goal):
        return NO_RANKS
    return np.bincount(goal.maximised, minlength=len(graph.sizes)).astype(float)


def _greedy(graph: FactorGraph, goal: Goal, work_limit: float) -> Order:
    return best_order(*graph[:3], _roles(graph, goal), work_limit, _last(graph, goal))


def _following(graph: FactorGraph, goal: Goal, by_variable: np.ndarray) -> Order:
    """The order that takes the variables by their ranks."""
    return greedy_order(*graph[:3], _roles(graph, goal), by_variable, SMALLEST_TABLE, math.inf)


def _anneal(tree: ProductTree, seconds: float, key: bytes, coolest: bool = False) -> float:
    """Rearrange a tree for about so long; return the predicted time."""
    nodes, words = tree.open_bits.shape
    each = nodes / 2 * _SECONDS_AN_EXCHANGE * (1 + words / 16)
    powers = np.geomspace(6 if coolest else 2.5, 25, max(10, int(seconds / each)))
    calls = np.array_split(powers, 1 + int(2 * seconds))
    for part, counter in zip(calls, counters(key, len(calls)), strict=True):
        anneal(tree, part, counter)
    return each * len(powers)


def _message_sizes(graph: FactorGraph, order: Order) -> tuple[np.ndarray, np.ndarray]:
    """The step of each entry of the order's separators, and the log of each message's cells."""
    steps = np.repeat(np.arange(len(order.variables)), np.diff(order.bounds))
    log_sizes = np.log(graph.sizes[order.separators])
    return steps, np.bincount(steps, log_sizes, len(order.variables))


def _seconds(graph: FactorGraph, order: Order, passes: int) -> float:
    """The predicted time of one run. A pass back takes half as long again as the pass forward."""
    count = len(order.variables)
    inputs = np.bincount(first_steps(graph, order, NOTHING), minlength=count)[:count]
    cells = np.exp(_message_sizes(graph, order)[1]) * graph.sizes[order.variables]
    reads = float(cells @ (inputs + _READS_A_CELL)) + 20 * graph.starts[-1]
    forward = _SECONDS_A_RUN + _SECONDS_A_STEP * count + _SECONDS_A_READ * reads
    return forward * (2.5 if passes == 2 else 1)


def _with_joint(order: Order, graph: FactorGraph, kept: np.ndarray) -> Order:
    """The order with a last step that multiplies what is left, if any variable is kept."""
    if not len(kept):
        return order
    variables, bounds, separators, work, cells, complete = order
    separators = np.concatenate((separators, kept))
    variables = np.concatenate((variables, _NO_VARIABLE))
    bounds = np.concatenate((bounds, (len(separators),)))
    cells += math.prod(graph.sizes[kept].tolist())
    return Order(variables, bounds, separators, work, cells, complete)
