"""Finished cells on disk: one zip file each, named by the hash of its settings."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from ppl_nbe.runtime.files import replacing
from ppl_nbe_experiments.harness.cells import Cell
from ppl_nbe_experiments.results.layout import FORMAT_VERSION
from ppl_nbe_experiments.studies.packing import Files

_HEADER = "cell.json"


class Store:
    """The folder `cells/` of a study's results."""

    def __init__(self, out: Path):
        self._folder = out / "cells"

    def has(self, cell: Cell) -> bool:
        """Whether the cell is saved and whole. A damaged one counts as missing."""
        try:
            with zipfile.ZipFile(self._path(cell)) as archive:
                version = json.loads(archive.read(_HEADER))["version"]
                return version <= FORMAT_VERSION and archive.testzip() is None
        except (OSError, EOFError, LookupError, ValueError, zipfile.BadZipFile, zlib.error):
            return False

    def save(self, cell: Cell, files: Files) -> None:
        header: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "labels": cell.labels,
            "settings": cell.settings,
        }
        header["needs"] = [need.digest for need in cell.needs]
        with replacing(self._path(cell)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(_HEADER, json.dumps(header, indent=2, default=str))
            for name, content in files.items():
                archive.writestr(name, content)

    def read(self, cell: Cell, *names: str) -> Files:
        """The named files of a cell, or all of them."""
        with zipfile.ZipFile(self._path(cell)) as archive:
            return {name: archive.read(name) for name in names or archive.namelist()}

    def _path(self, cell: Cell) -> Path:
        return self._folder / f"{cell.digest}.zip"
