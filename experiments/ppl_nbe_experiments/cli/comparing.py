"""`ppl-nbe compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ppl_nbe_experiments.cli.display import progress_bar, show
from ppl_nbe_experiments.cli.learner_options import EffortOption, Recipe, RecipeOption
from ppl_nbe_experiments.cli.table_options import ColumnTypes, Reading, with_table_options


def _many(name: str, text: str, metavar: str = "NAME") -> Any:
    return Option(name, metavar=metavar, help=f"{text} Repeatable.", show_default=False)


@with_table_options
def compare(
    source: Annotated[
        str, Argument(metavar="DATA|NETWORK", help="A file, or 'breast-cancer' or 'iris'.")
    ],
    reading: Reading,
    types: ColumnTypes,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Save the tables and report.html here.")
    ] = None,
    seed: Annotated[int, Option(help="For splits, learners, queries and samplers.")] = 0,
    engines: Annotated[
        list[str] | None,
        _many(
            "--engine",
            "Run these beside nbe: pyro, exact, bp, gibbs, gibbs-1x1k, gibbs-10x1k, gibbs-10x10k, "
            "metropolis, weighting, marginal, nbe-paper; or ENGINE@LEARNER.",
        ),
    ] = None,
    learners: Annotated[
        list[str] | None, _many("--learner", "Also learn and score hill-climb or nbe-paper.")
    ] = None,
    scenarios: Annotated[
        list[str] | None, _many("--scenario", "marginal, single, multiple, few, many or unlikely.")
    ] = None,
    sizes: Annotated[
        list[int] | None, _many("--size", "Variables picked for a query; else 1 to 5.", "N")
    ] = None,
    recipe: RecipeOption = Recipe.ensemble,
    effort: EffortOption = 1.0,
    full: Annotated[
        bool, Option("--full", help="The paper's protocol: all folds, 1,000 rows, all its Gibbs.")
    ] = False,
    rows: Annotated[int | None, Option(help="Test rows for each scenario and size.")] = None,
    seconds: Annotated[float | None, Option(help="Each engine's time for all its queries.")] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="The standard test rows.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Take DATA as a catalogue name in this folder.")
    ] = None,
    samples: Annotated[int, Option(help="Rows drawn from a network to learn from.")] = 5_000,
    curves: Annotated[
        bool | None, Option(help="Trace error against time. Default: for a network, with --out.")
    ] = None,
) -> None:
    """Learn a mixture and a network, and compare the accuracy and speed of every engine."""
    from ppl_nbe.tables.reading import read_table
    from ppl_nbe_experiments.datasets.catalogue import find_entry
    from ppl_nbe_experiments.datasets.problems import open_source, short_name
    from ppl_nbe_experiments.harness import comparison
    from ppl_nbe_experiments.results.layout import prepare_folder

    opened = open_source(source, **reading) if data is None else find_entry(source).read(data)
    if out is not None:
        prepare_folder(out, [Path(source), *([test] if test else [])])
    with progress_bar() as progress:
        results = comparison.compare(
            opened,
            engines=_split(engines),
            learners=_split(learners),
            scenarios=_split(scenarios) or None,
            sizes=sizes or comparison.SIZES,
            recipe=recipe.value,
            effort=effort,
            full=full,
            rows=rows,
            seconds=seconds,
            test=None if test is None else read_table(test, **reading),
            samples=samples,
            curves=False if curves is None and out is None else curves,
            seed=seed,
            name=short_name(source),
            progress=progress,
            **types,
        )
    if out is not None:
        results.save(out)  # First, since a closed pipe ends the command.
    show(results, saved_in=out)


def _split(options: list[str] | None) -> list[str]:
    """Names given one an option, or several with commas between."""
    return [name.strip().lower() for option in options or [] for name in option.split(",")]
