import json
import os
import pickle
import shutil
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments import Contestant, Results, compare, run_study
from ppl_nbe_experiments.cli.choices import parse_engines
from ppl_nbe_experiments.harness import cells, provenance
from ppl_nbe_experiments.report.tables import tables
from ppl_nbe_experiments.studies import runner
from ppl_nbe_experiments.studies.workers import Workers, local_workers
from small_problems import clustered_table, diamond

STUDY = """
datasets = ["one.csv", "two.csv", "diamond.bif"]
sizes = [1, 2]
samples = 200
learners.nbe.use = "nbe-paper"
learners.tree-network = {}
budget.rows = 8

[engines]
nbe = {}
bp = {}
gibbs = { options = { draws = 200 } }
"""
CELLS = 2 * (2 + 3 + 3) + (3 + 3 + 3)
"""On each dataset: its models; its engines; the evidence, and two references on its network."""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    clustered_table(60, seed=1).to_csv(folder / "one.csv", index=False)
    clustered_table(2_000, seed=2).to_csv(folder / "two.csv", index=False)
    diamond().save(folder / "diamond.bif")
    (folder / "study.toml").write_text(STUDY)
    return folder


class Pickling(ThreadPoolExecutor):
    """Its arguments go through pickle, as they do on the way to a process."""

    def submit(self, function, *arguments):
        return super().submit(function, *pickle.loads(pickle.dumps(arguments)))


@contextmanager
def thread_workers(jobs):
    with Pickling(1) as executor:
        yield Workers(executor, lambda: 1)


def run_here(folder, **options):
    """Run a study without starting processes or drawing. Gives the results and the steps taken."""
    steps = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "local_workers", thread_workers)
        patch.setattr("ppl_nbe_experiments.report.page.write_report", lambda *_: None)
        results = run_study(
            folder / "study.toml",
            folder / "out",
            **{"progress": lambda step, *_: steps.append(step)} | options,
        )
    return results, steps


@pytest.fixture(scope="module")
def unbroken(home):
    results, steps = run_here(home)
    assert len(steps) == CELLS
    return results


@pytest.fixture
def done(home, unbroken, tmp_path):
    """A copy of the study with all its cells finished."""
    return shutil.copytree(home, tmp_path / "copy")


@pytest.fixture
def fresh(done):
    shutil.rmtree(done / "out")
    return done


def assert_same_accuracy(results, expected):
    for name in ("models", "model_pairs", "summary", "pairs", "queries"):
        tables = [getattr(each, name) for each in (results, expected)]
        tables = [table.drop(columns=table.filter(regex="seconds|time_ratio")) for table in tables]
        pd.testing.assert_frame_equal(*tables, rtol=1e-12)


def edit(folder, old, new):
    (folder / "study.toml").write_text(STUDY.replace(old, new))


def test_a_study_agrees_with_compare(home, unbroken):
    options = {"recipe": "paper", "rows": 8, "sizes": [1, 2], "seconds": 1e6}
    alone = compare(home / "two.csv", engines=["bp"], **options).summary
    within = unbroken.summary.query("dataset == 'two' and engine != 'gibbs'")
    for column in ("mean_log_prob", "error_vs_exact"):
        assert within[column].tolist() == pytest.approx(alone[column].tolist())


def test_a_cell_records_its_settings_data_and_machine(done):
    for path in (done / "out/cells").iterdir():
        with zipfile.ZipFile(path) as cell:
            header = json.loads(cell.read("cell.json"))
            machine = json.loads(cell.read("machine.json"))
        assert header["labels"]["seed"] == 0
        assert "data" in header["settings"] or header["needs"]
        assert all((path.parent / f"{need}.zip").exists() for need in header["needs"])
        assert machine["learning_threads"] == 1
        assert machine["versions"]["pandas"] == pd.__version__


def test_a_rerun_does_nothing_but_a_damaged_cell(done, unbroken):
    assert run_here(done)[1] == []
    cell = next((done / "out/cells").iterdir())
    cell.write_bytes(cell.read_bytes()[:200])
    results, steps = run_here(done)
    assert len(steps) == 1
    assert_same_accuracy(results, unbroken)


