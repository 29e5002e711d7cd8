"""A query with its names resolved to integers: the form that every engine works from."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ppl_nbe.errors import Declined, InputError, listing
from ppl_nbe.limits import MAX_JOINT_CELLS, MAX_JOINT_VARIABLES
from ppl_nbe.tables.labels import Label, LabelIndex, as_number, is_missing
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.grid import Interval
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema

Given: TypeAlias = Mapping[Any, Any] | pd.Series | None
"""Evidence by name. For a categorical variable: a state, a set or list of states, or a mapping from
states to likelihoods. For a continuous one: a number or a date. For either, if it holds numbers: a
range, as `(low, high)` with both ends included, or a `pandas.Interval`. None and NaN mean
unobserved."""

_NOTHING: Mapping[int, Any] = MappingProxyType({})
_new = tuple.__new__  # Makes a named tuple in half the time that calling its class takes.
_SEVERAL = (Mapping, pd.Series, set, frozenset, list, tuple, range, np.ndarray)


class Evidence(NamedTuple):
    """What is known. The mappings are keyed by a variable's position in the schema.

    Attributes:
        slots: (observed,) int64; the slot of each categorical variable's observed state.
        likelihoods: A weight for each state. A set of states is weights of 0 and 1.
        values: The observed value of a continuous variable.
        intervals: The first and last values left to a continuous variable. Either may be infinite.
    """

    slots: np.ndarray
    likelihoods: Mapping[int, np.ndarray] = _NOTHING
    values: Mapping[int, float] = _NOTHING
    intervals: Mapping[int, Interval] = _NOTHING

    @property
    def is_plain(self) -> bool:
        """Whether observed states are all there is."""
        return not (self.likelihoods or self.values or self.intervals)


class Query(NamedTuple):
    """P(targets | evidence), for every configuration or only for the codes in `at`.

    No target is in `evidence.slots`: an observed target has a likelihood of 0s and one 1.
    """

    targets: tuple[int, ...]
    evidence: Evidence
    at: tuple[int, ...] | None = None


def resolve(schema: Schema, variables: Any, given: Given = None, at: Any = None) -> Query:
    """Turn the arguments of `Engine.query` into a `Query`, checking every name and state."""
    # The commonest query is one variable given states of others, all spelled as in the schema.
    # Its arithmetic can take under a microsecond, so it is told apart with as few calls as can be.
    name = variables[0] if type(variables) is list and len(variables) == 1 else variables
    given = {} if given is None else given
    if at is None and type(given) is dict and type(name) is not list:
        try:
            if name not in given:
                evidence = _new(Evidence, (_slots(schema, given), _NOTHING, _NOTHING, _NOTHING))
                return _new(Query, ((schema.positions.exact[name],), evidence, None))
        except (KeyError, TypeError):
            pass
    targets = resolve_targets(schema, variables)
    evidence = resolve_evidence(schema, given, targets)
    if at is None:
        if len(targets) > 1:
            joint_cells(schema, targets)
        return Query(targets, evidence)
    if not all(isinstance(schema.variables[target], Categorical) for target in targets):
        raise InputError("`at` needs categorical variables")
    return Query(targets, evidence, state_codes(schema.categorical_at(targets), at))


def state_codes(variables: Sequence[Categorical], states: Any) -> tuple[int, ...]:
    """The codes of a state for each variable. A single state needs no list around it."""
    if not isinstance(states, list | tuple) or (
        len(variables) == 1 and _is_tuple_label(states, variables[0].codes)
    ):
        states = [states]
    if len(states) != len(variables):
        raise InputError(f"give one state for each variable: {listing(v.name for v in variables)}")
    return tuple(map(Categorical.code, variables, states))


def resolve_targets(
    schema: Schema, variables: Any, most: float = MAX_JOINT_VARIABLES
) -> tuple[int, ...]:
    """The positions of one named variable, or of a list of at most `most` of them."""
    several = isinstance(variables, (list, tuple, np.ndarray, pd.Index))
    if not several or _is_tuple_label(variables, schema.positions):
        return (schema.position(variables),)
    targets = tuple(map(schema.position, variables))
    if not targets or len(set(targets)) < len(targets):
        raise InputError("ask for at least one variable, and for each only once")
    if len(targets) > most:
        raise Declined(
            f"a query asks for at most {most} variables, not {len(targets):,}; "
            "score_samples gives the probability of a whole row"
        )
    return targets


def unobserved(schema: Schema, evidence: Evidence) -> list[int]:
    """The positions of the variables that the evidence does not fix."""
    fixed = {*schema.owners[evidence.slots].tolist(), *evidence.values}
    return [position for position in range(len(schema)) if position not in fixed]


def joint_cells(schema: Schema, targets: Sequence[int]) -> int:
    """The number of cells in a joint, which must be within the limit."""
    cells = math.prod([int(schema.sizes[target]) for target in targets])
    if cells > MAX_JOINT_CELLS:
        raise Declined(
            f"this joint has {cells:,} cells and the limit is {MAX_JOINT_CELLS:,}; "
            "ask for fewer variables, or for one configuration with at="
        )
    if cells == 0 and len(targets) > 1:
        raise InputError("a joint takes categorical variables; ask for a continuous one alone")
    return cells


def resolve_evidence(schema: Schema, given: Given, targets: Sequence[int] = ()) -> Evidence:
    """Turn evidence by name into `Evidence`."""
    if given is None:
        given = {}
    # Nearly all evidence is exact states of other variables, and takes two look-ups a variable.
    try:
        if isinstance(given, pd.Series) and not given.index.is_unique:
            raise KeyError
        for target in targets:
            if schema.names[target] in given:
                break
        else:
            return Evidence(_slots(schema, given))
    except (KeyError, TypeError, AttributeError):
        pass
    return _any_evidence(schema, given, targets)


def _slots(schema: Schema, given: Any) -> np.ndarray:
    """`Evidence.slots`, if every name and state is spelled exactly; else a `KeyError`."""
    slots = schema.slots
    return np.array([slots[name][state] for name, state in given.items()], np.int64)


def _any_evidence(schema: Schema, given: Given, targets: Sequence[int]) -> Evidence:
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"evidence maps variables to values; got a {type(given).__name__}")
    slots, likelihoods, values, intervals = [], {}, {}, {}
    named = set()
    for name, value in given.items():
        if is_missing(value):
            continue
        position = schema.position(name)
        variable = schema.variables[position]
        if position in named:
            raise InputError(f"the evidence names {variable.name!r} twice")
        named.add(position)
        if isinstance(variable, Continuous):
            if isinstance(value, pd.Interval | tuple | list):
                intervals[position] = _interval(variable, value)
            elif position in targets:
                raise InputError(f"{variable.name!r} is both asked for and observed")
            else:
                values[position] = _value(variable, value)
        elif _is_range(variable, value):
            likelihoods[position] = _states_in_range(variable, value)
        elif isinstance(value, _SEVERAL) and not _is_tuple_label(value, variable.codes):
            likelihoods[position] = _likelihood(variable, value)
        elif position in targets:
            likelihoods[position] = _likelihood(variable, [value])
        else:
            slots.append(schema.offsets[position] + variable.code(value))
    return Evidence(np.array(slots, int), likelihoods, values, intervals)


def _is_tuple_label(value: Any, labels: LabelIndex) -> bool:
    """Whether a tuple is itself a name or a state, as under a MultiIndex, not a list of them."""
    return isinstance(value, tuple) and labels.find(value) is not None


def _likelihood(variable: Categorical, weights: Any) -> np.ndarray:
    if isinstance(weights, Mapping | pd.Series):
        pairs = list(weights.items())
    else:
        states = weights.ravel() if isinstance(weights, np.ndarray) else weights
        pairs = [(state, 1.0) for state in states]
    likelihood = np.zeros(len(variable.states))
    for state, weight in pairs:
        likelihood[variable.code(state)] = _number(variable.name, weight)
    if (likelihood < 0).any():
        raise InputError(f"a likelihood for {variable.name!r} is negative")
    return likelihood


def _is_range(variable: Categorical, value: Any) -> bool:
    """Whether evidence on a variable whose states are numbers is a range, and not two states."""
    if not isinstance(value, tuple | pd.Interval) or variable.codes.find(value) is not None:
        return False
    if isinstance(value, pd.Interval):
        return not any(isinstance(state, pd.Interval) for state in variable.states)
    if len(value) != 2 or not all(end is None or isinstance(end, Real) for end in value):
        return False
    return any(as_number(state) is not None for state in variable.states)


def _states_in_range(variable: Categorical, bounds: Any) -> np.ndarray:
    low, high = _interval(Continuous(variable.name, 1), bounds)
    numbers = np.array([as_number(state) for state in variable.states], float)
    return ((numbers >= low) & (numbers <= high)).astype(float)


def _interval(variable: Continuous, bounds: Any) -> Interval:
    """The first and last points of the variable's grid that lie in a range."""
    ends = (bounds.left, bounds.right) if isinstance(bounds, pd.Interval) else bounds
    low = high = math.nan
    if len(ends) == 2:
        low, high = _end(variable, ends[0], -math.inf), _end(variable, ends[1], math.inf)
    if not low <= high:
        raise InputError(
            f"a range for {variable.name!r} is (low, high) with low ≤ high, not {bounds!r}"
        )
    grid = variable.grid
    if isinstance(bounds, pd.Interval):
        low = grid.after(low) if bounds.open_left and low > -math.inf else low
        high = grid.before(high) if bounds.open_right and high < math.inf else high
    return grid.inside(low, high)


def _end(variable: Continuous, end: Any, unbounded: float) -> float:
    if end is None or (isinstance(end, float) and end == unbounded):
        return unbounded
    if calendar := variable.calendar:
        return calendar.last_number(end) if unbounded > 0 else calendar.numbers([end])[0]
    return math.nan if (number := as_number(end)) is None else number


def _value(variable: Continuous, value: Any) -> float:
    if isinstance(value, str) and value == MISSING and variable.has_missing:
        return BLANK
    if not variable.calendar:
        return _number(variable.name, value)
    if isinstance(value, _SEVERAL) or math.isnan(number := variable.calendar.numbers([value])[0]):
        raise InputError(
            f"the evidence on {variable.name!r} needs a {variable.calendar.kind}, not {value!r}"
        )
    return number


def _number(name: Label, value: Any) -> float:
    number = as_number(value)
    if number is None or not math.isfinite(number):
        raise InputError(f"the evidence on {name!r} needs a finite number, not {value!r}")
    return number
