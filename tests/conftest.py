import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of benchmark data, with paper/, twenty/ and networks/ inside."""
    if "PPL_NBE_DATA" not in os.environ:
        pytest.skip("PPL_NBE_DATA is not set")
    return Path(os.environ["PPL_NBE_DATA"])
