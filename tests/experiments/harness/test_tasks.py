"""Models as subjects: tasks, references and the researcher's choices, against brute force."""

import json
import math
import sys
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments import Contestant, Results, compare
from ppl_nbe_experiments.harness import measuring
from ppl_nbe_experiments.harness.contestants import ENGINE_NAMES, built_in
from ppl_nbe_experiments.report import glossary, tables
from small_problems import clustered_table, command, diamond

PLAIN = {"curves": False, "seed": 0}
GIVEN = {4: 1}


def ising(side=3):
    """A grid of random couplings, and the weight of each of its states."""
    rng, count = np.random.default_rng(0), side * side
    edges = [(v, v + 1) for v in range(count) if (v + 1) % side]
    edges += [(v, v + side) for v in range(count - side)]
    factors = [bn.Factor(edge, np.exp(rng.normal(size=(2, 2)))) for edge in edges]
    weights = np.zeros([2] * count)
    for state in product([0, 1], repeat=count):
        weights[state] = math.prod(table[state[a], state[b]] for (a, b), table in factors)
    schema = nbe.Schema.from_states(dict.fromkeys(range(count), (0, 1)))
    return bn.MarkovNetwork(schema, tuple(factors)), weights


GRID, WEIGHTS = ising()
FITTING = WEIGHTS * (np.indices(WEIGHTS.shape)[4] == 1)
MARGINALS = [
    np.moveaxis(FITTING, v, 0).reshape(2, -1).sum(axis=1) / FITTING.sum() for v in range(9)
]


@pytest.fixture
def posed(tmp_path):
    """The grid's file, with its evidence and its answers beside it."""
    GRID.save(path := tmp_path / "grid.uai")
    (tmp_path / "grid.uai.evid").write_text("1 4 1")
    cells = " ".join(f"2 {no:.6g} {yes:.6g}" for no, yes in MARGINALS)
    (tmp_path / "grid.uai.MAR").write_text(f"MAR\n9 {cells}")
    (tmp_path / "grid.uai.PR").write_text(f"PR\n{np.log10(FITTING.sum()):.6g}")
    return path


class Careless:
    """Uniform marginals, Z of 100, and the first state, for which it makes a wild claim."""

    def __init__(self, network):
        self.names = network.schema.names

    def query(self, variables, given):
        return np.full([2] * len(variables), 0.5 ** len(variables))

    def log_partition(self, given):
        return math.log(100)

    def most_probable(self, given, variables=None):
        return nbe.Mode(dict.fromkeys(self.names, 0), 1e6, True)


def rows_of(results, engine):
    return results.queries.query("engine == @engine").set_index("task")


def decline_exact_inference(monkeypatch, when=lambda evidence: True):
    """For the engine `exact` and the harness's own use of it, but not for weighing a full state."""

    class Picky(bn.Exact):
        def condition(self, targets, evidence, *more, **named):
            if len(evidence.slots) < len(self.schema) and when(evidence):
                raise nbe.Declined("too large")
            return super().condition(targets, evidence, *more, **named)

        def answer(self, query):
            self.condition(query.targets, query.evidence)
            return super().answer(query)

        def answer_partition(self, evidence):
            self.condition([], evidence)
            return super().answer_partition(evidence)

        def answer_mode(self, targets, evidence):
            self.condition(targets, evidence)
            return super().answer_mode(targets, evidence)

    monkeypatch.setattr(bn, "Exact", Picky)


def test_each_task_has_the_competitions_error_against_the_models_files(posed):
    results = compare(posed, engines=["exact", Careless], **PLAIN)
    assert results.models.empty
    assert rows_of(results, "exact")["error"].max() < 1e-6
    rows, hidden = rows_of(results, "Careless"), np.delete(MARGINALS, 4, axis=0)
    assert rows["reference"].to_dict() == {"mar": "file", "pr": "file", "map": "exact"}
    expected = {
        "mar": np.sqrt(1 - np.sqrt(hidden / 2).sum(axis=1)).mean(),
        "pr": abs(2 - np.log10(FITTING.sum())),
        "map": np.log10(FITTING.max() / WEIGHTS[0, 0, 0, 0, 1, 0, 0, 0, 0]),
    }
    assert rows["error"].to_dict() == pytest.approx(expected, abs=1e-5)
    assert rows["error_vs_exact"]["mar"] == pytest.approx(abs(hidden - 0.5).mean(), abs=1e-6)
    assert rows["score"]["mar"] == pytest.approx(0, abs=1e-6)
    assert set(rows["given"]) == {'{"4": 1}'}


