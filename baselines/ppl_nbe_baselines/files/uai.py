"""The format of the UAI inference competitions. Variables and states are numbered from 0.

pgmpy's reader is not used here, since it fails on numbers in scientific notation.
"""

import math
import re
import warnings
from collections.abc import Sequence

import numpy as np

from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.limits import MAX_STATES, MAX_TABLE_CELLS
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.files.families import Family, assemble, numbers
from ppl_nbe_baselines.networks.checks import SUM_TOLERANCE
from ppl_nbe_baselines.networks.conditionals import table_shapes
from ppl_nbe_baselines.networks.markov import Factor, MarkovNetwork
from ppl_nbe_baselines.networks.network import Network


class _Words:
    """A file's words, read in order. An error names the line of the last one taken."""

    def __init__(self, text: str):
        self.text = re.sub(r"(?:#|//)[^\n]*", "", text)
        self.words = self.text.split()
        self.taken = 0

    def take(self, count: int, what: str) -> Sequence[str]:
        self.taken += count
        if self.taken > len(self.words):
            raise self.fault(f"the file ends before {what} is complete")
        return self.words[self.taken - count : self.taken]

    def whole(self, what: str, least: int, most: int) -> int:
        [word] = self.take(1, what)
        if not (re.fullmatch("[0-9]{1,18}", word) and least <= int(word) <= most):
            allowed = f"{least:,}" if least == most else f"a whole number from {least} to {most:,}"
            raise self.fault(f"{what} must be {allowed}, not {word[:20]!r}")
        return int(word)

    def finish(self) -> None:
        if self.taken < len(self.words):
            [word] = self.take(1, "")
            raise self.fault(f"expected the end of the file, not {word[:20]!r}")

    def fault(self, message: str) -> InputError:
        ends = np.cumsum([len(line.split()) for line in self.text.split("\n")])
        line = np.searchsorted(ends, min(self.taken, len(self.words))) + 1
        return InputError(f"line {line}: {message}")


def read_uai(text: str) -> Network | MarkovNetwork:
    words = _Words(text)
    kind = words.take(1, "its first word")[0].upper()
    if kind not in ("BAYES", "MARKOV"):
        raise words.fault(f"a UAI model begins with BAYES or MARKOV, not {kind[:20]!r}")
    count = words.whole("the number of variables", 1, MAX_TABLE_CELLS)
    sizes = [
        words.whole(f"the number of states of variable {v}", 1, MAX_STATES) for v in range(count)
    ]
    if sum(sizes) > MAX_TABLE_CELLS // 10:
        raise words.fault(f"its variables have more than {MAX_TABLE_CELLS // 10:,} states in all")
    schema = Schema.from_states({variable: range(size) for variable, size in enumerate(sizes)})

    scopes = []
    for number in range(words.whole("the number of factors", 0, MAX_TABLE_CELLS)):
        length = words.whole(f"the size of scope {number}", int(kind == "BAYES"), count)
        what = f"a variable in scope {number}"
        scopes.append(tuple(words.whole(what, 0, count - 1) for _ in range(length)))
    factors = []
    for number, shape in enumerate(table_shapes(schema, scopes)):
        what, cells = f"factor {number}", math.prod(shape)
        words.whole(f"the number of values in {what}", cells, cells)
        factors.append(
            Factor(scopes[number], numbers(words.take(cells, what), what).reshape(shape))
        )
    words.finish()

    if kind == "MARKOV":
        return MarkovNetwork(schema, tuple(factors))
    # pyAgrum alone follows each scope with three spaces and a comment that names the variable.
    if len(re.findall(r"\d   # ", text)) == count and any(len(scope) > 2 for scope in scopes):
        raise InputError(
            "pyAgrum seems to have written it, and unlike the UAI format lets the first parent "
            "vary fastest; save it as BIF instead"
        )
    if 1 in sizes and (short := _short_of_one(factors)):
        network = MarkovNetwork(schema, tuple(factors))
        warnings.warn(
            "this BAYES model has evidence built in, and is read as a MarkovNetwork: some "
            f"variables have one state, and the tables of {listing(short, 5)} sum to less than one",
            DataWarning,
            stacklevel=4,
        )
        return network
    return assemble(schema, [Family(s[-1], s[:-1], values.ravel()) for s, values in factors])


