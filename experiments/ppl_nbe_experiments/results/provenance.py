"""Where a result came from."""

import hashlib
import os
import platform
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from ppl_nbe.runtime.threads import thread_count

_PACKAGES = ("ppl-nbe", "numpy", "numba", "pandas", "scikit-learn", "pgmpy", "pyro-ppl", "torch")
_MEASURED = ("ppl_nbe", "ppl_nbe_baselines", "ppl_nbe_experiments.harness")


def machine() -> dict[str, Any]:
    """The hardware, the threads that learners may use, and the versions of the software."""
    return {**_fixed_facts(), "learning_threads": thread_count()}


@cache
def code_digest() -> str:
    """A hash of the source of the learners, the engines and the harness that measures them."""
    digest = hashlib.sha256()
    for package in _MEASURED:
        folder = Path(str(files(package)))
        for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.py")):
            digest.update((name + (folder / name).read_text("utf-8")).encode())
    return digest.hexdigest()[:16]


@cache
def _fixed_facts() -> dict[str, Any]:
    versions = {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
    system = f"{platform.system()} {platform.machine()}"
    return {"cpu": _processor(), "cores": os.cpu_count(), "system": system, "versions": versions}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "unknown")
