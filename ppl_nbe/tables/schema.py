"""The variables of a model: their names, their states, and what a missing cell means."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.labels import Label, LabelIndex, plain
from ppl_nbe.tables.numeric.cells import Cells
from ppl_nbe.tables.numeric.dates import Calendar
from ppl_nbe.tables.numeric.grid import UNBOUNDED, Grid
from ppl_nbe.tables.numeric.shape import Shape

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

    @cached_property
    def whole_codes(self) -> np.ndarray:
        """The code of each whole number from 0 to 255; -1 for one that is no state."""
        small = {s: code for code, s in enumerate(self.states) if isinstance(s, int) and s < 256}
        return np.array([small.get(x, -1) for x in range(max([0, *small]) + 1)], np.int16)

    @cached_property
    def guesses(self) -> np.ndarray:
        """The states by code. `MISSING` is never guessed, so must not make numbers into objects."""
        index = self.index
        if index.dtype == object and self.has_missing:
            index = index.where(index != MISSING, self.states[0]).infer_objects()
        return index.to_numpy()

    @property
    def has_missing(self) -> bool:
        """Whether an empty cell is a state."""
        return MISSING in self.codes.exact

    def only(self, code: int) -> "Categorical":
        """This variable with just one of its states."""
        if code not in self._narrowed:
            self._narrowed[code] = Categorical(self.name, (self.states[code],))
        return self._narrowed[code]

    @cached_property
    def _narrowed(self) -> dict[int, "Categorical"]:
        return {}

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
    """A variable that is a number, or a date.

    Attributes:
        resolution: The step in which it was recorded: 1 for whole numbers.
        calendar: For dates and times, how they are counted and written.
        grid: The values that it can take. A learner sets this.
        shape: Its cells and their pieces, in a model that learns them. Else it is Gaussian.
    """

    name: Label
    resolution: float
    calendar: Calendar | None = field(default=None, repr=False)
    grid: Grid = field(default=Grid(), repr=False)
    shape: Shape | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", plain(self.name))
        if not 0 < self.resolution < np.inf:
            raise InputError(f"the resolution of {self.name!r} must be a positive number")

    @property
    def has_missing(self) -> bool:
        """Whether an empty cell is a state."""
        return self.shape is not None and self.shape.has_missing

    @cached_property
    def cells(self) -> Cells | None:
        return Cells(self.grid, self.shape, self.resolution) if self.shape else None

    def values(self, numbers: np.ndarray) -> Any:
        """Points of the grid as the column holds them: dates, whole numbers or floats."""
        if self.calendar:
            return self.calendar.values(numbers)
        whole = self.grid.is_whole and (np.abs(numbers) < 2**63).all()
        return numbers.astype(np.int64) if whole else numbers

    def text(self, number: float) -> str:
        """One value, for a person to read."""
        if self.calendar:
            return str(self.calendar.texts(self.grid.nearest(np.array([number])))[0])
        return f"{number:z,.12g}" if self.grid.step else f"{float(f'{number:.4g}'):z,.12g}"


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

    def continuous_at(self, position: int) -> Continuous:
        """The variable at a position that is known to be continuous."""
        return cast("Continuous", self.variables[position])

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

    @property
    def leaves(self) -> "Schema":
        """The variables as a mixture's components see them: one with a shape is its cells."""
        return self._leaves or self

    @cached_property
    def _leaves(self) -> "Schema | None":
        if not any(variable.cells for variable in self.continuous):
            return None
        return Schema(tuple(map(_leaf_variable, self)), self.ignored)

    def to_frame(self) -> pd.DataFrame:
        """A row a variable: its type, its values, and what an empty cell means."""
        rows = [(*_summary(v), "a state" if v.has_missing else "summed out") for v in self]
        rows += [("left out", "", "")] * len(self.ignored)
        index = pd.Index([*self.names, *self.ignored], name="column", tupleize_cols=False)
        return pd.DataFrame(rows, index=index, columns=["type", "values", "empty cells"])


def _leaf_variable(variable: Variable) -> Variable:
    if isinstance(variable, Continuous) and variable.cells:
        return Categorical(variable.name, tuple(range(variable.cells.count)))
    return variable


def _summary(variable: Variable) -> tuple[str, str]:
    if isinstance(variable, Categorical):
        count = f"{len(variable.states)} states" if variable.states[1:] else "1 state"
        return "categorical", f"{count}: {listing(variable.states, most=6)}"
    calendar, bounds = variable.calendar, variable.grid.bounds
    unit = {"s": " second(s)", "D": " day(s)", "M": " month(s)"}[calendar.unit] if calendar else ""
    span = "" if bounds == UNBOUNDED else "{} to {}, ".format(*map(variable.text, bounds))
    kind = calendar.kind if calendar else "continuous"
    return kind, f"{span}in steps of {variable.resolution:.3g}{unit}"


def _require_distinct(labels: tuple[Label, ...], what: str) -> None:
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise InputError(f"{what} must differ, but these repeat: {listing(repeated)}")
