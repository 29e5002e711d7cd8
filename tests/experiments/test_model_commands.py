import csv
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import norm

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.cli import main
from random_linked import random_linked

# Two components that `kind` all but reveals, so that answers can be worked out by hand.
MIXTURE = nbe.Mixture(
    nbe.Schema(
        (
            nbe.Categorical("kind", ("[red]a[/]", ">=5,b")),
            nbe.Categorical("code", (7, 8, 9)),
            nbe.Continuous("size", 0.1),
        ),
        ignored=("id",),
    ),
    weights=[0.5, 0.5],
    probabilities=[[1, 0], [0, 1], [0.8, 0.1], [0.1, 0.3], [0.1, 0.6]],
    means=[[1.5, 10.25]],
    variances=[[1.0, 1.0]],
)
A, B = MIXTURE.schema["kind"].states
DATA = f"id;kind;code;size;note\n001;{A};007;1,50;?\n002;{A};?;;=x\n003;{B};09;NA; hi\n004;;9;10;\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder with a model and a table. Gives its output, or its error line."""
    monkeypatch.chdir(tmp_path)
    MIXTURE.save("m.npz")
    (tmp_path / "d.csv").write_text(DATA)

    def run(*arguments, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        out, errors = capsys.readouterr()
        assert bool(stop.value.code) == fails, errors
        return errors.splitlines()[-1] if fails else out

    return run


@pytest.fixture
def network(run):
    rows = {
        "A": {0: 0.7, 1: 0.3},
        "B": [({"A": 0}, {0: 0.8, 1: 0.2}), ({"A": 1}, {0: 0.1, 1: 0.9})],
    }
    network = bn.Network.from_rows(rows)
    network.save("n.npz")
    return network


def cells(text, separator=";"):
    return list(csv.reader(io.StringIO(text), delimiter=separator))


def test_fit_shows_types_and_matches_the_library(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": range(40), "x": rng.integers(3, size=40), "y": rng.integers(2, size=40)}
    )
    table.assign(w=2).to_csv("t.csv", index=False)
    out = run(
        "fit",
        "t.csv",
        "--out",
        "t.npz",
        "--continuous",
        "y",
        "--weights",
        "w",
        "--seed",
        "3",
        "--recipe",
        "paper",
    )
    assert [line.split()[:2] for line in out.splitlines()[2:5]] == [
        ["x", "categorical"],
        ["y", "continuous"],
        ["id", "left"],
    ]
    expected = nbe.NBE.paper(continuous=["y"], random_state=3).fit(
        table[["x", "y"]], sample_weight=[2] * 40
    )
    assert nbe.load("t.npz").score(table) == expected.score(table)


@pytest.mark.parametrize(
    ("options", "linked"), [([], True), (["--max-parents", "1"], True), (["--model", "nbe"], False)]
)
def test_fit_learns_links_unless_told_not_to(run, options, linked):
    rng = np.random.default_rng(0)
    coins = rng.integers(2, size=(600, 8))
    pd.DataFrame(np.hstack([coins, coins ^ (rng.random(coins.shape) < 0.05)])).add_prefix(
        "c"
    ).to_csv("t.csv", index=False)
    out = run("fit", "t.csv", "--out", "m.npz", "--effort", "0.25", *options)
    assert ("with links" in out) == isinstance(nbe.load("m.npz"), nbe.LinkedMixture) == linked


def test_every_command_takes_a_mixture_with_links(run):
    model = random_linked(0)
    model.save("l.npz")
    run("sample", "l.npz", "-n", "20", "--given", "c0=w", "--seed", "0", "--out", "rows.csv")
    rows = nbe.read_table("rows.csv")
    assert f"{model.score(rows):.6f}" in run("score", "l.npz", "rows.csv")
    rows.assign(c0=None).to_csv("gaps.csv", index=False)
    guesses = model.predict(rows, "c0").tolist()
    assert [row[0] for row in cells(run("impute", "l.npz", "gaps.csv"), ",")[1:]] == guesses
    predicted = cells(run("predict", "l.npz", "rows.csv", "--column", "c0"), ",")
    assert [row[-2] for row in predicted[1:]] == guesses
    assert model.links()["one"][0] in run("describe", "l.npz").partition("linked to")[2]
    for engine, name in ("exact", "tree-mixture"), ("pyro", "pyro"):
        answer = json.loads(run("query", "l.npz", "c1", "--engine", engine, "--json"))
        assert answer["engine"] == name
        assert answer["probabilities"] == pytest.approx(model.query("c1").table)


@pytest.mark.parametrize("name", ["other.csv", "other.CSV.gz", "other.xlsx", "other.bif", "notes"])
def test_a_model_is_never_saved_over_another_kind_of_file(run, tmp_path, name):
    (tmp_path / name).write_text(DATA)
    assert name in run("fit", "d.csv", "--out", name, fails=True)
    for model in MIXTURE, random_linked(0):
        with pytest.raises(nbe.InputError, match=name):
            model.save(name)
    assert (tmp_path / name).read_text() == DATA


def test_a_model_replaces_a_model_and_not_a_user_s_arrays(run, network):
    np.savez("arrays.npz", header=np.arange(3))
    for model in MIXTURE, network:
        with pytest.raises(nbe.InputError, match="not a model file"):
            model.save("arrays.npz")
    MIXTURE.save("n.npz")
    assert nbe.load("n.npz").n_components == 2


def test_a_dry_run_writes_nothing(run, tmp_path):
    assert "continuous" in run("fit", "d.csv", "--dry-run", "--out", "t.npz")
    assert not (tmp_path / "t.npz").exists()


@pytest.mark.parametrize(
    ("given", "odds"),
    [
        ("code=7", 0.8 / 0.1),
        ("CODE=07.0", 0.8 / 0.1),
        ("code=7,8", 0.9 / 0.4),
        ("code=8..", 0.2 / 0.9),
        ("code=7:0.5, 9:1", 0.5 / 0.65),
        ("code=?", 1),
        ("size=6", norm.pdf(4.5) / norm.pdf(4.25)),
        ("size=..9", norm.cdf(7.5) / norm.cdf(-1.25)),
        (f"kind={B}", 0),
        (f'kind="{B}",{A}', 1),
    ],
)
def test_forms_of_evidence(run, given, odds):
    answer = json.loads(run("query", "m.npz", "kind", "--given", given, "--json"))
    assert (answer["states"], answer["exact"]) == ([A, B], True)
    assert answer["probabilities"][0] == pytest.approx(odds / (1 + odds))


def test_query_prints_labels_as_they_are_and_a_verdict(run):
    lines = run("query", "m.npz", "kind", "code").splitlines()
    assert lines[1].split() == [A, "7", "0.4"]
    assert lines[-1] == "(exact; engine nbe)"


def test_a_continuous_target(run):
    answer = json.loads(run("query", "m.npz", "size", "--given", f"kind={A}", "--json"))
    assert (answer["mean"], answer["std"]) == pytest.approx((1.5, 1))
    assert answer["quantiles"]["95%"] == pytest.approx(norm.ppf(0.95, 1.5))


def test_no_variable_means_every_marginal(run):
    answers = json.loads(run("query", "m.npz", "--given", "code=7", "--json"))
    assert [answer["variables"] for answer in answers] == [["kind"], ["size"]]


@pytest.mark.parametrize("engine", ["auto", "exact", "bp", "weighting", "mini-buckets"])
def test_querying_a_network(run, network, engine):
    answer = json.loads(run("query", "n.npz", "A", "--given", "B=1", "--engine", engine, "--json"))
    margin = 4 * answer["stderr"][1] if answer["stderr"] else 1e-6
    assert answer["probabilities"][1] == pytest.approx(0.27 / 0.41, abs=margin)


def test_the_other_tasks_on_a_mixture(run):
    asked = "query", "m.npz", "--given", "code=8", "--task"
    mode = json.loads(run(*asked, "map", "kind", "--json"))
    assert (mode["variables"], mode["states"], mode["exact"]) == (["kind"], [B], True)
    assert mode["log_probability"] == pytest.approx(np.log(0.15))
    assert run(*asked, "MAP").splitlines()[2].split() == ["size", "10.25"]
    assert json.loads(run(*asked, "pr", "--json"))["log"] == pytest.approx(np.log(0.2))


def test_the_other_tasks_on_a_markov_network(run):
    bn.MarkovNetwork.from_factors({(0, 1): [[1, 2], [5, 2]]}).save("g.uai")
    asked = "query", "g.uai", "--given", "1=0", "--task"
    assert f"{np.log(6):.6f}" in run(*asked, "pr")
    assert f"{np.log(0.6):.6f}" in run(*asked, "probability")
    assert json.loads(run(*asked, "map", "--json", "--time-limit", "5"))["states"] == [1]


def test_an_evidence_file(run, network, tmp_path):
    (tmp_path / "n.evid").write_text("1 1 1")
    assert "0.658537" in run("query", "n.npz", "A", "--evidence", "n.evid")
    assert "both" in run(
        "query", "n.npz", "A", "--evidence", "n.evid", "--given", "B=0", fails=True
    )


def test_a_query_loads_nothing_heavy(run):
    script = (
        "import sys; from ppl_nbe_experiments.cli import app;"
        "app(['query', 'm.npz', 'kind'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "torch", "pgmpy", "scipy.stats", "bs4", "matplotlib"} & set(loaded)


def test_score(run):
    expected = MIXTURE.score_samples(nbe.read_table("d.csv"))
    result = json.loads(run("score", "m.npz", "d.csv", "--json", "--out", "s.csv"))
    assert result == {"mean_log_likelihood": expected.mean(), "rows": 4, "impossible": 0}
    assert nbe.read_table("s.csv")["log_likelihood"].tolist() == expected.tolist()


def test_score_with_a_new_value(run, network, tmp_path):
    (tmp_path / "new.csv").write_text("A,B\n5,1\n")
    assert "-inf" in run("score", "n.npz", "new.csv")
    assert f"{np.log(0.41):.6f}" in run("score", "n.npz", "new.csv", "--unknown", "missing")


def test_impute_changes_nothing_but_the_gaps(run):
    assert cells(run("impute", "m.npz", "d.csv")) == [
        ["id", "kind", "code", "size", "note"],
        ["001", A, "007", "1,50", "?"],
        ["002", A, "007", "1,50", "'=x"],
        ["003", B, "09", "10,25", " hi"],
        ["004", B, "9", "10", ""],
    ]


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "tsv"])
def test_impute_into_another_format(run, ending):
    run("impute", "m.npz", "d.csv", "--out", f"o.{ending}")
    assert nbe.read_table(f"o.{ending}")["size"].tolist() == [1.5, 1.5, 10.25, 10]
    assert [
        row[0] for row in cells(run("impute", "m.npz", f"o.{ending}").replace("\t", ","), ",")
    ] == ["id", "001", "002", "003", "004"]


