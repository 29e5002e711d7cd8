"""Which sample sites each tensor of a running Pyro model was computed from."""

import re
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

_CONVERSIONS = re.compile(
    "__(array|bool|contains|float|index|int)__|allclose|equal|is_nonzero|item|numpy|tolist"
)
_IN_PLACE = re.compile(r"\w*[^_]_|__(setitem|iand|ior|ixor|iadd|isub|imul|idiv|imod|ipow)__")


class Provenance(TorchFunctionMode):
    """Follows values through every torch call made inside its `with` block.

    Pyro's own tracker loses a value that becomes a Python number, as in `if rain:`.

    Attributes:
        escaped: The sites whose values did so. Anything later may depend on them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.escaped: frozenset[str] = frozenset()
        # Holding each tensor keeps its id from being used again.
        self._sources: dict[int, tuple[Tensor, frozenset[str]]] = {}

    def mark(self, tensor: Tensor, sites: frozenset[str]) -> None:
        self._sources[id(tensor)] = tensor, sites

    def sources(self, *values: Any) -> frozenset[str]:
        known = (self._sources.get(id(tensor)) for tensor in _tensors(values))
        return frozenset().union(*(entry[1] for entry in known if entry))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "")
        inputs = list(_tensors((*args, *(kwargs or {}).values())))
        if not (sites := self.sources(inputs)):
            return result
        if _CONVERSIONS.fullmatch(name):
            self.escaped |= sites
        elif _IN_PLACE.fullmatch(name):
            self.mark(args[0], sites)
        for tensor in _tensors([result]):
            if not any(tensor is given for given in inputs):  # As when no broadcast was needed.
                self.mark(tensor, sites)
        return result


def _tensors(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
        elif isinstance(value, slice):
            yield from _tensors((value.start, value.stop, value.step))
