"""Time and memory on two million rows, and the first run's compile time.

`python experiments/speed/footprint.py`
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

import ppl_nbe as nbe
from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.encoding import encode

ROWS = 2_000_000
FIRST_RUNS = {
    "fit and query a mixture": "nbe.NBE().fit(table).query('target', {'sepal width (cm)': 3})",
    "compare iris": "from ppl_nbe_experiments import compare; compare('iris', rows=2)",
}


def large_table(rows: int, links: bool = False) -> pd.DataFrame:
    """40 columns of codes and 10 of measurements, all float64, from 30 classes; 5% are empty.

    With `links`, every other column of codes mostly copies the one before.
    """
    rng = np.random.default_rng(0)
    classes, cells = rng.integers(30, size=rows), np.empty((50, rows))
    for position, column in enumerate(cells):
        usual = rng.integers(5, size=30)[classes]
        if position < 40:
            column[:] = np.where(rng.random(rows) < 0.6, usual, rng.integers(5, size=rows))
        else:
            column[:] = (usual + rng.normal(size=rows)).round(2)
        if links and position in range(1, 40, 2):
            np.copyto(column, cells[position - 1], where=rng.random(rows) < 0.7)
    for column in cells:
        column[rng.random(rows) < 0.05] = np.nan
    return pd.DataFrame(cells.T, copy=False).add_prefix("x")


@contextmanager
def reported(job: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{job}: {time.perf_counter() - start:.1f} s; peak so far {peak:.2f} GB", flush=True)


def step_seconds(table: pd.DataFrame) -> float:
    from timing import Side, measure

    schema = nbe.infer_schema(table)
    data = TrainingSet.build(schema, encode(schema, table))
    prior = em.marginal_prior(data, 1)
    seeds = em.seed(data.sample(64, np.random.default_rng(0)), prior.toward, 0.5, 0.5)
    return measure(Side("ours", partial(em.step, data, seeds, prior))).seconds


def compile_seconds(job: str) -> float:
    """How much longer a job takes with an empty cache than with a full one."""
    prelude = (
        "import ppl_nbe as nbe, sklearn.datasets as d; table = d.load_iris(as_frame=True).frame"
    )
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(2):
            start, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", f"{prelude}\n{job}"], env=env, check=True)
            times.append(time.perf_counter() - start)
    return times[0] - times[1]


def fit_and_use(learner: str) -> None:
    with reported("the table"):
        table = large_table(ROWS, links=learner == "TreeMixture")
    with reported(f"{learner}().fit"):
        model = getattr(nbe, learner)(random_state=0).fit(table)
    with reported(f"score_samples, {model.mixture_!r}"):
        model.score_samples(table)
    with reported("impute"):
        model.impute(table)


def main() -> None:
    for learner in "NBE", "TreeMixture":  # A peak is a whole process's, so each has its own.
        process = multiprocessing.get_context("spawn").Process(target=fit_and_use, args=[learner])
        process.start()
        process.join()
    table = large_table(ROWS)
    tenth, whole = step_seconds(table[: ROWS // 10]), step_seconds(table)
    print(f"EM step, 64 components: {tenth:.3f} s and {whole:.3f} s, {whole / tenth:.1f} times")
    for name, job in FIRST_RUNS.items():
        print(f"compiling for {name}: {compile_seconds(job):.0f} s")


if __name__ == "__main__":
    main()