def test_impute_keeps_a_workbooks_types(run):
    day = pd.Timestamp("2024-01-02")
    nbe.write_table(
        pd.DataFrame({"kind": A, "code": ["007", None], "size": 2, "day": day}), "t.xlsx"
    )
    run("impute", "m.npz", "t.xlsx", "--out", "o.xlsx")
    rows = list(openpyxl.load_workbook("o.xlsx").active.values)
    assert rows[1:] == [(A, "007", 2, day), (A, 7, 2, day)]


def test_impute_hands_back_rows_with_no_values_and_unknown_cells(run, tmp_path):
    (tmp_path / "t.csv").write_text("kind,code,size\n,,\n\n,7,1\nnew,oops,big\n")
    _, empty, _, strange = cells(run("impute", "m.npz", "t.csv"), ",")
    assert (empty[1:], strange) == (["7", "5.875"], ["new", "oops", "big"])


def test_a_headerless_file_stays_headerless(run, tmp_path):
    nbe.Mixture(nbe.Schema.from_states({0: "ab", 1: [1, 2]}), [1], [[0.5], [0.5], [0], [1]]).save(
        "h.npz"
    )
    (tmp_path / "t.data").write_text("a,2\na,?\nb,2\n")
    assert run("impute", "h.npz", "t.data") == "a,2\na,2\nb,2\n"


