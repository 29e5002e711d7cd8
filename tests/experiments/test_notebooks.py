"""The coursework notebooks and their solutions, which assert what the notebooks claim."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "experiments" / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))
SOLUTIONS = [FOLDER / "solutions" / lesson.name for lesson in LESSONS]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: p.relative_to(FOLDER).as_posix())


def read(path):
    return nbformat.read(path, as_version=4)


def prose(path):
    return "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")


@pytest.fixture(scope="module")
def kernel():
    """One Jupyter kernel for all, since the imports take longer than the notebooks."""
    manager = AsyncKernelManager()
    run_sync(manager.start_kernel)()
    yield manager
    run_sync(manager.shutdown_kernel)(now=True)


def run(cells, folder, kernel):
    """The outputs of some cells, run in a folder with no names left from the last notebook."""
    setup = f"%reset -f\n%matplotlib inline\n__import__('os').chdir({str(folder)!r})"
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [nbformat.v4.new_code_cell(setup), *cells]
    client = NotebookClient(notebook, km=kernel, timeout=600)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@each(LESSONS)
def test_a_notebook_draws_and_its_solution_s_assertions_hold(path, kernel):
    lesson, solution = read(path).cells, read(FOLDER / "solutions" / path.name).cells
    assert solution.pop(2).source == f"%%capture\n%run ../{path.name}"
    run([*lesson, *solution], FOLDER, kernel)
    outputs = [output for cell in lesson for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_a_solution_runs_its_notebook_by_itself(kernel):
    assert run(read(SOLUTIONS[0]).cells, SOLUTIONS[0].parent, kernel)


@each(LESSONS + SOLUTIONS)
def test_a_file_is_valid_and_holds_no_outputs(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_every_exercise_has_a_solution():
    assert len(LESSONS) == 6
    for lesson, solution in zip(LESSONS, SOLUTIONS, strict=True):
        asked = re.findall(r"^(\d)\. ", prose(lesson).partition("## Exercises")[2], re.MULTILINE)
        assert len(asked) in (2, 3, 4)
        assert re.findall(r"^## (\d)\. ", prose(solution), re.MULTILINE) == asked


@pytest.mark.parametrize("paths", [LESSONS, SOLUTIONS], ids=["lessons", "solutions"])
def test_on_colab_the_first_cell_installs_the_uploaded_repository(paths, tmp_path, monkeypatch):
    [cell] = {read(path).cells[0].source for path in paths}
    (tmp_path / "upload/any-name/experiments/notebooks/solutions").mkdir(parents=True)
    (tmp_path / "upload/any-name/pyproject.toml").touch()
    colab, shell = Mock(), Mock()
    colab.files.upload.return_value = {
        shutil.make_archive(tmp_path / "any-name", "zip", tmp_path / "upload"): b""
    }
    names = {"get_ipython": lambda: shell}
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "google.colab", colab)
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        patch.setattr(Path, "home", lambda: tmp_path)
        exec(TransformerManager().transform_cell(cell), names)
    project = tmp_path / "ppl-nbe" / "any-name"
    expected = [f'pip install --quiet "{project}"']
    expected += [f'cd -q "{project}/experiments/notebooks/solutions"'] * (paths is SOLUTIONS)
    calls = shell.run_line_magic.call_args_list
    assert [" ".join(call.args).format(**names) for call in calls] == expected
