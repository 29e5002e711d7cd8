"""A naive Bayes mixture, as an immutable value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.exact import ExactMixture
from ppl_nbe.mixture.leaves.cells import CellLeaf
from ppl_nbe.mixture.leaves.gaussians import GaussianLeaf, Gaussians, require_variances
from ppl_nbe.mixture.leaves.leaf import Leaf
from ppl_nbe.mixture.leaves.tables import TableLeaf, Tables
from ppl_nbe.mixture.methods import MixtureMethods
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.archive import Archive, write_archive
from ppl_nbe.tables.schema import Categorical, Schema

_SHOWN_COMPONENTS, _SHOWN_ROWS = 10, 40
_ARRAYS = "weights", "probabilities", "means", "variances"


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(MixtureMethods):
    """P(x) = Σ_c P(c) Π_i P(x_i | c): the variables are independent given a hidden component.

    Attributes:
        weights: (components,) P(c).
        probabilities: (states, components) P(state | c), for each categorical variable in turn.
            A continuous variable with a shape is among them, with its cells for states.
        means, variances: (other continuous variables, components).

    Examples:
        >>> from ppl_nbe import Schema
        >>> schema = Schema.from_states({"sky": ["clear", "grey"], "rain": [False, True]})
        >>> mixture = Mixture(schema, [0.5, 0.5], [[0.9, 0.2], [0.1, 0.8], [1.0, 0.4], [0.0, 0.6]])
        >>> round(mixture.query("rain", given={"sky": "grey"})[True], 4)
        0.5333
    """

    schema: Schema
    weights: np.ndarray
    probabilities: np.ndarray
    means: np.ndarray = field(default_factory=lambda: np.empty(0))
    variances: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        leaves = self.schema.leaves
        size, gaussians = np.size(self.weights), len(leaves.continuous)
        shapes = (size,), (int(leaves.offsets[-1]), size), (gaussians, size), (gaussians, size)
        for name, shape in zip(_ARRAYS, shapes, strict=True):
            try:
                array = np.array(getattr(self, name), np.float64, order="C")
            except (TypeError, ValueError):
                raise InputError(f"the mixture's {name} must be numbers of shape {shape}") from None
            if array.shape != shape and (array.size or 0 not in shape):
                raise InputError(f"the mixture's {name} have shape {array.shape}, not {shape}")
            if not np.isfinite(array).all():
                raise InputError(f"the mixture's {name} are not all finite")
            array.flags.writeable = False
            object.__setattr__(self, name, array.reshape(shape))
        if not _is_distribution(self.weights):
            raise InputError("the mixture's weights must be at least 0 and sum to one")
        require_variances(self.variances)
        for position, variable in enumerate(self.schema):
            if leaves.sizes[position] and not _is_distribution(self.table(position)):
                raise InputError(
                    f"the probabilities of {variable.name!r} must be at least 0 and sum to one"
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, *self.components.arrays)

    def __repr__(self) -> str:
        return (
            f"Mixture({self.n_components:,} components; {len(self.schema.categorical):,} "
            f"categorical and {len(self.schema.continuous):,} continuous variables)"
        )

    def _repr_html_(self) -> str:
        """The parameters of the heaviest components."""
        heaviest = np.argsort(-self.weights, kind="stable")[:_SHOWN_COMPONENTS]
        table = self.to_frame()[heaviest].to_html(
            max_rows=_SHOWN_ROWS, float_format="{:.4g}".format
        )
        hidden = self.n_components - len(heaviest)
        return f"<p>{self!r}</p>{table}" + (f"<p>... and {hidden:,} more</p>" if hidden else "")

    @cached_property
    def engine(self) -> ExactMixture:
        return ExactMixture(self)

    @property
    def components(self) -> Components:
        gaussians = Gaussians(self.means, self.variances)
        return Components(self.weights, Tables(self.probabilities), gaussians)

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        """Each variable's P(x | c), in its own family."""
        return tuple(map(self._leaf, range(len(self.schema))))

    def _plain(self) -> "Mixture":
        return self

    @property
    def n_components(self) -> int:
        return len(self.weights)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        each = len(self.probabilities) - len(self.schema.leaves.categorical) + 2 * len(self.means)
        return self.n_components * (each + 1) - 1

    def table(self, position: int) -> np.ndarray:
        """(states, components): P(state | c) for the variable here, or P(cell | c)."""
        return self.probabilities[slice(*self.schema.leaves.offsets[position : position + 2])]

    def gaussians(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """Each component's mean and standard deviation, for the continuous variable here."""
        rows = self.leaves[position].parameters()
        return rows["mean"], rows["std"]

    def to_frame(self) -> pd.DataFrame:
        """A column a component: its weight, then each variable's states, or its mean and std."""
        labels: list[tuple[Any, Any]] = [("", "weight")]
        rows = [self.weights]
        for name, leaf in zip(self.schema.names, self.leaves, strict=True):
            parameters = leaf.parameters()
            labels += [(name, label) for label in parameters]
            rows += parameters.values()
        # As text, since a level of an index would take the states 1 and True for one label.
        index = pd.MultiIndex.from_tuples([(str(name), str(row)) for name, row in labels])
        return pd.DataFrame(np.array(rows), index).rename_axis(columns="component")

    def save(self, path: PathLike) -> None:
        """Write the model to one file, for `load`. A failed write leaves an old file whole."""
        arrays = dict(zip(_ARRAYS, self.components.arrays, strict=True))
        write_archive(path, Archive("mixture", self.schema, arrays))

    @classmethod
    def from_arrays(cls, schema: Schema, arrays: Mapping[str, np.ndarray]) -> "Mixture":
        """The model whose arrays `save` wrote."""
        return cls(schema, *(arrays[name] for name in _ARRAYS))

    def _leaf(self, position: int) -> Leaf:
        variable, rank = self.schema.variables[position], self.schema.leaves.ranks[position]
        if isinstance(variable, Categorical):
            return TableLeaf(variable, position, self.table(position))
        if variable.cells:
            return CellLeaf(variable, position, self.table(position))
        return GaussianLeaf(variable, position, self.means[rank], np.sqrt(self.variances[rank]))


def _is_distribution(array: np.ndarray) -> bool:
    """Along the first axis."""
    return bool(array.size and array.min() >= 0 and np.abs(array.sum(axis=0) - 1).max() < 1e-6)
