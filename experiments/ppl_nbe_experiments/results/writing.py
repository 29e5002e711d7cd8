"""Writing files that belong together."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from ppl_nbe.runtime.files import replacing
from ppl_nbe.tables.writing import write_table
from ppl_nbe_experiments.results.layout import foreign_file

Contents = Mapping[str, pd.DataFrame | bytes]

_LISTING = ".written"


def write_together(folder: Path, contents: Contents) -> None:
    """Write every file before any replaces an old one. The last goes into place first."""
    with ExitStack() as stack:
        for name, content in contents.items():
            scratch = stack.enter_context(replacing(folder / name))
            if isinstance(content, bytes):
                scratch.write_bytes(content)
            else:
                write_table(content, scratch)


def write_afresh(folder: Path, contents: Contents) -> None:
    """Also remove what the previous call wrote and this one does not. Nothing else is touched."""
    listing = folder / _LISTING
    earlier = listing.read_text("utf-8").splitlines() if listing.is_file() else []
    if others := [name for name in contents if name not in earlier and (folder / name).exists()]:
        raise foreign_file(folder / others[0])
    write_together(folder, {**contents, _LISTING: "\n".join(contents).encode()})
    for path in folder.iterdir():
        if path.name in earlier and path.name not in contents:
            path.unlink()
