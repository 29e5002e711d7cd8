"""The paper's 50 datasets and the Twenty Datasets: what is known of each, and how to read it.

A data folder holds `paper/` and `twenty/`. The facts are in `paper.json` and `twenty.json`.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.datasets.protocol import Dataset, Fold

COLLECTIONS = ("paper", "twenty")


@dataclass(frozen=True)
class Entry:
    """One dataset of the catalogue.

    Attributes:
        title: Its name in the published tables.
        files: One table; or training and test rows; or training, validation and test rows.
            Empty where no copy is known.
        published: Mean test log likelihoods in nats, by method. The paper's are from its Table 2.
            Those of the Twenty Datasets are from Table 1b of Rooshenas and Lowd (2014) and Table 1
            of Peharz et al. (2019). "hclt_logs" is the mean of the run logs released by Liu and
            Van den Broeck (2021), and not a figure from their paper.
        continuous, categorical: The columns of one type. All the others have the other type.
        identity: Whether these are the published rows: "same", "subset", "unresolved",
            "different" or "missing". Marginals that match the paper's are evidence of the same
            rows and no proof, as some variants were chosen because they match.
        source: The copy that these facts describe.
        download: Where it can be fetched from: "uci", "debd" (github.com/arranger1044/DEBD), or
            nowhere. Those with a standard partition, and variants that `ucimlrepo` is not known to
            give, are not fetched. UCI's copy is checked by its shape, and DEBD's by `sha256`.
        sha256: The start of each uncompressed file's checksum, where the bytes are standard.
    """

    collection: str
    name: str
    title: str
    files: Sequence[str]
    credit: str
    published: Mapping[str, float]
    rows: int | None = None
    train_rows: int | None = None
    variables: int | None = None
    continuous: Sequence[str] = ()
    categorical: Sequence[str] | None = None
    identity: str = "same"
    uci_id: int | None = None
    source: str = ""
    download: str = ""
    sha256: Sequence[str] = ()

    @property
    def key(self) -> str:
        """The name that is unique across collections, such as "twenty/msweb"."""
        return f"{self.collection}/{self.name}"

    @property
    def typed_columns(self) -> Sequence[str]:
        """The columns whose type the catalogue lists by name."""
        return self.continuous if self.categorical is None else self.categorical

    def paths(self, folder: PathLike) -> list[Path]:
        return [Path(folder, self.collection, name) for name in self.files]

    def is_in(self, folder: PathLike) -> bool:
        return bool(self.files) and all(path.is_file() for path in self.paths(folder))

    def read(self, folder: PathLike) -> Dataset:
        """The raw rows, with the published partition, column types and rule for bins."""
        if not self.is_in(folder):
            raise InputError(f"{self.key} is not in {folder}; `ppl-nbe data` lists what is missing")
        parts = [self._read_part(path) for path in self.paths(folder)]
        # A column that is never filled in has one state, and adds nothing to any likelihood.
        empty = set.intersection(*({*part.columns[part.count() == 0]} for part in parts))
        table, *others = (part.drop(columns=list(empty)) for part in parts)
        listed = [name for name in self.typed_columns if name not in empty]
        rest = [name for name in table if name not in listed]
        return Dataset(
            table,
            test=others[-1] if others else None,
            validation=others[0] if len(others) == 2 else None,
            categorical=rest if self.categorical is None else listed,
            continuous=listed if self.categorical is None else rest,
            ties="paper",
        )

    def _read_part(self, path: Path) -> pd.DataFrame:
        # The format is fixed, so nothing is guessed: only an empty cell is missing.
        try:
            if self.collection == "twenty":
                part = pd.read_csv(path, header=None, dtype="int8").add_prefix("x")
            else:
                part = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise InputError(f"cannot read {path}: {error}") from error
        if part.shape[1] != self.variables:
            raise InputError(
                f"{path} should have {self.variables} comma-separated columns, not {part.shape[1]}"
            )
        return part


@cache
def catalogue() -> tuple[Entry, ...]:
    """Every entry, in the order of the published tables."""
    return tuple(
        Entry(collection, **facts)
        for collection in COLLECTIONS
        for facts in json.loads(files(__package__).joinpath(f"{collection}.json").read_bytes())
    )


def find_entry(name: str) -> Entry:
    """The entry of this name. A name in both collections needs "paper/" or "twenty/" before it.

    Examples:
        >>> find_entry("letter").published["nbe"], find_entry("twenty/msweb").variables
        (-15.73, 294)
    """
    found = [entry for entry in catalogue() if name in (entry.name, entry.key)]
    if len(found) > 1:
        raise InputError(f"{name!r} is in both collections: say {listing(e.key for e in found)}")
    if not found:
        raise InputError(f"no dataset {name!r} in the catalogue; `ppl-nbe data` lists them")
    return found[0]


def load_folds(name: str, folder: PathLike, seed: int = 0) -> list[Fold]:
    """The folds of a catalogued dataset under the paper's protocol."""
    return find_entry(name).read(folder).folds(seed)
