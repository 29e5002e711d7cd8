"""Exact inference in a mixture with links, compiled."""

import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_LINKED_WORK
from ppl_nbe.mixture.answers import NO_EVIDENCE
from ppl_nbe.mixture.engine import CompleteEngine, Use
from ppl_nbe.mixture.kernels.posterior import normalize
from ppl_nbe.mixture.linked import tasks
from ppl_nbe.mixture.linked.joints import joints
from ppl_nbe.mixture.linked.layout import Scratch, pack, scratch_for
from ppl_nbe.queries.query import Evidence, Query, joint_cells
from ppl_nbe.runtime.draws import pick
from ppl_nbe.runtime.threads import blocks, parallel_map
from ppl_nbe.tables.encoding import UNOBSERVED, Rows
from ppl_nbe.tables.schema import MISSING, Categorical

if TYPE_CHECKING:
    from ppl_nbe.mixture.linked.model import LinkedMixture

_CALL_WORK = 2e8  # Cells of tables in one call of a kernel: well under a second.
_BLOCK_CELLS = 2**20  # Numbers that one block of rows gives back.
_ROOM = 2**22  # Floats for a joint's products. One that needs more is put together from slices.


class Known(NamedTuple):
    """Evidence as the kernels take it: see `passes`."""

    codes: np.ndarray
    soft: np.ndarray
    named: np.ndarray


