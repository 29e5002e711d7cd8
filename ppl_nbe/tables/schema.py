"""The variables of a model: their names, their states, and what a missing cell means."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.labels import Label, LabelIndex, plain

MISSING = "(missing)"
"""The state that empty cells take, in a variable that has it. Elsewhere they are unobserved."""


@dataclass(frozen=True)
class Categorical:
    """A variable with a finite list of states. A state's code is its position in the list."""

    name: Label
    states: tuple[Label, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", plain(self.name))
        object.__setattr__(self, "states", tuple(map(plain, self.states)))
        if not 1 <= len(self.states) <= MAX_STATES:
            raise InputError(
                f"{self.name!r} has {len(self.states):,} states; it needs 1 to {MAX_STATES:,}"
            )
        _require_distinct(self.states, f"the states of {self.name!r}")

    @cached_property
    def codes(self) -> LabelIndex:
        return LabelIndex(self.states)

    @cached_property
    def index(self) -> pd.Index:
        """The states as a pandas index, each with its own type."""
        mixed = len(set(map(type, self.states))) > 1
        dtype = object if mixed else None
        return pd.Index(list(self.states), name=self.name, dtype=dtype, tupleize_cols=False)

    def code(self, state: Label) -> int:
        """The code of `state`, or an error that lists the known states."""
        code = self.codes.find(state)
        if code is None:
            raise InputError(
                f"{self.name!r} has no state {plain(state)!r}; "
                f"its states are {listing(self.states, most=30)}"
            )
        return code


@dataclass(frozen=True)
class Continuous:
    """A real variable. `resolution` is the step in which it was recorded: 1 for whole numbers."""

    name: Label
    resolution: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", plain(self.name))
        if not 0 < self.resolution < np.inf:
            raise InputError(f"the resolution of {self.name!r} must be a positive number")


Variable = Categorical | Continuous


@dataclass(frozen=True)
class Schema:
    """The variables of a model, in order. Kernels know a variable by its position here.

    Every state of every categorical variable also has a *slot*, `offsets[position] + code`, so one
    integer says "this variable is in that state". `ignored` names the columns of the training
    table that the model leaves out.

    Examples:
        >>> schema = Schema.from_states({"rain": ["no", "yes"], "wind": [0, 1, 2]})
        >>> schema.position("wind"), schema.slots["wind"][1]
        (1, 3)
    """

    variables: tuple[Variable, ...]
    ignored: tuple[Label, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", tuple(self.variables))
        if not self.variables:
            raise InputError("a model needs at least one variable")
        _require_distinct(self.names, "the names of the variables")

    @classmethod
    def from_states(cls, states: Mapping[Label, Iterable[Label]]) -> "Schema":
        """A schema of categorical variables."""
        return cls(tuple(Categorical(name, tuple(labels)) for name, labels in states.items()))

    def __len__(self) -> int:
        return len(self.variables)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables)

    def __getitem__(self, name: Label) -> Variable:
        return self.variables[self.position(name)]

    def position(self, name: Label) -> int:
        """The position of a variable, or an error that lists the known names."""
        position = self.positions.find(name)
        if position is None:
            if name in self.ignored:
                raise InputError(f"the column {name!r} was left out of the model")
            raise InputError(
                f"unknown variable {plain(name)!r}; the variables are {listing(self.names, 30)}"
            )
        return position

    def categorical_at(self, positions: Iterable[int]) -> tuple[Categorical, ...]:
        """The variables at positions that are known to be categorical."""
        return cast("tuple[Categorical, ...]", tuple([self.variables[p] for p in positions]))

    @cached_property
    def names(self) -> tuple[Label, ...]:
        return tuple(variable.name for variable in self)

    @cached_property
    def positions(self) -> LabelIndex:
        return LabelIndex(self.names)

    @cached_property
    def categorical(self) -> tuple[Categorical, ...]:
        return tuple(variable for variable in self if isinstance(variable, Categorical))

    @cached_property
    def continuous(self) -> tuple[Continuous, ...]:
        return tuple(variable for variable in self if isinstance(variable, Continuous))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of states of each variable; 0 for a continuous one."""
        return np.array([len(v.states) if isinstance(v, Categorical) else 0 for v in self])

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each variable's first slot, and then the number of slots."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def bounds(self) -> np.ndarray:
        """Like `offsets`, for the categorical variables alone."""
        return np.unique(self.offsets)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each variable's position among those of its own kind."""
        categorical = self.sizes > 0
        return np.where(categorical, np.cumsum(categorical), np.cumsum(~categorical)) - 1

    @cached_property
    def owners(self) -> np.ndarray:
        """The position of the variable that each slot belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def slots(self) -> dict[Label, dict[Label, int]]:
        """`slots[name][state]`, for exact spellings."""
        return {
            variable.name: {state: first + code for code, state in enumerate(variable.states)}
            for variable, first in zip(self, self.offsets.tolist(), strict=False)
            if isinstance(variable, Categorical)
        }

    def to_frame(self) -> pd.DataFrame:
        """A row a variable: its type, and its states or its resolution."""
        rows = [
            ("categorical", f"{len(v.states)} states: {listing(v.states, most=6)}")
            if isinstance(v, Categorical)
            else ("continuous", f"in steps of {v.resolution:.3g}")
            for v in self
        ]
        rows += [("left out", "")] * len(self.ignored)
        index = pd.Index([*self.names, *self.ignored], name="column", tupleize_cols=False)
        return pd.DataFrame(rows, index=index, columns=["type", "values"])


def _require_distinct(labels: tuple[Label, ...], what: str) -> None:
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise InputError(f"{what} must differ, but these repeat: {listing(repeated)}")