def test_the_command_reports_on_three_tasks_with_no_options(posed, capsys):
    status, out, _ = command(capsys, "compare", posed, "--no-curves", "--out", posed.parent / "out")
    assert status == 0
    assert max(map(len, out.splitlines()[:-1])) <= 100
    results = Results.load(posed.parent / "out")
    answered = results.totals.query("engine in ['exact', 'bp']")
    assert answered["task"].tolist() == ["mar", "pr", "map"] * 2
    assert set(answered["queries"]) == {3}
    assert [part[:6] for part in results.findings[0].split(". ")] == ["On MAR", "On PR,", "On MAP"]
    assert (posed.parent / "out/report/error-against-time.pdf").is_file()


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        ("evid", "1 4 0", "the answer for other evidence"),
        ("evid", "1 40 0", "does not fit its model"),
        ("MAR", "MAR 1 2 0.5 0.5", "other variables or states"),
    ],
)
def test_files_of_another_problem_are_refused(suffix, text, cause, posed):
    posed.with_suffix(f".uai.{suffix}").write_text(text)
    with pytest.raises(nbe.InputError, match=cause):
        compare(posed)


def test_a_partition_function_in_nats_is_pointed_out(posed):
    posed.with_suffix(".uai.PR").unlink()
    posed.with_suffix(".pr").write_text(f"PR {np.log(FITTING.sum())}")
    results = compare(posed, engines=["exact"], tasks="pr", **PLAIN)
    assert any("Check the .PR file of grid" in finding for finding in results.findings)


def test_own_queries_are_asked_on_every_task_with_soft_evidence_too():
    queries = [([0, 8], GIVEN), ([1], {"4": "1", 2: {0: 0.1, 1: 0.9}})]
    tasks = ["mar", "pr", "map", "mmap"]
    results = compare(GRID, engines=["exact", Careless], queries=queries, tasks=tasks, **PLAIN)
    soft = FITTING * np.where(np.indices(WEIGHTS.shape)[2], 0.9, 0.1)
    values = rows_of(results, "exact")["log10_value"]
    summed = [FITTING.sum(axis=tuple(range(1, 8))), np.moveaxis(soft, 1, 0).reshape(2, -1).sum(1)]
    np.testing.assert_allclose(values["pr"], np.log10([FITTING.sum(), soft.sum()]))
    np.testing.assert_allclose(values["map"], np.log10([FITTING.max(), soft.max()]))
    np.testing.assert_allclose(values["mmap"], np.log10([each.max() for each in summed]))
    np.testing.assert_allclose(
        rows_of(results, "Careless")["error"]["mmap"],
        np.log10([each.max() / each.flat[0] for each in summed]),
    )
    assert json.loads(results.queries["given"].iloc[1]) == {"4": 1, "2": {"0": 0.1, "1": 0.9}}


