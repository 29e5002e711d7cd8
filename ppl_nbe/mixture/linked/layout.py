"""Members laid out for the kernels, and the scratch space that inference needs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl_nbe.mixture.linked.graph import NO_PARENT
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.simd import LINE_BYTES

if TYPE_CHECKING:
    from ppl_nbe.mixture.linked.model import Member

LANES = LINE_BYTES // 8


class Packed(NamedTuple):
    """All the members, so that one call of a kernel serves a query. See `Graph` for the names.

    Attributes:
        order, parents, levels, spans, offsets: Each has a first axis of members.
        heads: (members, variables + 1) each variable's first configuration, and then their number.
        starts: (3, members + 1) where each member begins in `logs`, in `priors`, and among the
            components, whose number is padded to whole vectors.
        logs: Each member's (rows + 1, components) log tables in turn. The last row is log P(c).
        priors: Each member's (configurations, components) log P(parents | c); or empty.
    """

    firsts: np.ndarray
    order: np.ndarray
    parents: np.ndarray
    levels: np.ndarray
    spans: np.ndarray
    offsets: np.ndarray
    heads: np.ndarray
    starts: np.ndarray
    logs: np.ndarray
    priors: np.ndarray


class Scratch(NamedTuple):
    """Flat memory that `view` cuts up for any one member, and `offsets` for `Factors`."""

    floats: np.ndarray
    integers: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray


class View(NamedTuple):
    """One member, and the state of a pass over it. The float arrays have a column a component.

    Attributes:
        work: First `total`. Then for each active variable its *clique*, with a row for each
            configuration of its free parents and each state that the evidence leaves it; and its
            *message*, with a row for each configuration. The rest is room for products.
        total: (1, components) log P(evidence, c), and later the weight given to each component.
        active: The variables that need summing over or that hang on one, parents first.
        looked_up: The table rows of the families that are wholly observed.
        clique_at, message_at: Where each active variable's rows start.
        free: The number of configurations of each one's free parents.
        roles: What each variable has to do: see `collect`.
        informed: Whether there is evidence on it, or on a variable that hangs below it.
        indices: Room for lists of configurations.
    """

    firsts: np.ndarray
    order: np.ndarray
    parents: np.ndarray
    levels: np.ndarray
    spans: np.ndarray
    offsets: np.ndarray
    heads: np.ndarray
    logs: np.ndarray
    priors: np.ndarray
    work: np.ndarray
    total: np.ndarray
    active: np.ndarray
    looked_up: np.ndarray
    clique_at: np.ndarray
    message_at: np.ndarray
    free: np.ndarray
    roles: np.ndarray
    informed: np.ndarray
    indices: np.ndarray


def pack(members: Sequence["Member"]) -> Packed:
    """The members, with no priors yet."""
    graphs = [member.graph for member in members]
    widths = np.array([-(-len(member.weights) // LANES) * LANES for member in members])
    offsets = np.array([graph.offsets for graph in graphs])
    heads = np.array([np.r_[0, graph.configurations.cumsum()] for graph in graphs])
    starts = np.zeros((3, len(members) + 1), np.int64)
    starts[:, 1:] = np.cumsum([(offsets[:, -1] + 1) * widths, heads[:, -1] * widths, widths], 1)

    most_parents = max(graph.parents.shape[1] for graph in graphs)
    parents = np.full((len(graphs), len(graphs[0].sizes), most_parents), NO_PARENT)
    logs = _floats(starts[0, -1])
    for m, (graph, weights, probabilities) in enumerate(members):
        parents[m, :, : graph.parents.shape[1]] = graph.parents
        own = logs[starts[0, m] : starts[0, m + 1]].reshape(-1, widths[m])
        own[:, len(weights) :] = -np.inf
        with np.errstate(divide="ignore"):
            np.log(probabilities, out=own[:-1, : len(weights)])
            np.log(weights, out=own[-1, : len(weights)])
    order, levels, spans = (
        np.array([getattr(graph, name) for graph in graphs])
        for name in ("order", "levels", "spans")
    )
    firsts = graphs[0].firsts
    return Packed(firsts, order, parents, levels, spans, offsets, heads, starts, logs, np.empty(0))


def scratch_for(packed: Packed, room: int = 0) -> Scratch:
    """Space for any pass, and `room` floats more. Only the pages touched take up memory."""
    floats = np.diff(packed.starts[0] + packed.starts[1]).max() + room
    integers, table = np.empty((7, packed.order.shape[1]), np.int64), np.diff(packed.offsets).max()
    offsets = np.empty((2, floats // LANES + table if room else 0), np.int64)
    return Scratch(_floats(floats), integers, np.empty(table, np.int64), offsets)


@kernel
def view(packed: Packed, scratch: Scratch, m: int) -> View:
    starts, integers = packed.starts, scratch.integers
    width = starts[2, m + 1] - starts[2, m]
    logs = packed.logs[starts[0, m] : starts[0, m + 1]].reshape(-1, width)
    priors = packed.priors[starts[1, m] : starts[1, m + 1]].reshape(-1, width)
    work = scratch.floats[: len(scratch.floats) // width * width].reshape(-1, width)
    return View(
        packed.firsts,
        packed.order[m],
        packed.parents[m],
        packed.levels[m],
        packed.spans[m],
        packed.offsets[m],
        packed.heads[m],
        logs,
        priors,
        work,
        work[:1],
        integers[0],
        integers[1],
        integers[2],
        integers[3],
        integers[4],
        integers[5],
        integers[6],
        scratch.indices,
    )


def _floats(count: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    memory = np.zeros(count + LANES)
    start = -memory.ctypes.data % LINE_BYTES // 8
    return memory[start : start + count]
