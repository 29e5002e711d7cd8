"""The files that the model commands read and write."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ppl_nbe as nbe
from ppl_nbe.errors import InputError

if TYPE_CHECKING:
    from ppl_nbe.tables.writing import Destination

MixturePath = Annotated[Path, Argument(metavar="MODEL", help="A model that fit saved.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A saved model, or a network file.")]
DataPath = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, xlsx, Parquet or ARFF file.")]
TableOut = Annotated[
    Path | None, Option(help="A .csv, .tsv, .xlsx or .parquet file; else CSV on standard output.")
]


def open_model(path: Path) -> Any:
    """The mixture or the network in a file."""
    from ppl_nbe.tables.archive import reading_archive

    if _is_archive(path):
        with reading_archive(path) as archive:
            kind = archive.kind
        if kind.endswith("mixture"):
            return nbe.load(path)
    from ppl_nbe_baselines import read_network

    return read_network(path)


def is_mixture(model: Any) -> bool:
    """Whether a model is a mixture of either kind, and so has an exact engine of its own."""
    return hasattr(type(model), "engine")


def open_bayesian_model(path: Path) -> Any:
    """A mixture or a Bayesian network: a model that can score and draw rows."""
    model = open_model(path)
    if not hasattr(model, "sample"):
        raise InputError(f"{path} is a Markov network, which can only be queried")
    return model


def protect_inputs(out: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that is one of the command's inputs, under any name, or is a folder."""
    if out is None or not (target := out.resolve()).exists():
        return
    if target.is_dir():
        raise InputError(f"{out} is a folder; name a file to write")
    if any(
        path and path.expanduser().exists() and target.samefile(path.expanduser())
        for path in inputs
    ):
        raise InputError(f"{out} is an input of this command; write to another file")


def table_destination(out: Path | None, *inputs: Path) -> "Destination":
    """Where a table will go, checked before the work that makes it."""
    from ppl_nbe.tables.writing import format_of

    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        return sys.stdout
    protect_inputs(out, *inputs)
    format_of(out)
    return out


def _is_archive(path: Path) -> bool:
    if path.suffix.lower() == ".npz" or not path.is_file():
        return True  # Opening it as one says what is wrong.
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"
