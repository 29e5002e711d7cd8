"""Legal names for the labels that a format cannot hold, and the note that restores them.

A variable's note is `alias:label` for its name, then for each renamed state, joined by `|`, with
awkward characters percent-encoded. It goes in a property, which other tools pass over.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import NamedTuple
from urllib.parse import unquote

from ppl_nbe.tables.schema import Categorical, Schema

NOTE = "NBE_labels"
"""The name of that property."""

_SIGNS = {"<=": " le ", ">=": " ge ", "<": " lt ", ">": " gt ", "-": " minus ", "+": " plus "}


class Spelling(NamedTuple):
    """Patterns for what a format allows as a name and as a state, and must encode in a note."""

    name: str
    state: str
    encoded: str = r"[^A-Za-z0-9_.+<>-]"
    ignores_case: bool = True


class Written(NamedTuple):
    """A variable as a file spells it. The note is empty if nothing was renamed."""

    name: str
    states: list[str]
    label: str
    note: str


def written_variables(schema: Schema, spelling: Spelling) -> list[Written]:
    """Each variable with legal names.

    Examples:
        >>> schema = Schema.from_states({"âge": ["<1.5", "old"]})
        >>> written_variables(schema, Spelling("[a-z]+", "[a-z_0-9]+"))[0]
        Written(name='age', states=['lt_1_5', 'old'], label='âge', note='age:%C3%A2ge|lt_1_5:<1.5')
    """

    def encoded(label: str) -> str:
        return re.sub(spelling.encoded, lambda m: "%" + m[0].encode().hex("%").upper(), label)

    # Labels must differ as text, too.
    texts = Schema(
        tuple(Categorical(str(v.name), (*map(str, v.states),)) for v in schema.categorical)
    )
    fold = str.lower if spelling.ignores_case else str
    names, variables = _aliases([*map(str, texts.names)], spelling.name, "v", fold), []
    for variable, name in zip(texts.categorical, names, strict=True):
        label, labels = str(variable.name), [*map(str, variable.states)]
        states = _aliases(labels, spelling.state, "s", str)
        pairs = [(name, label), *((a, b) for a, b in zip(states, labels, strict=True) if a != b)]
        note = "|".join(f"{encoded(alias)}:{encoded(label)}" for alias, label in pairs)
        variables.append(Written(name, states, label, note if pairs != [(label, label)] else ""))
    return variables


def restored(variable: Categorical, note: str) -> Categorical:
    """The variable with the labels that its note has for the names that it still uses."""
    own, *states = [[*map(unquote, pair.partition(":"))] for pair in note.strip().split("|")]
    labels = {alias: label for alias, _, label in states}
    return Categorical(
        own[2] if own[0] == variable.name else variable.name,
        tuple(labels.get(str(state), state) for state in variable.states),
    )


def _aliases(
    labels: Sequence[str], legal: str, prefix: str, fold: Callable[[str], str]
) -> list[str]:
    """Legal labels as they are, and for each other a readable word that nothing else has."""
    is_legal = re.compile(legal).fullmatch
    owners = {fold(label): label for label in reversed(labels) if is_legal(label)}
    aliases = []
    for number, label in enumerate(labels, 1):
        alias = label
        if owners.get(fold(label)) != label:
            text = re.sub(r"[<>]=?|\+|(?<!\w)-(?=[\d.])", lambda sign: _SIGNS[sign[0]], label)
            text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
            word = "_".join(re.findall("[A-Za-z0-9]+", text))
            readable = [word, f"{word}_", f"{prefix}_{word}", f"{word}_{number}"] if word else []
            choices = chain(readable, (f"{prefix}{n}" for n in count(number, len(labels))))
            alias = next(c for c in choices if is_legal(c) and fold(c) not in owners)
            owners[fold(alias)] = alias
        aliases.append(alias)
    return aliases
