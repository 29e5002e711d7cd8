"""Where a result came from."""

import hashlib
import inspect
import os
import platform
import sys
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import Any

import joblib

from ppl_nbe.runtime.threads import thread_count

_PACKAGES = ("ppl-nbe", "numpy", "numba", "pandas", "scikit-learn", "pgmpy", "pyro-ppl", "torch")
_OURS = ("ppl_nbe", "ppl_nbe_baselines", "ppl_nbe_experiments")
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


def engine_digest(factory: Callable[..., Any], options: Mapping[str, Any]) -> str:
    """A name that changes whenever the engine may have.

    A user's engine is known by its options, and by the source and plain constants of its module and
    of the user's other modules that this imports. One that is made at run time is new every time.
    """
    name, module = getattr(factory, "__qualname__", ""), inspect.getmodule(factory)
    with suppress(AttributeError, PicklingError, TypeError):
        if module and _source(module) and attrgetter(name)(module) == factory:
            if is_ours(factory):
                return name
            modules = [module]
            for each in modules:
                imported = map(inspect.getmodule, list(vars(each).values()))
                modules += {other for other in imported if other and _is_users(other)} - {*modules}
            return f"{name} {joblib.hash((sorted(map(_content, modules)), dict(options)))}"
    return uuid.uuid4().hex


def is_ours(factory: Callable[..., Any]) -> bool:
    return str(getattr(factory, "__module__", "")).partition(".")[0] in _OURS


def _content(module: ModuleType) -> str:
    constants = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, int | float | str) and not name.startswith("__")
    }
    return repr(((path := _source(module)) and path.read_bytes(), constants))


def _source(module: ModuleType | None) -> Path | None:
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.is_file() else None


def _is_users(module: Any) -> bool:
    path = _source(module)
    if path is None or module.__name__.partition(".")[0] in _OURS:
        return False
    return not any(path.is_relative_to(prefix) for prefix in (sys.prefix, sys.base_prefix))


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
