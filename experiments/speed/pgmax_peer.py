"""Belief propagation on a batch of rows, beside PGMax.

PGMax needs an old JAX, so it is no part of the `bench` extra. To include this race:
`pip install --no-deps pgmax jax==0.4.30 jaxlib==0.4.30 ml_dtypes`.
"""

from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from pgmax import factor, fgraph, infer, vgroup
from timing import Race, Side

import ppl_nbe_baselines as bn

ROWS = 500


def batch_race(name: str, network: bn.Network) -> Race:
    """One target, with a fifth of the other cells observed. PGMax gets the fewest passes."""
    rng, schema = np.random.default_rng(0), network.schema
    target = network.order[len(schema) // 2]
    rows = network.sample(ROWS, seed=0)
    observed = (rng.random(rows.shape) < 0.2) & (np.arange(len(schema)) != target)
    rows = rows.where(observed)
    settled = bn.LoopyBP(network, tolerance=1e-12).query_many(schema.names[target], rows)
    ours = partial(bn.LoopyBP(network, tolerance=1e-4).query_many, schema.names[target], rows)

    def error(answers: Any) -> float:
        return float(abs(np.asarray(answers) - settled.to_numpy()).max(axis=1).mean())

    for passes in 4, 6, 8, 12, 16, 24, 32, 48, 64, 128:
        theirs = pgmax_batch(network, target, rows, passes)
        if error(theirs()) < 1e-3:
            break
    assert max(error(ours()), error(theirs())) < 1e-3
    note = f"from the fixed point: {error(ours()):.1e} against {error(theirs()):.1e}"
    sides = Side("ours", ours, ROWS), (Side("PGMax", theirs, ROWS),)
    return Race("Loopy BP, batch", name, *sides, 2, note)


def pgmax_batch(network: bn.Network, target: int, rows: pd.DataFrame, passes: int) -> Any:
    """A compiled call that gives the target's beliefs. The evidence is encoded beforehand."""
    sizes = network.schema.sizes
    variables = vgroup.NDVarArray(shape=(len(sizes),), num_states=sizes)
    graph = fgraph.FactorGraph(variable_groups=variables)
    for child, table in enumerate(network.tables()):
        cells = np.argwhere(table.probabilities > 0)
        logs = np.log(table.probabilities[*cells.T])
        scope = [variables[position] for position in (*table.parents, child)]
        graph.add_factors(
            factor.EnumFactor(variables=scope, factor_configs=cells, log_potentials=logs)
        )
    inferer = infer.build_inferer(graph.bp_state, backend="bp")

    def beliefs(evidence: Any) -> Any:
        arrays = inferer.init(evidence_updates={variables: evidence})
        arrays = inferer.run(arrays, num_iters=passes, damping=0.0, temperature=1.0)
        return infer.get_marginals(inferer.get_beliefs(arrays))[variables][target, : sizes[target]]

    codes = np.column_stack([column.cat.codes for _, column in rows.items()])[..., None]
    evidence = np.where((codes < 0) | (codes == np.arange(sizes.max())), 0, -50).astype(np.float32)
    compiled = jax.jit(jax.vmap(beliefs))
    return lambda: compiled(evidence).block_until_ready()
