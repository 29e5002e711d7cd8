import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments import Contestant, Dataset, compare
from ppl_nbe_experiments.harness import learners, measuring
from ppl_nbe_experiments.report.wording import times
from small_problems import clustered_table, command, diamond

QUICK = {"recipe": "paper", "rows": 12, "seconds": 1e6}


def log_probs(results, engine):
    return results.queries.query("engine == @engine")["log_prob"].to_numpy()


@pytest.fixture(scope="module")
def results():
    return compare(clustered_table(), **QUICK)


def test_every_default_engine_answers_every_query(results):
    summary = results.summary
    assert list(summary["engine"].unique()) == [
        *("nbe", "tree-mixture", "pyro", "exact", "bp", "gibbs", "gibbs-1x1k"),
        *("weighting", "marginal"),
    ]
    due = 12 * summary["size"].where(summary["scenario"] == "single", 1)
    assert (summary["queries"] == due).all()
    assert (summary[["seconds_per_query", "setup_seconds"]] > 0).all(axis=None)
    assert results.failures.empty


def test_inference_error_is_against_the_engines_own_model(results):
    error = results.summary.groupby("engine")["error_vs_exact"].max()
    assert error[["nbe", "tree-mixture", "exact", "marginal"]].max() == 0
    assert error["pyro"] < 1e-6
    assert 0 < error["gibbs"] < 0.1


def test_the_joint_of_every_variable_is_the_models_test_likelihood():
    table = clustered_table()
    options = QUICK | {"rows": 100, "sizes": [4], "scenarios": ["marginal"]}
    results = compare(table[:200], test=table[200:], engines=["exact", "marginal"], **options)
    by_model = results.summary.set_index("model")["mean_log_prob"]
    likelihoods = results.models.set_index("model")["test_log_likelihood"]
    np.testing.assert_allclose(by_model, likelihoods[by_model.index], rtol=1e-6)

    [fold] = Dataset(table[:200], test=table[200:]).folds()
    network = bn.TreeNetwork(random_state=0).fit(fold.train, validation=fold.hold_out)
    assert likelihoods["tree-network"] == pytest.approx(network.score(fold.test))


def test_the_p_value_is_a_paired_t_test_on_each_rows_mean(results):
    queries = results.queries.query("scenario == 'single' and size == 3")
    by_row = queries.pivot_table("log_prob", "row", "engine")
    pair = results.pairs.query("engine == 'exact' and scenario == 'single' and size == 3").iloc[0]
    assert pair["p_value"] == pytest.approx(ttest_rel(by_row["exact"], by_row["nbe"]).pvalue)
    assert pair["gap"] == pytest.approx((by_row["exact"] - by_row["nbe"]).mean())
    assert set(results.pairs.query("engine == 'pyro' and baseline == 'nbe'")["outcome"]) == {"tie"}


def test_pooled_sizes_get_the_standard_error_of_their_own_mean(results):
    """A row has more queries at some sizes than at others. This is the sandwich estimator."""
    queries = results.queries.query("scenario == 'single'")
    wide = queries.pivot(index=["row", "size", "query"], columns="engine", values="log_prob")
    gaps = wide["exact"] - wide["nbe"]
    sums = (gaps - gaps.mean()).groupby("row").sum()
    stderr = np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(gaps)
    pair = results.pairs.query("engine == 'exact' and scenario == 'single' and size == 0").iloc[0]
    assert (pair["gap"], pair["gap_stderr"]) == pytest.approx((gaps.mean(), stderr))


def test_two_engines_on_one_model_are_told_apart_by_their_error(results):
    assert sum("gave the same answers as pyro" in each for each in results.findings) == 3
    on_network = compare(clustered_table(), engines=["gibbs"], baseline="exact", rows=12, sizes=[2])
    assert "by error: exact was more accurate than gibbs" in " ".join(on_network.findings)


def test_wide_evidence_is_recorded_as_what_its_row_leaves_out():
    codes = np.random.default_rng(0).integers(2, size=(100, 120))
    options = {"scenarios": ["multiple", 0.5], "sizes": [2], "rows": 2, "categorical": "all"}
    queries = compare(codes, engines=["marginal"], baseline="marginal", **options).queries
    for query in queries.itertuples():
        given = json.loads(query.given)
        if query.scenario == "multiple":
            assert sorted(given) == sorted(map(int, query.asked.split(",")))
        else:
            assert len(given) == 60
            assert all(codes[query.row, int(name)] == state for name, state in given.items())


