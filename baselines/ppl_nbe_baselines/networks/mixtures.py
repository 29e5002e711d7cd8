"""A mixture of either kind as a Bayesian network. The component is variable 0."""

import math

import numpy as np

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.mixture.engine import mixture_of
from ppl_nbe.mixture.terms import SPARE_CELLS, Part, Term, eliminate, log_sum, parts_of
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_baselines.networks.checks import require_categorical
from ppl_nbe_baselines.networks.conditionals import Conditional, Table, Tree, as_tree


def parts_of_mixture(model: object, component: Label) -> tuple[Schema, tuple[Conditional, ...]]:
    """See `Network.from_mixture`."""
    mixture = mixture_of(model)
    columns, parts = mixture.schema, parts_of(mixture)
    require_categorical(columns)
    if component in columns.names:
        raise InputError(f"a column is named {component!r}; pass another name as component=")
    variables = [Categorical(component, tuple(range(mixture.n_components))), *columns]
    try:
        conditionals = _in_one_order(columns, parts)
    except Declined:
        conditionals = _with_copies(columns, parts)
        variables += [
            Categorical(f"{column.name} (graph {number})", column.states)
            for number in range(len(parts))
            for column in columns.categorical
        ]
    return Schema(tuple(variables), columns.ignored), (Table((), mixture.weights), *conditionals)


def _in_one_order(columns: Schema, parts: list[Part]) -> list[Conditional]:
    """Every graph factored again in the first one's order, as together they may have cycles."""
    order, sizes = list(parts[0].terms), columns.sizes.tolist()
    chains = [parts[0].terms]
    chains += [eliminate([*p.terms.values()], order, log_sum)[0] for p in parts[1:]]
    scopes = [
        sorted({v for c in chains for v in c[child].axes} - {child}) for child in sorted(order)
    ]
    shapes = [[sizes[v] for v in (*scope, child)] for child, scope in enumerate(scopes)]
    cells = sum(map(math.prod, shapes)) * sum(len(part.log_weights) for part in parts)
    if cells > SPARE_CELLS + sum(term.logs.size for part in parts for term in part.terms.values()):
        raise Declined(f"the tables would have {cells:,} cells")
    tables: list[Conditional] = []
    for child, (scope, shape) in enumerate(zip(scopes, shapes, strict=True)):
        axes = {v: np.arange(sizes[v]) for v in (*scope, child)}
        blocks = [np.moveaxis(np.exp(chain[child].along(axes)), -1, 0) for chain in chains]
        table = np.concatenate([np.broadcast_to(block, (len(block), *shape)) for block in blocks])
        table = np.where(table.any(axis=-1, keepdims=True), table, 1 / sizes[child])
        tables.append(Table((0, *(1 + parent for parent in scope)), table))
    return tables


def _with_copies(columns: Schema, parts: list[Part]) -> list[Conditional]:
    """Each graph on its own copy of the columns. A column equals its copy in the component's."""
    counts, width = [len(part.log_weights) for part in parts], len(columns)
    firsts, graphs = 1 + width * np.arange(1, len(parts) + 1), np.repeat(range(len(parts)), counts)
    trees: list[Conditional] = []
    for column, size in enumerate(columns.sizes):
        tests = np.arange(len(parts))
        starts = np.r_[0, len(graphs) + size * tests]
        branches = np.r_[1 + graphs, ~np.arange(size * len(parts))]
        leaves = np.tile(np.eye(size), (len(parts), 1))
        trees.append(Tree(np.r_[0, firsts + column], starts, branches, leaves))
    for number, part in enumerate(parts):
        # Under another graph's component, this copy is unused, and any of its tables will do.
        own = np.where(graphs == number, np.arange(len(graphs)) - sum(counts[:number]), 0)
        trees += [_tree(part.terms[column], own, firsts[number]) for column in range(width)]
    return trees


def _tree(term: Term, components: np.ndarray, first: int) -> Tree:
    """A term as a tree, in which the states that share a level share a branch."""
    places = {0: components} | {first + v: own for v, own in list(term.axes.items())[:-1]}
    tree = as_tree(Table(tuple(places), np.moveaxis(np.exp(term.logs), -1, 0)))
    fans = [tree.branches[s + places[v]] for v, s in zip(tree.tested, tree.starts, strict=True)]
    widths = np.array([len(fan) for fan in fans])
    return Tree(tree.tested, widths.cumsum() - widths, np.concatenate(fans), tree.distributions)
