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
from ppl_nbe.tables.schema import Categorical, Continuous, Schema

Given: TypeAlias = Mapping[Any, Any] | pd.Series | None
"""Evidence by name. For a categorical variable: a state, a set or list of states, or a mapping from
states to likelihoods. For a continuous one: a number, or an interval as `(low, high)` or a
`pandas.Interval`. None and NaN mean unobserved."""

_NOTHING: Mapping[int, Any] = MappingProxyType({})
_SEVERAL = (Mapping, pd.Series, set, frozenset, list, tuple, range, np.ndarray)


class Evidence(NamedTuple):
    """What is known. The mappings are keyed by a variable's position in the schema.

    Attributes:
        slots: (observed,) int64; the slot of each categorical variable's observed state.
        likelihoods: A weight for each state. A set of states is weights of 0 and 1.
        values: The observed value of a continuous variable.
        intervals: The bounds on a continuous variable, either of which may be infinite.
    """

    slots: np.ndarray
    likelihoods: Mapping[int, np.ndarray] = _NOTHING
    values: Mapping[int, float] = _NOTHING
    intervals: Mapping[int, tuple[float, float]] = _NOTHING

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
    targets = resolve_targets(schema, variables)
    evidence = resolve_evidence(schema, given, targets)
    if at is None:
        if len(targets) > 1:
            joint_cells(schema, targets)
        return Query(targets, evidence)
    if not all(schema.sizes[target] for target in targets):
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


def resolve_targets(schema: Schema, variables: Any) -> tuple[int, ...]:
    """The positions of one named variable, or of a list of them."""
    several = isinstance(variables, (list, tuple, np.ndarray, pd.Index))
    if not several or _is_tuple_label(variables, schema.positions):
        return (schema.position(variables),)
    targets = tuple(map(schema.position, variables))
    if not targets or len(set(targets)) < len(targets):
        raise InputError("ask for at least one variable, and for each only once")
    if len(targets) > MAX_JOINT_VARIABLES:
        raise Declined(
            f"a query asks for at most {MAX_JOINT_VARIABLES} variables, not {len(targets):,}; "
            "score_samples gives the probability of a whole row"
        )
    return targets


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
            slots = schema.slots
            return Evidence(np.array([slots[name][state] for name, state in given.items()], int))
    except (KeyError, TypeError, AttributeError):
        pass
    return _any_evidence(schema, given, targets)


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
                values[position] = _number(variable.name, value)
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
    if isinstance(weights, tuple) and _spans_other_states(variable, weights):
        raise InputError(
            f"{variable.name!r} is categorical, so {weights!r} is no interval; "
            f"give a set of its states: {listing(variable.states, most=30)}"
        )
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


def _spans_other_states(variable: Categorical, pair: tuple[Any, ...]) -> bool:
    """Whether a pair of numbers would allow more states as an interval than it does as a set."""
    if len(pair) != 2 or not all(isinstance(bound, Real) for bound in pair):
        return False
    numbers = map(as_number, variable.states)
    return any(number is not None and pair[0] < number < pair[1] for number in numbers)


def _interval(variable: Continuous, bounds: Any) -> tuple[float, float]:
    try:
        low, high = (bounds.left, bounds.right) if isinstance(bounds, pd.Interval) else bounds
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError, OverflowError):
        low = high = np.nan
    if not low < high:
        raise InputError(
            f"an interval for {variable.name!r} is (low, high) with low < high, not {bounds!r}"
        )
    return low, high


def _number(name: Label, value: Any) -> float:
    number = as_number(value)
    if number is None or not math.isfinite(number):
        raise InputError(f"the evidence on {name!r} needs a finite number, not {value!r}")
    return number
