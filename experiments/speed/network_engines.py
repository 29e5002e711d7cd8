"""Inference on networks, by name, beside pyAgrum and pgmpy."""

import os
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pgmpy
import pyagrum as gum
from pgmpy.factors.discrete import State
from pgmpy.inference import VariableElimination
from pgmpy.sampling import BayesianModelSampling, GibbsSampling
from timing import Race, Side

import ppl_nbe as nbe
import ppl_nbe_baselines as bn

NamedQuery = tuple[str, dict[str, str]]


def races() -> Iterator[Race]:
    gum.setNumberOfThreads(1)
    gum.initRandom(1)
    pgmpy.config.set_show_progress(False)
    for name in ["survey", "child", "alarm", "hepar2", "andes"]:
        yield gibbs(name)
    for name, columns in [("nltcs", 16), ("plants", 18)]:
        yield from gibbs_on_trees(name, columns)
    for name in ["child", "alarm", "hepar2", "andes", "pigs"]:
        yield weighting(name)
    for name in ["child", "alarm", "hepar2", "win95pts", "andes"]:
        yield propagation(name)
        if find_spec("pgmax"):
            from pgmax_peer import batch_race

            yield batch_race(name, load(name))
    for name in ["asia", "alarm", "insurance", "hepar2", "pathfinder", "andes", "pigs", "barley"]:
        yield exact(name)
    for name in ["asia", "alarm", "hepar2"]:
        yield one_free_variable(name)
    for name in ["alarm", "andes"]:
        yield two_threads(name)


