"""A Pyro model with discrete sites, as a network.

The model is run with chosen states until every cell of every site's table has been seen. Each run
also says which sites a table depends on, so a parent that matters only in a rare case is found.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence, InputError, listing
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_baselines.networks.conditionals import Table
from ppl_nbe_baselines.networks.markov import Factor, MarkovNetwork
from ppl_nbe_baselines.networks.network import Network
from ppl_nbe_baselines.networks.pyro_runs import Site, changing_site, run

MAX_SITE_CELLS = 4_096
"""Cells in the table of one element of a site. Each takes a run of the model."""

_CHECKS = 8  # Runs at random states, once the tables are full.
_LOG_RANGE = 300  # A factor beyond e to this power is stored as several equal ones.


def from_pyro(model: Callable[..., Any], *args: Any, **kwargs: Any) -> Network | MarkovNetwork:
    """The network of `model(*args, **kwargs)`, whose hidden sites must have finitely many values.

    Each hidden site is a variable, and each element of one in a plate is a variable such as
    `"z[3]"`. Observed sites, of any distribution, and `pyro.factor` weigh the states: the result is
    then the posterior as a `MarkovNetwork`, whose `log_partition` is the log marginal likelihood.

    The model may index tensors with its sites, or use `if`, `int` and `item`. A site used in those
    last ways counts as a parent of every later one until the tables show otherwise, so they suit
    small models only.

    Raises:
        InputError: A hidden site is not discrete, or the sites differ from run to run.
        Declined: A site depends on more than `MAX_SITE_CELLS` configurations.
    """
    if not callable(model):
        raise InputError(f"a Pyro model is a function, not this {type(model).__name__}")
    tables = _Tables(partial(model, *args, **kwargs))
    tables.fill()
    for name, own in tables.logs.items():
        if any(logs.max() == -np.inf for _, logs in own):
            raise ImpossibleEvidence(f"no state allows what is observed at the site {name!r}")
    factors = [_without_idle_axes(factor) for own in tables.logs.values() for factor in own]
    if all(site.states for site in tables.sites.values()):
        conditionals = [Table(scope[:-1], np.exp(logs)) for scope, logs in factors]
        if all(np.allclose(c.probabilities.sum(axis=-1), 1, atol=1e-4) for c in conditionals):
            return Network(tables.schema, tuple(conditionals))
    return MarkovNetwork(tables.schema, tuple(part for f in factors for part in _exponentials(f)))


class _Tables:
    """A table of log probabilities for each element of each site. NaN is a cell not yet seen."""

    def __init__(self, model: Callable[[], Any]):
        self.model, self.sites = model, run(model, {})
        self.positions: dict[str, np.ndarray] = {}
        variables: list[Categorical] = []
        for name, site in self.sites.items():
            if site.states:
                shape = site.logs.shape
                self.positions[name] = len(variables) + np.arange(site.logs.size).reshape(shape)
                labels = (f"{name}[{','.join(map(str, at))}]" for at in np.ndindex(shape))
                variables += [Categorical(v, site.states) for v in (labels if shape else [name])]
        if not variables:
            raise InputError("the model has no hidden sample site")
        self.schema = Schema(tuple(variables))
        self.logs = {name: self._blank(name) for name in self.sites}

    def fill(self) -> None:
        rng, checks = np.random.default_rng(0), 0
        while checks < _CHECKS:
            codes = self._unseen_states()
            checks += bool((codes < 0).all())
            codes = np.where(codes < 0, rng.integers(self.schema.sizes), codes)
            sites = run(self.model, {name: codes[at] for name, at in self.positions.items()})
            for name in {**self.sites, **sites}:
                if name not in self.sites or name not in sites:
                    raise changing_site(name)
                self._record(name, sites[name], codes)

    def _blank(self, name: str) -> list[Factor]:
        """An element depends on the elements of its sources that share its place in each plate."""
        site, factors = self.sites[name], []
        sources = sorted(site.sources, key=lambda source: self.positions[source].max(initial=0))
        for place in np.ndindex(site.logs.shape):
            scope: list[int] = []
            for source in sources:
                index: list[Any] = [slice(None)] * self.positions[source].ndim
                for plate, axis in self.sites[source].plates.items():
                    index[axis] = place[site.plates[plate]] if plate in site.plates else index[axis]
                elements = self.positions[source][place if source == name else tuple(index)]
                scope += np.ravel(elements).tolist()
            shape = self.schema.sizes[scope].tolist()
            if math.prod(shape) > MAX_SITE_CELLS or len(shape) > 32:
                raise Declined(
                    f"the site {name!r} may depend on {len(scope):,} variables of "
                    f"{listing(sources, 6)}, and the limit is {MAX_SITE_CELLS:,} configurations; "
                    "index tensors with sites in place of `if`, `int` or `item`, and give each "
                    "factor a few variables"
                )
            factors.append(Factor(tuple(scope), np.full(shape, np.nan)))
        return factors

    def _unseen_states(self) -> np.ndarray:
        """States that show an unseen cell of as many tables as they can; -1 where any will do."""
        codes = np.full(len(self.schema), -1)
        for scope, logs in (factor for own in self.logs.values() for factor in own):
            fixed = tuple(slice(None) if codes[v] < 0 else codes[v] for v in scope)
            if len(unseen := np.argwhere(np.isnan(logs[fixed]))):
                codes[[v for v in scope if codes[v] < 0]] = unseen[0]
        return codes

    def _record(self, name: str, site: Site, codes: np.ndarray) -> None:
        known = self.sites[name]
        if site.form != known.form:
            raise changing_site(name)
        if not (site.logs < np.inf).all():
            raise InputError(f"the site {name!r} has no valid probability for some states")
        if not site.sources <= known.sources:
            self.sites[name] = known._replace(sources=known.sources | site.sources)
            self.logs[name] = self._blank(name)
        for (scope, logs), value in zip(self.logs[name], site.logs.flat, strict=True):
            cell = tuple(codes[list(scope)])
            if np.isnan(logs[cell]):
                logs[cell] = value
            elif not math.isclose(logs[cell], value, rel_tol=1e-5, abs_tol=1e-5):
                raise InputError(
                    f"the site {name!r} changes while its parents do not: it uses other elements "
                    "of its own plate, or random numbers from outside pyro.sample"
                )


def _without_idle_axes(factor: Factor) -> Factor:
    """Less each variable, but the last, that makes no difference."""
    scope, logs = list(factor.scope), factor.values
    for axis in reversed(range(len(scope) - 1)):
        if (logs == logs.take([0], axis)).all():
            logs = logs.take(0, axis)
            del scope[axis]
    return Factor(tuple(scope), logs)


def _exponentials(factor: Factor) -> Iterator[Factor]:
    """Factors within the range of a float, whose product is the exponential of this one."""
    peak = abs(factor.values.max())
    parts = 1 + int(peak / _LOG_RANGE) if peak < 1e7 else 1
    with np.errstate(over="ignore"):
        yield from [Factor(factor.scope, np.exp(factor.values / parts))] * parts
