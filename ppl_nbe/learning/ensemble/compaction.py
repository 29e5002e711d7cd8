"""From an average of many runs to a small model, in which no component stands for a few rows."""

import math
from collections.abc import Iterator

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.merging import closest_pairs, pool
from ppl_nbe.runtime.jit import kernel

_LEAST_ROWS = 5
_STATES_A_ROW = 3.5
_ANCHOR, _WEIGHT_ANCHOR = 50.0, 20.0  # Imaginary rows: for each state, and for a weight.


def lowest_weight(rows: TrainingSet) -> float:
    """The weight of 5 rows, and of the heaviest two. No component of any model has less."""
    return max(_LEAST_ROWS / rows.effective_size, 2 * rows.heaviest_share)


def least_weight(rows: TrainingSet) -> float:
    """The weight that a component of a plain mixture must have: that of 5 to 10 rows.

    A row is the easier to recognise the more categorical columns it has, and so needs more company.
    """
    wanted = min(len(rows.schema.categorical) / _STATES_A_ROW, 2 * _LEAST_ROWS)
    return max(wanted / rows.effective_size, lowest_weight(rows))


def most_in_a_run(rows: TrainingSet) -> int:
    """A run's components may have two rows fewer than the model's, since many will be merged."""
    return math.ceil(1 / (least_weight(rows) - 2 / rows.effective_size))


def most_allowed(rows: TrainingSet, cap: int) -> int:
    """The components that can each have `least_weight`, with a little to spare."""
    return max(1, min(cap, int(0.9 / least_weight(rows))))


def compact(model: Components, sample: TrainingSet, most: int, allowed: float) -> Components:
    """Merge components down to the cap, and on for as long as the loss is within `allowed`.

    No unseen rows are left to measure the loss on, so it is taken as the smaller of two
    estimates: the loss on training rows, and a quarter of the merges' cost.
    """
    model = merged_to(model, most)
    cost, lowest_score = 0.0, em.score(sample, model) - allowed
    for merged, more in _merges(model):
        cost += more
        if cost / 4 > allowed and em.score(sample, merged) < lowest_score:
            break
        model = merged
    return model


def merged_to(model: Components, size: int) -> Components:
    while model.size > size:
        pairs = closest_pairs(model)
        count = min(model.size - size, math.ceil(len(pairs.costs) / 2))  # The rest may be dear.
        model = pool(model, pairs.labels(count, model.size))
    return model


def fewest_needed(model: Components, hold_out: TrainingSet, allowed: float) -> int:
    """The fewest components that the model can be merged to, as judged by unseen rows."""
    size, best = model.size, em.score(hold_out, model)
    for merged, _ in _merges(model):
        if (score := em.score(hold_out, merged)) < best - 3 * allowed:
            break
        size, best = merged.size if score >= best - allowed else size, max(best, score)
    return size


def sharpened(model: Components, rows: TrainingSet) -> Components:
    """A few steps of EM, with each component held near where it is by many imaginary rows.

    Averaging and merging blur. A component with many rows can undo that, and one with few stays.
    """
    anchor = em.Prior(model, _ANCHOR * np.maximum(np.diff(rows.bounds), 4))
    held = _WEIGHT_ANCHOR / (_WEIGHT_ANCHOR + model.weights * rows.effective_size)
    for _ in range(5):
        model = em.step(rows, model, anchor)
        weights = held * anchor.toward.weights + (1 - held) * model.weights
        model = model._replace(weights=weights / weights.sum())
    return model


def without_specks(model: Components, least: float) -> Components:
    """Merge each component that is lighter than `least` with its nearest fellow."""
    while model.size > 1 and model.weights.min() < least:
        pairs = closest_pairs(model, lighter_than=least)
        model = pool(model, pairs.labels(math.ceil(len(pairs.costs) / 2), model.size))
    return model


def topped_up(model: Components, least: float) -> Components:
    """Each light component takes what it lacks from the nearest ones that have weight to spare.

    Merging two light components would leave one of nearly twice the least weight, and so end with
    half as many. There must be no more than 1 / `least` of them.
    """
    light = np.flatnonzero(model.weights < least)
    if not len(light):
        return model
    weights, tables = model.weights.copy(), model.tables.probabilities.T.copy()
    points = np.sqrt(tables, dtype=np.float32)
    _top_up(weights, tables, light, points[light] @ points.T, least)
    return Components.of_tables(weights, tables.T.copy())


@kernel
def _top_up(
    weights: np.ndarray, tables: np.ndarray, light: np.ndarray, nearness: np.ndarray, least: float
) -> None:
    """`tables` is (components, slots), and `nearness` is (light, components)."""
    for i, taker in enumerate(light):
        while weights[taker] < least:
            giver = -1
            for c in range(len(weights)):
                if weights[c] > least and (giver < 0 or nearness[i, c] > nearness[i, giver]):
                    giver = c
            if giver < 0:
                return
            given = min(weights[giver] - least, least - weights[taker])
            enough = given == least - weights[taker]
            weights[giver] = weights[giver] - given if enough else least
            weights[taker] = least if enough else weights[taker] + given
            for slot in range(tables.shape[1]):
                gap = tables[giver, slot] - tables[taker, slot]
                tables[taker, slot] += given / weights[taker] * gap


def _merges(model: Components) -> Iterator[tuple[Components, float]]:
    """The model with a fifth fewer components, again and again, and the cost of each step."""
    while model.size > 1:
        pairs = closest_pairs(model)
        count = math.ceil(min(model.size / 5, len(pairs.costs) / 1.5))
        model = pool(model, pairs.labels(count, model.size))
        yield model, pairs.costs[:count].sum()