def test_the_command_takes_the_same_choices(posed, monkeypatch, capsys):
    monkeypatch.chdir(posed.parent)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("ppl_nbe_experiments.report.page.write_report", lambda *_: None)
    (posed.parent / "my_engines.py").write_text(
        "import ppl_nbe_baselines as bn\n"
        "def Mine(network, seed): return bn.Gibbs(network, draws=50, seed=seed)"
    )
    typed = "--task mar,map --scenario 0.3 --seed 1 --seed 2 --rows 3 --no-curves --out out"
    options = ["--engine", "bp,my_engines:Mine", "--baseline", "Mine", "--query", "0, 8 | 4=1"]
    assert command(capsys, "compare", posed, *typed.split(), *options)[0] == 0
    expected = compare(
        posed,
        engines=["bp", sys.modules["my_engines"].Mine],
        baseline="Mine",
        tasks=["mar", "map"],
        scenarios=[0.3],
        queries=[([0, 8], GIVEN)],
        seed=[1, 2],
        rows=3,
        curves=False,
    )
    loaded = Results.load("out")
    assert set(loaded.pairs["baseline"]) == {"Mine"}
    columns = ["engine", "task", "scenario", "seed", "asked", "given", "error"]
    pd.testing.assert_frame_equal(loaded.queries[columns], expected.queries[columns])


def test_a_share_of_a_markov_network_is_observed_at_possible_states():
    equal = [bn.Factor((v, v + 1), np.eye(2)) for v in range(8)]
    chain = bn.MarkovNetwork(GRID.schema, tuple(equal))
    results = compare(chain, engines=["exact"], scenarios=[1 / 3], rows=30, **PLAIN)
    evidence = [json.loads(text) for text in results.queries["given"]]
    assert {len(given) for given in evidence} == {3}
    assert {tuple(set(given.values())) for given in evidence} == {(0,), (1,)}
    assert results.failures.empty


def test_a_size_is_used_by_a_networks_scenarios():
    results = compare(diamond(), engines=["bp"], scenarios=["many"], sizes=[3], rows=4, **PLAIN)
    assert results.queries["asked"].str.count(",").tolist() == [2] * 4


def test_a_mixture_is_learned_only_if_it_runs_and_the_subject_gives_rows():
    assert compare(diamond(), engines=["bp", "gibbs"], rows=2, **PLAIN).models.empty
    table = compare(clustered_table(), engines=["bp"], baseline="exact", rows=2, sizes=[1])
    assert list(table.models["model"]) == ["tree-network", "marginal"]
    with pytest.raises(nbe.InputError, match="gives no rows to learn 'nbe' from"):
        compare(GRID, engines=["nbe"])


def test_a_mixtures_answers_to_pr_and_map_are_held_against_the_truth():
    given, joint = {"D": "yes"}, diamond().joint().xs("yes", level="D")
    options = {"queries": [(None, given)], "tasks": ["pr", "map"], "recipe": "paper"}
    results = compare(diamond(), engines=["nbe", "marginal"], samples=300, **options, **PLAIN)
    rows = rows_of(results, "nbe")
    assert rows["error_vs_exact"].tolist() == [0, 0]
    assert rows["error"]["pr"] == pytest.approx(
        abs(rows["log10_value"]["pr"] - np.log10(joint.sum()))
    )
    gaps = np.log10(joint.max() / joint)
    assert np.isclose(gaps, rows_of(results, "marginal")["error"]["map"]).any()


def test_models_of_pgmpy_and_pyro_are_subjects():
    import pyro
    import pyro.distributions as dist

    def coins():
        first = pyro.sample("first", dist.Bernoulli(0.25))
        pyro.sample("second", dist.Bernoulli(0.5 + 0.25 * first))

    pgmpy = compare(GRID.to_pgmpy(), engines=["exact"], tasks=["pr"], **PLAIN)
    assert pgmpy.queries["log10_value"].item() == pytest.approx(np.log10(WEIGHTS.sum()))
    ours = compare(coins, engines=["exact"], tasks=["pr"], queries=[(None, {"second": 1})], **PLAIN)
    assert 10 ** ours.queries["log10_value"].item() == pytest.approx(0.75 * 0.5 + 0.25 * 0.75)


