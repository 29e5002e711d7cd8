"""Random mixtures, and plain NumPy twins of the kernels to check them against."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats

import ppl_nbe as nbe


def random_mixture(seed, components=None, categorical=4, continuous=0, zeros=False):
    """Variables c0, c1, ... with 1 to 4 states and g0, g1, ..., in a shuffled order."""
    rng = np.random.default_rng(seed)
    size = components or int(rng.choice([1, 3, 9, 40, 70]))
    variables = [
        nbe.Categorical(f"c{i}", tuple("wxyz"[: rng.integers(2 - (i > 2), 5)]))
        for i in range(categorical)
    ] + [nbe.Continuous(f"g{i}", 1e-6) for i in range(continuous)]
    schema = nbe.Schema(tuple(variables[i] for i in rng.permutation(len(variables))))
    tables = [np.empty((0, size))]
    for variable in schema.categorical:
        table = rng.dirichlet(np.ones(len(variable.states)), size).T
        if zeros:
            table[(rng.random(table.shape) < 0.4) & (table < table.max(axis=0))] = 0
        tables.append(table / table.sum(axis=0))
    means = rng.normal(10, 3, (continuous, size))
    variances = rng.uniform(0.2, 4, (continuous, size))
    return nbe.Mixture(schema, rng.dirichlet(np.ones(size)), np.vstack(tables), means, variances)


def with_gaps(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def component_likelihoods(mixture, row):
    """P(c) P(row | c) for a mapping of observed cells, one factor at a time."""
    likelihoods = mixture.weights.copy()
    for name, value in row.items():
        if pd.isna(value):
            continue
        variable, position = mixture.schema[name], mixture.schema.position(name)
        if isinstance(variable, nbe.Categorical):
            likelihoods *= mixture.table(position)[variable.states.index(value)]
        else:
            likelihoods *= stats.norm.pdf(value, *mixture.gaussians(position))
    return likelihoods


def full_joint(mixture, values=None):
    """A row for each configuration of the categorical variables, with its probability in `p`."""
    names = [variable.name for variable in mixture.schema.categorical]
    states = [variable.states for variable in mixture.schema.categorical]
    rows = [dict(zip(names, cells, strict=True)) for cells in itertools.product(*states)]
    weights = [component_likelihoods(mixture, row | (values or {})).sum() for row in rows]
    return pd.DataFrame(rows).assign(p=weights)
