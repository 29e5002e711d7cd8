import gc
import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")

# numba, torch and pandas hold millions of objects, which the collector need not scan so often.
gc.set_threshold(100_000)

# Each of these goes to one worker, so that two do not compile the same kernels at once.
SHARING_KERNELS = {
    "mixtures": ("tests/nbe/learning", "tests/nbe/linked", "tests/nbe/mixture"),
    "networks": ("tests/baselines",),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Group the tests for `--dist loadgroup`, which starts with the largest groups.

    Any other file is a group, for its fixtures. The manual's tests share none, and so can fill
    whichever worker is free at the end.
    """
    if not config.pluginmanager.hasplugin("xdist"):
        return
    for item in items:
        file = item.nodeid.partition("::")[0]
        groups = (name for name, folders in SHARING_KERNELS.items() if file.startswith(folders))
        if file != "tests/test_docs.py":
            item.add_marker(pytest.mark.xdist_group(next(groups, file)))


@pytest.fixture(scope="session")
def data_folder():
    """The folder of benchmark data, with paper/, twenty/ and networks/ inside."""
    if "PPL_NBE_DATA" not in os.environ:
        pytest.skip("PPL_NBE_DATA is not set")
    return Path(os.environ["PPL_NBE_DATA"])
