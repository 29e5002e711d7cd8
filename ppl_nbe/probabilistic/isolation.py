"""Keeping Pyro's and torch's global state out of our results, and ours out of theirs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch

PYRO_LOCK = threading.RLock()
"""Held while a model runs: Pyro keeps its effect handlers on one stack for the whole process."""


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """An empty parameter store and a seeded generator, both put back afterwards."""
    with PYRO_LOCK, torch.random.fork_rng(), pyro.get_param_store().scope():
        torch.manual_seed(seed)
        yield
