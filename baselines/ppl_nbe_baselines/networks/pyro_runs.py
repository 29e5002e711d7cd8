"""One run of a Pyro model, with its hidden sites set to chosen states."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor, distributions

from ppl_nbe.errors import InputError
from ppl_nbe.probabilistic.isolation import PYRO_LOCK
from ppl_nbe_baselines.networks.provenance import Provenance


class Site(NamedTuple):
    """What a run found at one sample statement.

    Attributes:
        states: The values that it can take; none if it is observed.
        plates: The axis of `logs` that each of its vectorised plates has.
        logs: The log probability of each element's value.
        sources: The hidden sites that `logs` may depend on, itself among them.
    """

    states: tuple[int, ...]
    plates: dict[str, int]
    logs: np.ndarray
    sources: frozenset[str]

    @property
    def form(self) -> tuple[Any, ...]:
        return self.states, self.plates, self.logs.shape


def run(model: Callable[[], Any], codes: Mapping[str, np.ndarray]) -> dict[str, Site]:
    """The sites in the order met. A hidden one that `codes` lacks is in its first state."""
    with PYRO_LOCK, pyro.validation_enabled(False), torch.no_grad(), Provenance() as provenance:
        with _Setting(codes, provenance) as setting:
            model()
        # Only now, since log_prob converts tensors in ways that the model never sees.
        return {name: _site(*met, provenance) for name, met in setting.met.items()}


class _Setting(Messenger):
    def __init__(self, codes: Mapping[str, np.ndarray], provenance: Provenance):
        self.codes, self.provenance = codes, provenance
        self.met: dict[str, tuple[Any, tuple[int, ...], frozenset[str]]] = {}

    def _pyro_sample(self, message: Any) -> None:
        name, law = message["name"], _elementwise(message["fn"])
        is_deterministic = isinstance(getattr(law, "base_dist", None), pyro.distributions.Delta)
        if site_is_subsample(message) or is_deterministic:
            return
        if name in self.met:
            raise InputError(f"the model has two sites named {name!r}")
        if not torch.as_tensor(message["scale"]).eq(1).all():
            raise InputError(f"the site {name!r} is scaled or subsampled; run it on all its data")
        escaped = self.provenance.escaped
        states: tuple[int, ...] = ()
        if message["value"] is None:
            support, states = _support(name, law)
            codes = self.codes.get(name, np.zeros(law.batch_shape, int))
            if codes.shape != law.batch_shape or codes.max(initial=0) >= len(states):
                raise changing_site(name)
            message["value"] = value = support[torch.as_tensor(codes)].clone()
            self.provenance.mark(value, frozenset([name]))
        self.provenance.escaped = escaped
        self.met[name] = message, states, escaped


def changing_site(name: str) -> InputError:
    return InputError(
        f"whether the site {name!r} exists, or its shape or states, depends on other sites; "
        "a network has the same variables in every run"
    )


def _elementwise(law: Any) -> Any:
    """Without `to_event`, so that each element is a variable."""
    return _elementwise(law.base_dist) if isinstance(law, distributions.Independent) else law


def _support(name: str, law: Any) -> tuple[Tensor, tuple[int, ...]]:
    """The values that one element can take, and their labels. One-hot vectors are numbered."""
    try:
        support = law.enumerate_support(expand=False).reshape(-1, *law.event_shape)
    except (NotImplementedError, AttributeError):
        raise InputError(
            f"the site {name!r} ({type(law).__name__}) has no finite list of values; "
            "a site must be discrete, as Bernoulli and Categorical are, or observed"
        ) from None
    return support, tuple(range(len(support)) if law.event_shape else support.long().tolist())


def _site(
    message: Any, states: tuple[int, ...], escaped: frozenset[str], provenance: Provenance
) -> Site:
    law = _elementwise(message["fn"])
    events = message["fn"].event_dim - law.event_dim
    logs = _log_probabilities(law, value := torch.as_tensor(message["value"]))
    if not states and value.numel():  # With validation off, log_prob takes any observed value.
        with suppress(NotImplementedError):
            logs = logs.where(law.support.check(value) | (logs == 0), -torch.inf)
    if message["mask"] is not None:
        mask = torch.as_tensor(message["mask"])
        logs = logs.where(mask.reshape((*mask.shape, *[1] * events)), 0)
    plates = {p.name: p.dim - events for p in message["cond_indep_stack"] if p.dim is not None}
    return Site(states, plates, logs.double().cpu().numpy(), provenance.sources(logs) | escaped)


def _log_probabilities(law: Any, value: Tensor) -> Tensor:
    """`log_prob`, except that a probability given as 0 or 1 is not nudged away from it."""
    if isinstance(law, distributions.Bernoulli) and "logits" not in vars(law):
        return torch.where(value > 0, law.probs.double(), 1 - law.probs.double()).log()
    if isinstance(law, distributions.Categorical) and "logits" not in vars(law):
        return type(law)(logits=law.probs.double().log()).log_prob(value)
    return law.log_prob(value)
