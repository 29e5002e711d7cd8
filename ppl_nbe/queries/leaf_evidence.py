"""Evidence as a mixture's leaves see it: a value is a cell, and a range a likelihood for each."""

import math

import numpy as np

from ppl_nbe.queries.query import Evidence
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.grid import Grid
from ppl_nbe.tables.schema import Schema


def at_leaves(schema: Schema, evidence: Evidence) -> Evidence:
    """The evidence under `schema.leaves`."""
    leaves = schema.leaves
    if leaves is schema:
        return evidence
    owners = schema.owners[evidence.slots]
    slots = (evidence.slots + leaves.offsets[owners] - schema.offsets[owners]).tolist()
    likelihoods, values, intervals = dict(evidence.likelihoods), {}, {}
    for position, value in evidence.values.items():
        if cells := schema.continuous_at(position).cells:
            slots.append(leaves.offsets[position] + cells.locate(value)[0])
        else:
            values[position] = value
    for position, interval in evidence.intervals.items():
        if cells := schema.continuous_at(position).cells:
            likelihoods[position] = cells.likelihood(interval)
        else:
            intervals[position] = interval
    return Evidence(np.array(slots, int), likelihoods, values, intervals)


def as_recorded(schema: Schema, evidence: Evidence) -> tuple[Evidence, float]:
    """Evidence at the leaves, and a log factor, whose product is a probability and no density.

    A value stands for the whole step that it was recorded in. A variable with no grid was not
    learned from recorded values, and keeps its density.
    """
    values, intervals, log_factor = dict(evidence.values), dict(evidence.intervals), 0.0
    for position, value in evidence.values.items():
        variable = schema.continuous_at(position)
        if variable.cells:
            log_step = 0.0 if value == BLANK else math.log(variable.resolution)
            log_factor += variable.cells.locate(value)[1] + log_step
        elif variable.grid != Grid():
            point = variable.grid.nearest(values.pop(position))
            reach = 0.0 if variable.grid.step else variable.resolution / 2
            intervals[position] = point - reach, point + reach
    return at_leaves(schema, evidence._replace(values=values, intervals=intervals)), log_factor
