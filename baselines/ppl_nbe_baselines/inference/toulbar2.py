"""The most probable assignment by toulbar2's branch and bound, which `pytoulbar2` installs."""

import json
import math
import subprocess
import sys
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ppl_nbe.arguments import require_positive
from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.queries.answer import Answer
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.queries.tasks import Mode
from ppl_nbe_baselines.inference.conditioning import NetworkEngine
from ppl_nbe_baselines.inference.graph import NOTHING, FactorGraph, logarithms
from ppl_nbe_baselines.inference.narrowing import simplified

_WORKER = str(Path(__file__).with_name("toulbar2_worker.py"))
_GRACE_SECONDS = 10


class Toulbar2(NetworkEngine):
    """`most_probable` by toulbar2, and no other task. It needs `pip install ppl-nbe[toulbar2]`.

    The solver rounds each factor's logarithms to seven decimals, so a mode that it proves is the
    best to within that.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        time_limit: Seconds of CPU time, rounded up, after which the best so far is the answer.
    """

    def __init__(self, network: Any, *, time_limit: float = 20):
        self.time_limit = require_positive("time_limit", time_limit)
        if not is_installed():
            raise Declined("Toulbar2 needs the package pytoulbar2: pip install 'ppl-nbe[toulbar2]'")
        super().__init__(network)

    def answer(self, query: Query) -> Answer:
        raise Declined("Toulbar2 only finds the most probable assignment")

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        self._require_all(targets, evidence)
        conditioned = self.condition(targets, evidence, whole=True)
        state, proved = solve(conditioned.graph, self.time_limit)
        doubt = "" if proved else f"the search was stopped after {self.time_limit:g} seconds"
        return self._mode(targets, conditioned, state, doubt)


def is_installed() -> bool:
    return find_spec("pytoulbar2") is not None


def solve(
    graph: FactorGraph, seconds: float, grace: float = _GRACE_SECONDS
) -> tuple[np.ndarray, bool]:
    """The best state that toulbar2 finds in so long, and whether it is proved the best.

    It runs in a process of its own, as it keeps global state and takes over Ctrl-C. That process
    is ended if it has not answered `grace` seconds after its time is up.
    """
    simpler = simplified(graph, NOTHING)
    sizes, bounds, scopes, _, starts, *_, values = simpler.graph
    if len(bounds) == 1:
        return simpler.widened(np.zeros_like(sizes)), True
    costs = -logarithms(values)
    factors = [
        (scopes[slice(*edges)].tolist(), costs[slice(*cells)].tolist())
        for edges, cells in zip(pairwise(bounds), pairwise(starts), strict=True)
    ]
    problem = json.dumps(
        {"sizes": sizes.tolist(), "factors": factors, "seconds": math.ceil(seconds)}
    )
    try:
        command, patience = [sys.executable, "-P", _WORKER], math.ceil(seconds) + grace
        done = subprocess.run(
            command, input=problem, capture_output=True, text=True, timeout=patience, check=True
        )
        state, finished = json.loads(done.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        state, finished = None, False
    except subprocess.CalledProcessError as error:
        reason = error.stderr.strip().rpartition("\n")[2] or f"status {error.returncode}"
        raise Declined(f"toulbar2 failed: {reason}") from None
    if state is not None:
        return simpler.widened(np.array(state)), finished
    if finished:
        raise ImpossibleEvidence
    raise Declined(f"toulbar2 found no possible assignment in {seconds:g} seconds")