def test_a_changed_setting_reruns_only_the_cells_that_it_touches(done, unbroken):
    edit(done, "draws = 200", "draws = 300")
    assert {step.partition(": ")[2] for step in run_here(done)[1]} == {"asked gibbs"}
    edit(done, "bp = {}", "renamed = { use = 'bp' }")
    assert run_here(done)[1] == []
    edit(done, "tree-network = {}", "tree-network.options.kappa = 1e-9")
    steps = run_here(done, only=["one"])[1]
    assert len(steps) == 5
    assert not any("nbe" in step for step in steps)
    edit(done, "", "")
    assert_same_accuracy(run_here(done)[0], unbroken)


def test_one_changed_value_reruns_its_dataset(done):
    table = pd.read_csv(done / "one.csv")
    table.loc[0, "count"] = (table.loc[0, "count"] + 1) % 3
    table.to_csv(done / "one.csv", index=False)
    assert [step.partition(":")[0] for step in run_here(done)[1]] == ["one"] * 8


def test_an_edit_to_the_source_reruns_every_cell(done, tmp_path, monkeypatch):
    source = tmp_path / "package/learner.py"
    source.parent.mkdir()
    monkeypatch.setattr(provenance, "files", lambda package: source.parent)
    monkeypatch.setattr(cells, "code_digest", provenance.code_digest.__wrapped__)
    for text, reruns in [("steps = 1", 8), ("steps = 1", 0), ("steps = 2", 8)]:
        source.write_text(text)
        assert len(run_here(done, only=["two"])[1]) == reruns


def test_failed_cells_stop_nothing_else_and_are_tried_again(done):
    edit(done, "tree-network = {}", "tree-network.options.kappa = -1")
    (done / "two.csv").write_text("")
    results, _ = run_here(done)
    failed = results.failures.set_index(["dataset", "method"])["reason"]
    assert "empty" in failed["two", "reading"]
    assert "kappa" in failed["one", "tree-network"]
    assert "could not be learned" in failed["one", "bp"]
    assert set(results.summary.query("dataset == 'diamond'")["engine"]) == {"nbe", "bp", "gibbs"}
    assert "one: failed tree-network" in run_here(done)[1]


def test_seeds_are_pooled(done, unbroken):
    edit(done, "sizes", "seeds = [0, 1]\nsizes")
    results, steps = run_here(done, only=["two"])
    assert len(steps) == 8
    once = unbroken.summary.query("dataset == 'two'")["queries"]
    assert results.summary["queries"].tolist() == (2 * once).tolist()


POSED = """
datasets = ["*.uai", { source = "diamond.bif", queries = [{ ask = "A", given = { D = "yes" } }] }]
tasks = ["mar", "pr", "map"]
seeds = [0, 1]
baseline = "short"
curves = true
engines.exact = {}
engines.short = { use = "weighting", options.draws = 20, dial.draws = [10] }
"""


def test_a_study_takes_posed_problems_stated_queries_and_tasks(fresh):
    diamond().save(fresh / "posed.uai")
    (fresh / "posed.uai.evid").write_text("1 3 1")
    (fresh / "posed.uai.PR").write_text(f"PR {np.log10(diamond().joint()[:, :, :, 'yes'].sum())}")
    (fresh / "study.toml").write_text(POSED)
    results, steps = run_here(fresh)
    assert steps.count("posed: asked exact") == 1
    assert steps.count("posed: asked short") == 2
    assert set(results.queries["given"]) == {'{"3": 1}', '{"D": "yes"}'}
    assert set(results.curves["effort"]) == {"", "draws=10"}
    short = Contestant("short", bn.LikelihoodWeighting, options={"draws": 20})
    alone = compare(fresh / "posed.uai", engines=["exact", short], seed=[0, 1], curves=False)
    columns = ["engine", "task", "seed", "error", "reference"]
    within = results.queries.query("dataset == 'posed'")
    pd.testing.assert_frame_equal(within[columns], alone.queries[columns])
    errors = {table.name: table.text for table in tables(results)}["errors"]
    assert errors.query("engine == 'exact'")["under 0.01"].tolist() == ["2"] * 6


ENGINE = """
import ppl_nbe_baselines as bn
from mine_helper import draws

class Mine(bn.Gibbs):
    "My sampler."

    def __init__(self, network, seed, chains=2):
        super().__init__(network, seed=seed, chains=chains, draws=draws())
"""


