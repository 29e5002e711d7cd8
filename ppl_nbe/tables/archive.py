"""The model file: a NumPy `.npz` archive of arrays and one JSON header, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.destinations import require_model_destination
from ppl_nbe.runtime.files import PathLike, replacing
from ppl_nbe.tables.numeric.dates import Calendar
from ppl_nbe.tables.numeric.grid import Grid
from ppl_nbe.tables.numeric.shape import Shape
from ppl_nbe.tables.schema import Categorical, Continuous, Schema, Variable

FORMAT_VERSION = 2


class Archive(NamedTuple):
    """What a model file holds. `kind` is "mixture" or "network"."""

    kind: str
    schema: Schema
    arrays: Mapping[str, np.ndarray]


def write_archive(path: PathLike, archive: Archive) -> None:
    """Write a model file under exactly this name, atomically."""
    require_model_destination(path)
    header = {
        "format": "ppl-nbe",
        "version": FORMAT_VERSION,
        "kind": archive.kind,
        "variables": list(map(_stored_variable, archive.schema)),
        "ignored": archive.schema.ignored,
    }
    text = json.dumps(header, default=_tagged).encode()
    members: dict[str, Any] = {"header": np.frombuffer(text, np.uint8), **archive.arrays}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **members)


@contextmanager
def reading_archive(path: PathLike) -> Iterator[Archive]:
    """Open a model file. A fault in it, found here or in the block, is an error naming the file."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:  # noqa: PTH123
            header = json.loads(arrays["header"].tobytes())
            if header["version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {header['version']}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade ppl-nbe"
                )
            variables = map(_variable, header["variables"])
            schema = Schema(tuple(variables), tuple(map(_label, header["ignored"])))
            yield Archive(header["kind"], schema, arrays)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot load {path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a ppl-nbe model file ({error})") from error


# What zipfile, NumPy and json raise between them on a damaged file.
_DAMAGE = (
    AttributeError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


_NUMERIC_PARTS = {"calendar": Calendar, "grid": Grid, "shape": Shape}


def _stored_variable(variable: Variable) -> dict[str, Any]:
    if isinstance(variable, Categorical):
        return {"name": variable.name, "states": variable.states}
    parts = {key: asdict(part) for key in _NUMERIC_PARTS if (part := getattr(variable, key))}
    return {"name": variable.name, "resolution": variable.resolution, **parts}


def _variable(stored: dict[str, Any]) -> Variable:
    """Version 1 has none of the numeric parts, and their defaults mean what it meant."""
    if "states" in stored:
        return Categorical(_label(stored["name"]), _label(stored["states"]))
    parts = {
        key: kind(**{field: _label(value) for field, value in stored[key].items()})
        for key, kind in _NUMERIC_PARTS.items()
        if key in stored
    }
    return Continuous(_label(stored["name"]), stored["resolution"], **parts)


def _tagged(label: object) -> Any:
    """The JSON form of the labels that JSON lacks."""
    if isinstance(label, np.generic):
        return label.item()
    if isinstance(label, pd.Interval):
        return {"interval": [label.left, label.right, label.closed]}
    if isinstance(label, pd.Timestamp):
        return {"timestamp": label.isoformat()}
    raise InputError(f"the label {label!r} cannot be saved: use text, numbers or truth values")


def _label(stored: Any) -> Any:
    match stored:
        case {"interval": [left, right, closed]}:
            return pd.Interval(_label(left), _label(right), closed)
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case list():
            return tuple(map(_label, stored))
    return stored
