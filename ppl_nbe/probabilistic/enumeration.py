"""Exact inference in a mixture, by Pyro's enumeration."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.mixture.answers import answer_from, answers_from
from ppl_nbe.mixture.evidence import soft_log_likelihoods
from ppl_nbe.mixture.exact import mixture_of
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.model import Device, Observations, Parameters, log_joints, row_chunks
from ppl_nbe.queries.engine import Engine
from ppl_nbe.queries.query import Query, joint_cells
from ppl_nbe.tables.encoding import Rows


class PyroEnumeration(Engine):
    """The same answers as `ExactMixture`, from the Pyro model, on any torch device."""

    def __init__(self, mixture: Mixture, device: Device = "cpu"):
        mixture = mixture_of(mixture)
        self.mixture, self.device = mixture, device
        self.schema = mixture.schema
        self._parameters = Parameters.from_mixture(mixture, device)

    def answer(self, query: Query) -> Any:
        """An `Answer`, or a `Density` for a continuous target."""
        evidence = query.evidence
        schema, owners = self.schema, self.schema.owners[evidence.slots]
        parameters = self._parameters.only(
            schema.ranks[owners].tolist(), schema.ranks[list(evidence.values)].tolist()
        )
        codes = self._tensor([evidence.slots - schema.offsets[owners]])
        data = Observations(codes, self._tensor([list(evidence.values.values())]))
        soft = self._tensor(soft_log_likelihoods(self.mixture, evidence))
        posterior = (log_joints(parameters, data) + soft).softmax(-1)
        if posterior.isnan().any():
            raise ImpossibleEvidence
        return answer_from(self.mixture, posterior.cpu().numpy(), query)

    def answer_rows(self, targets: tuple[int, ...], rows: Rows) -> np.ndarray:
        coded = np.flatnonzero((rows.codes >= 0).any(axis=1)).tolist()
        measured = np.flatnonzero(~np.isnan(rows.values).all(axis=1)).tolist()
        parameters = self._parameters.only(coded, measured)
        rows = replace(rows, codes=rows.codes[coded], values=rows.values[measured])
        data = Observations.from_rows(rows, self.device)
        answers = np.empty((len(rows), joint_cells(self.schema, targets) or 2))
        for chunk in row_chunks(parameters, len(rows)):
            posteriors = log_joints(parameters, data.take(chunk)).softmax(-1)
            answers[chunk] = answers_from(self.mixture, posteriors.cpu().numpy(), targets)
        return answers

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(np.asarray(values), device=self.device)
