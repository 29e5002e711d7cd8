"""The kernels' disk cache, and their bounds checks."""

import os
import subprocess
import sys

import pytest

KERNEL = "from ppl_nbe.runtime.jit import kernel\n@kernel\ndef {}():\n    return {}\n"


def run(script, folder, **environment):
    command = [sys.executable, "-Bc", script]
    options = {"cwd": folder, "env": os.environ | environment, "text": True}
    return subprocess.run(command, capture_output=True, **options)


@pytest.mark.parametrize(
    ("other", "imports", "expression"),
    [
        (KERNEL.format("inner", "{}"), "from other import inner", "inner()"),
        ("N = {}", "from other import N", "N"),
        ("N = {}", "import other", "other.N"),
        ("N = {}", "from middle import inner", "inner()"),
    ],
    ids=["callee", "constant", "attribute", "a callee's constant"],
)
def test_a_kernel_is_compiled_anew_when_another_file_changes(tmp_path, other, imports, expression):
    (tmp_path / "caller.py").write_text(f"{imports}\n{KERNEL.format('outer', expression)}")
    (tmp_path / "middle.py").write_text(f"from other import N\n{KERNEL.format('inner', 'N')}")
    script = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"
    for value, cache_hits in [("1", "0"), ("1", "1"), ("22", "0")]:
        (tmp_path / "other.py").write_text(other.format(value))
        assert run(script, tmp_path).stdout.split() == [value, cache_hits]


@pytest.mark.parametrize("read", ["cells[0, 12]", "total(load(cells, 0, 8, 1))"])
def test_bounds_checks_catch_a_read_past_the_end_despite_the_cache(tmp_path, read):
    (tmp_path / "reader.py").write_text(
        "from ppl_nbe.runtime.jit import borrowing\n"
        "from ppl_nbe.runtime.simd import load, total\n"
        f"@borrowing\ndef read(cells):\n    return {read}\n"
    )
    script = "import numpy, reader; reader.read(numpy.zeros((2, 12)))"
    assert run(script, tmp_path, NUMBA_BOUNDSCHECK="0").returncode == 0
    assert "IndexError" in run(script, tmp_path, NUMBA_BOUNDSCHECK="1").stderr
