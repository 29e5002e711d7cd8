"""What a comparison runs on: the folds of a table, or a network and rows drawn from it."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.encoding import encode
from ppl_nbe.tables.splits import hold_out_size
from ppl_nbe_baselines.files.formats import text_format
from ppl_nbe_baselines.networks.network import Network, as_network
from ppl_nbe_experiments.datasets.protocol import Dataset, Fold, declared_columns

BUNDLED = ("breast-cancer", "iris")
"""Two of the paper's datasets that scikit-learn ships, so they need no download."""

NETWORK_TEST_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Problem:
    """Named folds and, if their rows were drawn from a known network, that network."""

    name: str
    folds: list[Fold]
    truth: Network | None = None

    def with_test_rows(self, rows: int) -> "Problem":
        """Only as many folds as it takes to have this many test rows."""
        return replace(self, folds=self.folds[: math.ceil(rows / len(self.folds[0].test))])

    def digest(self) -> str:
        """A hash of every fold's binned rows, and of the true network."""
        digest = hashlib.sha256()
        for rows in (rows for fold in self.folds for rows in fold):
            digest.update(rows.index.to_numpy(np.int64).tobytes())
            for name, column in rows.items():
                digest.update(repr((name, column.dtype.categories.tolist())).encode())
                digest.update(column.array.codes.tobytes())
        for conditional in self.truth.conditionals if self.truth else ():
            digest.update(repr(conditional.parents).encode() + conditional.distributions.tobytes())
        return digest.hexdigest()

    def facts(self) -> dict[str, Any]:
        """The row that describes this problem in the results."""
        first = self.folds[0]
        return {
            "dataset": self.name,
            "kind": "table" if self.truth is None else "network",
            "variables": first.train.shape[1],
            "folds": len(self.folds),
            "train_rows": len(first.train),
            "hold_out_rows": len(first.hold_out),
            "test_rows": sum(len(fold.test) for fold in self.folds),
        }


def make_problem(name: str, source: Dataset | Network, seed: int, samples: int) -> Problem:
    """The folds of a table; or `samples` rows from a network to learn from, and more to test on."""
    if isinstance(source, Dataset):
        return Problem(name, source.folds(seed))
    if samples < 10:
        raise InputError(f"samples must be at least 10, not {samples}")
    drawn = encode(source.schema, source.sample(samples + NETWORK_TEST_ROWS, seed))
    rows = pd.DataFrame(declared_columns(source.schema, drawn.codes))
    kept = samples - hold_out_size(samples)
    return Problem(name, [Fold(rows[:kept], rows[kept:samples], rows[samples:])], source)


def open_source(source: Any, **reading: Any) -> Dataset | Network:
    """A table or a network: as an object, as a file, or as a name in `BUNDLED`.

    `reading` goes to `read_table`.
    """
    if isinstance(source, str | Path):
        if text_format(source) or Path(source).suffix.lower() == ".npz":
            source = bn.read_network(source)
        elif source in BUNDLED and not Path(source).is_file():
            source = _bundled(str(source))
        else:
            source = nbe.read_table(source, **reading)
    if isinstance(source, bn.MarkovNetwork):
        raise InputError(
            "a comparison draws rows from its network, so it needs a Bayesian network, "
            "not a Markov network"
        )
    if isinstance(source, Network) or hasattr(type(source), "get_cpds"):
        network = as_network(source)
        assert isinstance(network, Network)
        return network
    return source if isinstance(source, Dataset) else Dataset(source)


def with_options(source: Dataset | Network, **options: Any) -> Dataset | Network:
    """A table with those fields of `Dataset` changed that are not None."""
    options = {option: value for option, value in options.items() if value is not None}
    if isinstance(source, Dataset):
        return replace(source, **options)
    if options:
        raise InputError(f"{next(iter(options))!r} applies to a table, and this is a network")
    return source


def short_name(path: PathLike) -> str:
    """A file's name without its folder and format.

    Examples:
        >>> short_name("data/adult.train.csv.gz")
        'adult.train'
    """
    return Path(Path(path).name.removesuffix(".gz")).stem


def _bundled(name: str) -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer, load_iris

    bunch = (load_iris if name == "iris" else load_breast_cancer)(as_frame=True)
    return bunch.data.assign(**{"class": bunch.target_names[bunch.target]})
