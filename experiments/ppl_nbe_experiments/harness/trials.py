"""A trial: one query of a comparison, with its task and the test row that scores it."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.queries.query import resolve_evidence, resolve_targets
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Categorical, Schema

_SPELLED_OUT = 100
"""Evidence on more variables than this, and on nearly all of a test row, is recorded as the row."""


class Trial(NamedTuple):
    """A query and a task, in a form that means the same to every engine.

    Attributes:
        number: Its place in its group.
        targets: The variables asked for. None of them means all that are not observed.
        row: The place of its test row in the table. A stated query counts as a row of its own.
        codes: A state for each variable. Those of `observed` are the evidence.
        scored: Whether the targets' codes are true values, which can score the answer.
        likelihoods: Further evidence, as a weight for each state, by position.
    """

    number: int
    targets: tuple[int, ...]
    fold: int
    row: int
    schema: Schema
    observed: np.ndarray
    codes: np.ndarray
    scored: bool
    likelihoods: Mapping[int, np.ndarray] | None = None
    task: str = "mar"

    def for_task(self, task: str) -> "Trial":
        """PR and MAP read the evidence alone."""
        return self._replace(task=task, targets=self.targets if task in ("mar", "mmap") else ())

    @property
    def variables(self) -> tuple[Categorical, ...]:
        hidden = self.targets or np.delete(np.arange(len(self.schema)), self.observed).tolist()
        return self.schema.categorical_at(hidden)

    @property
    def names(self) -> str:
        return ", ".join(str(self.schema.names[target]) for target in self.targets)

    @property
    def truth(self) -> tuple[int, ...]:
        """The row's code for each variable asked for."""
        return tuple(int(self.codes[target]) for target in self.targets)

    @property
    def cells(self) -> int:
        return math.prod(int(self.schema.sizes[target]) for target in self.targets)

    @property
    def unobserved(self) -> int:
        return len(self.schema) - len(self.observed)

    def is_large(self, joint_cells: int) -> bool:
        """Whether it asks for a joint that is scored at its true configuration alone."""
        joint = self.task == "mar" and len(self.targets) > 1
        return joint and self.scored and self.cells > joint_cells

    def given(self) -> dict[Label, Any]:
        """The evidence by name, in a new dict."""
        variables = self.schema.categorical_at(self.observed.tolist())
        codes = self.codes[self.observed].tolist()
        given: dict[Label, Any] = {
            v.name: v.states[code] for v, code in zip(variables, codes, strict=True)
        }
        for position, weights in (self.likelihoods or {}).items():
            [variable] = self.schema.categorical_at([position])
            given[variable.name] = dict(zip(variable.states, weights.tolist(), strict=True))
        return given

    def record(self) -> str:
        """The evidence as a JSON object, or as a JSON list of what its test row leaves out."""
        if self.scored and len(self.observed) > max(_SPELLED_OUT, 0.9 * len(self.schema)):
            return _json([variable.name for variable in self._replace(targets=()).variables])
        return _json(self.given())


def stated_trial(schema: Schema, number: int, query: Any) -> Trial:
    """A pair of variables and evidence, with every name and state checked."""
    try:
        if not isinstance(query, list | tuple) or len(query) != 2:
            raise InputError("write it as a pair, such as (['HR'], {'BP': 'LOW'})")
        variables, given = query
        named = variables is not None and not (isinstance(variables, list) and not variables)
        targets = resolve_targets(schema, variables, math.inf) if named else ()
        evidence = resolve_evidence(schema, given, targets)
        if len(evidence.slots) == len(schema):
            raise InputError("every variable is observed")
    except InputError as error:
        raise InputError(f"query {number + 1}: {error}") from error
    observed, codes = schema.owners[evidence.slots], np.zeros(len(schema), np.int16)
    codes[observed] = evidence.slots - schema.offsets[observed]
    likelihoods = dict(evidence.likelihoods)
    return Trial(number, targets, 0, number, schema, observed, codes, False, likelihoods)


def _json(value: Any) -> str:
    def with_text_keys(part: Any) -> Any:
        if isinstance(part, dict):
            return {str(key): with_text_keys(item) for key, item in part.items()}
        return part.item() if isinstance(part, np.generic) else part

    return json.dumps(with_text_keys(value), ensure_ascii=False, default=str)