def test_where_exact_inference_declines_the_reference_is_estimated_and_marked(monkeypatch):
    options = {"queries": [(None, GIVEN)], "tasks": ["mar", "pr", "map"], **PLAIN}
    truth = rows_of(compare(GRID, engines=["exact", Careless], **options), "Careless")
    decline_exact_inference(monkeypatch)
    monkeypatch.setattr(
        bn,
        "Auto",
        lambda model, time_limit, seed: bn.ImportanceSampling(model, seed=seed, max_bytes=64),
    )
    results = compare(GRID, engines=["exact", Careless], **options)
    rows = rows_of(results, "Careless")
    assert rows["reference"].tolist() == ["estimated", "estimated", "best found"]
    doubt = rows["reference_uncertainty"][["mar", "pr"]]
    assert (doubt > 0).all()
    assert (abs(rows["error"] - truth["error"])[doubt.index] < 4 * doubt).all()
    assert (
        tables.engines(results).text.query("engine == 'Careless'")["error"].str.contains("‡").all()
    )
    assert any("Its own uncertainty is" in finding for finding in results.findings)
    close = compare(GRID, engines=["gibbs"], tasks="mar", **PLAIN)
    assert "the reference is too uncertain" in close.findings[0]


def test_a_mean_error_never_rests_on_the_easy_queries_alone(monkeypatch):
    """The last resort has time for a few hard queries. Errors are known up to there, not after."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)

    class Slow(bn.LoopyBP):
        def answer(self, query):
            clock.now += 1
            return super().answer(query)

    decline_exact_inference(monkeypatch, when=lambda evidence: evidence.slots[0] % 2)
    monkeypatch.setattr(measuring, "time", clock)
    monkeypatch.setattr(bn, "Auto", lambda model, time_limit: Slow(model))
    options = {"engines": ["gibbs"], "scenarios": ["few"], "rows": 30, **PLAIN}
    assert compare(diamond(), **options).queries["error"].notna().all()
    known = compare(diamond(), reference_seconds=2.5, **options).queries["error"].notna()
    assert 3 <= known.sum() < 30
    assert known.is_monotonic_decreasing


def test_a_point_of_a_curve_that_runs_out_of_time_costs_the_others_nothing(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)

    class Dawdler(bn.Exact):
        def __init__(self, network, pause=0):
            super().__init__(network)
            self.pause = pause

        def answer(self, query):
            clock.now += self.pause
            return super().answer(query)

    monkeypatch.setattr(measuring, "time", clock)
    slow = Contestant("slow", Dawdler, dial=("pause", [0, 1]))
    results = compare(diamond(), engines=["bp", slow], scenarios=["few"], rows=10, seconds=11)
    curves = results.curves.set_index(["engine", "effort"])
    assert curves.loc[("slow", "pause=1"), ["queries", "out_of_time"]].tolist() == [6, 4]
    assert set(curves.drop(("slow", "pause=1"))["queries"]) == {10}
    assert curves["error"]["bp", ""] == results.totals["error"][0]
    assert results.failures.iloc[0].tolist()[1:4] == ["slow pause=1", "out of time", 4]
    assert any("slow at pause=1" in finding for finding in results.findings)


@pytest.mark.parametrize(
    ("engine", "status", "reason"),
    [
        (
            SimpleNamespace(query=lambda variables, given: {}),
            "declined",
            "no method `log_partition`",
        ),
        (SimpleNamespace(log_probability=lambda given: 0), "declined", "no method `log_partition`"),
        (SimpleNamespace(log_partition=lambda given: math.nan), "failed", "must be a logarithm"),
        (SimpleNamespace(most_probable=lambda given: {0: 1}), "failed", "left out the variable 1"),
    ],
)
def test_a_task_that_an_engine_lacks_or_botches_is_recorded(engine, status, reason):
    task = "map" if hasattr(engine, "most_probable") else "pr"
    results = compare(GRID, engines={"exact": "exact", "mine": engine}, tasks=[task], **PLAIN)
    assert results.failures[["method", "status"]].to_numpy().tolist() == [["mine", status]]
    assert reason in results.failures["reason"].item()


def test_every_engine_has_a_look_of_its_own_and_a_line_of_legend():
    looks = [glossary.look(built_in(name).name) for name in ENGINE_NAMES]
    assert all(look.meaning for look in looks)
    assert len({look.colour for look in looks}) == len(looks)
