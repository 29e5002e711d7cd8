"""The answers to the tasks besides marginals: a log probability, and a most probable assignment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ppl_nbe.queries.answer import verdict_in_words
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(float):
    """The natural logarithm of a probability or of a partition function, as a float with a verdict.

    Attributes:
        value: The logarithm; -inf if the evidence is impossible.
        exact: Whether the method is free of approximation.
        converged: Whether it passed checks on its accuracy; None if there were none to run.
        stderr: The Monte Carlo standard error of `value`; None unless sampled.
        lower, upper: Bounds that are certain to hold; None if the method gives none.
        note: Why the value is not known to be accurate.

    Examples:
        >>> Estimate(-2.5, False, None, upper=-2.0, note="its error is unknown")
        -2.5, at most -2 (approximate, accuracy unchecked: its error is unknown)
    """

    value: float
    exact: bool
    converged: bool | None
    stderr: float | None = None
    lower: float | None = None
    upper: float | None = None
    note: str = ""

    def __new__(cls, value: float, *_: Any, **__: Any) -> "Estimate":
        return super().__new__(cls, value)

    @classmethod
    def exactly(cls, value: float) -> "Estimate":
        """A value that is known, and so is its own bounds."""
        value = float(value)
        return cls(value, True, True, None, value, value)

    @property
    def verdict(self) -> str:
        """How far to trust the value, in words."""
        return verdict_in_words(self.exact, self.converged, self.note)

    def __format__(self, spec: str) -> str:
        return format(float(self), spec)

    def __repr__(self) -> str:
        text = f"{self.value:.6g}" + ("" if self.stderr is None else f" ± {self.stderr:.2g}")
        for words, bound in ("at least", self.lower), ("at most", self.upper):
            if bound is not None and not self.exact:
                text += f", {words} {bound:.6g}"
        return f"{text} ({self.verdict})"


@dataclass(frozen=True, slots=True, repr=False)
class Mode:
    """The most probable assignment that an engine found.

    Attributes:
        states: A state for each variable asked for, by name.
        log_probability: log P(states and evidence), with any other variables summed out. For a
            Markov network it is the log of the product of the factors, not divided by Z.
            In both cases, less `log_partition(given)` it is log P(states | evidence).
        exact: Whether the assignment is proved to be the best.
        note: Why it is not.
    """

    states: dict[Label, Any]
    log_probability: float
    exact: bool
    note: str = ""

    @property
    def verdict(self) -> str:
        """How far to trust the assignment, in words."""
        if self.exact:
            return "exact"
        return "not proved the best" + (f": {self.note}" if self.note else "")

    def __repr__(self) -> str:
        return f"{self.states!r}\n(log probability {self.log_probability:.6g}, {self.verdict})"


def named_states(schema: Schema, targets: Sequence[int], codes: Iterable[int]) -> dict[Label, Any]:
    """`Mode.states`, from a code for each categorical target."""
    variables = schema.categorical_at(targets)
    return {v.name: v.states[code] for v, code in zip(variables, codes, strict=True)}