class ExactLinked(CompleteEngine):
    """Exact answers from a `LinkedMixture`.

    A query's work is the tables on the paths that join its variables, over all the components. A
    joint multiplies that by at most its cells.
    """

    mixture: "LinkedMixture"

    def __init__(self, mixture: "LinkedMixture"):
        super().__init__(mixture)
        members, self._threads = self.mixture.members, threading.local()
        self._packed = packed = pack(members)
        widths, largest = np.diff(packed.starts[2]), np.diff(packed.offsets).max(axis=1)
        self.work, self._cell_work = len(packed.logs), int(largest @ widths)
        self._room = max(_ROOM, 6 * int((largest * widths).max()))  # One target always fits.
        self._sizes = self.leaves.sizes.tolist()
        self._codes = np.arange(packed.firsts[-1]) - packed.firsts[self.leaves.owners]
        self._nothing = Known(
            np.full((1, len(self.leaves)), UNOBSERVED, np.int16),
            np.zeros(packed.firsts[-1]),
            np.zeros(len(self.leaves), bool),
        )
        places = [packed.starts[2, m] + np.arange(len(x.weights)) for m, x in enumerate(members)]
        self._real = np.concatenate(places)  # Those of the padded components that are no padding.
        priors, marginals = tasks.priors_and_marginals(packed, self._scratch)
        self._packed = packed._replace(priors=priors)
        self.component_marginals = marginals.take(self._real, axis=1)

    def joint(self, query: Query) -> np.ndarray:
        targets, evidence, at = query
        if at is None and len(targets) == 1 and evidence.is_plain and not len(evidence.slots):
            first, stop = self.leaves.offsets[targets[0] : targets[0] + 2]
            return self.component_marginals[first:stop] @ self.mixture.weights
        known = self._known(evidence)
        if at is None:
            tables, logs = self._joints(targets, known)
            table, log_evidence = tables[0], logs[0]
        else:
            both = known.codes.repeat(2, axis=0)
            both[1, targets] = at
            log_evidence, log_both = self._log_likelihoods(known._replace(codes=both))[0]
            log_both += known.soft[self.leaves.offsets[list(targets)] + at].sum()
            table = np.array([math.exp(log_both - log_evidence) if log_both > -math.inf else 0.0])
        if log_evidence == -math.inf:
            raise ImpossibleEvidence
        return table

    def each(self, targets: list[int], evidence: Evidence) -> list[np.ndarray]:
        codes, soft, named = self._known(evidence)
        named[targets] = True
        tables, logs = tasks.marginals(self._packed, self._scratch, codes, soft[None], named)
        if logs[0] == -math.inf:
            raise ImpossibleEvidence
        return [tables[0, slice(*self.leaves.offsets[t : t + 2])] for t in targets]

    def joints(self, targets: tuple[int, ...], rows: Rows, use: Use) -> None:
        def answer(block: slice, known: Known) -> np.ndarray:
            tables, logs = self._joints(targets, known)
            use(block, tables)
            return logs

        self._by_blocks(rows, NO_EVIDENCE, answer, joint_cells(self.leaves, targets))

    def log_evidence(self, evidence: Evidence) -> float:
        return float(self._log_likelihoods(self._known(evidence))[0][0])

    def scan(
        self, rows: Rows, use: Use | None = None, evidence: Evidence = NO_EVIDENCE
    ) -> np.ndarray:
        def score(block: slice, known: Known) -> np.ndarray:
            logs, posteriors = self._log_likelihoods(known)
            if use is not None:
                use(block, posteriors[:, self._real])
            return logs

        return self._by_blocks(rows, evidence, score, len(self._real))

    def fill(self, rows: Rows, recorded: Rows) -> np.ndarray:
        leaves = self.mixture.leaves

        def guess(block: slice, known: Known) -> np.ndarray:
            everything = np.ones_like(known.named)
            arguments = known.codes, known.soft[None], everything
            tables, logs = tasks.marginals(self._packed, self._scratch, *arguments)
            for position in np.flatnonzero((known.codes == UNOBSERVED).any(axis=0)):
                gaps = np.flatnonzero(known.codes[:, position] == UNOBSERVED)
                chances = tables[gaps, slice(*self.leaves.offsets[position : position + 2])]
                variable, rank = self.schema.variables[position], self.schema.ranks[position]
                if isinstance(variable, Categorical):
                    chances[:, [variable.code(MISSING)] if variable.has_missing else []] = 0
                    recorded.codes[rank, block.start + gaps] = chances.argmax(axis=1)
                else:
                    means = leaves[position].moments(chances)[:, 0]
                    recorded.values[rank, block.start + gaps] = means
            return logs

        return self._by_blocks(rows, NO_EVIDENCE, guess, len(self._codes))

    def draw_gaps(self, rows: Rows, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        chosen, uniforms = np.empty(len(rows), int), rng.random(len(rows))

        def choose(block: slice, posteriors: np.ndarray) -> None:
            chosen[block] = pick(posteriors, uniforms[block])

        log_likelihoods = self.scan(rows, choose, evidence)
        self._draw_from(chosen, rows, evidence, rng, self._block_rows(rows, len(self.schema)))
        return log_likelihoods

    def draw(self, rows: Rows, evidence: Evidence, rng: np.random.Generator) -> None:
        logs, posteriors = self._log_likelihoods(self._known(evidence))
        if logs[0] == -math.inf:
            raise ImpossibleEvidence
        chosen = rng.choice(len(self._real), len(rows), p=posteriors[0, self._real])
        self._draw_from(chosen, rows, evidence, rng, 1 + 4 * _BLOCK_CELLS // len(self.schema))

    def together(self, events: list[Evidence], first: slice) -> np.ndarray:
        likelihoods = np.zeros((len(events), len(self._codes)))
        for row, event in zip(likelihoods, events, strict=True):
            [(position, likelihood)] = event.likelihoods.items()
            row[slice(*self.leaves.offsets[position : position + 2])] = likelihood

        def given(event: Evidence) -> np.ndarray:
            codes, soft, named = self._known(event)
            named[:] = True
            tables, logs = tasks.marginals(self._packed, self._scratch, codes, soft[None], named)
            return tables[0] * np.exp(logs)

        return np.array(parallel_map(given, events[first])) @ likelihoods.T

    @property
    def _scratch(self) -> Scratch:
        if not hasattr(self._threads, "scratch"):
            self._threads.scratch = scratch_for(self._packed, self._room)
        return self._threads.scratch

    def _known(self, evidence: Evidence) -> Known:
        leaves, (codes, soft, named) = self.leaves, self._nothing
        codes, named = codes.copy(), named.copy()
        codes.put(leaves.owners[evidence.slots], self._codes[evidence.slots])
        if evidence.likelihoods:
            soft = soft.copy()
            for position, likelihood in evidence.likelihoods.items():
                with np.errstate(divide="ignore"):
                    soft[slice(*leaves.offsets[position : position + 2])] = np.log(likelihood)
                named[position] = True
        return Known(codes, soft, named)

    def _log_likelihoods(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log P, and its padded P(component | row)."""
        count, width = len(known.codes), self._packed.starts[2, -1]
        logs, posteriors = np.empty(count), np.empty((count, width))
        tasks.log_joints(self._packed, self._scratch, *known, posteriors)
        normalize(posteriors, count, width, logs)
        return logs, posteriors

    def _joints(self, targets: tuple[int, ...], known: Known) -> tuple[np.ndarray, np.ndarray]:
        """Each row's flattened joint, and its log P."""
        cells = math.prod([self._sizes[target] for target in targets])
        if cells * self._cell_work > MAX_LINKED_WORK and len(targets) > 1:
            raise Declined(
                f"a joint of {cells:,} cells may take {cells * self._cell_work:,} steps in this "
                f"model, and the limit is {MAX_LINKED_WORK:,}; ask for fewer variables, or for one "
                "configuration with at="
            )
        if cells * self._cell_work < 10 * _CALL_WORK or len(targets) == 1:
            tables = np.zeros((len(known.codes), cells))
            logs = joints(self._packed, self._scratch, *known, np.array(targets), tables)
            if len(logs):
                return tables, logs
        return self._sliced_joints(targets, known)

    def _sliced_joints(
        self, targets: tuple[int, ...], known: Known
    ) -> tuple[np.ndarray, np.ndarray]:
        """By the chain rule: the first target's distribution, times the rest's given each state."""
        (shares, logs), slices = self._joints(targets[:1], known), []
        for state, share in enumerate(shares.T):
            codes = known.codes.copy()
            codes[:, targets[0]] = state
            slices.append(
                share[:, None] * self._joints(targets[1:], known._replace(codes=codes))[0]
            )
        return np.hstack(slices), logs

    def _block_rows(self, rows: Rows, cells: int) -> int:
        """Rows in one call. A gap costs up to a whole table, and an observed cell one row of it."""
        gaps = (rows.codes[:, :: 1 + len(rows) // 1_000] == UNOBSERVED).mean() if len(rows) else 0
        work = self.work * gaps + 4 * len(self.schema) * (
            len(self._real) + 32 * len(self._packed.order)
        )
        return max(1, int(min(_CALL_WORK / work, _BLOCK_CELLS / cells)))

    def _by_blocks(
        self, rows: Rows, evidence: Evidence, task: Callable[[slice, Known], np.ndarray], cells: int
    ) -> np.ndarray:
        """Run a task that gives log P(row) on each block of rows, on every thread."""
        shared, log_likelihoods = self._known(evidence), np.empty(len(rows))

        def run(block: slice) -> None:
            known = shared._replace(codes=np.ascontiguousarray(rows.codes[:, block].T))
            log_likelihoods[block] = task(block, known)

        parallel_map(run, blocks(len(rows), self._block_rows(rows, cells)))
        log_likelihoods[rows.impossible] = -np.inf
        return log_likelihoods

    def _draw_from(
        self,
        chosen: np.ndarray,
        rows: Rows,
        evidence: Evidence,
        rng: np.random.Generator,
        size: int,
    ) -> None:
        """Draw each row's gaps from its component, `size` rows at a time."""
        soft, parts = self._known(evidence).soft, blocks(len(rows), size)

        def run(job: tuple[slice, np.random.Generator]) -> None:
            block, stream = job
            codes = np.ascontiguousarray(rows.codes[:, block].T)
            own, uniforms = self._real[chosen[block]], stream.random(codes.shape)
            order = np.argsort(own, kind="stable")
            tasks.draw(self._packed, self._scratch, codes, soft, order, own, uniforms)
            rows.codes[:, block] = codes.T

        parallel_map(run, zip(parts, rng.spawn(len(parts)), strict=True))
