"""Exact inference in a mixture, by Pyro's enumeration."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.mixture.density import mixed_moments
from ppl_nbe.mixture.evidence import narrowed_density, narrowed_table, soft_log_likelihoods
from ppl_nbe.mixture.exact import mixture_of
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.model import Device, Observations, Parameters, log_joints, row_chunks
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.engine import Engine
from ppl_nbe.queries.query import Query, joint_cells
from ppl_nbe.runtime.threads import blocks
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
        targets, evidence, at = query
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
        if not schema.sizes[targets[0]]:
            return narrowed_density(self.mixture, targets[0], evidence, posterior[0].cpu().numpy())
        tables = [narrowed_table(self.mixture, target, evidence) for target in targets]
        if at is not None:
            tables = [table[[code]] for table, code in zip(tables, at, strict=True)]
        joint = self._joints(posterior, tables).reshape([len(table) for table in tables])
        return Answer(asked_variables(schema, query), joint, exact=True, converged=True)

    def answer_rows(self, targets: tuple[int, ...], rows: Rows) -> np.ndarray:
        coded = np.flatnonzero((rows.codes >= 0).any(axis=1)).tolist()
        measured = np.flatnonzero(~np.isnan(rows.values).all(axis=1)).tolist()
        parameters = self._parameters.only(coded, measured)
        rows = replace(rows, codes=rows.codes[coded], values=rows.values[measured])
        data = Observations.from_rows(rows, self.device)
        cells = joint_cells(self.schema, targets)
        answers = np.empty((len(rows), cells or 2))
        for chunk in row_chunks(parameters, len(rows)):
            posteriors = log_joints(parameters, data.take(chunk)).softmax(-1)
            if cells:
                answers[chunk] = self._joints(posteriors, [self.mixture.table(t) for t in targets])
            else:
                means, scales = self.mixture.gaussians(targets[0])
                answers[chunk] = mixed_moments(posteriors.cpu().numpy(), means, scales**2)
        return answers

    def _joints(self, posteriors: Tensor, tables: list[np.ndarray]) -> np.ndarray:
        """(rows, cells): Σ_c P(c | row) Π_i P(x_i | c), as a matrix product of two halves."""
        half, factors = len(tables) // 2, [self._tensor(table) for table in tables]
        rest = np.prod([len(table) for table in tables[half:]])
        joints = posteriors.new_zeros(1)
        for chunk in blocks(posteriors.shape[1], max(1, 2**24 // int(rest))):
            left = _products([posteriors, *factors[:half]], chunk)
            joints = joints + left @ _products(factors[half:], chunk).T
        return joints.reshape(len(posteriors), -1).cpu().numpy()

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(np.asarray(values), device=self.device)


def _products(factors: list[Tensor], components: slice) -> Tensor:
    """(configurations, components): the product of one row from each factor, in every way."""
    product = factors[0][:, components]
    for factor in factors[1:]:
        product = (product[:, None] * factor[:, components]).flatten(0, 1)
    return product