def test_forward_sampling_is_set_against_each_gibbs_setting(results):
    marginal = results.queries.query("scenario == 'marginal'")
    error = marginal.groupby("engine")["error"].mean()
    [finding] = [finding for finding in results.findings if "forward sampling" in finding]
    for engine in ("gibbs", "gibbs-1x1k"):
        assert f"{engine} had {times(error[engine] / error['weighting'])} its error" in finding


def test_the_same_seed_gives_the_same_answers_whoever_else_runs(results):
    again = compare(clustered_table(), engines=["gibbs"], **QUICK)
    np.testing.assert_array_equal(log_probs(again, "gibbs"), log_probs(results, "gibbs"))
    assert again.summary["error_vs_exact"].notna().all()
    other = compare(clustered_table(), engines=["gibbs"], seed=1, **QUICK)
    assert (log_probs(other, "gibbs") != log_probs(results, "gibbs")).any()


class Wrapped:
    """Exact inference behind the least that an engine can offer."""

    def __init__(self, network, form=lambda answer: answer):
        self.exact, self.form = bn.Exact(network), form

    def query(self, variables, evidence):
        return self.form(self.exact.query(variables, evidence))


def reversed_levels(answer):
    series = answer.probabilities[::-1]
    return series.swaplevel(0, -1) if series.index.nlevels > 1 else series


def test_an_own_engine_may_return_an_answer_a_series_or_a_mapping():
    engines = {
        "answer": Wrapped,
        "series": lambda network: Wrapped(network, reversed_levels),
        "mapping": lambda network: Wrapped(network, lambda a: a.probabilities.to_dict()),
    }
    contestants = [Contestant(name, factory) for name, factory in engines.items()]
    results = compare(clustered_table(), engines=["exact", *contestants], **QUICK)
    for name in engines:
        np.testing.assert_allclose(log_probs(results, name), log_probs(results, "exact"))
    assert results.summary["error_vs_exact"].max() < 1e-12


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        (lambda answer: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda answer: answer.probabilities * 0 + 1, "not to 1"),
        (lambda answer: answer.probabilities * np.nan, "not a probability"),
        (lambda answer: {"nonsense": 1.0}, "no state 'nonsense'"),
        (lambda answer: None, "must return an Answer"),
    ],
)
def test_an_own_engines_faults_are_recorded_and_the_run_goes_on(form, reason):
    engines = [Wrapped(diamond(), form), "exact"]
    results = compare(diamond(), engines=engines, samples=100, curves=False, **QUICK)
    assert results.totals.groupby("engine")["failed"].sum().to_dict() == {
        "Wrapped": 36,
        "exact": 0,
        "nbe": 0,
    }
    assert reason in results.failures["reason"].iloc[0]


def test_engines_of_one_class_name_or_with_a_function_for_an_option_are_kept_apart():
    forms = {"same": lambda answer: answer, "broken": lambda answer: None}
    engines = {
        name: Contestant("", Wrapped, options={"form": form}) for name, form in forms.items()
    }
    for name, base in {"exact twin": bn.Exact, "sampling twin": bn.LikelihoodWeighting}.items():
        engines[name] = type("Wrapped", (base,), {"__module__": __name__})
    results = compare(diamond(), engines={"bp": "bp", **engines}, rows=2, curves=False)
    error = results.totals.groupby("engine")["error"].mean()
    assert error["same"] == error["exact twin"] == 0 < error["sampling twin"]
    assert list(results.failures["method"]) == ["broken"]


def test_an_engine_that_cannot_be_built_fails_every_query():
    def broken(network):
        raise RuntimeError("no licence")

    results = compare(clustered_table(), engines=["nbe", broken], sizes=[1], **QUICK)
    assert results.failures.iloc[0].tolist() == [
        *("data", "broken", "failed", 36, "RuntimeError: no licence")
    ]


def test_an_engine_out_of_time_is_paired_on_what_it_answered(monkeypatch):
    class Clock:
        now = 0.0

        def perf_counter(self):
            return self.now

    def slowly(answer):
        clock.now += 1
        return answer

    monkeypatch.setattr(measuring, "time", clock := Clock())
    slow = Contestant("slow", lambda network: Wrapped(network, slowly))
    options = QUICK | {"seconds": 9, "sizes": [1]}
    results = compare(clustered_table(), engines=["nbe", slow], **options)
    totals = results.totals.query("engine == 'slow'")
    assert totals[["queries", "out_of_time"]].to_numpy().tolist() == [[4, 8]] * 3

    answered = results.queries.query("scenario == 'single'").pivot_table(
        ["log_prob", "seconds"], "query", "engine"
    )
    both = answered.dropna().sum()
    pair = results.pairs.query("engine == 'slow' and scenario == 'single'").iloc[0]
    assert pair["gap"] * 4 == pytest.approx(both["log_prob", "slow"] - both["log_prob", "nbe"])
    assert pair["time_ratio"] == pytest.approx(both["seconds", "slow"] / both["seconds", "nbe"])


