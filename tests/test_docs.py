"""The README and the manual: their code runs, their links lead somewhere, their limits are true."""

import importlib
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer

import ppl_nbe as nbe
from ppl_nbe import limits
from ppl_nbe_experiments.cli import app
from ppl_nbe_experiments.studies.study_file import read_study
from random_networks import asia
from small_problems import clustered_table, command, diamond

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def python_blocks(page):
    return blocks(page, "python")


def commands(page):
    """The arguments of each `ppl-nbe` line in the page's shell blocks."""
    lines = re.findall(r"^(?:\.venv/bin/)?ppl-nbe (.*)", "".join(blocks(page, "sh")), re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """A working folder with small stand-ins for the files that the commands name."""
    monkeypatch.chdir(tmp_path)
    table = clustered_table(150).set_axis(["class", "A1", "A2", "A9"], axis="columns")
    table.assign(A2=table.A2 * 3 + 22, A9=table.A9.map({0: "f", 1: "t", 2: "t"})).to_csv(
        "credit.csv", index=False
    )
    diamond().save("alarm.bif")
    clinic = asia()
    worded = nbe.Schema.from_states(dict.fromkeys(clinic.schema.names, ("no", "yes")))
    replace(clinic, schema=worded).save("asia.bif")


@pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning", "ignore::ppl_nbe.DataWarning")
@pytest.mark.parametrize("page", [*filter(python_blocks, PAGES)], ids=lambda page: page.name)
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for number, block in enumerate(python_blocks(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)
    plt.close("all")


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_run(page, capsys):
    for name, *arguments in commands(page):
        if "DIR" in arguments or name == "report":  # These need the benchmark data.
            typer.main.get_command(app).commands[name].make_context(name, arguments)
            continue
        quickly = ["--rows", "2", "--size", "2"] if name == "compare" else []
        status, _, errors = command(capsys, name, *arguments, *quickly)
        assert status == 0, errors


@pytest.mark.usefixtures("readers_folder")
def test_the_query_prints_what_the_manual_shows(capsys):
    [block] = blocks(ROOT / "docs" / "command-line.md", "console")
    typed, shown = block.split("\n", 1)
    assert sorted(command(capsys, *shlex.split(typed)[2:])[1].split()) == sorted(shown.split())


def test_the_example_study_is_valid(tmp_path):
    [block] = blocks(ROOT / "docs" / "studies.md", "toml")
    (tmp_path / "study.toml").write_text(block)
    assert list(read_study(tmp_path / "study.toml").engines) == ["nbe", "exact", "short", "long"]


def test_the_manual_builds_with_no_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Learn a naive Bayes mixture" in (tmp_path / "api" / "index.html").read_text("utf-8")


def test_the_readmes_links_lead_to_files():
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[0].read_text("utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_every_limit_is_stated():
    stated = (ROOT / "docs" / "formats.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            shown = f"{value // 2**20} MiB" if name.endswith("BYTES") else f"{value:,}"
            assert re.search(rf"{shown} \| `{name}`", stated), name


@pytest.mark.parametrize("package", ["ppl_nbe", "ppl_nbe_baselines", "ppl_nbe_experiments"])
def test_every_public_name_is_in_the_reference(package):
    listed = re.findall(
        rf"^::: {package}\.\S*?(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.M
    )
    assert sorted(listed) == sorted(importlib.import_module(package).__all__)


def test_the_readmes_ratios_are_those_of_the_manual():
    ratios = re.findall(r"\| ([\d,.]+×) \|$", PAGES[0].read_text("utf-8"), re.M)
    manual = (ROOT / "docs" / "performance.md").read_text("utf-8").replace("**", "")
    assert ratios
    assert [ratio for ratio in ratios if f"| {ratio} |" not in manual] == []
