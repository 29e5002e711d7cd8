"""A cell's work in a worker. It takes and returns files as bytes, so it needs no shared disk."""

import io
import json
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from threadpoolctl import threadpool_limits

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.harness.cells import Output
from ppl_nbe_experiments.harness.measuring import describe_error
from ppl_nbe_experiments.harness.provenance import machine

Files: TypeAlias = dict[str, bytes]
ROWS, MACHINE = "rows.parquet", "machine.json"

_one_at_a_time = threading.Lock()


def run_cell(compute: Callable[..., Output], needed: Sequence[Files]) -> Files | str:
    """A cell's files, or the reason it failed. It gets one thread, and the process to itself."""
    with _one_at_a_time, nbe.thread_limit(1), threadpool_limits(1):
        try:
            return _packed(compute(*map(_unpacked, needed)))
        except Exception as error:
            return describe_error(error)


def read_rows(files: Mapping[str, bytes]) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(files[ROWS]))


def _packed(output: Output) -> Files:
    files = {ROWS: output.rows.to_parquet(), MACHINE: json.dumps(machine()).encode()}
    with tempfile.TemporaryDirectory() as folder:
        for fold, model in enumerate(output.models):
            kind = "mixture" if hasattr(model, "engine") else "network"
            model.save(path := Path(folder, f"{kind}-{fold}.npz"))
            files[path.name] = path.read_bytes()
    return files


def _unpacked(files: Files) -> Output:
    models = []
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in files if name.endswith(".npz")):
            (path := Path(folder, "model.npz")).write_bytes(files[name])
            models.append(nbe.load(path) if name.startswith("mixture") else bn.read_network(path))
    return Output(read_rows(files), models)
