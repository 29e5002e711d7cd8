"""Exact inference in a mixture of either kind, by Pyro's enumeration."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.mixture.answers import NO_EVIDENCE, joints_from, log_likelihoods
from ppl_nbe.mixture.engine import MixtureEngine, Use, mixture_of
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.linked import LinkedParameters, linked_log_likelihoods
from ppl_nbe.probabilistic.model import Device, Observations, Parameters, log_joints, row_chunks
from ppl_nbe.queries.query import Evidence, Query, joint_cells
from ppl_nbe.runtime.threads import blocks
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.leaf_rows import repeated

_BLOCK_CODES = 2**20


class PyroEnumeration(MixtureEngine):
    """The same distributions and probabilities as the mixture's own engine, from its Pyro model.

    It takes either kind of mixture, on any torch device. It does not search for modes.
    """

    def __new__(cls, mixture: Any = None, device: Device = "cpu") -> "PyroEnumeration":
        linked = mixture is not None and not isinstance(mixture_of(mixture), Mixture)
        return super().__new__(_LinkedEnumeration if linked else cls)

    def __init__(self, mixture: Any, device: Device = "cpu"):
        super().__init__(mixture)
        kind = Parameters if isinstance(self.mixture, Mixture) else LinkedParameters
        self.device = device
        self._parameters: Any = kind.from_mixture(self.mixture, device)

    def log_evidence(self, evidence: Evidence) -> float:
        return float(self._log_joint(evidence).logsumexp(-1))

    def joint(self, query: Query) -> np.ndarray:
        posterior = self._log_joint(query.evidence).softmax(-1)
        if posterior.isnan().any():
            raise ImpossibleEvidence
        return joints_from(self.mixture, posterior.cpu().numpy(), query)[0]

    def joints(self, targets: tuple[int, ...], rows: Rows, use: Use) -> None:
        coded = np.flatnonzero((rows.codes >= 0).any(axis=1)).tolist()
        measured = np.flatnonzero(~np.isnan(rows.values).all(axis=1)).tolist()
        parameters = self._parameters.only(coded, measured)
        rows = replace(rows, codes=rows.codes[coded], values=rows.values[measured])
        data = Observations.from_rows(rows, self.device)
        for chunk in row_chunks(parameters, len(rows)):
            posteriors = log_joints(parameters, data.take(chunk)).softmax(-1)
            query = Query(targets, NO_EVIDENCE)
            use(chunk, joints_from(self.mixture, posteriors.cpu().numpy(), query))

    def _log_joint(self, evidence: Evidence) -> Tensor:
        """(1, components): log P(evidence, component)."""
        schema, owners = self.leaves, self.leaves.owners[evidence.slots]
        parameters = self._parameters.only(
            schema.ranks[owners].tolist(), schema.ranks[list(evidence.values)].tolist()
        )
        codes = self._tensor([evidence.slots - schema.offsets[owners]])
        data = Observations(codes, self._tensor([list(evidence.values.values())]))
        soft = self._tensor(log_likelihoods(self.mixture, evidence._replace(values={})))
        return log_joints(parameters, data) + soft

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(np.asarray(values), device=self.device)


class _LinkedEnumeration(PyroEnumeration):
    """With links, each cell of an answer is a row of the model's plate."""

    def log_evidence(self, evidence: Evidence) -> float:
        return float(self._logs(repeated(self.leaves, evidence.slots, {}, 1), evidence)[0])

    def joint(self, query: Query) -> np.ndarray:
        targets, evidence, at = query
        if (log_evidence := self.log_evidence(evidence)) == -np.inf:
            raise ImpossibleEvidence
        row = repeated(self.leaves, evidence.slots, {}, 1)
        if at is None:
            return np.exp(self._cell_logs(targets, row, evidence)[0] - log_evidence)
        row.codes[list(targets), 0] = at
        return np.exp(self._logs(row, evidence) - log_evidence)

    def joints(self, targets: tuple[int, ...], rows: Rows, use: Use) -> None:
        logs = torch.from_numpy(self._cell_logs(targets, rows, NO_EVIDENCE))
        use(slice(0, len(rows)), logs.softmax(-1).numpy())

    def _cell_logs(self, targets: tuple[int, ...], rows: Rows, evidence: Evidence) -> np.ndarray:
        """(rows, cells): log P(row, each configuration of the targets)."""
        logs = np.empty((len(rows), joint_cells(self.leaves, targets)))
        for block in blocks(logs.size, 1 + _BLOCK_CODES // len(self.leaves)):
            row, cell = np.divmod(np.arange(*block.indices(logs.size)), logs.shape[1])
            filled = rows.take(row)
            filled.codes[list(targets)] = np.unravel_index(cell, self.leaves.sizes[list(targets)])
            logs[row, cell] = self._logs(filled, evidence)
        return logs

    def _logs(self, rows: Rows, evidence: Evidence) -> np.ndarray:
        soft = {position: self._tensor(own).log() for position, own in evidence.likelihoods.items()}
        data = Observations.from_rows(rows, self.device)
        return linked_log_likelihoods(self._parameters, data, soft).cpu().numpy()
