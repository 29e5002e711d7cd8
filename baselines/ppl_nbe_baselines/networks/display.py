"""A network as text and as tables."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from ppl_nbe.queries.answer import state_index
from ppl_nbe.tables.schema import Categorical
from ppl_nbe_baselines.networks.conditionals import Table

if TYPE_CHECKING:
    from ppl_nbe_baselines.networks.network import Network

_SHOWN = 20
"""Variables, and rows of each, that a display shows."""


def conditional_frame(network: "Network", child: int) -> pd.DataFrame:
    """See `Network.conditional`."""
    variables, conditional = network.schema.categorical, network.conditionals[child]
    rows = conditional.distributions
    if not conditional.parents:
        index = pd.Index([""])
    elif isinstance(conditional, Table):
        index = state_index(network.schema.categorical_at(conditional.parents))
    else:
        paths = dict(conditional.paths())
        rules = [
            " and ".join(
                f"{variables[v].name} {condition(variables[v], c)}" for v, c in path.items()
            )
            for path in paths.values()
        ]
        index, rows = pd.Index(rules, name="when"), rows[list(paths)]
    return pd.DataFrame(rows, index, variables[child].index.copy(), copy=True)


def condition(variable: Categorical, codes: Sequence[int]) -> str:
    """The shorter way to say that a variable is in one of some states.

    Examples:
        >>> size = Categorical("size", ("S", "M", "L", "XL"))
        >>> condition(size, [0]), condition(size, [0, 1]), condition(size, [0, 1, 2])
        ('= S', '= S | M', '≠ XL')
    """
    others = sorted(set(range(len(variable.states))).difference(codes))
    if 0 < len(others) < len(codes):
        return "≠ " + ", ".join(str(variable.states[code]) for code in others)
    return "= " + " | ".join(str(variable.states[code]) for code in codes)


def as_text(network: "Network") -> str:
    terms = [f"  {_term(network, child)}" for child in range(len(network.schema))[:_SHOWN]]
    return "\n".join([_headline(network), *terms, *_remainder(network, "  {}")])


def as_html(network: "Network") -> str:
    """Each variable's conditional, folded away unless the network is small."""
    tag = "<details open>" if network.n_parameters <= 2 * _SHOWN else "<details>"
    sections = [
        f"{tag}<summary>{html.escape(_term(network, child))}</summary>"
        + conditional_frame(network, child).to_html(
            max_rows=_SHOWN, max_cols=_SHOWN, float_format="{:.4g}".format
        )
        + "</details>"
        for child in range(len(network.schema))[:_SHOWN]
    ]
    return "\n".join([f"<p>{_headline(network)}</p>", *sections, *_remainder(network, "<p>{}</p>")])


def _headline(network: "Network") -> str:
    return (
        f"Network(variables: {len(network.schema):,}, edges: {len(network.edges):,}, "
        f"parameters: {network.n_parameters:,})"
    )


def _term(network: "Network", child: int) -> str:
    names, conditional = network.schema.names, network.conditionals[child]
    parents = [str(names[parent]) for parent in conditional.parents]
    if not parents:
        return f"P({names[child]})"
    if len(parents) > 6:
        parents[5:] = [f"{len(parents) - 5} more"]
    leaves = (
        "" if isinstance(conditional, Table) else f": {len(conditional.distributions):,} leaves"
    )
    return f"P({names[child]} | {', '.join(parents)}){leaves}"


def _remainder(network: "Network", layout: str) -> list[str]:
    hidden = len(network.schema) - _SHOWN
    return [layout.format(f"... and {hidden:,} more")] if hidden > 0 else []
