"""Where a model file may be written."""

import zipfile
from pathlib import Path

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike

_OTHER_FORMATS = {
    "a table": ".arff .csv .data .json .ods .parquet .pq .tab .tsv .txt .xls .xlsb .xlsm .xlsx",
    "a network as text": ".bif .bifxml .net .uai .xdsl .xml .xmlbif",
    "a figure or a page": ".html .pdf .png .svg",
}


def require_model_destination(path: PathLike) -> None:
    """Refuse a name that announces another format, and a file that holds anything but a model."""
    target = Path(path)
    ending = Path(target.name.lower().removesuffix(".gz")).suffix
    for content, endings in _OTHER_FORMATS.items():
        if ending in endings.split():
            raise InputError(
                f"cannot save this model as {path}: {ending} is for {content}; end the name in .npz"
            )
    if target.is_file() and target.stat().st_size and not _is_model_file(target):
        raise InputError(f"{path} is not a model file, so it is kept; save under another name")


def _is_model_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("header.npy") as header:
            return b'"format": "ppl-nbe"' in header.read(512)
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
