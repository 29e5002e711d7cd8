"""PR, MAR and MAP on problems of the UAI 2014 competition, beside pyAgrum, pyGMs and toulbar2.

The problems are the lowest-numbered of each family. Every side searches for its elimination order
on the clock. A peer enters a race only if a trial, in a process of its own, gives the reference
answer within `SECONDS` and `MEMORY`. The note says why any did not. If none did, one is timed
until it ends or is stopped at twice `SECONDS`, which makes the ratio a lower bound.
"""

import math
import multiprocessing
import os
import resource
import signal
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import pyagrum as gum
import pygms
import pytoulbar2
from pygms.wmb import JTree
from timing import Race, Side

import ppl_nbe_baselines as bn
from ppl_nbe_baselines.files.formats import read_marginals, read_partition

SECONDS, MEMORY = 4, 2**31
LN_10, WRONG = math.log(10), "a wrong answer"


class Problem(NamedTuple):
    path: Path
    network: Any
    given: dict[int, int]

    @property
    def free(self) -> list[int]:
        return [variable for variable in self.network.schema.names if variable not in self.given]


def races() -> Iterator[Race]:
    gum.setNumberOfThreads(1)
    folder = Path(os.environ["PPL_NBE_DATA"], "uai2014")
    names = pd.read_csv(folder / "index.csv")["name"].sort_values()
    for name in names.groupby(names.str.partition("_")[0]).first():
        path = folder / f"{name}.uai"
        problem = Problem(path, bn.read_network(path), bn.read_evidence(f"{path}.evid"))
        field, model = to_pyagrum(problem.network), to_pygms(problem.network)
        yield partition(problem, field, model)
        yield marginals(problem, field, model)
        yield mode(problem)


def partition(problem: Problem, field: Any, model: Any) -> Race:
    """log10 of the partition function, equal to the reference's six digits."""
    path, network, given = problem
    truth = read_partition(f"{path}.PR")

    def ours() -> float:
        return bn.Exact(network).log_partition(given) / LN_10

    # pyAgrum gives only a probability: Z(evidence) / Z. With evidence, it is told Z. With none, it
    # is asked for the probability of a whole state, and told that state's weight.
    engine = bn.Exact(network)
    asked = given or engine.most_probable().states
    told = engine.log_partition(None if given else asked) / LN_10

    def pyagrum() -> float:
        share = np.log10(agrum_engine(field, asked).evidenceProbability())
        return told + share if given else told - share

    def eliminate() -> float:
        left, order = conditioned(model, given)
        left.eliminate(order, "lse")
        return sum(float(factor.table.sum()) for factor in left.factors) / LN_10

    def is_right(value: float) -> bool:
        return math.isclose(value, truth, rel_tol=1e-5)

    return race("UAI, PR", path.stem, ours, {"pyAgrum": pyagrum, "pyGMs": eliminate}, is_right)


def marginals(problem: Problem, field: Any, model: Any) -> Race:
    """Every free variable's marginal, within 1e-5 of the reference."""
    (path, network, given), free = problem, problem.free
    truth = read_marginals(f"{path}.MAR")

    def ours() -> list[np.ndarray]:
        return [answer.table for answer in bn.Exact(network).marginals(given).values()]

    def pyagrum() -> list[np.ndarray]:
        engine = agrum_engine(field, given)
        return [engine.posterior(variable).toarray() for variable in free]

    def junction_tree() -> list[np.ndarray]:
        left, order = conditioned(model, given)
        wanted = [pygms.VarSet([left.X[variable]]) for variable in free]
        beliefs = JTree(left, order).beliefs(wanted)
        return [beliefs[scope].table for scope in wanted]

    def is_right(tables: list[np.ndarray]) -> bool:
        return all(abs(t - truth[v]).max() < 1e-5 for t, v in zip(tables, free, strict=True))

    return race("UAI, MAR", path.stem, ours, {"pyAgrum": pyagrum, "pyGMs": junction_tree}, is_right)


