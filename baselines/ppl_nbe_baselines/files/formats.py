"""Opening and saving a network in the format that a file's suffix names."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_NETWORK_BYTES
from ppl_nbe.runtime.files import PathLike, replacing
from ppl_nbe_baselines.files.bif_net import read_bif, read_net
from ppl_nbe_baselines.files.model_file import read_model_file, write_model_file
from ppl_nbe_baselines.files.uai import (
    read_uai,
    read_uai_evidence,
    read_uai_marginals,
    read_uai_partition,
    write_uai,
)
from ppl_nbe_baselines.files.writers import WRITERS
from ppl_nbe_baselines.files.xml_readers import read_xdsl, read_xmlbif
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.networks.network import Network

_TEXT_FORMATS = {
    ".bif": "bif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".net": "net",
    ".xdsl": "xdsl",
    ".uai": "uai",
}
_TEXT_READERS = {"bif": read_bif, "net": read_net, "uai": read_uai}
_SUFFIXES = f".npz, or one of {', '.join(_TEXT_FORMATS)} with or without .gz"


def text_format(path: PathLike) -> str | None:
    """The text format of networks that a file's name stands for, if any.

    Examples:
        >>> text_format("ALARM.BIF.gz"), text_format("alarm.csv")
        ('bif', None)
    """
    return _TEXT_FORMATS.get(Path(Path(path).name.lower().removesuffix(".gz")).suffix)


def read_network(path: PathLike) -> Network | MarkovNetwork:
    """The network in a model file, or in a BIF, XMLBIF, NET, XDSL or UAI file, gzipped or not.

    A UAI MARKOV model gives a `MarkovNetwork`. Nothing in a file is ever run as code.

    Raises:
        InputError: The file is missing or faulty. The message names the variable or the line.
    """
    kind = text_format(path)
    with _naming(path):
        data = _content(path, 2 if kind is None else MAX_NETWORK_BYTES + 1)
        if kind is not None:
            return _parse(kind, data)
        if data != b"PK" and Path(path).suffix.lower() != ".npz":
            raise InputError(f"a network file's name ends in {_SUFFIXES}")
    return read_model_file(path)


def read_evidence(path: PathLike) -> dict[int, int]:
    """The observations in a UAI evidence file, as `given=` takes them for the model beside it."""
    with _naming(path):
        return read_uai_evidence(_text(_content(path, MAX_NETWORK_BYTES + 1)))


def read_marginals(path: PathLike) -> list[np.ndarray]:
    """Each variable's probabilities in a UAI solution of the task MAR."""
    with _naming(path):
        return read_uai_marginals(_text(_content(path, MAX_NETWORK_BYTES + 1)))


def read_partition(path: PathLike) -> float:
    """log10 of the partition function in a UAI solution of the task PR."""
    with _naming(path):
        return read_uai_partition(_text(_content(path, MAX_NETWORK_BYTES + 1)))


def write_network(network: Network | MarkovNetwork, path: PathLike) -> None:
    """Save atomically. A text format holds labels as text, and trees as tables."""
    name, kind = Path(path).name.lower(), text_format(path)
    if name.endswith(".npz"):
        return write_model_file(network, path)
    with _naming(path, "write"):
        data = _unparse(kind, network).encode()
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(data, mtime=0) if name.endswith(".gz") else data)


def _parse(kind: str, data: bytes) -> Network | MarkovNetwork:
    if kind in _TEXT_READERS:
        return _TEXT_READERS[kind](_text(data))
    return read_xmlbif(data) if kind == "xmlbif" else read_xdsl(data)


def _unparse(kind: str | None, network: Network | MarkovNetwork) -> str:
    if kind is None:
        raise InputError(f"a network file's name ends in {_SUFFIXES}")
    if kind == "uai":
        return write_uai(network)
    if isinstance(network, MarkovNetwork):
        raise InputError("a MarkovNetwork is saved as .npz or .uai")
    return WRITERS[kind](network)


def _content(path: PathLike, most: int) -> bytes:
    """Up to `most` bytes of a file, decompressed if its first two say that it is gzipped."""
    with Path(path).open("rb") as file:
        data = (gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(most)  # noqa: SIM115
    if len(data) > MAX_NETWORK_BYTES:
        raise Declined(f"it is past the limit of {MAX_NETWORK_BYTES:,} bytes for a network's text")
    if not data:
        raise InputError("the file is empty")
    return data


def _text(data: bytes) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def _naming(path: PathLike, verb: str = "read") -> Iterator[None]:
    """Turn any fault of the file into one line that names it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"cannot {verb} {path}: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"cannot {verb} {path}: {getattr(error, 'strerror', '') or error}"
        ) from error
