"""Exact inference in a mixture, by Pyro's enumeration."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.mixture.answers import NO_EVIDENCE, joints_from, log_likelihoods
from ppl_nbe.mixture.engine import MixtureEngine, Use
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.model import Device, Observations, Parameters, log_joints, row_chunks
from ppl_nbe.queries.query import Query
from ppl_nbe.tables.encoding import Rows


class PyroEnumeration(MixtureEngine):
    """The same answers as `ExactMixture`, from the Pyro model, on any torch device."""

    def __init__(self, mixture: Mixture, device: Device = "cpu"):
        super().__init__(mixture)
        self.device = device
        self._parameters = Parameters.from_mixture(self.mixture, device)

    def joint(self, query: Query) -> np.ndarray:
        evidence = query.evidence
        schema, owners = self.leaves, self.leaves.owners[evidence.slots]
        parameters = self._parameters.only(
            schema.ranks[owners].tolist(), schema.ranks[list(evidence.values)].tolist()
        )
        codes = self._tensor([evidence.slots - schema.offsets[owners]])
        data = Observations(codes, self._tensor([list(evidence.values.values())]))
        soft = self._tensor(log_likelihoods(self.mixture, evidence._replace(values={})))
        posterior = (log_joints(parameters, data) + soft).softmax(-1)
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

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(np.asarray(values), device=self.device)
