"""The states of a categorical column, with one spelling for each."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from numbers import Number

from ppl_nbe.errors import listing
from ppl_nbe.tables.columns.cells import Tally
from ppl_nbe.tables.labels import Label, as_number, canonical, tidy

# Other single letters may be alleles or units, whose case is their meaning.
_ANSWER_LETTERS = frozenset("ynmft")


def states_of(
    name: Label, found: Tally, notes: list[str], keep_case: bool = False, codes: bool = False
) -> list[Label]:
    """The sorted states. Of the spellings of one state, the commonest is kept.

    With `codes`, 250.1 and 250.10 differ; but not 1 and 1.0 among whole numbers, since programs
    write those for one another.
    """
    if found.labels.dtype != object:
        whole = found.labels.dtype.kind == "f" and (found.numbers == found.numbers.round()).all()
        return list(map(int, found.labels)) if whole else found.labels.tolist()
    suffix = "" if any(re.search(r"\.(?!0$)", str(x)) for x in found.labels[~found.words]) else ".0"

    def meaning(label: Label) -> Label:
        form = canonical(label)
        if codes and isinstance(form, Number) and not isinstance(form, bool):
            return str(tidy(label)).removesuffix(suffix)
        letter = isinstance(form, str) and len(form) == 1 and form not in _ANSWER_LETTERS
        return tidy(label) if isinstance(form, str) and (keep_case or letter) else form

    counts = dict(zip(found.labels, found.counts.tolist(), strict=True))
    spellings = _groups(sorted(counts, key=lambda label: (-counts[label], str(label))), meaning)
    states = [" ".join(s.split()) if isinstance(s, str) else s for s, *_ in spellings]
    if merged := listing((group for group in spellings if group[1:]), most=4):
        notes.append(f"the column {name!r} has several spellings that count as one: {merged}")
    stems = _groups(states, lambda state: canonical(str(state).rstrip(".")))
    if not keep_case and (alike := listing((group for group in stems if group[1:]), most=4)):
        notes.append(f"the column {name!r} has values that look alike but are kept apart: {alike}")
    return sorted(states, key=_order)


def _groups(labels: Iterable[Label], key: Callable[[Label], Label]) -> list[list[Label]]:
    groups = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return list(groups.values())


def _order(label: Label) -> tuple[float, str]:
    """Numbers by size, and then words."""
    number = as_number(label)
    return math.inf if number is None or math.isnan(number) else number, str(label)
