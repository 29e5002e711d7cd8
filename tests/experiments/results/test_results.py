import base64
import json
import re
import shutil
from dataclasses import fields, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from ppl_nbe_experiments import Results, compare, find_entry
from ppl_nbe_experiments.report import tables, tallies
from ppl_nbe_experiments.report.published import beside_published
from ppl_nbe_experiments.report.summaries import write_summaries
from small_problems import clustered_table, command

VERSION_1 = Path(__file__).with_name("version-1")
HOSTILE = "=<script>alert($x^$)</script>"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A comparison whose dataset, variables and one engine have hostile names; and its folder."""
    table = clustered_table().iloc[:, :2].set_axis([HOSTILE, HOSTILE * 2], axis="columns")
    options = {"recipe": "paper", "rows": 4, "seconds": 1e6, "curves": True}
    options |= {"scenarios": ["single"]}
    results = compare(table, engines={HOSTILE: "bp"}, name=HOSTILE, **options)
    results.save(folder := tmp_path_factory.mktemp("saved"))
    return results, folder


def test_results_read_back_as_they_were_saved(saved):
    results, folder = saved
    loaded = Results.load(folder)
    assert loaded.about == results.about
    for field in fields(Results)[1:]:
        ours, theirs = getattr(loaded, field.name), getattr(results, field.name)
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    assert loaded.findings == results.findings


def test_users_text_stays_text(saved):
    results, folder = saved
    for page in ((folder / "report.html").read_text("utf-8"), results._repr_html_()):
        assert "<script" not in page
        assert "&lt;script&gt;" in page
    for path in folder.rglob("*.csv"):
        assert not re.search(r'(^|,)"?=<', path.read_text("utf-8"), re.MULTILINE), path
    drawn = ElementTree.parse(folder / "report/convergence.svg").getroot()
    assert HOSTILE in drawn.itertext()
    assert r"alert(\$x\textasciicircum \$)" in (folder / "report/engines.tex").read_text("utf-8")


def test_the_page_holds_its_figures_and_needs_no_other_file(saved):
    page = (saved[1] / "report.html").read_text("utf-8")
    links = re.findall(r'(?:src|href)="([^#][^"]*)"', page)
    inside = {base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")) for link in links}
    assert inside == {path.read_bytes() for path in saved[1].rglob("*.svg")}
    assert len(inside) == 5


def test_redrawing_removes_the_reports_stale_files_and_no_others(saved, tmp_path):
    folder = shutil.copytree(saved[1], tmp_path / "again")
    (folder / "report/mine.svg").touch()
    emptied = {name: getattr(saved[0], name)[:0] for name in ("curves", "summary", "pairs")}
    replace(saved[0], **emptied).save(folder)
    drawn = {path.stem for path in folder.rglob("*.svg")}
    assert "mine" in drawn
    assert "error-against-time" not in drawn


def test_summaries_replace_only_their_own_files(tmp_path):
    results = Results.load(Path(__file__).with_name("version-1"))
    for _ in range(2):
        write_summaries(results, tmp_path / "small")
    (tmp_path / "models.csv").write_text("mine")
    with pytest.raises(nbe.InputError, match=r"models\.csv, which is not from an earlier run"):
        write_summaries(results, tmp_path)
    assert (tmp_path / "models.csv").read_text() == "mine"


def test_a_folder_of_format_version_1_is_redrawn(tmp_path, capsys):
    folder = shutil.copytree(VERSION_1, tmp_path / "old")
    status, out, _ = command(capsys, "report", folder, "--summaries", tmp_path / "small")
    assert status == 0
    assert "of 2 datasets" in out
    drawn = {path.stem for path in folder.rglob("*.svg")}
    assert {"figure-1", "figure-2", "figure-3-nbe-paper", "figure-4"} <= drawn
    models = pd.read_csv(tmp_path / "small/models.csv")
    assert list(models)[:4] == ["dataset", "model", "test_log_likelihood", "learn_seconds"]
    marginal = models.query("dataset == 'iris' and model == 'marginal'")["test_log_likelihood"]
    assert marginal.item() == pytest.approx(-7.39, abs=0.01)


@pytest.mark.parametrize("name", ["version-1", "version-1-network"])
def test_a_folder_of_version_1_opens_whole_and_is_saved_as_version_2(name, tmp_path):
    folder = shutil.copytree(VERSION_1.with_name(name), tmp_path / "old")
    before = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    findings = Results.load(folder).findings
    Results.load(folder).write(folder)
    for table, old in before.items():
        pd.testing.assert_frame_equal(pd.read_csv(folder / f"{table}.csv")[[*old]], old, rtol=1e-12)
    results = Results.load(folder)
    assert results.findings == findings
    assert set(results.summary["task"]) == {"mar"}


def test_a_network_of_version_1_is_still_judged_by_total_variation(tmp_path):
    results = Results.load(VERSION_1.with_name("version-1-network"))
    assert results.totals["error"].tolist() == results.totals["error_vs_truth"].tolist()
    assert "(total variation)" in results.findings[0]
    results.save(tmp_path)
    assert "total variation" in (tmp_path / "report/error-against-time.svg").read_text("utf-8")


def test_a_users_own_evidence_table_beside_version_1_is_not_replaced(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "old")
    (folder / "evidence.csv").write_text("mine")
    with pytest.raises(nbe.InputError, match=r"evidence\.csv, which is not from an earlier run"):
        Results.load(folder).write(folder)


@pytest.mark.parametrize("datasets", [["iris"], ["iris", "servo"]])
def test_a_study_of_models_alone_has_table_2_and_no_engines(datasets, tmp_path):
    old = Results.load(VERSION_1)
    kept = {name: getattr(old, name) for name in ("datasets", "models", "model_pairs")}
    kept = {name: table[table["dataset"].isin(datasets)] for name, table in kept.items()}
    replace(Results.gather(old.about, kept["datasets"], [], [], []), **kept).save(tmp_path)
    table = pd.read_csv(tmp_path / "report/table-2.csv")
    assert table["paper's NBE"].tolist() == [find_entry(name).published["nbe"] for name in datasets]
    assert not (tmp_path / "report/table-3.csv").exists()
    assert Results.load(tmp_path).summary.empty


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("results.json", json.dumps({"version": 3}), "upgrade ppl-nbe"),
        ("results.json", "{", "results.json"),
        ("pairs.csv", "a,b\n1,2\n", "pairs.csv: it lacks the columns 'dataset'"),
        ("models.csv", None, "models.csv: No such file"),
    ],
)
def test_a_damaged_or_newer_folder_names_the_file(name, content, cause, tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "old")
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(nbe.InputError, match=cause):
        Results.load(folder)


def test_a_dataset_is_comparable_only_if_its_marginals_measure_so():
    results = Results.load(VERSION_1)
    assert beside_published(results)["comparable"].all()
    models = results.models.copy()
    off = (models["dataset"] == "iris") & (models["model"] == "marginal")
    models.loc[off, "test_log_likelihood"] = 1.021 * find_entry("iris").published["marginal"]
    findings = " ".join(replace(results, models=models).findings)
    assert "over 2% from its figure: iris." in findings
    assert "of 1 matching dataset" in findings


def made_up(log_probs):
    """Results from each dataset's and engine's log probabilities; NaN is a declined query."""
    rows = [
        {"dataset": dataset, "engine": engine, "query": query, "row": query, "log_prob": value}
        for (dataset, engine), values in log_probs.items()
        for query, value in enumerate(values)
    ]
    fixed = {"seed": 0, "scenario": "single", "size": 1, "effort": "", "model": "m", "reason": "?"}
    queries = pd.DataFrame(rows).assign(
        status=lambda frame: np.where(frame["log_prob"].isna(), "declined", "answered"),
        converged=pd.array([True] * len(rows), "boolean"),
        **dict.fromkeys(["seconds", "setup_seconds", "error_vs_exact"], 1.0),
        **dict.fromkeys(["error_vs_truth", "error", "score", "reference_uncertainty"], np.nan),
        task="mar",
        reference="",
        **fixed,
    )
    datasets = queries[["dataset"]].drop_duplicates().assign(kind="table")
    return Results.gather({"title": ""}, datasets, [], [queries], [])


def test_table_3_counts_wins_with_and_without_failures():
    ours = [-1.0, -2.0, -3.0]
    theirs = {
        "lost": [-2.0, -3.01, -4.0],
        "won": [-0.5, -1.51, -2.5],
        "ruled out": [-np.inf, -1.0, -1.0],
        "failed": [np.nan] * 3,
        "narrowly won where it answered": [np.nan, np.nan, -2.9],
    }
    results = made_up(
        {(dataset, "nbe"): ours for dataset in theirs}
        | {(dataset, "bp"): values for dataset, values in theirs.items()}
    )
    [row] = tallies.engine_wins(results).query("size == 1").to_dict("records")
    assert (row["datasets"], row["wins"], row["wins_with_failures"]) == (4, 2, 3)
    assert (row["significant_wins"], row["significant_losses"]) == (2, 1)
    assert row["paper_wins_of_50"] == 31
    assert tables.table_3(results).text["with failures as wins"].item() == " 3"
