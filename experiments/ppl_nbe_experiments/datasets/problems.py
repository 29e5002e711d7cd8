"""What a comparison runs on: the folds of a table, or a model and any rows drawn from it."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.encoding import encode
from ppl_nbe.tables.splits import hold_out_size
from ppl_nbe_baselines.files.formats import text_format
from ppl_nbe_baselines.networks.network import as_network
from ppl_nbe_experiments.datasets.known_models import KnownModel, read_model
from ppl_nbe_experiments.datasets.protocol import Dataset, Fold, declared_columns

Subject: TypeAlias = Dataset | KnownModel

BUNDLED = ("breast-cancer", "iris")
"""Two of the paper's datasets that scikit-learn ships, so they need no download."""

SAMPLES, NETWORK_TEST_ROWS = 5_000, 2_000


@dataclass(frozen=True, eq=False)
class Problem:
    """A named subject under one seed. A model that gives no rows has no folds."""

    name: str
    folds: list[Fold]
    truth: KnownModel | None = None

    def with_test_rows(self, rows: int) -> "Problem":
        """Only as many folds as it takes to have this many test rows."""
        if not self.folds:
            return self
        return replace(self, folds=self.folds[: math.ceil(rows / len(self.folds[0].test))])

    def digest(self) -> str:
        """A hash of every fold's binned rows, and of the true model."""
        digest = hashlib.sha256(self.truth.digest.encode() if self.truth else b"")
        for rows in (rows for fold in self.folds for rows in fold):
            digest.update(rows.index.to_numpy(np.int64).tobytes())
            for name, column in rows.items():
                digest.update(repr((name, column.dtype.categories.tolist())).encode())
                digest.update(column.array.codes.tobytes())
        return digest.hexdigest()

    def facts(self) -> dict[str, Any]:
        """The row that describes this problem in the results."""
        kind = "table" if self.truth is None else "network" if self.folds else "Markov network"
        width = len(self.truth.network.schema) if self.truth else self.folds[0].train.shape[1]
        return {
            "dataset": self.name,
            "kind": kind,
            "variables": width,
            "folds": len(self.folds),
            "train_rows": sum(len(fold.train) for fold in self.folds[:1]),
            "hold_out_rows": sum(len(fold.hold_out) for fold in self.folds[:1]),
            "test_rows": sum(len(fold.test) for fold in self.folds),
        }


def make_problem(name: str, subject: Subject, seed: int, samples: int) -> Problem:
    """The folds of a table; or `samples` rows from a model to learn from, and more to test on."""
    if isinstance(subject, Dataset):
        return Problem(name, subject.folds(seed))
    if not subject.gives_rows:
        return Problem(name, [], subject)
    if samples < 10:
        raise InputError(f"samples must be at least 10, not {samples}")
    schema = subject.network.schema
    drawn = encode(schema, subject.network.sample(samples + NETWORK_TEST_ROWS, seed))
    rows = pd.DataFrame(declared_columns(schema, drawn.codes))
    kept = samples - hold_out_size(samples)
    return Problem(name, [Fold(rows[:kept], rows[kept:samples], rows[samples:])], subject)


def open_source(source: Any, **reading: Any) -> Subject:
    """A table or a model: as an object, as a file, or as a name in `BUNDLED`.

    `reading` goes to `read_table`.
    """
    if isinstance(source, Dataset | KnownModel):
        return source
    if isinstance(source, str | Path):
        if text_format(source) or Path(source).suffix.lower() == ".npz":
            return read_model(source)
        if source in BUNDLED and not Path(source).is_file():
            return Dataset(_bundled(str(source)))
        return Dataset(nbe.read_table(source, **reading))
    if callable(source):
        return KnownModel(bn.from_pyro(source))
    return KnownModel(as_network(source)) if _is_model(source) else Dataset(source)


def named_sources(sources: Any, name: str | None = None) -> dict[str, Any]:
    """One source, or a list or a mapping of them, by name. Columns and rows are one table."""
    if isinstance(sources, Mapping) and sources and all(map(_is_source, sources.values())):
        return {str(key): source for key, source in sources.items()}
    if not (isinstance(sources, list | tuple) and sources and all(map(_is_source, sources))):
        return {name or _name(sources, "data"): sources}
    names = [_name(source, f"data {number}") for number, source in enumerate(sources, 1)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two sources are called {repeated[0]!r}; pass {{name: source}} to rename")
    return dict(zip(names, sources, strict=True))


def with_options(subject: Subject, **options: Any) -> Subject:
    """A table with those fields of `Dataset` changed that are not None."""
    options = {option: value for option, value in options.items() if value is not None}
    if isinstance(subject, Dataset):
        return replace(subject, **options)
    if options:
        raise InputError(f"{next(iter(options))!r} applies to a table, and this is a network")
    return subject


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


def _name(source: Any, otherwise: str) -> str:
    return short_name(source) if isinstance(source, str | Path) else otherwise


def _is_model(source: Any) -> bool:
    """Ours have conditionals or factors, pgmpy's a `check_model`, and a learner a `network_`."""
    marks = ("conditionals", "factors", "check_model", "network_")
    return not hasattr(source, "columns") and any(hasattr(source, mark) for mark in marks)


def _is_source(source: Any) -> bool:
    kinds = str | Path | pd.DataFrame | Dataset | KnownModel
    return isinstance(source, kinds) or callable(source) or _is_model(source)
