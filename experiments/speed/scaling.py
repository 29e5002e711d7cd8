"""Two threads against one, and the command's start-up."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mixture_learning import CODED
from mixture_peers import binned, fitted, raw
from timing import Race, Side

import ppl_nbe as nbe


def races() -> Iterator[Race]:
    for name in ["house-votes", "splice", "twenty/nltcs", "landsat"]:
        yield two_threads(
            f"default fit, {name}", partial(nbe.NBE(random_state=0, **CODED).fit, binned(name))
        )
    table = binned("letter")
    plain = nbe.NaiveBayesMixture(256, max_iter=30, tol=0, random_state=0, **CODED)
    yield two_threads("30 EM steps, letter, 256 components", partial(plain.fit, table))
    for size in (128, 1024):
        mixture = fitted(table, size, **CODED)
        many = partial(mixture.query_many, "x0", mixture.sample(100_000, seed=0))
        yield two_threads(f"100,000 queries, letter, {size:,} components", many)

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "credit.npz")
        nbe.NBE(random_state=0).fit(raw("credit-screening")).mixture_.save(model)
        imports = Side(
            "import pandas, numba", partial(run, sys.executable, "-c", "import pandas, numba")
        )
        command = Path(sys.executable).with_name("ppl-nbe")
        for kind, target in [("categorical", "class"), ("continuous", "A2")]:
            query = Side("ours", partial(run, command, "query", model, target, "--given", "A9=t"))
            yield Race("ppl-nbe query, whole process", f"{kind} target", query, (imports,), 0.5)


def two_threads(case: str, job: Callable[[], object]) -> Race:
    return Race(
        "Two threads against one",
        case,
        Side("ours", job, threads=2),
        (Side("one thread", job),),
        1.7,
    )


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
