"""To and from pgmpy's Bayesian and Markov networks."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.building import Parts
from ppl_nbe_baselines.networks.conditionals import Table


def parts_of_pgmpy(model: Any) -> Parts:
    """The schema and tables of a pgmpy network. States are matched by label, never by position."""
    if not hasattr(model, "get_cpds"):
        raise InputError(
            "expected a Network, a fitted network learner or a discrete pgmpy model, "
            f"not this {type(model).__name__}"
        )
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    if lacking := [node for node in model.nodes if node not in cpds]:
        raise InputError(f"the pgmpy network has no CPD for {listing(lacking)}")
    if others := [node for node in model.nodes if not hasattr(cpds[node], "state_names")]:
        raise InputError(f"the CPDs of {listing(others)} are not tables of discrete variables")
    schema = Schema.from_states({node: cpds[node].state_names[node] for node in model.nodes})
    tables = []
    for node in model.nodes:
        cpd, in_graph = cpds[node], list(model.predecessors(node))
        parents = cpd.variables[1:]
        if set(parents) != set(in_graph):
            raise InputError(
                f"the CPD of {node!r} has the parents [{listing(parents)}], "
                f"and the graph gives it [{listing(in_graph)}]"
            )
        values = np.moveaxis(np.array(cpd.values.tolist()), 0, -1)  # An array or a torch tensor.
        for axis, parent in enumerate(parents):
            listed, own = cpd.state_names[parent], cpds[parent].state_names[parent]
            places = _places(parent, listed, own, f"the CPD of {node!r}", "its own CPD")
            values = values.take(places, axis)
        tables.append(Table(tuple(map(schema.position, parents)), values))
    return schema, tuple(tables)


def pgmpy_model(schema: Schema, tables: Sequence[Table]) -> Any:
    """The pgmpy network with these variables and tables."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork()
    model.add_nodes_from(schema.names)
    for child, table in zip(schema.categorical, tables, strict=True):
        parents = schema.categorical_at(table.parents)
        for parent in parents:
            model.add_edge(parent.name, child.name)
        cpd = TabularCPD(
            child.name,
            len(child.states),
            table.distributions.T,
            evidence=[parent.name for parent in parents] or None,
            evidence_card=[len(parent.states) for parent in parents] or None,
            state_names={variable.name: list(variable.states) for variable in (child, *parents)},
        )
        model.add_cpds(cpd)
    return model


def factors_of_pgmpy(model: Any) -> tuple[list[Any], dict[Any, Any]]:
    """The arguments of `MarkovNetwork.from_factors`. States are matched by label."""
    if not hasattr(model, "get_factors"):
        raise InputError(
            f"expected a pgmpy Markov network or factor graph, not this {type(model).__name__}"
        )
    states: dict[Any, Any] = {}
    factors = []
    for number, factor in enumerate(model.get_factors()):
        values = np.array(factor.values.tolist())
        for axis, name in enumerate(factor.variables):
            listed = factor.state_names[name]
            own = states.setdefault(name, listed)
            values = values.take(_places(name, listed, own, f"factor {number}", "another"), axis)
        factors.append((tuple(factor.variables), values))
    # A factor graph's nodes include its factors, and a junction tree's are tuples of variables.
    nodes = [n for n in model.nodes if n in states or isinstance(n, str | int)]
    if lacking := [node for node in nodes if node not in states]:
        raise InputError(f"the pgmpy model has no factor for {listing(lacking)}")
    return factors, {node: states[node] for node in nodes} | states


def pgmpy_markov_model(schema: Schema, factors: Sequence[tuple[Any, np.ndarray]]) -> Any:
    """The pgmpy Markov network with these variables and factors."""
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

    model = DiscreteMarkovNetwork()
    model.add_nodes_from(schema.names)
    # pgmpy needs a factor for each variable, and a variable for each factor.
    alone = set(range(len(schema))).difference(*(scope for scope, _ in factors))
    for scope, values in (*factors, *(((v,), np.ones(schema.sizes[v])) for v in sorted(alone))):
        states = {v.name: list(v.states) for v in schema.categorical_at(scope or (0,))}
        shape = list(map(len, states.values()))
        model.add_edges_from(combinations(states, 2))
        model.add_factors(DiscreteFactor(list(states), shape, values * np.ones(shape), states))
    return model


def _places(name: Any, listed: Sequence[Any], own: Sequence[Any], one: str, other: str) -> Any:
    """Where each of a variable's own states is in another list of them."""
    if len(listed) != len(own) or set(listed) != set(own):
        raise InputError(
            f"{one} gives {name!r} the states {listing(listed)}, "
            f"and {other} gives it {listing(own)}"
        )
    places = {state: place for place, state in enumerate(listed)}
    return [places[state] for state in own]