def test_predict_adds_columns(run):
    rows = cells(run("predict", "m.npz", "d.csv", "--column", "code"))
    assert [row[:5] for row in rows] == cells(DATA.replace("=x", "'=x"))
    assert [row[5:] for row in rows[:2]] == [
        ["predicted_code", "predicted_code_probability"],
        ["7", "0,8"],
    ]


def test_predict_picks_the_absent_column_or_else_the_component(run, tmp_path):
    (tmp_path / "t.csv").write_text(f"kind,code\n{A},7\n")
    assert cells(run("predict", "m.npz", "t.csv"), ",")[1] == [A, "7", "1.5", "1"]
    assert [row[-1] for row in cells(run("predict", "m.npz", "d.csv"))] == ["component", *"0011"]


def test_sample(run, network):
    out = run("sample", "m.npz", "-n", "5", "--given", "code=8", "--seed", "1")
    assert out == MIXTURE.sample(5, {"code": 8}, seed=1).to_csv(index=False, lineterminator="\n")
    assert len(cells(run("sample", "n.npz", "-n", "3"))) == 4


def test_describe(run, tmp_path):
    assert A in run("describe", "m.npz", "--plot", "c.svg")
    assert "100.0%" in run("describe", "m.npz", "--clusters", "1")
    assert "<svg" in (tmp_path / "c.svg").read_text()


