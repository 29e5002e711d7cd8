"""To and from pgmpy's `DiscreteBayesianNetwork`."""

from collections.abc import Sequence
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
            "expected a Network, a fitted network learner or a pgmpy DiscreteBayesianNetwork, "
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
            listed, own = list(cpd.state_names[parent]), cpds[parent].state_names[parent]
            if len(listed) != len(own) or set(listed) != set(own):
                raise InputError(
                    f"the CPD of {node!r} gives {parent!r} the states {listing(listed)}, "
                    f"and its own CPD gives it {listing(own)}"
                )
            places = {state: place for place, state in enumerate(listed)}
            values = values.take([places[state] for state in own], axis)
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
