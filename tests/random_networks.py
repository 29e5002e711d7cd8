"""Random networks and queries, and their answers by brute force."""

import numpy as np

import ppl_nbe as nbe
import ppl_nbe_baselines as bn


def schema_of(sizes):
    return nbe.Schema.from_states({f"v{i}": range(size) for i, size in enumerate(sizes)})


def random_distributions(rng, rows, states, zeros=0.0):
    """(rows, states), with about the share `zeros` of each row's lesser entries zero."""
    table = rng.dirichlet(np.ones(states), rows) + 0.02
    table[(rng.random(table.shape) < zeros) & (table < table.max(1, keepdims=True))] = 0
    return table / table.sum(1, keepdims=True)


def random_tree(rng, parents, sizes, states, zeros=0.0, depth=4):
    """A tree with both kinds of split, which may test a variable more than once on a path."""
    tested, branches, leaves = [], [], 0

    def grow(level):
        nonlocal leaves
        if not len(parents) or level == depth or (level and rng.random() < 0.2):
            leaves += 1
            return ~(leaves - 1)
        test, variable = len(tested), rng.choice(parents)
        tested.append(variable)
        branches.append([])
        if rng.random() < 0.3:
            branches[test] = [grow(level + 1) for _ in range(sizes[variable])]
        else:
            branches[test] = [grow(level + 1)] * sizes[variable]
            if sizes[variable] > 1:
                branches[test][rng.integers(sizes[variable])] = grow(level + 1)
        return test

    grow(0)
    widths = np.array([len(row) for row in branches], int)
    return bn.Tree(
        np.array(tested, int),
        np.cumsum(widths) - widths,
        np.array([branch for row in branches for branch in row], int),
        random_distributions(rng, leaves, states, zeros),
    )


