"""The commands that show what a model holds: `sample` and `describe`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import ppl_nbe as nbe
from ppl_nbe.errors import InputError
from ppl_nbe_experiments.cli.models.files import (
    MixturePath,
    ModelPath,
    TableOut,
    is_mixture,
    open_bayesian_model,
    protect_inputs,
    table_destination,
)
from ppl_nbe_experiments.cli.models.given import Given, parse_given
from ppl_nbe_experiments.cli.models.printing import say, say_table

_SHOWN_LINKS = 10


def sample(
    model: ModelPath,
    rows: Annotated[int, Option("--rows", "-n", min=1, help="How many rows to draw.")] = 10,
    given: Given = None,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same rows.")] = None,
    out: TableOut = None,
) -> None:
    """Draw rows from a mixture, with or without evidence, or from a Bayesian network."""
    destination = table_destination(out, model)
    opened = open_bayesian_model(model)
    if given and not is_mixture(opened):
        raise InputError("sampling with --given needs a mixture; query a network instead")
    evidence = {"given": parse_given(opened.schema, given)} if given else {}
    nbe.write_table(opened.sample(rows, seed=seed, **evidence), destination)


def describe(
    model: MixturePath,
    clusters: Annotated[int, Option(min=1, help="The most clusters to show.")] = 8,
    traits: Annotated[int, Option(min=1, help="The variables to name for each cluster.")] = 3,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw them, as .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Show a mixture's clusters, what sets each apart, and its commonest links."""
    from ppl_nbe.runtime.files import replacing

    protect_inputs(plot, model)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw to {plot}: use .png, .svg or .pdf")
    mixture = nbe.load(model)
    found = mixture.describe(clusters, traits)
    say(repr(mixture))
    table = found.table.assign(size=found.table["size"].map("{:.1%}".format)).reset_index()
    say_table(table.columns, table.itertuples(index=False))
    if hasattr(mixture, "links") and len(links := mixture.links()[:_SHOWN_LINKS]):
        say("")
        rows = links.assign(share=links["share"].map("{:.0%}".format)).itertuples(index=False)
        say_table(["column", "linked to", "in this share of the model"], rows)
    if plot:
        with replacing(plot) as scratch:
            found.plot().figure.savefig(scratch, bbox_inches="tight")
