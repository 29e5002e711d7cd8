"""The toolkit under threads, worker processes, Ctrl-C and a read-only installation."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest

import ppl_nbe as nbe
from random_mixtures import random_mixture


def python(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def table():
    return random_mixture(0, components=3, continuous=1).sample(400, seed=0)


@pytest.mark.parametrize(
    "script",
    [
        "import ppl_nbe, ppl_nbe_baselines, ppl_nbe_experiments",
        "sys.argv = ['ppl-nbe', '--help']; from ppl_nbe_experiments.cli import main; main()",
    ],
)
def test_starting_up_loads_nothing_heavy(script):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = python(f"{report}\n{script}", check=True)
    loaded = set(result.stderr.split())
    assert "ppl_nbe_experiments" in loaded
    assert not loaded & {"torch", "pgmpy", "arviz", "matplotlib", "sklearn"}


def test_several_threads_fit_and_query_at_once(table):
    def job(seed):
        model = nbe.NBE(effort=0.2, random_state=seed).fit(table)
        return nbe.PyroEnumeration(model.mixture_).query_many("c0", table).to_numpy()

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(job, [0, 1] * 3))
    np.testing.assert_allclose(together, [job(0), job(1)] * 3, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_worker_processes_fit_and_query_after_the_parent_has(table, method):
    learner = nbe.NBE(effort=0.2, n_jobs=2, random_state=0)
    expected = learner.fit(table).score_samples(table)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        refitted = pool.submit(partial(learner.fit, table)).result(timeout=120)
        scores = pool.submit(methodcaller("score_samples", table), learner).result(timeout=120)
    np.testing.assert_array_equal(scores, expected)
    np.testing.assert_array_equal(refitted.score_samples(table), expected)


def test_it_runs_with_nowhere_to_cache(tmp_path):
    # Root may write anywhere, so a file stands where each cache folder would go.
    source = Path(nbe.__file__).parent
    shutil.copytree(source, tmp_path / "ppl_nbe", ignore=shutil.ignore_patterns("__pycache__"))
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    script = """
import ppl_nbe as nbe
mixture = nbe.Mixture(nbe.Schema.from_states({"a": "xy"}), [1.0], [[0.25], [0.75]])
print(nbe.__file__, mixture.query("a")["y"])
"""
    result = python(script, cwd=tmp_path, env=os.environ | folders)
    assert result.stdout.split() == [str(tmp_path / "ppl_nbe" / "__init__.py"), "0.75"], (
        result.stderr
    )
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_ends_a_fit_that_would_not_end_by_itself():
    script = """
import signal, numpy as np, ppl_nbe as nbe
signal.signal(signal.SIGINT, signal.default_int_handler)
table = np.random.default_rng(0).integers(4, size=(20_000, 30))
nbe.NaiveBayesMixture(64, max_iter=2).fit(table)
signal.signal(signal.SIGALRM, lambda *_: print("fitting", flush=True))
signal.setitimer(signal.ITIMER_REAL, 0.5)
nbe.NaiveBayesMixture(64, max_iter=10**9, tol=0, n_init=4, n_jobs=2).fit(table)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            assert process.stdout.readline() == "fitting\n"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
