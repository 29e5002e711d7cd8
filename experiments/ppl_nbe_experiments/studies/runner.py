"""Running the cells of a study that are not yet on disk, and gathering them all."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.datasets.problems import make_problem
from ppl_nbe_experiments.harness.comparison import Progress
from ppl_nbe_experiments.harness.measuring import describe_error
from ppl_nbe_experiments.harness.references import with_errors
from ppl_nbe_experiments.results.layout import prepare_folder
from ppl_nbe_experiments.results.results import Results
from ppl_nbe_experiments.studies.cells import MACHINE, ROWS, Cell, plan_cells, read_rows, run_task
from ppl_nbe_experiments.studies.plan import Plan, read_plan
from ppl_nbe_experiments.studies.sources import Source, find_sources
from ppl_nbe_experiments.studies.store import Store
from ppl_nbe_experiments.studies.workers import Workers, cluster_workers, local_workers


def run_study(
    study: PathLike,
    out: PathLike,
    *,
    data: PathLike | None = None,
    only: Sequence[str] = (),
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run what is missing from `out`, then save the tables and the report there.

    Cells run in other processes, so a script calls this under `if __name__ == "__main__":`.

    Args:
        study: A TOML file.
        data: The folder with `paper/` and `twenty/`. By default, the study file's own.
        only: Names of the datasets to run and report on.
        jobs: Local processes.
        scheduler: The address of a Dask scheduler, to use in their place.
        progress: Called as each cell ends, with its name, the datasets done and their number.
    """
    plan, home = read_plan(study), Path(study).parent
    if scheduler and jobs != 1:
        raise InputError("give a number of jobs or a scheduler, not both")
    if data is not None and not Path(data).is_dir():
        raise InputError(f"there is no data folder {data}")
    sources = find_sources(plan.datasets, home, Path(data or home), only)
    prepare_folder(out, [path for source in sources for path in source.files])
    grid = _Grid(plan, sources, Store(Path(out)), progress)
    with cluster_workers(scheduler) if scheduler else local_workers(jobs) as workers:
        grid.run(workers)
    results = grid.gather()
    results.save(out)
    return results


class _Grid:
    """The cells of a study. A dataset is read only when the workers are about to need it."""

    def __init__(self, plan: Plan, sources: list[Source], store: Store, progress: Progress | None):
        self._plan, self._sources, self._store = plan, sources, store
        self._progress = progress or (lambda *_: None)
        self._cells: dict[str, list[Cell]] = {}
        self._facts: dict[str, dict[str, Any]] = {}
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
                if (cell := next(ready, None)) and cell.task:
                    needed = self._store.read(cell.needs) if cell.needs else {}
                    running[workers.executor.submit(run_task, cell.task, needed)] = cell
                elif (batch := next(batches, None)) is not None:
                    waiting += batch
                else:
                    break
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                self._finish(running.pop(future), future)

    def gather(self) -> Results:
        scores, queries, machines = [], [], []
        failures = [(dataset, "reading", reason) for dataset, reason in self._unread.items()]
        for source in self._sources:
            for _, cells in groupby(self._cells[source.name], lambda cell: cell.labels["seed"]):
                rows = {}
                for cell in cells:
                    if cell.digest in self._failed:
                        failures.append((source.name, cell.name, self._failed[cell.digest]))
                        continue
                    files = self._store.read(cell, ROWS, MACHINE)
                    rows[cell] = read_rows(files).assign(**cell.labels)
                    if (machine := json.loads(files[MACHINE])) not in machines:
                        machines.append(machine)
                exact = {cell.labels["model"]: rows[cell] for cell in rows if cell.reference}
                for cell, frame in rows.items():
                    if cell.needs is None:
                        scores.append(frame)
                    elif cell.shown:
                        queries.append(with_errors(frame, cell.labels["model"], exact))
        if not scores:
            dataset, step, reason = failures[0]
            raise InputError(f"no cell of the study ran; {step} failed on {dataset}: {reason}")
        settings = self._plan.model_dump(mode="json", exclude_defaults=True, exclude={"title"})
        return Results.gather(
            about={"title": self._plan.title, "settings": settings, "machines": machines},
            datasets=pd.DataFrame(
                [self._facts[s.name] for s in self._sources if s.name in self._facts]
            ),
            scores=scores,
            queries=queries,
            failed_cells=failures,
        )

    def _batches(self) -> Iterator[list[Cell]]:
        """The cells of each dataset in turn. The largest go first, so that none is left to last."""
        for source in sorted(self._sources, key=_bytes, reverse=True):
            cells = []
            try:
                opened = source.open()
                for seed in dict.fromkeys(self._plan.seeds):
                    problem = make_problem(source.name, opened, seed, self._plan.samples)
                    cells += plan_cells(self._plan, problem, seed)
                    self._facts[source.name] = problem.facts() | {"entry": source.entry}
            except Exception as error:
                self._unread[source.name] = describe_error(error)
            self._cells[source.name] = cells
            self._saved |= {cell.digest for cell in cells if self._store.has(cell)}
            yield cells

    def _can_start(self, cell: Cell) -> bool:
        return cell.needs is None or cell.needs.digest in self._saved

    def _is_settled(self, cell: Cell) -> bool:
        """Whether it is saved or has failed. If so, let go of its data."""
        if cell.needs and cell.needs.digest in self._failed and cell.digest not in self._saved:
            self._failed[cell.digest] = f"its model, {cell.needs.name}, could not be learned"
        if cell.digest in self._saved or cell.digest in self._failed:
            cell.task = None
        return cell.task is None

    def _finish(self, cell: Cell, future: Future) -> None:
        try:
            outcome = future.result()
        except Exception as error:
            outcome = describe_error(error)
        if isinstance(outcome, str):
            self._failed[cell.digest] = outcome
        else:
            self._store.save(cell, outcome)
            self._saved.add(cell.digest)
        done = sum(all(map(self._is_settled, cells)) for cells in self._cells.values())
        verb = "failed" if isinstance(outcome, str) else "asked" if cell.needs else "learned"
        self._progress(f"{cell.labels['dataset']}: {verb} {cell.name}", done, len(self._sources))


def _bytes(source: Source) -> int:
    return sum(path.stat().st_size for path in source.files if path.is_file())