def test_an_own_engine_enters_a_study_and_runs_again_when_its_source_changes(done, monkeypatch):
    monkeypatch.syspath_prepend(done)
    (done / "mine.py").write_text(ENGINE)
    (done / "mine_helper.py").write_text("def draws(): return 50")
    engines = parse_engines(["mine=mine:Mine"])
    (done / "study.toml").write_text(f"baseline = 'mine'{STUDY}mine.options.chains = 3")

    results, steps = run_here(done, engines=engines, only=["diamond"])
    assert steps == ["diamond: asked mine"]
    assert set(results.pairs["baseline"]) == {"mine"}
    assert results.about["legend"]["mine"] == "My sampler, with chains=3"
    assert run_here(done, engines=engines, only=["diamond"])[1] == []
    (done / "mine_helper.py").write_text("def draws(): return 60")
    assert run_here(done, engines=engines, only=["diamond"])[1] == steps


def test_an_engine_made_at_run_time_reaches_a_worker_and_is_never_taken_from_disk(done):
    for draws in (10, 20):
        engines = {"mine": lambda network, n=draws: bn.Gibbs(network, draws=n, seed=0)}
        assert run_here(done, engines=engines, only=["diamond"])[1] == ["diamond: asked mine"]


def test_a_killed_study_leaves_no_process_and_resumes_to_the_same_figures(fresh, unbroken):
    script = "from ppl_nbe_experiments.cli import main; main()"
    arguments = [sys.executable, "-c", script, "study", "study.toml", "--out", "out"]
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    with subprocess.Popen(arguments, cwd=fresh, env=environment, stderr=subprocess.PIPE) as study:
        for _ in range(4):
            study.stderr.readline()
        children = psutil.Process(study.pid).children()
        study.kill()
    assert children
    deadline = time.monotonic() + 60
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    results, steps = run_here(fresh)
    assert 0 < len(steps) <= CELLS - 4
    assert_same_accuracy(results, unbroken)
    assert_same_accuracy(Results.load(fresh / "out"), unbroken)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_local_process_that_dies_loses_only_its_own_cell():
    with local_workers(1) as workers:
        doomed, after = workers.executor.submit(os._exit, 1), workers.executor.submit(abs, -2)
        assert after.result() == 2
        with pytest.raises(nbe.InputError, match="process died"):
            doomed.result()


def local_cluster(**settings):
    return pytest.importorskip("distributed").LocalCluster(
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        death_timeout=120,
        **settings,
    )


def test_a_lost_scheduler_gets_one_line_and_the_finished_cells_are_kept(fresh, unbroken):
    steps = []
    pytest.importorskip("distributed")  # Loaded later, its defaults would go with this setting.
    impatient = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "3s"})
    with impatient, local_cluster(n_workers=1, processes=False) as cluster:

        def stop_the_scheduler(step, *_):
            steps.append(step)
            if len(steps) == 3:
                cluster.sync(cluster.scheduler.close)

        with pytest.raises(nbe.InputError, match="lost the Dask scheduler"):
            run_here(fresh, scheduler=cluster.scheduler_address, progress=stop_the_scheduler)
    assert not any("failed" in step for step in steps)
    results, rest = run_here(fresh)
    assert len(rest) == CELLS - len(steps)
    assert_same_accuracy(results, unbroken)


def test_a_cluster_that_loses_a_worker_gives_the_same_figures(fresh, unbroken):
    cluster = local_cluster(n_workers=2)
    steps = []
    with cluster:
        victim = psutil.Process(cluster.workers[0].pid)

        def kill_one(step, *_):
            steps.append(step)
            if len(steps) == 2:
                victim.kill()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("ppl_nbe_experiments.studies.workers.code_digest", os.getpid)
            with pytest.raises(nbe.InputError, match="same copy of ppl-nbe"):
                run_here(fresh, scheduler=cluster.scheduler_address)
        results, _ = run_here(fresh, scheduler=cluster.scheduler_address, progress=kill_one)
    assert len(steps) == CELLS
    assert not is_alive(victim)
    assert_same_accuracy(results, unbroken)
