"""`ppl-nbe fit`."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import ppl_nbe as nbe
from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe_experiments.cli.learner_options import EffortOption, Recipe, RecipeOption
from ppl_nbe_experiments.cli.models.files import DataPath, protect_inputs
from ppl_nbe_experiments.cli.models.printing import say, say_table
from ppl_nbe_experiments.cli.table_options import ColumnTypes, Reading, with_table_options
from ppl_nbe_experiments.report.wording import count

_SHOWN_COLUMNS, _SHOWN_PAIRS = 60, 10


class Kind(StrEnum):
    tree_mixture = "tree-mixture"
    nbe = "nbe"


class Weighting(StrEnum):
    auto = "auto"
    counts = "counts"
    relative = "relative"


class Missing(StrEnum):
    auto = "auto"
    marginalize = "marginalize"
    state = "state"


@with_table_options
def fit(
    data: DataPath,
    reading: Reading,
    types: ColumnTypes,
    out: Annotated[Path | None, Option(metavar="MODEL", help="The model file to write.")] = None,
    model: Annotated[
        Kind | None,
        Option(help="tree-mixture (the default) links columns inside components; nbe does not."),
    ] = None,
    max_parents: Annotated[
        int | None, Option(min=1, help="A cap on each column's parents, in a tree-mixture.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same model.")] = 0,
    effort: EffortOption = 1.0,
    max_components: Annotated[int | None, Option(min=1, help="A cap on the model's size.")] = None,
    recipe: RecipeOption = Recipe.ensemble,
    missing: Annotated[
        Missing | None,
        Option(help="Sum out empty cells, or make them a state. auto does so where they tell."),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="A column that says how much each row counts.")
    ] = None,
    weighting: Annotated[
        Weighting, Option(help="Whether the weights count rows, or are relative as in a survey.")
    ] = Weighting.auto,
    threads: Annotated[int | None, Option(min=1, help="By default, one a core.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show every column's type, and stop.")
    ] = False,
) -> None:
    """Learn a mixture from a table, and save it."""
    from ppl_nbe.runtime.destinations import require_model_destination

    if out is None and not dry_run:
        raise InputError("name the model file with --out, or pass --dry-run")
    protect_inputs(out, data)
    if out is not None:
        require_model_destination(out)
    make_learner = _learner_of(model, recipe, max_parents)
    frame = nbe.read_table(data, **reading)
    row_weights = None if weights is None else _pop_weights(frame, weights)
    chosen: dict[str, Any] = {
        "missing": missing and missing.value,
        "max_components": max_components,
        "max_parents": max_parents,
    }
    learner = make_learner(
        effort=effort,
        weighting=weighting.value,
        n_jobs=threads,
        random_state=seed,
        **types,
        **{name: value for name, value in chosen.items() if value is not None},
    )
    schema = learner.infer_schema(frame, row_weights)
    say(f"{data}: {len(frame):,} rows and {frame.shape[1]:,} columns")
    _show_types(schema, None if dry_run else _SHOWN_COLUMNS)
    if dry_run or out is None:
        return
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # They were just shown.
        learner.fit(frame, sample_weight=row_weights)
        learner.mixture_.save(out)
        links = " with links" if hasattr(learner.mixture_, "links") else ""
        say(f"Saved a mixture of {count(learner.n_components_, 'component')}{links} to {out}")
        _show_check(learner.check(frame, pairs=_SHOWN_PAIRS + 1, sample_weight=row_weights))


def _learner_of(model: Kind | None, recipe: Recipe, max_parents: int | None) -> Any:
    """The paper's recipe learns the paper's model, so it needs no `--model nbe` beside it."""
    if model is not Kind.nbe and recipe is not Recipe.paper:
        return nbe.TreeMixture
    if model is Kind.tree_mixture or max_parents is not None:
        plain = "--model nbe" if model is Kind.nbe else "--recipe paper"
        linked = "--max-parents" if max_parents else "--model tree-mixture"
        raise InputError(f"{plain} learns no links, so it cannot go with {linked}")
    return nbe.NBE.paper if recipe is Recipe.paper else nbe.NBE


def _show_check(worst: Any) -> None:
    off = worst[worst["off"]]
    if off.empty:
        checked = "No answer about a pair of columns is far from the table's own rows."
        return say(checked) if len(worst) else None
    say("These answers are far from the table's own rows:")
    say_table(
        ["answer", "model", "rows"],
        (
            (
                f"P({pair.variable} = {pair.state} | {pair.given} = {pair.value})",
                f"{pair.model:.0%}",
                f"{pair.share:.0%} of {pair.rows:,}",
            )
            for pair in off[:_SHOWN_PAIRS].itertuples()
        ),
    )
    if len(off) > _SHOWN_PAIRS:
        say("... and more; in Python, model.check(table) lists them")


def _pop_weights(frame: Any, name: str) -> Any:
    from ppl_nbe.tables.labels import LabelIndex

    position = LabelIndex(frame.columns).find(name)
    if position is None:
        raise InputError(f"no column {name!r}; the columns are {listing(frame.columns)}")
    column = frame.pop(frame.columns[position])
    if column.dtype.kind not in "iuf" or column.hasnans:
        raise InputError(f"the weights in {name!r} must all be numbers")
    return column


def _show_types(schema: "nbe.Schema", most: int | None) -> None:
    types = schema.to_frame()
    types["values"] = types.pop("values")  # Last, where long labels widen no other row.
    say_table(["column", *types.columns], types[:most].itertuples())
    if most is not None and len(types) > most:
        counts = ", ".join(f"{n:,} {kind}" for kind, n in types["type"].value_counts().items())
        say(f"... in all, {counts}; --dry-run lists every column")
    say("To change a type, pass --categorical COLUMN or --continuous COLUMN.")
