"""Running the cells of a study that are not yet on disk, and gathering them all."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import wrap_non_picklable_objects

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.harness.cells import Cell, Planned, plan_subject
from ppl_nbe_experiments.harness.comparison import Progress
from ppl_nbe_experiments.harness.contestants import Contestant, built_in, line_up, require_distinct
from ppl_nbe_experiments.harness.gathering import gather, legend
from ppl_nbe_experiments.harness.measuring import describe_error
from ppl_nbe_experiments.report.results import Results
from ppl_nbe_experiments.results.layout import prepare_folder
from ppl_nbe_experiments.studies.packing import MACHINE, ROWS, read_rows, run_cell
from ppl_nbe_experiments.studies.sources import Source, find_sources
from ppl_nbe_experiments.studies.store import Store
from ppl_nbe_experiments.studies.study_file import Study, read_study
from ppl_nbe_experiments.studies.workers import Workers, cluster_workers, local_workers

_HEARTBEAT_SECONDS = 1.0
"""How often the workers are asked after, while no cell ends."""


def run_study(
    study: PathLike,
    out: PathLike,
    *,
    engines: Any = None,
    data: PathLike | None = None,
    only: Sequence[str] = (),
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run what is missing from `out`, then save the tables and the report there.

    Cells run in other processes, so a script calls this under `if __name__ == "__main__":`.
    Your own engine runs again when its module changes, or another of yours that it imports. One
    from a notebook, a lambda or a ready-made object runs every time.

    Args:
        study: A TOML file.
        engines: Engines to add, as in `compare`. The file may set their options by name.
        data: The folder with `paper/` and `twenty/`. By default, the study file's own.
        only: Names of the datasets to run and report on.
        jobs: Local processes.
        scheduler: The address of a Dask scheduler, to use in their place.
        progress: Called as each cell ends, with its name, the datasets done and their number.
    """
    names, added = line_up(engines)
    require_distinct(own := [*map(built_in, names), *added])
    parsed, home = read_study(study, own), Path(study).parent
    if scheduler and jobs != 1:
        raise InputError("give a number of jobs or a scheduler, not both")
    if data is not None and not Path(data).is_dir():
        raise InputError(f"there is no data folder {data}")
    sources = find_sources(parsed.datasets, home, Path(data or home), only)
    prepare_folder(out, [path for source in sources for path in source.files])
    grid = _Grid(parsed, own, sources, Store(Path(out)), progress)
    with cluster_workers(scheduler) if scheduler else local_workers(jobs) as workers:
        grid.run(workers)
    results = grid.gather()
    results.save(out)
    return results


class _Grid:
    """The cells of a study. A dataset is read only when the workers are about to need it."""

    def __init__(
        self,
        study: Study,
        own: Sequence[Contestant],
        sources: list[Source],
        store: Store,
        progress: Progress | None,
    ):
        self._study, self._own, self._sources, self._store = study, own, sources, store
        self._progress = progress or (lambda *_: None)
        self._planned: dict[str, Planned] = {}
        self._unread: dict[str, str] = {}
        self._saved: set[str] = set()
        self._failed: dict[str, str] = {}

    def run(self, workers: Workers) -> None:
        batches = self._batches()
        waiting: list[Cell] = []
        running: dict[Future, Cell] = {}
        while True:
            # One spare cell a worker keeps each busy while this process saves and reads.
            room = 2 * workers.capacity()
            while len(running) < room:
                waiting = [cell for cell in waiting if not self._is_settled(cell)]
                busy = {cell.digest for cell in running.values()}
                ready = (c for c in waiting if c.digest not in busy and self._can_start(c))
                if cell := next(ready, None):
                    running[self._submit(workers, cell)] = cell
                elif (batch := next(batches, None)) is not None:
                    waiting += batch
                else:
                    break
            if not running:
                return
            wait(running, _HEARTBEAT_SECONDS, FIRST_COMPLETED)
            for future in [future for future in running if future.done()]:
                self._finish(running.pop(future), future, workers)

    def gather(self) -> Results:
        machines: list[Any] = []

        def rows_of(cell: Cell) -> pd.DataFrame | str:
            if cell.digest in self._failed:
                return self._failed[cell.digest]
            files = self._store.read(cell, ROWS, MACHINE)
            if (machine := json.loads(files[MACHINE])) not in machines:
                machines.append(machine)
            return read_rows(files)

        study = self._study
        about = {
            "title": study.title,
            "settings": study.model_dump(mode="json", exclude_defaults=True, exclude={"title"}),
            "machines": machines,
            "legend": legend(study.contestants(self._own)),
        }
        subjects = [self._planned[s.name] for s in self._sources if s.name in self._planned]
        unread = [(dataset, "reading", reason) for dataset, reason in self._unread.items()]
        results = gather(about, subjects, rows_of, study.baseline, unread)
        if results.models.empty and results.queries.empty:
            first = results.failures.iloc[0]
            raise InputError(
                f"no cell of the study ran; {first['method']} failed on {first['dataset']}: "
                f"{first['reason']}"
            )
        return results

    def _batches(self) -> Iterator[list[Cell]]:
        """The cells of each dataset in turn. The largest go first, so that none is left to last."""
        for source in sorted(self._sources, key=_bytes, reverse=True):
            try:
                plan = self._study.plan(source.section, self._own)
                facts, cells = plan_subject(plan, source.name, source.open())
            except Exception as error:
                self._unread[source.name] = describe_error(error)
                continue
            self._planned[source.name] = Planned(facts | {"entry": source.entry}, cells)
            self._saved |= {cell.digest for cell in cells if self._store.has(cell)}
            yield cells

    def _submit(self, workers: Workers, cell: Cell) -> Future:
        # An engine may be a lambda, or a class from a notebook, which a worker cannot import.
        compute = wrap_non_picklable_objects(cell.compute, keep_wrapper=False)
        needed = [self._store.read(need) for need in cell.needs]
        try:
            return workers.executor.submit(run_cell, compute, needed)
        except Exception:
            workers.capacity()
            raise

    def _can_start(self, cell: Cell) -> bool:
        return all(need.digest in self._saved for need in cell.needs)

    def _is_settled(self, cell: Cell) -> bool:
        """Whether it is saved or has failed. If so, let go of its data."""
        for need in cell.needs:
            if need.digest in self._failed and cell.digest not in self._saved:
                self._failed[cell.digest] = need.lack()
        if cell.digest in self._saved or cell.digest in self._failed:
            cell.compute = None
        return cell.compute is None

    def _finish(self, cell: Cell, future: Future, workers: Workers) -> None:
        try:
            outcome = future.result()
        except Exception as error:
            workers.capacity()  # If the workers are lost, the cell is not to blame.
            outcome = describe_error(error)
        if isinstance(outcome, str):
            self._failed[cell.digest] = outcome
        else:
            self._store.save(cell, outcome)
            self._saved.add(cell.digest)
        done = sum(all(map(self._is_settled, each.cells)) for each in self._planned.values())
        verbs = {"scores": "learned", "evidence": "recorded"}
        verb = "failed" if isinstance(outcome, str) else verbs.get(cell.gives, "asked")
        step = f"{cell.labels['dataset']}: {verb} {cell.name}"
        self._progress(step, done + len(self._unread), len(self._sources))


def _bytes(source: Source) -> int:
    return sum(path.stat().st_size for path in source.files if path.is_file())