@pytest.mark.parametrize(
    "command",
    [
        "fit d.csv --out d.csv",
        "impute m.npz d.csv --out link.csv",
        "impute m.npz d.csv --out absent/../d.csv",
        "predict m.npz d.csv --out m.npz",
        "score m.npz d.csv --out d.csv",
        "sample m.npz --out m.npz",
        "describe m.npz --plot m.npz",
    ],
)
def test_no_command_overwrites_its_input(run, tmp_path, command):
    (tmp_path / "link.csv").symlink_to("d.csv")
    assert "is an input" in run(*command.split(), fails=True)
    assert (tmp_path / "d.csv").read_text() == DATA
    assert nbe.load("m.npz").n_components == 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit d.csv", "--out"),
        ("fit d.csv --out new.csv", ".csv is for a table"),
        ("fit d.csv --out t.npz --model nbe --max-parents 2", "cannot go with --max-parents"),
        ("fit d.csv --out t.npz --model tree-mixture --recipe paper", "learns no links"),
        ("query m.npz kind --task pr", "about the evidence alone"),
        ("query n.npz A --engine bp --task pr --time-limit 1", "takes no --time-limit"),
        ("fit absent.csv --out t.npz", "No such file"),
        ("fit d.csv --out t.npz --weights kind", "must all be numbers"),
        ("query absent.npz kind", "No such file"),
        ("query m.npz colour", "unknown variable 'colour'"),
        ("query m.npz kind --given code", "NAME=VALUE"),
        ("query m.npz kind --given code=3", "no state '3'; its states are 7, 8, 9"),
        ("query m.npz kind --given code=20..30", "probability zero"),
        ("query m.npz kind --given code=7 --given code=8", "twice"),
        ("query m.npz kind --given code=7:1,07:2", "two likelihoods"),
        ("query m.npz kind --given code=7:0", "probability zero"),
        ("query m.npz kind --given size=1,5", "finite number"),
        ("query m.npz kind --given size=3..1", "low ≤ high"),
        ("query m.npz kind --engine gibbs", "no engine 'gibbs'"),
        ("query n.npz A --engine nbe", "no engine 'nbe'"),
        ("score n.npz d.csv", "lacks columns"),
        ("impute n.npz d.csv", "not a mixture"),
        ("impute m.npz d.csv --out o.arff", "cannot write"),
        ("impute m.npz d.csv --separator tab", "lacks columns"),
        ("sample n.npz --given A=1", "needs a mixture"),
    ],
)
def test_bad_input_gets_one_line(run, network, command, cause):
    line = run(*command.split(), fails=True)
    assert line.startswith("error: ")
    assert cause in line
