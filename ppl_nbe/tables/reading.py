"""Reading a table from a file."""

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike


def read_table(path: PathLike, *, header: bool | None = None) -> pd.DataFrame:
    """Read a CSV file, gzipped or not. `?`, `NA` and empty cells are missing."""
    options = {"keep_default_na": False, "na_values": ["", "?", "NA"], "low_memory": False}
    try:
        if header is None:
            first = pd.read_csv(path, header=None, nrows=1, **options)
            header = first.select_dtypes("number").shape != first.shape
        return pd.read_csv(path, header=0 if header else None, **options)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise InputError(f"cannot read {path}: {str(error).strip()}") from error