def gibbs(name: str) -> Race:
    """Single-site updates of every free variable, with all the marginals and their checks."""
    network, given = load(name), queries(name, observed=3)[0][1]
    free = len(network.schema) - len(given)
    engine = bn.Gibbs(network, blocks=False, prune=False, chains=4, draws=200_000 // free, seed=0)
    peer = sampler(gum.GibbsSampling, name, iterations := 10_000 // free)
    peer.setNbrDrawnVar(free)
    peer.setDrawnAtRandom(False)
    peer.setBurnIn(0)
    peers = [Side("pyAgrum", partial(infer, peer, given), iterations * free)]
    if len(network.schema) < 8:  # pgmpy tabulates every joint state, and takes no evidence.
        run = partial(GibbsSampling(network.to_pgmpy()).sample, size=500, seed=0)
        peers.append(Side("pgmpy", run, 500 * len(network.schema)))
    updates = engine.chains * (engine.burn_in + engine.draws) * free
    ours = Side("ours", partial(engine.marginals, given), updates)
    note = errors(name, given, engine, peer)
    return Race("Gibbs, updates", name, ours, tuple(peers), 400, note)


def gibbs_on_trees(name: str, columns: int) -> Iterator[Race]:
    """A learned network and the same as tables: by default, and with every tree walked."""
    path = Path(os.environ["PPL_NBE_DATA"], "twenty", f"{name}.train.csv.gz")
    table = nbe.read_table(path).iloc[:, -columns:]
    trees = bn.TreeNetwork(random_state=0, kappa=0.1).fit(table).network_
    tables = bn.Network(trees.schema, trees.tables())
    for case, table_cells in [(name, bn.Gibbs.table_cells), (f"{name}, no tree expanded", 1)]:
        sides = []
        for label, network in [("ours", trees), ("tables", tables)]:
            engine = bn.Gibbs.paper(network, "10x1k", seed=0)
            engine.table_cells = table_cells
            sides.append(
                Side(label, partial(engine.query, trees.schema.names[0]), 11_000 * columns)
            )
        np.testing.assert_allclose(sides[0].run().table, sides[1].run().table, atol=1e-9)
        yield Race("Gibbs on trees", case, sides[0], (sides[1],), 1 / 3)


def weighting(name: str) -> Race:
    """Whole samples of the network, with all the marginals."""
    network, given = load(name), queries(name, observed=3)[0][1]
    engine = bn.LikelihoodWeighting(network, draws=100_000, prune=False, seed=0)
    peer = sampler(gum.WeightedSampling, name, iterations := 50_000 // len(network.schema))
    run = partial(
        BayesianModelSampling(network.to_pgmpy()).likelihood_weighted_sample,
        [State(*pair) for pair in given.items()],
        size=10_000,
        show_progress=False,
        n_jobs=1,
    )
    peers = Side("pyAgrum", partial(infer, peer, given), iterations), Side("pgmpy", run, 10_000)
    ours = Side("ours", partial(engine.marginals, given), engine.draws)
    note = errors(name, given, engine, peer)
    return Race("Likelihood weighting, samples", name, ours, peers, 100, note)


def propagation(name: str) -> Race:
    """One target a query. pyAgrum gets the loosest tolerance that is as near the fixed point."""
    asked, network = queries(name), load(name)
    settled = ask(bn.LoopyBP(network, tolerance=1e-12), asked)
    engine = bn.LoopyBP(network, tolerance=1e-4)
    ours = distance(ask(engine, asked), settled)
    peer = gum.LoopyBeliefPropagation(to_pyagrum(name))
    peer.setMinEpsilonRate(0)
    for epsilon in 10.0 ** -np.arange(2, 15):
        peer.setEpsilon(epsilon)
        theirs = distance(ask_pyagrum(peer, asked), settled)
        if theirs <= max(ours, 1e-4):
            break
    assert max(ours, theirs) < 1e-3, (ours, theirs)
    return Race(
        "Loopy BP, query",
        name,
        Side("ours", partial(ask, engine, asked), len(asked)),
        (Side("pyAgrum", partial(ask_pyagrum, peer, asked), len(asked)),),
        30,
        f"from the fixed point: {ours:.1e} against {theirs:.1e}",
    )


def exact(name: str) -> Race:
    """Queries that share neither target nor observed variables, and so no elimination order."""
    asked, network = queries(name), load(name)
    elimination = VariableElimination(network.to_pgmpy())

    def ours() -> list[np.ndarray]:
        return ask(bn.Exact(network), asked)  # A new engine remembers no order.

    def ask_pgmpy() -> list[np.ndarray]:
        return [elimination.query([t], given, show_progress=False).values for t, given in asked]

    peers = [Side("pgmpy", ask_pgmpy, len(asked))]
    for method in gum.LazyPropagation, gum.VariableElimination:
        run = partial(ask_pyagrum, method(to_pyagrum(name)), asked)
        peers.append(Side(f"pyAgrum {method.__name__}", run, len(asked)))
    for peer in peers:
        assert distance(ours(), peer.run()) < 1e-6, peer.name
    return Race("Exact network query", name, Side("ours", ours, len(asked)), tuple(peers), 3)


def one_free_variable(name: str) -> Race:
    """The least that `Exact` can be asked, beside a mixture of 32 components on the same rows."""
    network = load(name)
    asked = queries(name, observed=len(network.schema) - 1)
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet(np.ones(size), 32).T for size in network.schema.sizes]
    mixture = nbe.Mixture(network.schema, np.full(32, 1 / 32), np.concatenate(tables))
    ours = Side("ours", partial(ask, bn.Exact(network), asked), len(asked))
    assert (
        distance(ours.run(), ask_pyagrum(gum.VariableElimination(to_pyagrum(name)), asked)) < 1e-9
    )
    peer = Side("mixture", partial(ask, mixture.engine, asked), len(asked))
    return Race("Exact, one free variable", name, ours, (peer,), 1 / 3)


def two_threads(name: str) -> Race:
    engine = bn.Gibbs.paper(load(name), "10x10k", seed=0)
    run = partial(engine.query, *queries(name)[0])
    with nbe.thread_limit(1):
        alone = run().table
    with nbe.thread_limit(2):
        np.testing.assert_array_equal(run().table, alone)
    sides = Side("ours", run, threads=2), (Side("one thread", run),)
    return Race("Two threads", f"Gibbs chains, {name}", *sides, 1.7)


@cache
def load(name: str) -> bn.Network:
    return bn.read_network(Path(os.environ["PPL_NBE_DATA"], "networks", f"{name}.bif.gz"))


@cache
def to_pyagrum(name: str) -> Any:
    """The same tables, in double precision: pyAgrum's own reader rounds them."""
    network, peer = load(name), gum.BayesNet()
    names = network.schema.names
    for variable in network.schema.categorical:
        peer.add(gum.LabelizedVariable(variable.name, "", list(variable.states)))
    for child, table in zip(names, network.tables(), strict=True):
        for parent in reversed(table.parents):
            peer.addArc(names[parent], child)
        peer.cpt(child).fillWith(table.probabilities.ravel().tolist())
    return peer


def queries(name: str, observed: int | None = None, count: int = 20) -> list[NamedQuery]:
    """A random target, and a sampled row's states of a fifth of the variables."""
    rng, asked = np.random.default_rng(0), []
    for row in load(name).sample(count, seed=0).to_dict("records"):
        target, *others = rng.permutation(list(row)).tolist()
        asked.append((target, {v: row[v] for v in others[: observed or len(row) // 5]}))
    return asked


def ask(engine: nbe.Engine, asked: list[NamedQuery]) -> list[np.ndarray]:
    return [engine.query(target, given).table for target, given in asked]


def ask_pyagrum(engine: Any, asked: list[NamedQuery]) -> list[np.ndarray]:
    answers = []
    for target, given in asked:
        engine.setTargets({target})
        infer(engine, given)
        answers.append(engine.posterior(target).toarray())
    return answers


def sampler(method: Any, name: str, iterations: int) -> Any:
    """One of pyAgrum's samplers, made to stop after these iterations and no sooner."""
    engine = method(to_pyagrum(name))
    engine.setEpsilon(0)
    engine.setMinEpsilonRate(0)
    engine.setMaxTime(1e6)
    engine.setMaxIter(iterations)
    engine.setPeriodSize(iterations)
    return engine


def infer(engine: Any, given: dict[str, str]) -> None:
    engine.setEvidence(given)
    engine.makeInference()


def errors(name: str, given: dict[str, str], engine: nbe.Engine, peer: Any) -> str:
    """Check that our converged marginals are within their error, and give both sides' distances."""
    truth, ours = bn.Exact(load(name)).marginals(given), engine.marginals(given)
    infer(peer, given)
    assert peer.nbrIterations() >= peer.maxIter()
    for variable, answer in ours.items():
        error = abs(answer.table - truth[variable].table)
        assert not answer.converged or (error <= 6 * answer.table_stderr).all(), variable
    our_error = np.mean([abs(ours[v].table - truth[v].table).max() for v in truth])
    peer_error = np.mean([abs(peer.posterior(v).toarray() - truth[v].table).max() for v in truth])
    return f"mean error: {our_error:.1e} against {peer_error:.1e}"


def distance(first: list[np.ndarray], second: Any) -> float:
    return max(float(abs(a - b).max()) for a, b in zip(first, second, strict=True))