def test_a_joint_of_ten_billion_cells_is_scored_without_being_built():
    codes = np.random.default_rng(0).integers(100, size=(400, 5))
    engines = ["exact", "gibbs-1x1k", Wrapped]
    options = QUICK | {"rows": 2, "sizes": [5], "scenarios": ["marginal"]}
    results = compare(codes, categorical="all", engines=engines, **options)
    summary = results.summary.set_index("engine")
    assert summary["queries"].to_dict() == {"nbe": 2, "exact": 2, "gibbs-1x1k": 2, "Wrapped": 0}
    assert summary.loc["exact", "mean_log_prob"] == pytest.approx(5 * np.log(0.01), abs=2)
    assert list(results.failures["status"]) == ["declined"]


def test_on_a_network_every_engine_is_held_against_the_truth():
    results = compare(diamond().to_pgmpy(), samples=2_000, **QUICK | {"rows": 5})
    totals = results.totals.groupby("engine")[["error_vs_exact", "error_vs_truth"]].mean()
    assert totals.loc["exact"].tolist() == [0, 0]
    assert totals.loc["nbe", "error_vs_exact"] == 0
    assert 0 < totals.loc["nbe", "error_vs_truth"] < totals.loc["marginal", "error_vs_truth"]
    assert list(results.summary["scenario"].unique()) == ["few", "many", "unlikely"]

    pairs = results.pairs.query("engine == 'exact' and size == 1").set_index("scenario")
    errors = results.totals.query("engine == 'nbe'").set_index("scenario")["error"]
    np.testing.assert_allclose(pairs["error_gap"], -errors)

    curves = results.curves.groupby(["engine", "effort"], sort=False)["error_vs_truth"].mean()
    for sampler in ("gibbs", "metropolis", "weighting"):
        errors = curves[sampler].drop("")
        assert errors.iloc[-1] < errors.iloc[0] / 5
    assert set(results.curves["queries"]) == {5}


def test_a_network_too_large_for_any_reference_is_scored_by_log_probability(monkeypatch):
    def decline(self, query):
        raise nbe.Declined("too large")

    monkeypatch.setattr(bn.Exact, "answer", decline)
    monkeypatch.setattr(bn, "Auto", lambda model, time_limit: bn.Exact(model))
    results = compare(diamond(), engines=["bp"], samples=100, **QUICK)
    assert results.summary["error_vs_truth"].isna().all()
    assert results.summary["mean_log_prob"].notna().all()
    assert any("out of reach for 36 of 36" in finding for finding in results.findings)


def test_awkward_columns_reach_every_model_alike():
    table = clustered_table().assign(
        id=np.arange(300) % 7, name=[f"n{row}" for row in range(300)], same=3.5, rare=None
    )
    table.loc[5, "rare"] = "once"
    with pytest.warns(nbe.DataWarning, match="'name'"):
        results = compare(table, categorical=["id"], engines=["exact", "marginal"], **QUICK)
    assert results.datasets["variables"].item() == 7
    assert results.failures.empty
    assert np.isfinite(results.models["test_log_likelihood"]).all()


def test_a_ready_made_engine_on_a_table_is_scored_on_the_data_alone():
    table = clustered_table().drop(columns="size")
    engine = bn.Exact(bn.Marginals().fit(table).network_)
    results = compare(table, engines=["marginal", engine], **QUICK)
    np.testing.assert_allclose(
        log_probs(results, "Exact"), log_probs(results, "marginal"), atol=0.2
    )
    assert results.summary.query("engine == 'Exact'")["error_vs_exact"].isna().all()


def test_hill_climbing_is_a_second_learner():
    results = compare(clustered_table(), engines=["exact@hill-climb"], sizes=[1], **QUICK)
    scores = results.models.set_index("model")["test_log_likelihood"]
    assert scores["hill-climb"] > scores["marginal"] + 0.5
    assert list(results.summary["model"].unique()) == ["nbe-paper", "hill-climb"]


def test_the_full_protocol_has_ten_folds_and_a_tenth_of_the_rows_for_the_longest_gibbs():
    options = QUICK | {"rows": 20, "sizes": [1], "scenarios": ["multiple"]}
    results = compare(clustered_table().iloc[:, :2], full=True, **options)
    assert results.datasets[["folds", "test_rows"]].iloc[0].tolist() == [10, 300]
    answered = results.summary.set_index("engine")["queries"]
    assert answered[["gibbs-1x1k", "gibbs-10x1k", "gibbs-10x10k"]].tolist() == [20, 20, 2]