def _short_of_one(factors: list[Factor]) -> list[int]:
    """The children with rows that sum to less than one, as when evidence has removed states.

    Rescaling those rows would change the distribution. Empty if any row sums to more than one.
    """
    with np.errstate(all="ignore"):
        sums = [(scope[-1], values.sum(axis=-1)) for scope, values in factors]
    if any(rows.max() > 1 + SUM_TOLERANCE for _, rows in sums):
        return []
    return [child for child, rows in sums if rows.min() < 1 - SUM_TOLERANCE]


def read_uai_evidence(text: str) -> dict[int, int]:
    words = _Words(text)
    # A count and its pairs are an odd number of words. An older form first counts its cases.
    if len(words.words) % 2 == 0 and words.words[:1] == ["1"]:
        words.take(1, "")
    evidence: dict[int, int] = {}
    for _ in range(words.whole("the number of observations", 0, MAX_TABLE_CELLS)):
        variable = words.whole("an observed variable", 0, MAX_TABLE_CELLS)
        if variable in evidence:
            raise words.fault(f"variable {variable} is observed twice")
        evidence[variable] = words.whole(f"the state of variable {variable}", 0, MAX_STATES - 1)
    words.finish()
    return evidence


def read_uai_marginals(text: str) -> list[np.ndarray]:
    """A `.MAR` file: the number of variables, then each one's size and probabilities."""
    words = _solution(text, "MAR")
    # An older form first counts its cases. A model of one variable has only that variable left.
    first, second = [*words.words[words.taken :], "", ""][:2]
    if first == "1" and second != str(len(words.words) - words.taken - 2):
        words.take(1, "")
    marginals = []
    for variable in range(words.whole("the number of variables", 1, MAX_TABLE_CELLS)):
        what = f"the marginal of variable {variable}"
        values = numbers(words.take(words.whole(f"the size of {what}", 1, MAX_STATES), what), what)
        if not (values.min() >= 0 and abs(values.sum() - 1) < SUM_TOLERANCE):
            raise words.fault(f"{what} must be probabilities that sum to one")
        marginals.append(values / values.sum())
    words.finish()
    return marginals


def read_uai_partition(text: str) -> float:
    """A `.PR` file: the logarithm, to base 10, of the partition function given the evidence."""
    words = _solution(text, "PR")
    if len(words.words) == words.taken + 2 and words.words[words.taken] == "1":
        words.take(1, "")
    [value] = numbers(words.take(1, "its value"), "the value of PR")
    if not math.isfinite(value):
        raise words.fault(f"the value of PR must be finite, not {value}")
    words.finish()
    return float(value)


def _solution(text: str, task: str) -> _Words:
    """The words of a solution, past the task's name. Of a solver's several, the last counts."""
    words = _Words(text)
    if (first := words.take(1, "its first word")[0]).upper() != task:
        raise words.fault(f"a solution of this task begins with {task}, not {first[:20]!r}")
    words.taken += max((n for n, word in enumerate(words.words) if word == "-BEGIN-"), default=0)
    return words


def write_uai(network: Network | MarkovNetwork) -> str:
    if isinstance(network, Network):
        tables = enumerate(network.tables())
        kind, factors = "BAYES", tuple(Factor((*t.parents, c), t.probabilities) for c, t in tables)
    else:
        kind, factors = "MARKOV", network.factors
    lines: list[Sequence[object]] = [
        [kind],
        [len(network.schema)],
        network.schema.sizes.tolist(),
        [len(factors)],
    ]
    lines += [[len(scope), *scope] for scope, _ in factors]
    for _, values in factors:
        lines += [[], [values.size], values.ravel().tolist()]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)
