"""Random mixtures with links, and their joints by brute force."""

import itertools

import numpy as np

import ppl_nbe as nbe
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.mixture.linked.model import Member


def random_graph(sizes, most_parents, rng):
    """Some variables have no parents, and some have fewer levels than states."""
    order, parents = rng.permutation(len(sizes)), np.full((len(sizes), most_parents), -1)
    for place, variable in enumerate(order):
        if place and rng.random() < 0.9:
            anchor = order[rng.integers(max(place - 2, 0), place)]
            others = [p for p in rng.permutation(parents[anchor]) if p >= 0 and rng.random() < 0.8]
            chosen = [anchor, *others][:most_parents]
            parents[variable, : len(chosen)] = chosen
    levels = [np.arange(size) // rng.choice([1, 1, 2]) for size in sizes]
    return Graph(sizes, order, parents, np.concatenate(levels))


def random_linked(seed, variables=7, members=None, zeros=False):
    """Variables c0, c1, ... with 2 to 4 states, the last of them perhaps with one."""
    rng = np.random.default_rng(seed)
    sizes = np.r_[rng.integers(2, 5, variables - 1), rng.integers(1, 3)]
    schema = nbe.Schema.from_states({f"c{i}": "wxyz"[:size] for i, size in enumerate(sizes)})
    parts = []
    for share in rng.dirichlet(np.ones(members or rng.integers(1, 4))):
        graph, size = random_graph(sizes, rng.integers(1, 4), rng), rng.choice([1, 3, 11])
        tables = []
        for states in np.diff(graph.bounds):
            table = rng.dirichlet(np.ones(states), size).T
            if zeros:
                table[(rng.random(table.shape) < 0.3) & (table < table.max(axis=0))] = 0
            tables.append(table / table.sum(axis=0))
        parts.append(Member(graph, share * rng.dirichlet(np.ones(size)), np.vstack(tables)))
    return nbe.LinkedMixture(schema, parts)


def component_joints(model):
    """P(x, c), with an axis a variable and last the component, one factor at a time."""
    sizes = model.schema.leaves.sizes
    codes, joints = np.array(list(itertools.product(*map(range, sizes)))).T, []
    for member in model.members:
        graph, joint = member.graph, member.weights
        for i in range(len(sizes)):
            levels = [graph.levels_of(parent)[codes[parent]] for parent in graph.parents_of(i)]
            joint = joint * member.table(i)[*levels, codes[i]]
        joints.append(joint)
    return np.hstack(joints).reshape(*sizes, -1)


def random_evidence(model, rng):
    """States, sets and likelihoods that one row fits; and the weight that they give each x."""
    row, given = model.sample(1, seed=rng).iloc[0], {}
    weights = np.ones(model.schema.sizes)
    for axis, variable in enumerate(model.schema):
        kind, likelihood = rng.choice(6), (variable.index == row[variable.name]) * 1.0
        if kind < 2:
            given[variable.name] = row[variable.name]
        elif kind == 2:
            likelihood[0] = 1
            given[variable.name] = {variable.states[0], row[variable.name]}
        elif kind == 3:
            likelihood = rng.uniform(0.1, 3, len(likelihood))
            given[variable.name] = dict(zip(variable.states, likelihood, strict=True))
        else:
            continue
        weights *= likelihood.reshape([-1] + [1] * (weights.ndim - axis - 1))
    return given, weights


def marginal(joint, axes):
    """The normalised sum over the other axes, with these in the order given."""
    return np.einsum(joint, range(joint.ndim), list(axes)) / joint.sum()
