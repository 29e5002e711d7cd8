"""The kernels' disk cache."""

import subprocess
import sys

CALLEE = "from ppl_nbe.runtime.jit import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """
from callee import inner
from ppl_nbe.runtime.jit import kernel
@kernel
def outer():
    return inner()
"""


def test_a_kernel_is_compiled_anew_when_a_callee_in_another_file_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    script = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"

    def value_and_cache_hits():
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path).split()

    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert value_and_cache_hits() == [b"1", b"0"]
    assert value_and_cache_hits() == [b"1", b"1"]
    (tmp_path / "callee.py").write_text(CALLEE.format(22))
    assert value_and_cache_hits() == [b"22", b"0"]
