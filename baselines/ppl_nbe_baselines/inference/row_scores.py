"""The probability of rows with unobserved cells, by exact inference."""

from contextlib import suppress

import numpy as np

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.queries.query import Evidence
from ppl_nbe.tables.encoding import UNOBSERVED, Rows
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.inference.exact import Exact
from ppl_nbe_baselines.networks.network import Network


def log_marginals(network: Network, codes: np.ndarray) -> np.ndarray:
    """log P(observed cells) for each column of `codes`, a (variables, rows) array with gaps."""
    distinct, copies = Rows.of_codes(codes).distinct()
    engine, logs = Exact(network), np.full(len(distinct), -np.inf)
    for number, row in enumerate(distinct.codes.T):
        with suppress(ImpossibleEvidence):
            logs[number] = engine.answer_partition(observed(network.schema, row)).value
    return logs[copies]


def observed(schema: Schema, row: np.ndarray) -> Evidence:
    """The cells of a row of codes that are not gaps."""
    return Evidence((schema.offsets[:-1] + row)[row != UNOBSERVED])