def test_the_command_prints_within_100_columns_and_saves(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("ppl_nbe_experiments.report.page.write_report", lambda *_: None)
    options = ["--rows", 3, "--engine", "exact,BP", "--out", tmp_path]
    status, out, err = command(capsys, "compare", "iris", *options)
    assert status == 0
    assert max(map(len, out.splitlines()[:-1])) <= 100
    assert "nbe was more accurate than" in out
    assert "asking bp" in err
    assert set(pd.read_csv(tmp_path / "summary.csv")["engine"]) == {"nbe", "exact", "bp"}
    assert len(pd.read_csv(tmp_path / "queries.csv")) == 3 * 3 * 25


def test_results_are_saved_even_if_nothing_can_be_printed(tmp_path, monkeypatch, capsys):
    def closed_pipe(*_, **__):
        raise nbe.InputError("the pipe is closed")

    monkeypatch.setattr("ppl_nbe_experiments.cli.comparing.show", closed_pipe)
    monkeypatch.setattr("ppl_nbe_experiments.report.page.write_report", lambda *_: None)
    diamond().save(tmp_path / "diamond.bifxml")
    options = ["--rows", 2, "--engine", "exact", "--recipe", "paper", "--out", tmp_path]
    assert command(capsys, "compare", tmp_path / "diamond.bifxml", *options)[0] == 1
    assert pd.read_csv(tmp_path / "datasets.csv")["kind"].item() == "network"


def test_what_a_learner_loads_on_its_first_fit_is_off_the_clock(monkeypatch):
    class SlowToStart(bn.Marginals):
        def fit(self, *arguments, **named):
            clock.append(clock[-1] + (1 if hasattr(self, "network_") else 100))
            return super().fit(*arguments, **named)

    clock = [0]
    monkeypatch.setattr(learners, "time", SimpleNamespace(perf_counter=lambda: clock[-1]))
    _, scores = learners.learn(SlowToStart(), Dataset(clustered_table()).folds(most=1))
    assert scores["learn_seconds"].max() <= 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "absent.csv"),
        (["absent.bif"], "absent.bif"),
        (["empty.csv"], "empty"),
        (["few.csv"], "too few rows"),
        (["iris", "--engine", "gibs"], "unknown engine 'gibs'"),
        (["iris", "--engine", "exact@nothing"], "unknown learner 'nothing'"),
        (["iris", "--scenario", "joint"], "scenarios are"),
        (["iris", "--size", "0"], "sizes run from 1"),
        (["iris", "--rows", "0"], "rows must be above zero"),
        (["iris", "--seconds", "nan"], "seconds must be above zero"),
        (["iris", "--seed", "-1"], "seed"),
        (["iris", "--out", "few.csv"], "cannot write"),
        (["models.csv", "--out", "."], "would overwrite the input"),
        (["iris", "--out", "."], "models.csv, which is not from an earlier run"),
        (["diamond.bif", "--continuous", "A"], "applies to a table"),
        (["diamond.bif", "--separator", ";"], "applies to a table"),
        (["iris", "--task", "mpe"], "tasks are"),
        (["iris", "--task", "pr", "--scenario", "marginal"], "'pr' needs a scenario"),
        (["iris", "--scenario", "30"], "from 0 to below 1"),
        (["iris", "--scenario", "posed"], "applies to a network"),
        (["iris", "--size", "2", "--size", "9"], "sizes run from 1"),
        (["iris", "--samples", "100"], "samples applies to a Bayesian network"),
        (["iris", "--recipe", "paper", "--effort", "2"], "not to the paper's recipe"),
        (["iris", "--baseline", "gibs"], "unknown engine 'gibs'"),
        (["iris", "--engine", "absent.module:Mine"], "cannot import the engine"),
        (["iris", "iris"], "two sources are called 'iris'"),
        (["diamond.bif", "--query", "A | E=yes"], "query 1: "),
        (["diamond.bif", "--query", "A | D"], "--query takes"),
        (["diamond.bif", "--query", "A | D=yes", "--size", "2"], "sizes apply to a scenario"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "few.csv").write_text("a,b\nx,1\ny,2\nx,2\n")
    clustered_table().to_csv("models.csv", index=False)
    diamond().save("diamond.bif")
    status, out, err = command(capsys, "compare", *arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert cause in err


def test_a_mapping_selects_built_in_engines_beside_renamed_ones():
    result = compare("iris", engines={"exact": "exact", "mine": "bp"}, rows=2, sizes=[1])
    assert set(result.summary["engine"]) == {"nbe", "exact", "mine"}
