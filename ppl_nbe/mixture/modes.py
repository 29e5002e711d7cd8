"""The most probable assignment in a mixture of either kind.

A numeric column counts as in `log_probability`: a value stands for the step it was recorded in.
"""

import heapq
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.mixture.mode_search import best_codes
from ppl_nbe.mixture.terms import Part, Term, eliminate, log_sum, parts_of, with_ancestors
from ppl_nbe.queries.leaf_evidence import as_recorded
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.queries.tasks import Mode
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.grid import UNBOUNDED
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous

if TYPE_CHECKING:
    from ppl_nbe.mixture.engine import CompleteEngine

_LISTED_CELLS = 4_096  # A joint of up to so many cells is simply worked out.
_GAUSSIAN_POINTS = 200
_SWEEPS = 10
_MOST_QUERIES, _QUERY_WORK = 5_000, 3e9  # For the chain rule: a few seconds.


class Choices(NamedTuple):
    """The values that a numeric variable's mode is sought among.

    Attributes:
        values: The likeliest value in each cell, or points between the Gaussians' means.
        logs: (values, 1) log P(value | cell), or (values, components) log P(value | c).
        complete: Whether no other value can be better.
    """

    values: np.ndarray
    logs: np.ndarray
    complete: bool = True


def most_probable(engine: "CompleteEngine", targets: tuple[int, ...], evidence: Evidence) -> Mode:
    """See `Engine.most_probable`."""
    if engine.answer_partition(evidence).value == -np.inf:
        raise ImpossibleEvidence
    task = _Task(engine, targets, evidence)
    codes, note = task.search() if targets else ({}, "")
    modes = [task.mode(codes, note)]
    if note:
        modes.append(task.mode(task.climb(codes), note))
    return max(modes, key=lambda mode: mode.log_probability)


class _Task:
    """A search over codes: a state, a cell, or one of a Gaussian's `Choices`."""

    def __init__(self, engine: "CompleteEngine", targets: tuple[int, ...], evidence: Evidence):
        self.engine, self.targets, self.sizes = engine, targets, engine.leaves.sizes
        self.choices = {
            t: (_cell_choices if self.sizes[t] else _gaussian_choices)(engine, t, evidence)
            for t in targets
            if not engine.schema.sizes[t]
        }
        intervals = {p: own for p, own in evidence.intervals.items() if p not in self.choices}
        self.recorded = evidence._replace(intervals=intervals)
        at_leaves, _ = as_recorded(engine.schema, self.recorded)
        peaks = {t: np.exp(own.logs[:, 0]) for t, own in self.choices.items() if self.sizes[t]}
        self.evidence = at_leaves._replace(likelihoods={**at_leaves.likelihoods, **peaks})

    def search(self) -> tuple[dict[int, int], str]:
        """The best codes found, and why they may not be the best."""
        shape = self.sizes[list(self.targets)]
        if shape.all() and np.log(shape).sum() <= np.log(_LISTED_CELLS) and len(shape) < 32:
            best = self.engine.joint(Query(self.targets, self.evidence)).argmax()
            return dict(zip(self.targets, map(int, np.unravel_index(best, shape)), strict=True)), ""
        parts = parts_of(self.engine.mixture)
        try:
            codes, slack = best_codes([self._maximised(part, self.targets) for part in parts])
        except Declined:  # Summing the other variables out ties too many targets together.
            if found := self._by_chain_rule():
                return found, ""
            fixed = set(self.engine.leaves.owners[self.evidence.slots].tolist())
            free = tuple(v for v in range(len(self.sizes)) if v not in fixed)
            codes, _ = best_codes([self._maximised(part, free) for part in parts])
            return {
                t: codes[t] for t in self.targets
            }, "the search stopped; ask for fewer variables"
        if slack > 1:
            return codes, f"the search stopped, and another may be {slack:.3g} times as probable"
        if not all(own.complete for own in self.choices.values()):
            return codes, f"each Gaussian column was tried at about {_GAUSSIAN_POINTS} values"
        return codes, ""

    def climb(self, codes: dict[int, int]) -> dict[int, int]:
        """Give each target in turn its best code given the others', until none changes."""
        codes = dict(codes)
        for _ in range(_SWEEPS):
            before = dict(codes)
            for target in self.targets:
                del codes[target]
                chances = self.engine.joint(Query((target,), self._with(codes)))
                if not self.sizes[target]:
                    chances = np.exp(self.choices[target].logs) @ chances
                codes[target] = int(chances.argmax())
            if codes == before:
                break
        return codes

    def mode(self, codes: dict[int, int], note: str) -> Mode:
        schema, known = self.engine.schema, self.recorded
        values = {t: float(own.values[codes[t]]) for t, own in self.choices.items()}
        slots = [schema.offsets[t] + code for t, code in codes.items() if t not in values]
        soft = {p: own for p, own in known.likelihoods.items() if p not in codes}
        both = Evidence(
            np.array([*known.slots, *slots], int), soft, {**known.values, **values}, known.intervals
        )
        log_probability = self.engine.answer_partition(both).value + sum(
            float(np.log(own[codes[p]])) for p, own in known.likelihoods.items() if p in codes
        )
        found = codes | values
        states = {schema.names[t]: _label(schema.variables[t], found[t]) for t in self.targets}
        return Mode(states, log_probability, not note, note)

    def _by_chain_rule(self) -> dict[int, int] | None:
        """Extend the likeliest partial assignment until it is whole: no other can then beat it."""
        waiting: list[tuple[float, tuple[int, ...]]] = [(-1.0, ())]
        for _ in range(int(min(_MOST_QUERIES, _QUERY_WORK / (1 + self.engine.work)))):
            negated, partial = heapq.heappop(waiting)
            codes = dict(zip(self.targets, partial, strict=False))
            if len(partial) == len(self.targets):
                return codes
            chances = self.engine.joint(Query((self.targets[len(partial)],), self._with(codes)))
            for code in np.flatnonzero(chances).tolist():
                heapq.heappush(waiting, (negated * chances.item(code), (*partial, code)))
        return None

    def _with(self, codes: dict[int, int]) -> Evidence:
        """The evidence at the leaves, with these targets observed too."""
        known, offsets = self.evidence, self.engine.leaves.offsets
        positions, states = np.array([list(codes), list(codes.values())], int)
        slots = (offsets[positions] + states)[self.sizes[positions] > 0]
        soft = {p: own for p, own in known.likelihoods.items() if p not in codes}
        values = {
            t: own.values[codes[t]]
            for t, own in self.choices.items()
            if t in codes and not self.sizes[t]
        }
        return Evidence(
            np.r_[known.slots, slots], soft, {**known.values, **values}, known.intervals
        )

    def _maximised(self, part: Part, free: tuple[int, ...]) -> Part:
        """A part over `free` alone, in which each component's weight is that of its own mode."""
        evidence, leaves, kept = self.evidence, self.engine.leaves, set(free)
        owners = leaves.owners[evidence.slots]
        fixed = dict(zip(owners.tolist(), evidence.slots - leaves.offsets[owners], strict=True))
        parents = {variable: term.axes for variable, term in part.terms.items()}
        needed = with_ancestors(parents, [*free, *fixed, *evidence.likelihoods])
        gaussians = [v for v in free if not self.sizes[v]]
        terms = [part.terms[variable].at(fixed) for variable in needed]
        terms += [_alone(v, self.choices[v].logs) for v in gaussians]
        with np.errstate(divide="ignore"):
            terms += [_alone(v, np.log(own)[:, None]) for v, own in evidence.likelihoods.items()]
            for position in (*evidence.values, *evidence.intervals):
                terms.append(
                    Term({}, self.engine.mixture.leaves[position].log_likelihood(evidence))
                )
        hidden = [v for v in needed if v not in kept and v not in fixed]
        _, terms = eliminate(terms, hidden, log_sum)
        chain, rest = eliminate(terms, [v for v in needed if v in kept] + gaussians, np.max)
        return Part(part.log_weights + sum(term.logs for term in rest), chain)


