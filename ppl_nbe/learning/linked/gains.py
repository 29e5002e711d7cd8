"""What a column gains from parents: the rise in its leave-one-out log likelihood."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.limits import MAX_LINKED_TABLE
from ppl_nbe.mixture.linked.graph import NO_PARENT
from ppl_nbe.runtime.jit import kernel

# A strong link on a few rows is blurred along a path, by more than the likelihood minds. So up to
# this many nats from the first parent that pays count twice.
_DIRECT_BONUS = 200.0
_BACKOFF_ROWS = 6.0  # With the states: what a column's distribution under fewer parents counts for.


class Sample(NamedTuple):
    """Complete rows in rough clusters, and what limits a choice of parents.

    Attributes:
        codes: (variables, rows) coarse levels.
        spans: (variables,) the number of those.
        correlations: (variables, variables) within clusters, on the rank scale; 0 for a column
            that has no such scale. Empty if no column is numeric.
        is_ranked: (variables,) whether each is numeric.
        costs: (3, variables) a variable's states; its levels as a parent; and how many of those a
            row leaves to sum over, on average.
        budgets: (2,) for a family with several parents: its table's rows, and those summed over.
        threshold: The gain that a parent must bring.
    """

    codes: np.ndarray
    spans: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray
    correlations: np.ndarray
    is_ranked: np.ndarray
    costs: np.ndarray
    budgets: np.ndarray
    threshold: float


class Cells(NamedTuple):
    """The distinct rows over a cluster, a clique and a child: a row's cells, and its weight."""

    coordinates: np.ndarray
    states: np.ndarray
    weights: np.ndarray


@kernel
def offer_parents(
    sample: Sample, clique: np.ndarray, children: np.ndarray, gains: np.ndarray, parents: np.ndarray
) -> None:
    """Give each child its best parents from a clique, if they gain more than those it has.

    They start with `clique[0]`, the anchor.
    """
    contexts, coordinates = _contexts(sample, clique)
    size = max(coordinates.shape[1] * sample.spans[children].max(), MAX_LINKED_TABLE)
    room = np.zeros((2, size * (sample.clusters.max() + 1)))
    chosen = np.empty(parents.shape[1], np.int64)
    for child in children:
        cells = _tally(sample, contexts, coordinates, child, room[0])
        gain = _choose(sample, cells, clique, child, room, chosen)
        if gain > gains[child]:
            gains[child], parents[child] = gain, chosen


