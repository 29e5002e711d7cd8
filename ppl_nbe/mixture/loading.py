"""Opening a saved mixture of either kind."""

from typing import Any

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.archive import reading_archive


def load(path: PathLike) -> Any:
    """Read the `Mixture` or `LinkedMixture` that `save` wrote. Nothing in the file is run."""
    with reading_archive(path) as archive:
        if archive.kind == "mixture":
            return Mixture.from_arrays(archive.schema, archive.arrays)
        from ppl_nbe.mixture.linked.model import KIND, LinkedMixture

        if archive.kind != KIND:
            raise InputError(f"it holds a {archive.kind}, not a mixture; try read_network")
        return LinkedMixture.from_arrays(archive.schema, archive.arrays)
