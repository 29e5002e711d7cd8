"""The mixture with links as a Pyro model: the component and unobserved parents are enumerated."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.ops.rings import LogRing
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.engine import mixture_of
from ppl_nbe.mixture.terms import Part, parts_of, with_ancestors
from ppl_nbe.probabilistic.isolation import PYRO_LOCK
from ppl_nbe.probabilistic.model import Device, Observations, chunks_within_budget

Likelihoods = Mapping[int, Tensor]


class Family(NamedTuple):
    """P(variable | parents, component), in one graph.

    Attributes:
        parents: Their positions. Those after the first are parents of the first.
        logits: (components, levels of each parent, ..., states).
        levels: (states,) the level that each state shows to the variable's children.
    """

    parents: tuple[int, ...]
    logits: Tensor
    levels: Tensor


class LinkedParameters(NamedTuple):
    """A mixture with links as float64 tensors.

    Attributes:
        log_weights: (components,), a graph at a time; or (rows, components).
        graphs: Each graph's families by their variables' positions, parents first.
    """

    log_weights: Tensor
    graphs: tuple[dict[int, Family], ...]

    @classmethod
    def from_mixture(cls, mixture: Any, device: Device = "cpu") -> "LinkedParameters":
        """The parameters of whatever a `TreeMixture` has learned, with links or without."""
        mixture = mixture_of(mixture)
        if mixture.schema.leaves.continuous:
            raise InputError("a mixture with Gaussian columns takes Parameters and naive_bayes")
        graphs = tuple(_families(part, device) for part in parts_of(mixture))
        return cls(torch.tensor(mixture.weights, device=device).log(), graphs)


def tree_mixture(
    parameters: LinkedParameters, data: Observations, likelihoods: Likelihoods | None = None
) -> None:
    """Each row draws a hidden component, and then each cell given its parents in that one's graph.

    All sites are in the plate "rows": "component", "shapes", and "g/v" for variable v in graph g.
    A variable with gaps is enumerated if it has children, and "g/v seen" weighs its states.

    Args:
        likelihoods: For some variables' positions, a log likelihood for each state.
    """
    with pyro.plate("rows", len(data.codes), device=str(data.codes.device)):
        component, first = _enumerated("component", parameters.log_weights), 0
        for number, families in enumerate(parameters.graphs):
            size, own = _size(families), component - first
            inside = (own >= 0) & (own < size)
            _Graph(number, families, data.codes, likelihoods or {}).draw(own * inside, inside)
            first += size
        if data.log_shapes is not None:
            pyro.factor("shapes", data.log_shapes)


def linked_log_likelihoods(
    parameters: LinkedParameters, data: Observations, likelihoods: Likelihoods | None = None
) -> Tensor:
    """(rows,): log P(row), all else summed out. A graph at a time costs least."""
    totals, sizes = [], [_size(families) for families in parameters.graphs]
    for families, weights in zip(
        parameters.graphs, parameters.log_weights.split(sizes), strict=True
    ):
        if (share := weights.logsumexp(0)) > -math.inf:
            alone = LinkedParameters(weights, (families,))
            cells = _Graph(0, families, data.codes, likelihoods or {}).cells()
            chunks = chunks_within_budget(len(data.codes), cells, weights.device)
            totals.append(
                share + torch.cat([_summed_out(alone, data.take(c), likelihoods) for c in chunks])
            )
    return torch.stack(totals).logsumexp(0)


class _Graph:
    """The sample statements of one graph, for the variables that bear on what is observed."""

    def __init__(
        self, number: int, families: dict[int, Family], codes: Tensor, likelihoods: Likelihoods
    ):
        self.number, self.families, self.codes, self.soft = number, families, codes, likelihoods
        observed = (codes >= 0).any(0).nonzero().flatten().tolist()
        parents = {variable: family.parents for variable, family in families.items()}
        self.needed = with_ancestors(parents, [*observed, *likelihoods])
        self.children: dict[int | None, list[int]] = defaultdict(list)
        for variable in self.needed:
            self.children[next(iter(parents[variable]), None)].append(variable)
        gappy = (codes < 0).any(0).tolist()
        self.hidden = {v for v in self.needed if gappy[v] and (self.children[v] or v in self.soft)}

    def cells(self) -> int:
        """The numbers that enumeration holds for each row."""
        return _size(self.families) + sum(
            self.families[v].logits[(slice(None), *self._hidden_axes(v))].numel()
            for v in self.needed
        )

    def draw(self, component: Tensor, inside: Tensor) -> None:
        """Walk the tree of first parents, each variable in a `markov` step inside its parent's.

        Pyro then uses a few tensor axes again and again, however deep the tree is.
        """
        markov: Any = pyro.markov()
        pending: list[Any] = [(root, {}) for root in self.children[None]]
        with ExitStack() as steps:
            while pending:
                if isinstance(task := pending.pop(), ExitStack):
                    task.close()
                    continue
                pending.append(steps.enter_context(ExitStack()))
                pending[-1].enter_context(markov)
                variable, levels = task
                state = self._state(variable, component, inside, levels)
                shown = self._shown(variable, state, levels)
                pending += [(child, shown) for child in self.children[variable]]

    def _state(
        self, variable: int, component: Tensor, inside: Tensor, levels: dict[int, Tensor]
    ) -> Tensor:
        name, family = f"{self.number}/{variable}", self.families[variable]
        logits = family.logits[(component, *(levels[parent] for parent in family.parents))]
        codes = self.codes[:, variable]
        if variable in self.hidden:
            state = _enumerated(name, logits)
            seen = ((codes < 0) | (codes == state)).double().log()
            pyro.factor(f"{name} seen", seen.where(inside, 0))
        else:
            law = dist.Categorical(logits=logits, validate_args=False)
            state = pyro.sample(name, law.mask(inside & (codes >= 0)), obs=codes.clamp(min=0))
        if variable in self.soft:
            pyro.factor(f"{name} likelihood", self.soft[variable][state].where(inside, 0))
        return state

    def _shown(self, variable: int, state: Tensor, levels: dict[int, Tensor]) -> dict[int, Tensor]:
        """The levels that its children read. Hidden ones are copied, as a step sees one back."""
        known = levels | {variable: self.families[variable].levels[state]}
        shown = {p: known[p] for c in self.children[variable] for p in self.families[c].parents}
        for parent in sorted(self.hidden.intersection(shown)):
            own = self.families[parent].levels
            if parent != variable or own.max() + 1 < len(own):
                same = torch.nn.functional.one_hot(shown[parent], int(own.max()) + 1)
                name = f"{self.number}/{parent} level at {variable}"
                shown[parent] = _enumerated(name, same.double().log())
        return shown

    def _hidden_axes(self, variable: int) -> list[Any]:
        return [slice(None) if p in self.hidden else 0 for p in self.families[variable].parents]


def _enumerated(name: str, logits: Tensor) -> Tensor:
    law = dist.Categorical(logits=logits, validate_args=False)
    return pyro.sample(name, law, infer={"enumerate": "parallel"})


def _summed_out(
    parameters: LinkedParameters, data: Observations, likelihoods: Likelihoods | None
) -> Tensor:
    enumerated = poutine.enum(tree_mixture, first_available_dim=-2)
    with PYRO_LOCK:
        trace = poutine.trace(enumerated).get_trace(parameters, data, likelihoods)
    trace = prune_subsample_sites(trace)
    trace.compute_log_prob()
    trace.pack_tensors()
    sites: list[Any] = [site for site in trace.nodes.values() if site["type"] == "sample"]
    hidden = set(trace.symbol_to_dim) - {trace.plate_to_symbol["rows"]}
    return LogRing().sumproduct([site["packed"]["log_prob"] for site in sites], hidden).reshape(-1)


def _families(part: Part, device: Device) -> dict[int, Family]:
    levels = {v: term.axes[v] for v, term in part.terms.items()}
    levels |= {p: own for v, t in part.terms.items() for p, own in t.axes.items() if p != v}
    return {
        variable: Family(
            tuple(term.axes)[:-1],
            torch.tensor(term.logs, device=device).movedim(-1, 0),
            torch.tensor(levels[variable], device=device),
        )
        for variable, term in part.terms.items()
    }


def _size(families: dict[int, Family]) -> int:
    return len(next(iter(families.values())).logits)