@kernel
def _contexts(sample: Sample, clique: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the combinations of a cluster and the clique's levels that occur.

    Returns each row's number, and (1 + clique, numbers) what each stands for.
    """
    contexts, count = sample.clusters.astype(np.int64), sample.clusters.max() + 1
    for variable in clique:
        span, codes = sample.spans[variable], sample.codes[variable]
        numbers, count = np.full(count * span, -1), 0
        for row in range(len(contexts)):
            key = contexts[row] * span + codes[row]
            if numbers[key] < 0:
                numbers[key], count = count, count + 1
            contexts[row] = numbers[key]
    examples = np.empty(count, np.int64)
    for row in range(len(contexts)):
        examples[contexts[row]] = row
    coordinates = np.empty((len(clique) + 1, count), np.int64)
    for context, row in enumerate(examples):
        coordinates[0, context] = sample.clusters[row]
        for place, variable in enumerate(clique):
            coordinates[place + 1, context] = sample.codes[variable, row]
    return contexts, coordinates


@kernel
def _tally(
    sample: Sample, contexts: np.ndarray, coordinates: np.ndarray, child: int, counts: np.ndarray
) -> Cells:
    """`counts` is all zeros, before and after."""
    span, codes, weights = sample.spans[child], sample.codes[child], sample.weights
    for row in range(len(contexts)):
        counts[np.uint64(contexts[row] * span + codes[row])] += weights[row]
    keys = np.flatnonzero(counts[: coordinates.shape[1] * span])
    cells = Cells(np.empty((len(coordinates), len(keys)), np.int64), keys % span, counts[keys])
    for cell, key in enumerate(keys):
        counts[key] = 0.0
        for place in range(len(coordinates)):
            cells.coordinates[place, cell] = coordinates[place, key // span]
    return cells


@kernel
def _choose(
    sample: Sample,
    cells: Cells,
    clique: np.ndarray,
    child: int,
    room: np.ndarray,
    chosen: np.ndarray,
) -> float:
    """Take the anchor, then the best other parent for as long as one pays. Return the gain.

    The anchor need not pay alone: two causes of one effect are related only given that effect.
    """
    span, count = sample.spans[child], len(cells.weights)
    groups, chances, trial = cells.coordinates[0].copy(), np.full(count, 1 / span), np.empty(count)
    score = _leave_one_out(cells, groups, span, 1.0, chances, chances, room)
    size, summed, total = sample.costs[0, child], sample.costs[2, child], 0.0
    chosen[:], bonus = NO_PARENT, 0.0
    for place in range(min(len(chosen), len(clique))):
        best, best_score, best_chances = -1, score, chances
        best_gain = sample.threshold if place else -np.inf
        for option in range(len(clique) if place else 1):
            parent = clique[option]
            rows, sums = size * sample.costs[1, parent], summed * sample.costs[2, parent]
            too_large = place and (rows > sample.budgets[0] or sums > sample.budgets[1])
            if too_large or rows > MAX_LINKED_TABLE or parent in chosen:
                continue
            finer = groups * sample.spans[parent] + cells.coordinates[option + 1]
            new = _leave_one_out(cells, finer, span, _BACKOFF_ROWS + span, chances, trial, room)
            gain = new - score
            if sample.is_ranked[child]:
                gain = max(gain, _linear_gain(sample, child, parent, chosen[:place]))
            if gain > best_gain:
                best, best_gain, best_score, best_chances = option, gain, new, trial.copy()
        if best < 0:
            break
        parent = chosen[place] = clique[best]
        groups = groups * sample.spans[parent] + cells.coordinates[best + 1]
        size, summed = size * sample.costs[1, parent], summed * sample.costs[2, parent]
        score, chances, total = best_score, best_chances, total + best_gain - sample.threshold
        bonus = bonus or min(max(best_gain - sample.threshold, 0.0), _DIRECT_BONUS)
    return total + bonus


@kernel
def _leave_one_out(
    cells: Cells,
    groups: np.ndarray,
    span: int,
    strength: float,
    prior: np.ndarray,
    chances: np.ndarray,
    room: np.ndarray,
) -> float:
    """Σ log P(a row's state | the other rows of its group), with `strength` rows from the `prior`.

    Writes each cell's probability to `chances`. `room` is all zeros, before and after.
    """
    both, totals, score = room[0], room[1], 0.0
    for cell, group in enumerate(groups):
        both[group * span + cells.states[cell]] += cells.weights[cell]
        totals[group] += cells.weights[cell]
    for cell, group in enumerate(groups):
        own = min(cells.weights[cell], 1.0)
        alike = both[group * span + cells.states[cell]] - own
        chances[cell] = (alike + strength * prior[cell]) / (totals[group] - own + strength)
        score += cells.weights[cell] * np.log(chances[cell])
    for cell, group in enumerate(groups):
        both[group * span + cells.states[cell]] = totals[group] = 0.0
    return score


@kernel
def _linear_gain(sample: Sample, child: int, parent: int, others: np.ndarray) -> float:
    """A regression's gain from one more parent. Coarse counts miss much of a numeric link."""
    size = len(others) + 2
    members, matrix = np.empty(size, np.int64), np.empty((size, size))
    members[:-2], members[-2], members[-1] = others, parent, child
    for i in range(size):
        for j in range(size):
            matrix[i, j] = sample.correlations[members[i], members[j]]
        if i < size - 1:  # What is lost by seeing the parent's level, and not its value.
            matrix[i, i] += (
                1e-3 + 2 * sample.is_ranked[members[i]] / sample.costs[1, members[i]] ** 2
            )
    for pivot in range(size - 2):
        for i in range(pivot + 1, size):
            for j in range(pivot + 1, size):
                matrix[i, j] -= matrix[i, pivot] * matrix[pivot, j] / matrix[pivot, pivot]
    explained = matrix[-1, -2] ** 2 / (matrix[-1, -1] * matrix[-2, -2])
    return -sample.weights.sum() / 2 * np.log(1 - explained) - 1