def mode(problem: Problem) -> Race:
    """The score is log10 of the weight found. toulbar2 stops at `SECONDS` if it has no proof."""
    path, network, given = problem
    judge = bn.Exact(network)

    def ours() -> dict[Any, int]:
        return bn.Exact(network).most_probable(given).states

    def toulbar2() -> dict[Any, int]:
        solver = pytoulbar2.CFN(resolution=7, vac=1)
        solver.Read(str(path))  # It reads the evidence beside the model too.
        return dict(enumerate(solver.Solve(timeLimit=SECONDS)[0]))

    def weight(states: dict[Any, int]) -> float:
        assert states | given == given | states, "the assignment contradicts the evidence"
        return round(judge.log_partition(states | given) / LN_10, 6)

    peer = Side("toulbar2", toulbar2, score=weight)
    return Race("UAI, MAP", path.stem, Side("ours", ours, score=weight), (peer,), 1)


def race(
    job: str,
    case: str,
    ours: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    is_right: Callable[[Any], bool],
) -> Race:
    assert is_right(ours()), (job, case)
    faults = {name: trial(run, is_right) for name, run in peers.items()}
    entered = tuple(Side(name, run) for name, run in peers.items() if not faults[name])
    note = "; ".join(f"{name}: {fault}" for name, fault in faults.items() if fault)
    if not entered:
        *_, name = (name for name in peers if faults[name] != WRONG)
        longer = partial(trial, peers[name], is_right, 2 * SECONDS)
        entered = (Side(f"{name} (long trial)", longer),)
        note += "; so the ratio is a lower bound"
    return Race(job, case, Side("ours", ours), entered, 2, note)


def trial(run: Callable[[], Any], is_right: Callable[[Any], bool], seconds: int = SECONDS) -> str:
    """Why a peer fails, or nothing."""

    def report(pipe: Connection) -> None:
        most = psutil.Process().memory_info().vms + MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        try:
            pipe.send("" if is_right(run()) else WRONG)
        except Exception as error:
            pipe.send("out of memory" if "alloc" in str(error) else type(error).__name__)

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=report, args=(theirs,))
    process.start()
    process.join()
    if ours.poll():
        return ours.recv()
    return f"over {seconds} s" if process.exitcode == -signal.SIGKILL else "it crashed"


def to_pyagrum(network: Any) -> Any:
    """With each factor scaled to a maximum of one, since pyAgrum takes no logarithms."""
    field, merged = gum.MarkovRandomField(), {}
    for variable, size in enumerate(network.schema.sizes.tolist()):
        field.add(gum.RangeVariable(f"v{variable}", "", 0, size - 1))
    for scope, values in network.factors:  # It allows one factor for each set of variables.
        key = tuple(sorted(scope))
        merged[key] = merged.get(key, 1) * (values / values.max()).transpose(np.argsort(scope))
    for scope, values in merged.items():
        field.addFactor([f"v{variable}" for variable in scope]).fillWith(values.ravel("F").tolist())
    return field


def agrum_engine(field: Any, given: dict[int, int]) -> Any:
    engine = gum.ShaferShenoyMRFInference(field)
    engine.setEvidence(given)
    engine.makeInference()
    return engine


def to_pygms(network: Any) -> Any:
    """In logarithms, and with no zeros: its junction tree gives NaN for those."""
    variables = [pygms.Var(v, size) for v, size in enumerate(network.schema.sizes.tolist())]
    factors = []
    for scope, values in network.factors:
        table = np.maximum(values, 1e-300).transpose(np.argsort(scope))
        factors.append(pygms.Factor([variables[v] for v in sorted(scope)], table))
    return pygms.GraphModel(factors).toLog()


def conditioned(model: Any, given: dict[int, int]) -> tuple[Any, list[int]]:
    """A copy of a pyGMs model under the evidence, and a min-fill order for it."""
    left = model.copy()
    left.condition(given)
    return left, pygms.eliminationOrder(left, "minfill")[0]
