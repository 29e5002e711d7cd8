"""The kernels' disk cache, and their bounds checks."""

import os
import subprocess
import sys

KERNEL = "from ppl_nbe.runtime.jit import kernel\n@kernel\ndef {}():\n    return {}\n"


def run(script, folder, **environment):
    command = [sys.executable, "-Bc", script]
    options = {"cwd": folder, "env": os.environ | environment, "text": True}
    return subprocess.run(command, capture_output=True, **options)


def test_a_kernel_is_compiled_anew_when_another_file_changes(tmp_path):
    callers = {
        "of_a_callee": ("from callee import inner", "inner()"),
        "of_a_constant": ("from constants import N", "N"),
        "of_an_attribute": ("import constants", "constants.N"),
        "of_a_callees_constant": ("from middle import inner", "inner()"),
    }
    script = ""
    for name, (imports, expression) in callers.items():
        (tmp_path / f"{name}.py").write_text(f"{imports}\n{KERNEL.format('outer', expression)}")
        script += f"from {name} import outer; print(outer(), len(outer.stats.cache_hits))\n"
    (tmp_path / "middle.py").write_text(f"from constants import N\n{KERNEL.format('inner', 'N')}")
    for value, cache_hits in [(1, 0), (1, 1), (22, 0)]:
        if not cache_hits:
            (tmp_path / "callee.py").write_text(KERNEL.format("inner", value))
            (tmp_path / "constants.py").write_text(f"N = {value}")
        printed = dict(zip(callers, run(script, tmp_path).stdout.splitlines(), strict=True))
        assert printed == dict.fromkeys(callers, f"{value} {cache_hits}")


def test_bounds_checks_catch_a_read_past_the_end_despite_the_cache(tmp_path):
    (tmp_path / "reader.py").write_text(
        "import numpy\n"
        "from ppl_nbe.runtime.jit import allocation_free\n"
        "from ppl_nbe.runtime.simd import load, total\n"
        "@allocation_free\ndef cell(cells):\n    return cells[0, 12]\n"
        "@allocation_free\ndef line(cells):\n    return total(load(cells, 0, 8, 1))\n"
        "for read in cell, line:\n"
        "    try:\n        print(read(numpy.zeros((2, 12))))\n"
        "    except IndexError:\n        print('caught')\n"
    )
    for checks, printed in [("0", "0.0"), ("1", "caught")]:
        assert (
            run("import reader", tmp_path, NUMBA_BOUNDSCHECK=checks).stdout.split() == [printed] * 2
        )
