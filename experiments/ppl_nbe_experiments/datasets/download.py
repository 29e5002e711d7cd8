"""Fetching the datasets that have a plain public source into a data folder."""

import gzip
import hashlib
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike, replacing
from ppl_nbe_experiments.datasets.catalogue import Entry

TWENTY_URL = "https://raw.githubusercontent.com/arranger1044/DEBD/HEAD/datasets"
TIMEOUT_SECONDS = 60


def download(entry: Entry, folder: PathLike) -> None:
    """Fetch the files of an entry that the folder lacks. One that is there is never replaced."""
    if not entry.download:
        raise InputError(
            f"{entry.key} has no plain public source; see {entry.source or 'the paper'}"
        )
    for part, path in enumerate(entry.paths(folder)):
        if not path.exists():
            with _fetching(entry):
                content = _from_uci(entry) if entry.download == "uci" else _from_debd(entry, part)
            _write(path, content)


@contextmanager
def _fetching(entry: Entry) -> Iterator[None]:
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # ucimlrepo takes no timeout of its own.
    try:
        yield
    except (OSError, HTTPException, LookupError, ValueError) as error:
        raise InputError(f"cannot download {entry.key}: {error}") from error
    finally:
        socket.setdefaulttimeout(previous)


def _from_debd(entry: Entry, part: int) -> bytes:
    name = entry.files[part].removesuffix(".csv.gz") + ".data"
    with urlopen(f"{TWENTY_URL}/{entry.name}/{name}") as response:
        content = response.read()
    if not hashlib.sha256(content).hexdigest().startswith(entry.sha256[part]):
        raise InputError(f"{name} is not the benchmark's file: its checksum differs")
    return content


def _from_uci(entry: Entry) -> bytes:
    try:
        from ucimlrepo import fetch
    except ImportError as error:
        raise InputError("UCI's datasets need its client: pip install ucimlrepo") from error
    try:
        fetched = fetch.fetch_ucirepo(id=entry.uci_id).data
    except fetch.DatasetNotFoundError as error:
        raise InputError(str(error)) from error
    identifiers = [] if fetched.ids is None else list(fetched.ids)
    table = fetched.original.drop(columns=identifiers).replace("?", None)
    if table.shape != (entry.rows, entry.variables):
        raise InputError(
            f"UCI's copy has {len(table):,} rows and {table.shape[1]} columns, and the catalogue's "
            f"has {entry.rows:,} and {entry.variables}"
        )
    return name_columns(entry, table).to_csv(index=False).encode()


def name_columns(entry: Entry, table: pd.DataFrame) -> pd.DataFrame:
    """Give the catalogue's names to the columns whose type it lists.

    Copies differ in their names and in where the class is. In every entry that is fetched from
    UCI, the continuous columns are the numeric ones with the most distinct values.
    """
    listed = entry.typed_columns
    if {*listed} <= {*table.columns}:
        return table
    numbers = table.apply(pd.to_numeric, errors="coerce")
    distinct = numbers.nunique().where(numbers.count() == table.count(), 0)
    count = len(listed) if entry.categorical is None else table.shape[1] - len(listed)
    continuous = table.columns.isin(distinct.nlargest(count).index)
    chosen = table.columns[continuous if entry.categorical is None else ~continuous]
    return table.rename(columns=dict(zip(chosen, listed, strict=True)))


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(content, mtime=0))
