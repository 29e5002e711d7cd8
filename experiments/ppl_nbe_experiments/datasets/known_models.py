"""A model as the subject of a comparison, with the query and answers that came with it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError
from ppl_nbe.queries.query import resolve_evidence
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_baselines.files.formats import read_marginals, read_partition, text_format


@dataclass(frozen=True, eq=False)
class KnownModel:
    """A Bayesian or a Markov network.

    Attributes:
        given: The evidence of the problem that its files pose; None if they pose none.
        marginals, log10_z: That problem's published answers to MAR and PR.
    """

    network: Any
    given: dict[int, int] | None = None
    marginals: list[np.ndarray] | None = None
    log10_z: float | None = None

    @property
    def gives_rows(self) -> bool:
        """Whether independent rows can be drawn from it, to learn from and to test on."""
        return hasattr(self.network, "sample")

    @cached_property
    def digest(self) -> str:
        """A hash of the network."""
        import joblib

        network = self.network
        names = [(variable.name, variable.states) for variable in network.schema.categorical]
        parts = getattr(network, "conditionals", None) or network.factors
        return hashlib.sha256((repr(names) + joblib.hash(parts)).encode()).hexdigest()


def read_model(path: PathLike) -> KnownModel:
    """A network's file and, for a UAI file, the `.evid`, `.MAR` and `.PR` files beside it."""
    network = bn.read_network(path)
    if not (files := companions(path)):
        return KnownModel(network)
    given = bn.read_evidence(files["evid"]) if "evid" in files else {}
    try:
        resolve_evidence(network.schema, given)
    except InputError as error:
        raise InputError(f"{files['evid']} does not fit its model: {error}") from error
    marginals = read_marginals(files["mar"]) if "mar" in files else None
    if marginals is not None:
        if [len(marginal) for marginal in marginals] != network.schema.sizes.tolist():
            raise InputError(f"{files['mar']} has other variables or states than its model")
        if unfixed := [v for v, state in given.items() if marginals[v][state] < 0.999]:
            raise InputError(
                f"{files['mar']} is the answer for other evidence than {files['evid'].name}: "
                f"it does not hold variable {unfixed[0]} in its observed state"
            )
    log10_z = read_partition(files["pr"]) if "pr" in files else None
    return KnownModel(network, given, marginals, log10_z)


def companions(path: PathLike) -> dict[str, Path]:
    """The files of a UAI model, by kind: `X.uai.evid` or `X.evid`, in any case, gzipped or not."""
    path = Path(path)
    if text_format(path) != "uai":
        return {}
    model = path.name.removesuffix(".gz")
    found = {}
    for stem in Path(model).stem, model:
        for other in sorted(path.parent.iterdir(), reverse=True):
            name, _, kind = other.name.removesuffix(".gz").rpartition(".")
            if name == stem and kind.lower() in ("evid", "mar", "pr"):
                found[kind.lower()] = other
    return found
