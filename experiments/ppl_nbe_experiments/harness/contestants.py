"""The engines that can enter a comparison. No other part of the harness runs one by its name."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.errors import InputError, listing

NETWORK = "network"
"""The model of a network engine: the true network if there is one, else the tree network."""

TRUE_NETWORK = "true-network"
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
    """

    name: str
    factory: Callable[..., Any]
    model: str = NETWORK
    options: Mapping[str, Any] = field(default_factory=dict)
    reference: bool = False
    row_share: float = 1.0
    dial: tuple[str, Iterable[Any]] = ("", ())
    effort: str = ""

    def build(self, model: Any, seed: int) -> Any:
        seeding = {"seed": seed} if "seed" in self.option_names() else {}
        return self.factory(model, **{**seeding, **self.options})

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


def _paper_gibbs(setting: str, row_share: float = 1.0) -> Callable[[str], Contestant]:
    return lambda name: Contestant(
        name, bn.Gibbs.paper, options={"setting": setting}, row_share=row_share
    )


_DRAWS = (10, 100, 1_000, 10_000)

# Each entry is a function, so that only the engines in use are imported.
_BUILT_IN: dict[str, Callable[[str], Contestant]] = {
    "nbe": lambda name: Contestant(name, nbe.ExactMixture, "nbe", reference=True),
    "nbe-paper": lambda name: Contestant(name, nbe.ExactMixture, "nbe-paper", reference=True),
    "pyro": lambda name: Contestant(name, nbe.PyroEnumeration, "nbe"),
    "exact": lambda name: Contestant(name, bn.Exact, reference=True),
    "bp": lambda name: Contestant(name, bn.LoopyBP, dial=("max_iterations", (1, 2, 4, 16, 64))),
    "gibbs": lambda name: Contestant(name, bn.Gibbs, dial=("draws", _DRAWS)),
    "gibbs-1x1k": _paper_gibbs("1x1k"),
    "gibbs-10x1k": _paper_gibbs("10x1k"),
    "gibbs-10x10k": _paper_gibbs("10x10k", row_share=0.1),
    "metropolis": lambda name: Contestant(name, bn.MetropolisHastings, dial=("draws", _DRAWS)),
    "weighting": lambda name: Contestant(
        name, bn.LikelihoodWeighting, dial=("draws", (100, 1_000, 10_000, 100_000))
    ),
    "marginal": lambda name: Contestant(name, bn.Exact, "marginal", reference=True),
}
ENGINE_NAMES = tuple(_BUILT_IN)


def built_in(name: str) -> Contestant:
    """The engine of this name. "exact@hill-climb" puts `exact` on that learner's model."""
    engine, _, model = name.partition("@")
    if engine not in _BUILT_IN:
        raise InputError(f"unknown engine {engine!r}; the engines are {listing(_BUILT_IN, 20)}")
    contestant = _BUILT_IN[engine](name)
    return replace(contestant, model=model) if model else contestant


def default_names(known_network: bool, full: bool) -> list[str]:
    names = ["nbe", "pyro", "exact", "bp", "gibbs", "gibbs-1x1k"]
    names += ["gibbs-10x1k", "gibbs-10x10k"] * full + ["metropolis"] * known_network
    return [*names, "weighting", "marginal"]


def line_up(engines: Any, defaults: list[str]) -> list[Contestant]:
    """The contestants for the `engines` argument of `compare`. `nbe` always leads them."""
    if isinstance(engines, Mapping):
        names = [
            name for name, engine in engines.items() if isinstance(engine, str) and engine == name
        ]
        entries = [_contestant(e, str(name)) for name, e in engines.items() if name not in names]
    else:
        engines = engines if isinstance(engines, list | tuple) else [engines]
        entries = [_contestant(e) for e in engines if e is not None and not isinstance(e, str)]
        names = [engine for engine in engines if isinstance(engine, str)]
    contestants = [*map(built_in, dict.fromkeys(["nbe", *(names or defaults)])), *entries]
    taken = [contestant.name for contestant in contestants]
    if repeated := {name for name in taken if taken.count(name) > 1}:
        raise InputError(
            f"two engines are called {listing(sorted(repeated))}; pass {{name: engine}} to rename"
        )
    return contestants


def _contestant(engine: Any, name: str = "") -> Contestant:
    if isinstance(engine, str):
        engine = built_in(engine)
    if isinstance(engine, Contestant):
        return replace(engine, name=name or engine.name)
    name = name or str(
        getattr(engine, "name", None) or getattr(engine, "__name__", type(engine).__name__)
    )
    if hasattr(engine, "query") and not isinstance(engine, type):
        return Contestant(name, partial(_ready_made, engine), OWN)
    if not callable(engine):
        raise InputError(f"the engine {name!r} needs a `query` method, or must make one if called")
    return Contestant(name, engine)


def _ready_made(engine: Any, model: Any) -> Any:
    return engine