def random_network(seed, variables=7, *, trees=False, zeros=0.0, polytree=False, max_parents=3):
    """A network of variables with up to four states, listed in no particular order."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 4], variables, p=[0.05, 0.45, 0.3, 0.2])
    order, parts, conditionals = rng.permutation(variables), np.arange(variables), {}
    for rank, child in enumerate(order):
        parents = rng.permutation(order[:rank])[: rng.integers(1, max_parents + 1)]
        if polytree:
            parents = parents[np.unique(parts[parents], return_index=True)[1]]
            parts[np.isin(parts, parts[parents])] = parts[child]
        if trees and rng.random() < 0.8:
            conditionals[child] = random_tree(rng, parents, sizes, sizes[child], zeros)
        else:
            rows = random_distributions(rng, sizes[parents].prod(), sizes[child], zeros)
            shape = (*sizes[parents], sizes[child])
            conditionals[child] = bn.Table(tuple(parents.tolist()), rows.reshape(shape))
    return bn.Network(schema_of(sizes), tuple(conditionals[v] for v in range(variables)))


def random_markov_network(seed, variables=6, factors=7, zeros=0.0):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, variables)
    scopes = [rng.permutation(variables)[: rng.integers(1, 4)] for _ in range(factors)]
    tables = [5 * random_distributions(rng, 1, sizes[s].prod(), zeros) for s in scopes]
    tables = [table.reshape(sizes[s]) for s, table in zip(scopes, tables, strict=True)]
    made = (bn.Factor(tuple(s.tolist()), table) for s, table in zip(scopes, tables, strict=True))
    return bn.MarkovNetwork(schema_of(sizes), tuple(made))


KINDS = {
    "tables": lambda seed: random_network(seed),
    "trees": lambda seed: random_network(seed, trees=True, max_parents=5),
    "tables with zeros": lambda seed: random_network(seed, zeros=0.7),
    "trees with zeros": lambda seed: random_network(seed, trees=True, zeros=0.7, max_parents=5),
    "markov": lambda seed: random_markov_network(seed, zeros=0.2),
}
"""Makers of small networks from a seed."""


def random_query(seed, network, targets=1, soft=False):
    """Some variables' names, and evidence on up to half of the others; it may be impossible."""
    rng = np.random.default_rng(seed)
    variables = [network.schema.variables[p] for p in rng.permutation(len(network.schema))]
    observed = variables[targets:][: rng.integers(len(variables) // 2 + 1)]
    given = {v.name: v.states[rng.integers(len(v.states))] for v in observed}
    if soft:
        weighted, limited = (variables[p] for p in rng.permutation(len(variables))[:2])
        given[weighted.name] = {state: rng.uniform(0.2, 3) for state in weighted.states}
        given[limited.name] = set(limited.states[:2])
    return [v.name for v in variables[:targets]], given


def full_joint(network):
    """The network's product, with an axis a variable."""
    sizes = network.schema.sizes
    codes = np.indices(sizes).reshape(len(sizes), -1)
    if isinstance(network, bn.MarkovNetwork):
        terms = [values[tuple(codes[list(scope)])] for scope, values in network.factors]
    else:
        pairs = zip(network.conditionals, codes, strict=True)
        terms = [c.distributions[c.locate(codes), states] for c, states in pairs]
    return np.prod(terms, axis=0).reshape(sizes)


def brute_force(network, targets, given):
    """P(targets | given) from the full joint; None if the evidence is impossible."""
    table = brute_weights(network, targets, given)
    return table / table.sum() if table.any() else None


def brute_log_partition(network, given):
    with np.errstate(divide="ignore"):
        return float(np.log(brute_weights(network, [], given)))


def brute_weights(network, targets, given):
    """The weight of each configuration of the targets together with the evidence."""
    schema = network.schema
    operands = [full_joint(network), list(range(len(schema)))]
    for name, value in given.items():
        if not isinstance(value, dict):
            value = dict.fromkeys(value if isinstance(value, set) else [value], 1.0)
        weights = np.array([value.get(state, 0.0) for state in schema[name].states])
        operands += [weights, [schema.position(name)]]
    return np.einsum(*operands, [schema.position(name) for name in targets])


def binary_network(**families):
    """Each variable as (parents, P(=1)), the latter a number or nested by the parents' states."""
    schema = nbe.Schema.from_states(dict.fromkeys(families, (0, 1)))
    tables = [
        bn.Table(tuple(map(schema.position, parents)), np.stack([1 - np.array(p), p], axis=-1))
        for parents, p in families.values()
    ]
    return bn.Network(schema, tuple(tables))


def ising(side, coupling, field=0.0):
    """A square grid of spins that tend to agree with their neighbours."""
    spins = np.arange(side * side).reshape(side, side)
    pairs = zip(
        [*spins[:-1].flat, *spins[:, :-1].flat], [*spins[1:].flat, *spins[:, 1:].flat], strict=True
    )
    bond = np.exp(coupling * np.array([[1.0, -1.0], [-1.0, 1.0]]))
    factors = [bn.Factor((int(a), int(b)), bond) for a, b in pairs]
    factors += [bn.Factor((spin,), np.exp([-field, field])) for spin in range(spins.size)]
    return bn.MarkovNetwork(schema_of([2] * spins.size), tuple(factors))


def wide_tree_network(seed, parents=70, children=2):
    """Roots, and children whose trees test every one of them, one after another."""
    rng = np.random.default_rng(seed)
    conditionals = [bn.Table((), np.array([1 - p, p])) for p in rng.uniform(0.01, 0.05, parents)]
    for _ in range(children):
        branches = np.column_stack([np.arange(1, parents + 1), ~np.arange(parents)])
        branches[-1, 0] = ~parents
        leaves = random_distributions(rng, parents + 1, 2)
        tests = rng.permutation(parents)
        conditionals.append(bn.Tree(tests, 2 * np.arange(parents), branches.ravel(), leaves))
    return bn.Network(schema_of([2] * (parents + children)), tuple(conditionals))


def asia():
    """The chest clinic of Lauritzen and Spiegelhalter (1988), with 1 for yes."""
    return binary_network(
        asia=("", 0.01),
        smoke=("", 0.5),
        tub=(["asia"], [0.01, 0.05]),
        lung=(["smoke"], [0.01, 0.1]),
        bronc=(["smoke"], [0.3, 0.6]),
        either=(["lung", "tub"], [[0.0, 1], [1, 1]]),
        xray=(["either"], [0.05, 0.98]),
        dysp=(["bronc", "either"], [[0.1, 0.7], [0.8, 0.9]]),
    )


def spin_glass(side, strength, seed=0):
    """A square grid whose couplings and fields are drawn at random."""
    rng, grid = np.random.default_rng(seed), ising(side, 1.0, 0.2)
    factors = [
        (scope, values ** rng.uniform(-strength, strength)) for scope, values in grid.factors
    ]
    return bn.MarkovNetwork(grid.schema, tuple(factors))
