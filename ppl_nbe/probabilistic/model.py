"""The mixture as a Pyro model: a plain function, with the component enumerated."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_PARAMETERS
from ppl_nbe.mixture.engine import mixture_of
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.probabilistic.isolation import PYRO_LOCK
from ppl_nbe.runtime.threads import blocks
from ppl_nbe.tables.encoding import Rows, encode
from ppl_nbe.tables.leaf_rows import to_leaves
from ppl_nbe.tables.schema import Schema

Device = str | torch.device

# Enumeration holds a number for every component, row and variable. A GPU wants larger chunks.
_CHUNK_CELLS = {"cpu": 2**20}
_ACCELERATOR_CHUNK_CELLS = 2**26


class Parameters(NamedTuple):
    """A mixture as float64 tensors.

    Attributes:
        log_weights: (components,), or (rows, components) to give each row its own.
        logits: (components, categorical variables, most states), padded with -inf. A numeric
            column with a shape is among them, with its cells for states.
        means: (components, Gaussians).
        scales: (components, Gaussians) standard deviations.
    """

    log_weights: Tensor
    logits: Tensor
    means: Tensor
    scales: Tensor

    @classmethod
    def from_mixture(cls, mixture: Mixture, device: Device = "cpu") -> "Parameters":
        mixture = without_links(mixture, "Parameters")
        states = state_mask(mixture.schema)
        if states.size * mixture.n_components > MAX_PARAMETERS:
            raise Declined(
                f"padded to {states.shape[1]:,} states a variable, the Pyro model would have over "
                f"{MAX_PARAMETERS:,} parameters"
            )
        padded = np.zeros((mixture.n_components, *states.shape))
        padded[:, states] = mixture.probabilities.T
        arrays = mixture.weights, padded, mixture.means.T, mixture.variances.T
        weights, probabilities, means, variances = (torch.tensor(a, device=device) for a in arrays)
        return cls(weights.log(), probabilities.log(), means, variances.sqrt())

    def to_mixture(self, schema: Schema) -> Mixture:
        tensors = self.log_weights.softmax(-1), self.logits.softmax(-1), self.means, self.scales
        weights, padded, means, scales = (tensor.detach().cpu().numpy() for tensor in tensors)
        return Mixture(schema, weights, padded[:, state_mask(schema)].T, means.T, scales.T**2)

    def only(self, categorical: Sequence[int], continuous: Sequence[int]) -> "Parameters":
        """The marginal on some variables of each kind, since the others sum to one."""
        logits = self.logits[:, categorical]
        return Parameters(
            self.log_weights, logits, self.means[:, continuous], self.scales[:, continuous]
        )


class Observations(NamedTuple):
    """A table as tensors.

    Attributes:
        codes: (rows, categorical variables); negative where unobserved.
        values: (rows, Gaussians); NaN where unobserved.
        log_shapes: (rows,) the log density of the numeric values within their cells, which is the
            same for every component.
    """

    codes: Tensor
    values: Tensor
    log_shapes: Tensor | None = None

    @classmethod
    def from_table(cls, schema: Schema, table: Any, device: Device = "cpu") -> "Observations":
        rows, logs = to_leaves(schema, encode(schema, table))
        if not len(rows):
            raise InputError("the table has no rows")
        log_shapes = None if schema.leaves is schema else torch.tensor(logs, device=device)
        return cls.from_rows(rows, device)._replace(log_shapes=log_shapes)

    @classmethod
    def from_rows(cls, rows: Rows, device: Device = "cpu") -> "Observations":
        codes = torch.tensor(rows.codes.T, dtype=torch.int64, device=device)
        return cls(codes, torch.tensor(rows.values.T, device=device))

    def take(self, rows: Any) -> "Observations":
        log_shapes = None if self.log_shapes is None else self.log_shapes[rows]
        return Observations(self.codes[rows], self.values[rows], log_shapes)


def naive_bayes(parameters: Parameters, data: Observations) -> None:
    """Each row draws a hidden component, and then each of its cells from that component.

    The sites are "component", "categorical", "continuous" and "shapes", in the plate "rows".
    """
    with pyro.plate("rows", len(data.codes), device=str(data.codes.device)):
        prior = dist.Categorical(logits=parameters.log_weights)
        component = pyro.sample("component", prior, infer={"enumerate": "parallel"})
        if data.codes.shape[1]:
            cells = dist.Categorical(logits=parameters.logits[component], validate_args=False)
            observed = cells.mask(data.codes >= 0).to_event(1)
            pyro.sample("categorical", observed, obs=data.codes.clamp(min=0))
        if data.values.shape[1]:
            normal = dist.Normal(parameters.means[component], parameters.scales[component])
            observed = normal.mask(~data.values.isnan()).to_event(1)
            pyro.sample("continuous", observed, obs=data.values.nan_to_num())
        if data.log_shapes is not None:
            pyro.factor("shapes", data.log_shapes)


def log_joints(parameters: Parameters, data: Observations) -> Tensor:
    """(rows, components): log P(row, component), from one enumerated run of `naive_bayes`."""
    enumerated = poutine.enum(naive_bayes, first_available_dim=-2)
    with PYRO_LOCK:
        trace = poutine.trace(enumerated).get_trace(parameters, data)
    names = "component", "categorical", "continuous", "shapes"
    sites: list[Any] = [trace.nodes[name] for name in names if name in trace]
    terms = [site["fn"].log_prob(site["value"]) for site in sites]
    return sum(terms[1:], terms[0]).T


def row_chunks(parameters: Parameters, rows: int) -> list[slice]:
    """Slices of rows whose enumeration takes bounded memory."""
    size, variables, _ = parameters.logits.shape
    cells = size * (variables + parameters.means.shape[1] + 1)
    return chunks_within_budget(rows, cells, parameters.logits.device)


def chunks_within_budget(rows: int, cells: int, device: torch.device) -> list[slice]:
    """Slices of rows that take so many cells each."""
    return blocks(rows, math.ceil(_CHUNK_CELLS.get(device.type, _ACCELERATOR_CHUNK_CELLS) / cells))


def log_likelihoods(parameters: Parameters, data: Observations) -> Tensor:
    """(rows,): log P(row), the component summed out."""
    chunks = row_chunks(parameters, len(data.codes))
    return torch.cat([log_joints(parameters, data.take(chunk)).logsumexp(-1) for chunk in chunks])


def without_links(model: Any, user: str) -> Mixture:
    """The naive Bayes mixture that `model` is, or has learned."""
    if not isinstance(mixture := mixture_of(model), Mixture):
        raise InputError(
            f"{user} takes a naive Bayes mixture, and this one has links; fit nbe.NBE or "
            "nbe.NaiveBayesMixture, or use the Pyro model nbe.tree_mixture"
        )
    return mixture


def state_mask(schema: Schema) -> np.ndarray:
    """(categorical variables, most states): true for a state, false for padding."""
    sizes = np.diff(schema.leaves.bounds)
    return np.arange(sizes.max(initial=1)) < sizes[:, None]
