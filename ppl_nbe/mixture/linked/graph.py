"""The links that some components share, and how their tables are laid out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_LINKED_TABLE

NO_PARENT = -1


@dataclass(frozen=True, eq=False)
class Graph:
    """Parents for each variable, besides the component.

    A variable's first parent is its *anchor*, and any others are parents of the anchor. So a
    variable and its parents are a clique, the anchors join those cliques in a tree, and the
    treewidth is at most the number of parents.

    As a parent, a variable is seen through its *levels*: its states, or groups of them. A numeric
    column's neighbouring cells share a level, which keeps its children's tables small.

    Variable i's table has the rows `offsets[i] + configuration × sizes[i] + state`. In the
    configuration of its parents' levels, the last parent varies fastest.

    Attributes:
        sizes: (variables,) the states, or cells, of each.
        order: (variables,) each comes after its parents.
        parents: (variables, most parents) padded with `NO_PARENT`.
        levels: (slots,) the level of each state of each variable in turn.
    """

    sizes: np.ndarray
    order: np.ndarray
    parents: np.ndarray
    levels: np.ndarray

    def __post_init__(self) -> None:
        for name, array in list(vars(self).items()):
            if np.asarray(array).dtype.kind not in "iu":
                raise InputError(f"a graph's {name} must be whole numbers")
            object.__setattr__(self, name, np.array(array, np.int64))
            getattr(self, name).flags.writeable = False
        if not self._is_valid():
            raise InputError("in a graph, a variable's parents are an earlier one and some of its")
        log_rows = np.log(self.sizes) + np.log(self.parent_spans).sum(axis=1)
        if log_rows.max() > np.log(MAX_LINKED_TABLE + 0.5):
            raise Declined(f"a table with its parents has over {MAX_LINKED_TABLE:,} rows")

    @classmethod
    def without_links(cls, sizes: np.ndarray) -> "Graph":
        parents = np.full((len(sizes), 1), NO_PARENT)
        return cls(sizes, np.arange(len(sizes)), parents, np.zeros(sizes.sum(), int))

    @cached_property
    def firsts(self) -> np.ndarray:
        """Each variable's first slot, and then the number of slots."""
        return np.r_[0, self.sizes.cumsum()]

    @cached_property
    def spans(self) -> np.ndarray:
        """The number of levels of each variable."""
        return np.maximum.reduceat(self.levels, self.firsts[:-1]) + 1

    @cached_property
    def parent_spans(self) -> np.ndarray:
        """Like `parents`: the number of levels of each, and 1 for padding."""
        return np.r_[self.spans, 1][self.parents]

    @cached_property
    def configurations(self) -> np.ndarray:
        """The number of configurations of each variable's parents."""
        return self.parent_spans.prod(axis=1)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each variable's first row, and then the number of rows."""
        return np.r_[0, (self.configurations * self.sizes).cumsum()]

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first row of each distribution, one a configuration; and then the number of rows."""
        return np.r_[0, np.repeat(self.sizes, self.configurations).cumsum()]

    @cached_property
    def slots(self) -> np.ndarray:
        """(rows,): the slot of the state that each row is for."""
        owners = np.repeat(np.arange(len(self.sizes)), np.diff(self.offsets))
        within = np.arange(self.offsets[-1]) - self.offsets[owners]
        return self.firsts[owners] + within % self.sizes[owners]

    @property
    def n_links(self) -> int:
        return int((self.parents != NO_PARENT).sum())

    def parents_of(self, variable: int) -> list[int]:
        return [parent for parent in self.parents[variable].tolist() if parent != NO_PARENT]

    def levels_of(self, variable: int) -> np.ndarray:
        return self.levels[self.firsts[variable] : self.firsts[variable + 1]]

    def family_codes(self, codes: np.ndarray) -> np.ndarray:
        """(variables, rows): each complete row's place in each variable's table."""
        places, parents = np.array(codes), np.unique(self.parents[self.parents != NO_PARENT])
        levels = {p: self.levels_of(p).astype(np.int16)[codes[p]] for p in parents}
        for variable, stride in enumerate(self.sizes.tolist()):
            for parent in reversed(self.parents_of(variable)):
                places[variable] += stride * levels[parent]
                stride *= int(self.spans[parent])
        return places

    def _is_valid(self) -> bool:
        count, parents, levels = len(self.sizes), self.parents, self.levels
        if not (
            np.array_equal(np.sort(self.order), np.arange(count))
            and parents.ndim == 2
            and parents.shape[0] == count
            and parents.size
            and ((parents >= NO_PARENT) & (parents < count)).all()
            and levels.shape == (self.sizes.sum(),)
            and ((levels >= 0) & (levels < np.repeat(self.sizes, self.sizes))).all()
        ):
            return False
        places, real, anchors = np.argsort(self.order), parents != NO_PARENT, parents[:, 0]
        inherited = (parents[:, 1:, None] == parents[anchors][:, None]).any(axis=2)
        ordered = np.sort(parents, axis=1)
        return bool(
            (real[:, 1:] <= real[:, :-1]).all()
            and (places[anchors] < places)[real[:, 0]].all()
            and inherited[real[:, 1:]].all()
            and ((ordered[:, 1:] > ordered[:, :-1]) | (ordered[:, 1:] == NO_PARENT)).all()
        )
