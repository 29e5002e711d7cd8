"""The engines that can enter a comparison. No other part of the harness runs one by its name."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError, listing
from ppl_nbe_experiments.harness.provenance import is_ours
from ppl_nbe_experiments.harness.replies import METHODS
from ppl_nbe_experiments.results.layout import TRUE_NETWORK

NETWORK = "network"
"""The model of a network engine: the true network if there is one, else the tree network."""

OWN = "own"
"""The model of an engine that was handed over ready-made, and so brings its own."""


@dataclass(frozen=True)
class Contestant:
    """How to make an engine from a model.

    Attributes:
        factory: Called as `factory(model, **options)`, and with `seed=` if it takes one.
        model: The name of a learner, or "network".
        reference: Whether other engines on the same model are held against it.
        row_share: The share of the test rows that it is asked about.
        dial: An option that trades time for error, and the values that trace its curve.
        effort: For a point on such a curve, its setting.
        about: Its line in a report's legend.
    """

    name: str
    factory: Callable[..., Any]
    model: str = NETWORK
    options: Mapping[str, Any] = field(default_factory=dict)
    reference: bool = False
    row_share: float = 1.0
    dial: tuple[str, Iterable[Any]] = ("", ())
    effort: str = ""
    about: str = ""

    def build(self, model: Any, seed: int) -> Any:
        seeding = {"seed": seed} if "seed" in self.option_names() else {}
        return self.factory(model, **{**seeding, **self.options})

    @property
    def is_deterministic(self) -> bool:
        """Whether it is ours and takes no seed. A user's engine may draw numbers without one."""
        return is_ours(self.factory) and "seed" not in self.option_names()

    def option_names(self) -> list[str]:
        """What the factory takes after the model; for a class with `**`, its parents' too."""
        names = []
        for maker in getattr(self.factory, "__mro__", [self.factory]):
            parameters = [*inspect.signature(maker).parameters.values()][1:]
            names += [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
        return names

    def labels(self) -> dict[str, str]:
        """The columns that mark its rows in the results."""
        return {"engine": self.name, "effort": self.effort, "model": self.model}

    def curve(self) -> list["Contestant"]:
        """This engine at each setting of its dial."""
        option, values = self.dial
        return [
            replace(self, options={**self.options, option: value}, effort=f"{option}={value}")
            for value in values
        ]

    def on(self, known_network: bool) -> "Contestant":
        """With its model named for a problem that has a true network, or has none."""
        if self.model == NETWORK or (self.model == OWN and known_network):
            return replace(self, model=TRUE_NETWORK if known_network else "tree-network")
        return self


def exact_engine(model: Any) -> Any:
    """A model's own exact engine if it has one, as a mixture does; else variable elimination."""
    return model.engine if hasattr(model, "engine") else bn.Exact(model)


def _independent_engine(network: Any) -> Any:
    """A network with no arcs is a mixture of one component, whose engine has the least to do."""
    if network.edges:
        raise InputError("the engine 'marginal' takes a network with no arcs; use 'exact'")
    marginals = np.concatenate([table.probabilities for table in network.conditionals])
    return nbe.Mixture(network.schema, np.ones(1), marginals[:, None]).engine


def exact_on(model: str, name: str) -> Contestant:
    """Exact inference on a learner's model, which the other engines on it are held against."""
    return Contestant(name, exact_engine, model, reference=True)


def _paper_gibbs(setting: str, row_share: float = 1.0) -> Callable[[str], Contestant]:
    return lambda name: Contestant(
        name, bn.Gibbs.paper, options={"setting": setting}, row_share=row_share
    )


_DRAWS = ("draws", (10, 100, 1_000, 10_000))
_MORE_DRAWS = ("draws", (100, 1_000, 10_000, 100_000))

# Each entry is a function, so that only the engines in use are imported. Each also has a colour and
# a line of legend in report/glossary.py.
_BUILT_IN: dict[str, Callable[[str], Contestant]] = {
    "nbe": partial(exact_on, "nbe"),
    "nbe-paper": partial(exact_on, "nbe-paper"),
    "tree-mixture": partial(exact_on, "tree-mixture"),
    "pyro": lambda name: Contestant(name, nbe.PyroEnumeration, "nbe"),
    "exact": lambda name: Contestant(name, bn.Exact, reference=True),
    "bp": lambda name: Contestant(name, bn.LoopyBP, dial=("max_iterations", (1, 2, 4, 16, 64))),
    "gibbs": lambda name: Contestant(name, bn.Gibbs, dial=_DRAWS),
    "gibbs-1x1k": _paper_gibbs("1x1k"),
    "gibbs-10x1k": _paper_gibbs("10x1k"),
    "gibbs-10x10k": _paper_gibbs("10x10k", row_share=0.1),
    "metropolis": lambda name: Contestant(name, bn.MetropolisHastings, dial=_DRAWS),
    "weighting": lambda name: Contestant(name, bn.LikelihoodWeighting, dial=_MORE_DRAWS),
    "mean-field": lambda name: Contestant(name, bn.MeanField, dial=("restarts", (1, 16))),
    "mini-buckets": lambda name: Contestant(name, bn.MiniBuckets, dial=("i_bound", (2, 4, 8))),
    "importance": lambda name: Contestant(name, bn.ImportanceSampling, dial=_DRAWS),
    "annealing": lambda name: Contestant(name, bn.AnnealedSampling, dial=("rungs", (10, 100))),
    "toulbar2": lambda name: Contestant(name, bn.Toulbar2),
    "auto": lambda name: Contestant(name, bn.Auto),
    "marginal": lambda name: Contestant(name, _independent_engine, "marginal", reference=True),
}
ENGINE_NAMES = tuple(_BUILT_IN)


def built_in(name: str) -> Contestant:
    """The engine of this name. "exact@hill-climb" puts `exact` on that learner's model."""
    engine, _, model = name.partition("@")
    if engine not in _BUILT_IN:
        raise InputError(f"unknown engine {engine!r}; the engines are {listing(_BUILT_IN, 30)}")
    contestant = _BUILT_IN[engine](name)
    if model:
        return replace(contestant, model=model, about=f"{engine}, on the model {model}")
    return contestant


def default_names(known_network: bool, draws_rows: bool, full: bool) -> list[str]:
    """The engines for a table, for queries drawn from a network's rows, or for a hard problem."""
    if known_network and not draws_rows:
        return ["exact", "bp", "gibbs", "mean-field", "mini-buckets", "importance", "annealing"]
    return [
        "nbe",
        *["tree-mixture"] * (not known_network),
        *("pyro", "exact", "bp", "gibbs", "gibbs-1x1k"),
        *["gibbs-10x1k", "gibbs-10x10k"] * full,
        *["metropolis"] * known_network,
        *("weighting", "marginal"),
    ]


def line_up(engines: Any) -> tuple[list[str], list[Contestant]]:
    """An `engines` argument, as the built-in engines that it selects and those that it adds."""
    if isinstance(engines, Mapping):
        names = [
            name for name, engine in engines.items() if isinstance(engine, str) and engine == name
        ]
        return names, [
            _contestant(e, str(name)) for name, e in engines.items() if name not in names
        ]
    engines = engines if isinstance(engines, list | tuple) else [engines]
    added = [_contestant(e) for e in engines if e is not None and not isinstance(e, str)]
    return [engine for engine in engines if isinstance(engine, str)], added


def require_distinct(contestants: Sequence[Contestant]) -> None:
    taken = [contestant.name for contestant in contestants]
    if repeated := {name for name in taken if taken.count(name) > 1}:
        raise InputError(
            f"two engines are called {listing(sorted(repeated))}; pass {{name: engine}} to rename"
        )


def _contestant(engine: Any, name: str = "") -> Contestant:
    if isinstance(engine, str):
        return replace(built_in(engine), name=name, about=f"{engine}, under another name")
    if isinstance(engine, Contestant):
        about = engine.about or _first_line(engine.factory)
        return replace(engine, name=name or engine.name, about=about)
    name = name or str(
        getattr(engine, "name", None) or getattr(engine, "__name__", type(engine).__name__)
    )
    if any(hasattr(engine, method) for method in METHODS) and not isinstance(engine, type):
        return Contestant(name, partial(_ready_made, engine), OWN, about=_first_line(engine))
    if not callable(engine):
        raise InputError(f"the engine {name!r} needs a `query` method, or must make one if called")
    dial = getattr(engine, "dial", Contestant.dial)
    return Contestant(name, engine, dial=dial, about=_first_line(engine))


def _first_line(maker: Any) -> str:
    text = (maker.func if isinstance(maker, partial) else maker).__doc__ or ""
    return text.strip().partition("\n")[0].removesuffix(".") or "Your own engine"


def _ready_made(engine: Any, model: Any) -> Any:
    return engine
