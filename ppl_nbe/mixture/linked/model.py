"""A mixture with links inside its components, as an immutable value."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.leaves.leaf import Leaf
from ppl_nbe.mixture.linked.exact import ExactLinked
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.mixture.methods import MixtureMethods
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.archive import Archive, write_archive
from ppl_nbe.tables.schema import Schema

KIND = "linked mixture"


class Member(NamedTuple):
    """The components that share one graph.

    Attributes:
        weights: (components,) P(c). They sum to one over all the members.
        probabilities: (rows, components) P(state | parents, c), laid out as `Graph` says.
    """

    graph: Graph
    weights: np.ndarray
    probabilities: np.ndarray

    def table(self, variable: int) -> np.ndarray:
        """(levels of each parent, ..., states, components)."""
        graph = self.graph
        shape = *graph.spans[graph.parents_of(variable)], graph.sizes[variable], len(self.weights)
        return self.probabilities[slice(*graph.offsets[variable : variable + 2])].reshape(shape)


@dataclass(frozen=True, eq=False, repr=False)
class LinkedMixture(MixtureMethods):
    """P(x) = Σ_c P(c) Π_i P(x_i | parents_i, c): what `TreeMixture` learns.

    It answers all that a `Mixture` does. Its components come in members, each with its own graph.
    """

    schema: Schema
    members: Sequence[Member]

    def __post_init__(self) -> None:
        members = tuple(map(self._checked, self.members))
        object.__setattr__(self, "members", members)
        if not members or abs(self.weights.sum() - 1) > 1e-6:
            raise InputError("the mixture's weights must sum to one")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.members)

    def __repr__(self) -> str:
        links = np.mean([member.graph.n_links for member in self.members])
        return (
            f"LinkedMixture({self.n_components:,} components on {len(self.members):,} graphs of "
            f"{links:,.0f} links; {len(self.schema.categorical):,} categorical and "
            f"{len(self.schema.continuous):,} continuous variables)"
        )

    @cached_property
    def engine(self) -> ExactLinked:
        return ExactLinked(self)

    @cached_property
    def weights(self) -> np.ndarray:
        """(components,) P(c), a member at a time."""
        return np.concatenate([member.weights for member in self.members])

    @property
    def n_components(self) -> int:
        return len(self.weights)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        each = [m.graph.offsets[-1] - m.graph.configurations.sum() + 1 for m in self.members]
        return int(np.dot(each, [len(member.weights) for member in self.members])) - 1

    @cached_property
    def unlinked(self) -> Mixture:
        """The naive Bayes mixture with each component's own marginals."""
        return Mixture(self.schema, self.weights, self.engine.component_marginals)

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return self.unlinked.leaves

    def links(self) -> pd.DataFrame:
        """Each linked pair of columns, and the share of the model's weight that links them."""
        shares: Counter[tuple[int, ...]] = Counter()
        for graph, weights, _ in self.members:
            for child in range(len(self.schema)):
                pairs = [tuple(sorted((parent, child))) for parent in graph.parents_of(child)]
                shares.update(dict.fromkeys(pairs, weights.sum()))
        names = self.schema.names
        rows = [(names[one], names[other], share) for (one, other), share in shares.most_common()]
        return pd.DataFrame(rows, columns=["one", "other", "share"])

    def save(self, path: PathLike) -> None:
        """Write the model to one file, for `load`. A failed write leaves an old file whole."""
        arrays: dict[str, Any] = {"members": len(self.members)}
        for number, (graph, *parameters) in enumerate(self.members):
            parts = graph.order, graph.parents, graph.levels, *parameters
            arrays |= zip(_array_names(number), parts, strict=True)
        write_archive(path, Archive(KIND, self.schema, arrays))

    @classmethod
    def from_arrays(cls, schema: Schema, arrays: Mapping[str, np.ndarray]) -> "LinkedMixture":
        """The model whose arrays `save` wrote."""
        members = []
        for number in range(int(arrays["members"])):
            order, parents, levels, *parameters = (arrays[name] for name in _array_names(number))
            members.append(Member(Graph(schema.leaves.sizes, order, parents, levels), *parameters))
        return cls(schema, members)

    def _plain(self) -> Mixture:
        from ppl_nbe.learning.unlinking import without_links

        return without_links(self)

    def _checked(self, member: Member) -> Member:
        graph, (weights, tables) = member.graph, (np.array(a, float, order="C") for a in member[1:])
        if self.schema.leaves.continuous or not np.array_equal(
            graph.sizes, self.schema.leaves.sizes
        ):
            raise InputError("a graph must have the schema's states, and a shape for each number")
        if (
            weights.ndim != 1
            or not weights.size
            or tables.shape != (graph.offsets[-1], len(weights))
        ):
            raise InputError(f"a member's probabilities have the wrong shape, {tables.shape}")
        sums = np.add.reduceat(tables, graph.bounds[:-1])
        if not (weights.min() >= 0 and tables.min() >= 0 and np.abs(sums - 1).max() < 1e-6):
            raise InputError("the mixture's probabilities must be at least 0 and sum to one")
        weights.flags.writeable = tables.flags.writeable = False
        return Member(graph, weights, tables)


def _array_names(member: int) -> list[str]:
    return [
        f"{name}_{member}" for name in ("order", "parents", "levels", "weights", "probabilities")
    ]
