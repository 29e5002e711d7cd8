"""`ppl-nbe study`, `report` and `data`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ppl_nbe.errors import InputError
from ppl_nbe_experiments.cli.choices import parse_engines
from ppl_nbe_experiments.cli.display import console, print_rows, progress_bar, show

if TYPE_CHECKING:
    from ppl_nbe_experiments.datasets.catalogue import Entry


def study(
    file: Annotated[Path, Argument(metavar="STUDY.toml")],
    out: Annotated[Path, Option(metavar="DIR", help="Finished cells, the tables and the report.")],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The folder with paper/ and twenty/.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Just this dataset. Repeatable.")
    ] = None,
    engine: Annotated[
        list[str] | None,
        Option(metavar="package.module:Class", help="Add your own engine. Repeatable."),
    ] = None,
    jobs: Annotated[int, Option(metavar="N", help="Local processes, at most one a core.")] = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster instead.")
    ] = None,
) -> None:
    """Run a grid of datasets, learners and engines. A rerun does only the missing cells."""
    from ppl_nbe_experiments.studies.runner import run_study

    with progress_bar() as progress:
        results = run_study(
            file,
            out,
            engines=parse_engines(engine),
            data=data,
            only=only or (),
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    show(results, saved_in=out)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of compare or study.")],
    summaries: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a few small tables here, to keep.")
    ] = None,
) -> None:
    """Redraw report.html, its figures and its tables from saved results."""
    from ppl_nbe_experiments.report.page import write_report
    from ppl_nbe_experiments.report.results import Results
    from ppl_nbe_experiments.report.summaries import write_summaries

    results = Results.load(folder)
    if summaries is not None:
        write_summaries(results, summaries)
    write_report(results, folder)
    show(results, saved_in=folder)


def data(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Datasets, 'paper' or 'twenty'.")
    ] = None,
    folder: Annotated[
        Path, Option("--data", metavar="DIR", help="The folder with paper/ and twenty/.")
    ] = Path("data"),
    download: Annotated[
        bool, Option("--download", help="Fetch what is missing and has a public source.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Measure whether each dataset is comparable with the paper's.")
    ] = False,
) -> None:
    """List the benchmark datasets that a folder has and lacks, and download what can be."""
    import pandas as pd

    from ppl_nbe_experiments.datasets.catalogue import COLLECTIONS, catalogue, find_entry

    entries = [
        entry
        for name in names or COLLECTIONS
        for entry in ([e for e in catalogue() if e.collection == name] or [find_entry(name)])
    ]
    faults = _download(entries, folder) if download else []
    rows = [
        {
            "dataset": entry.key,
            "rows": f"{entry.rows:,}" if entry.rows else "",
            "variables": str(entry.variables or ""),
            "status": _status(entry, folder, check),
        }
        for entry in entries
    ]
    print_rows(out := console(), pd.DataFrame(rows))
    present = sum(entry.is_in(folder) for entry in entries)
    out.print(f"\n{present} of {len(entries)} are in {folder}", soft_wrap=True)
    for fault in faults:
        out.print(fault, soft_wrap=True)
    if faults:
        raise InputError(f"{len(faults)} of the downloads failed")


def _download(entries: list["Entry"], folder: Path) -> list[str]:
    """Fetch all that can be, and return the reason for each failure."""
    from ppl_nbe_experiments.datasets.download import download

    wanted = [entry for entry in entries if entry.download and not entry.is_in(folder)]
    faults = []
    with progress_bar() as progress:
        for done, entry in enumerate(wanted):
            progress(f"downloading {entry.key}", done, len(wanted))
            try:
                download(entry, folder)
            except InputError as error:
                faults.append(str(error))
    return faults


def _status(entry: "Entry", folder: Path, check: bool) -> str:
    if not entry.is_in(folder):
        if entry.download:
            return "missing; --download fetches it"
        return f"missing; supply {' and '.join(entry.files)}" if entry.files else "no copy is known"
    if not check or "marginal" not in entry.published:
        return "present"

    from ppl_nbe_experiments.harness.learners import learn, make_learner
    from ppl_nbe_experiments.report.published import is_comparable

    try:
        _, scores = learn(make_learner("marginal", 0, {}), entry.read(folder).folds())
    except InputError as error:
        return str(error)
    ours, theirs = scores["log_likelihood"].mean(), entry.published["marginal"]
    verdict = "comparable" if is_comparable(ours, theirs) else "NOT comparable"
    return f"{verdict}: {ours:.2f} against {theirs:.2f}"