def _alone(variable: int, logs: np.ndarray) -> Term:
    return Term({variable: np.arange(len(logs))}, logs)


def _cell_choices(engine: "CompleteEngine", position: int, evidence: Evidence) -> Choices:
    """In each cell, the middle of its highest piece, since a piece is flat."""
    variable: Any = engine.schema.variables[position]
    cells, interval = variable.cells, evidence.intervals.get(position, UNBOUNDED)
    points = variable.grid.nearest(cells.pieces.within(interval).means).clip(*interval)
    codes, heights = np.empty(len(points), np.int16), np.zeros(len(points))
    cells.encode(points, codes, heights)
    values, logs = np.full(cells.count, BLANK), np.full(cells.count, -np.inf)
    for piece in np.argsort(heights, kind="stable"):
        values[codes[piece]], logs[codes[piece]] = points[piece], heights[piece]
    logs += np.log(variable.resolution)
    if variable.has_missing and position not in evidence.intervals:
        logs[cells.empty] = 0
    return Choices(values, logs[:, None])


def _gaussian_choices(engine: "CompleteEngine", position: int, evidence: Evidence) -> Choices:
    """A mode lies between the least and the greatest mean, or at a limit, which holds a tail."""
    leaf, interval = engine.mixture.leaves[position], evidence.intervals.get(position, UNBOUNDED)
    grid, means = leaf.variable.grid, leaf.means.clip(*interval)
    between = np.linspace(means.min() - grid.step, means.max() + grid.step, _GAUSSIAN_POINTS)
    points = grid.nearest(np.r_[means, between, [x for x in grid.limits if np.isfinite(x)]])
    values = np.unique(points.clip(*grid.limits).clip(*interval))
    each = (Evidence(evidence.slots[:0], values={position: value}) for value in values.tolist())
    logs = np.array([leaf.log_likelihood(as_recorded(engine.schema, own)[0]) for own in each])
    return Choices(values, logs, bool(between[1] - between[0] < grid.step or np.ptp(means) == 0))


def _label(variable: Categorical | Continuous, found: Any) -> Any:
    if isinstance(variable, Categorical):
        return variable.states[found]
    return MISSING if found == BLANK else variable.values(np.array([found])).tolist()[0]
