"""From the outputs of cells to the tables of results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from ppl_nbe_experiments.harness.cells import Cell, Planned
from ppl_nbe_experiments.harness.contestants import Contestant
from ppl_nbe_experiments.report.results import Results
from ppl_nbe_experiments.results.errors import with_errors
from ppl_nbe_experiments.results.layout import ESTIMATED, EXACT, FILE, QUERY


def gather(
    about: dict[str, Any],
    subjects: Sequence[Planned],
    rows_of: Callable[[Cell], pd.DataFrame | str],
    baseline: str | None,
    failures: Iterable[tuple[str, str, str]] = (),
) -> Results:
    """The results of some subjects. `rows_of` gives a cell's rows, or the reason that it failed."""
    scores, queries, evidence, failures = [], [], [], list(failures)
    for _, cells in subjects:
        done = []
        for cell in cells:
            if isinstance(rows := rows_of(cell), str):
                failures.append((cell.labels["dataset"], cell.name, rows))
            elif len(rows):
                done.append((cell, rows.assign(**cell.labels)))
        scores += [rows for cell, rows in done if cell.gives == "scores"]
        evidence += [
            rows[["dataset", "seed", *QUERY, "given"]]
            for cell, rows in done
            if cell.gives == "evidence"
        ]
        if answers := [rows for cell, rows in done if cell.gives == "answers"]:
            candidates = [
                rows.assign(reference=kind)
                for kind in (FILE, EXACT, ESTIMATED)
                for cell, rows in done
                if cell.reference == kind and "status" in rows
            ]
            queries.append(with_errors(pd.concat(answers, ignore_index=True), candidates))
    datasets = pd.DataFrame([subject.facts for subject in subjects])
    return Results.gather(
        about, datasets, scores, queries, dict.fromkeys(failures), evidence, baseline
    )


def legend(contestants: Iterable[Contestant]) -> dict[str, str]:
    """The lines for those engines that a report cannot describe by their names."""
    return {each.name: each.about for each in contestants if each.about}
