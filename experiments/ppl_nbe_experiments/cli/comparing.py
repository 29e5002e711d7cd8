"""`ppl-nbe compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ppl_nbe.errors import InputError
from ppl_nbe_experiments.cli.choices import parse_engines, parse_query, split_names
from ppl_nbe_experiments.cli.display import progress_bar, show
from ppl_nbe_experiments.cli.learner_options import EffortOption, Recipe, RecipeOption
from ppl_nbe_experiments.cli.table_options import ColumnTypes, Reading, with_table_options


def _many(name: str, text: str, metavar: str = "NAME") -> Any:
    return Option(name, metavar=metavar, help=f"{text} Repeatable.", show_default=False)


@with_table_options
def compare(
    sources: Annotated[
        list[str],
        Argument(metavar="DATA|NETWORK...", help="Files, or 'breast-cancer' or 'iris'."),
    ],
    reading: Reading,
    types: ColumnTypes,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Save the tables and report.html here.")
    ] = None,
    seeds: Annotated[
        list[int] | None, _many("--seed", "For splits, learners, queries and samplers.", "N")
    ] = None,
    engines: Annotated[
        list[str] | None,
        _many(
            "--engine",
            "Run these: nbe, tree-mixture, exact, bp, gibbs, auto and the others in the manual; "
            "ENGINE@LEARNER; or add your own, as package.module:Class.",
        ),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The engine that tests and ratios refer to.")
    ] = None,
    tasks: Annotated[list[str] | None, _many("--task", "mar, pr, map or mmap.")] = None,
    queries: Annotated[
        list[str] | None, _many("--query", "A query of your own.", "'A,B | C=x,D=y'")
    ] = None,
    learners: Annotated[
        list[str] | None, _many("--learner", "Also learn and score hill-climb or nbe-paper.")
    ] = None,
    scenarios: Annotated[
        list[str] | None,
        _many(
            "--scenario",
            "marginal, single, multiple, few, many, unlikely or posed; "
            "or the share of the variables to observe, such as 0.3.",
        ),
    ] = None,
    sizes: Annotated[
        list[int] | None, _many("--size", "Variables picked for a query.", "N")
    ] = None,
    recipe: RecipeOption = Recipe.ensemble,
    effort: EffortOption = 1.0,
    full: Annotated[
        bool, Option("--full", help="The paper's protocol: all folds, 1,000 rows, all its Gibbs.")
    ] = False,
    rows: Annotated[int | None, Option(help="Test rows for each scenario and size.")] = None,
    seconds: Annotated[float | None, Option(help="Each engine's time for all its queries.")] = None,
    reference_seconds: Annotated[
        float | None,
        Option(help="The time for estimating the answers that exact inference declines."),
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="The standard test rows.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Take DATA as a catalogue name in this folder.")
    ] = None,
    samples: Annotated[int, Option(help="Rows drawn from a network to learn from.")] = 5_000,
    curves: Annotated[
        bool | None, Option(help="Trace error against time. Default: for a network, with --out.")
    ] = None,
) -> None:
    """Compare the accuracy and speed of inference methods, on tables or on networks."""
    from ppl_nbe.tables.reading import read_table
    from ppl_nbe_experiments.datasets.catalogue import find_entry
    from ppl_nbe_experiments.datasets.problems import named_sources, open_source
    from ppl_nbe_experiments.harness import comparison
    from ppl_nbe_experiments.results.layout import prepare_folder

    opened = {
        name: open_source(source, **reading) if data is None else find_entry(source).read(data)
        for name, source in named_sources(sources).items()
    }
    if reading and not test and not any(hasattr(each, "table") for each in opened.values()):
        raise InputError(f"{min(reading)!r} applies to a table, and this is a network")
    if out is not None:
        prepare_folder(out, [*map(Path, sources), *([test] if test else [])])
    with progress_bar() as progress:
        results = comparison.compare(
            opened,
            engines=parse_engines(engines),
            baseline=baseline,
            tasks=split_names(tasks) or None,
            queries=[parse_query(text) for text in queries or ()],
            learners=split_names(learners),
            scenarios=split_names(scenarios) or None,
            sizes=sizes or None,
            recipe=recipe.value,
            effort=effort,
            full=full,
            rows=rows,
            seconds=seconds,
            reference_seconds=reference_seconds,
            test=None if test is None else read_table(test, **reading),
            samples=samples,
            curves=False if curves is None and out is None else curves,
            seed=seeds or None,
            progress=progress,
            **types,
        )
    if out is not None:
        results.save(out)  # First, since a closed pipe ends the command.
    show(results, saved_in=out)
