"""The answer in two or three plain sentences: what was most accurate, and what was fastest."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ppl_nbe_experiments.report import glossary, tallies
from ppl_nbe_experiments.report.published import by_model
from ppl_nbe_experiments.report.wording import NO_ERROR, count, duration, figure, series
from ppl_nbe_experiments.results.layout import TRUE_NETWORK
from ppl_nbe_experiments.results.tables import Tables

_FLOOR = "marginal"
"""It ignores the evidence, so it is no candidate for the fastest engine."""


def headline(results: Tables) -> str:
    """By error for a model, with a sentence a task. By log likelihood for a table."""
    totals = results.totals
    judged = tallies.by_error(results, totals)
    sentences = []
    if totals.empty or not judged.all():
        sentences += [*_best_model(results), *_fastest(results, totals[~judged])]
    tasks = totals[judged].groupby("task", sort=False)
    for task, rows in tasks:
        sentences += _standings(results, str(task), rows, brief=len(tasks) + len(sentences) > 1)
    return " ".join(sentences) or "No engine answered a query."


def _test_scores(results: Tables) -> pd.DataFrame:
    scores = by_model(results, "test_log_likelihood")
    return scores.drop(columns=TRUE_NETWORK, errors="ignore").dropna(how="all")


def _best_model(results: Tables) -> Iterator[str]:
    scores = _test_scores(results)
    if len(scores) == 1 and len(ranked := scores.iloc[0].dropna().nlargest(2)) == 2:
        best, second = ranked.index
        pairs = results.model_pairs
        pair = pairs[pairs["baseline"].isin(ranked.index) & pairs["model"].isin(ranked.index)]
        noise = (pair.query("baseline != model")["outcome"] == "tie").any()
        yield (
            f"The most accurate model of the test rows was {best}, "
            f"{figure(ranked[best] - ranked[second], 2)} nats a row ahead of {second}"
            + (", which is within the noise." if noise else ".")
        )
    elif len(scores) > 1:
        firsts = scores.idxmax(axis="columns").value_counts()
        (best, wins), *others = firsts.items()
        yield f"The most accurate model was {best} on {wins} of {count(len(scores), 'dataset')}" + (
            f"; {series(f'{name} led on {n}' for name, n in others)}." if others else "."
        )


def _fastest(results: Tables, totals: pd.DataFrame) -> Iterator[str]:
    rows = totals[totals["engine"] != _FLOOR].dropna(subset="seconds_per_query")
    means = rows.groupby(["engine", "dataset"])["seconds_per_query"].mean()
    seconds = means.groupby("engine").median().sort_values()
    if len(seconds):
        # Beside the fastest stand the next one, and the fastest on the most accurate model.
        winners = pd.Series([row.idxmax() for _, row in _test_scores(results).iterrows()]).mode()
        on_best = seconds.index.isin(rows.loc[rows["model"].isin(winners[:1]), "engine"])
        named = seconds.index.isin([*seconds.index[:2], *seconds.index[on_best][:1]])
        (best, least), *others = seconds[named].items()
        median = "a median " if len(results.datasets) > 1 else ""
        sentence = f"The fastest engine was {best}, at {median}{duration(least)} a query"
        paces = [f"{name} took {duration(time)}" for name, time in others]
        yield sentence + (f"; {series(paces)}." if paces else ".")


def _standings(results: Tables, task: str, totals: pd.DataFrame, brief: bool) -> Iterator[str]:
    """Only those that missed the fewest queries are ranked, so none wins on the easy ones."""
    engines = tallies.mean_errors(totals, ["engine"]).dropna(subset="error")
    engines = engines[engines["parts"] == engines["parts"].max()]
    rivals = engines[engines["failed"] == engines["failed"].min()].sort_values("error")
    if rivals.empty:
        return
    lead = f"On {task.upper()}, " if {*results.totals["task"]} != {"mar"} else ""
    unit = "" if brief else f" ({glossary.error_unit(results, task)})"

    def figures(row: Any) -> str:
        error, time = figure(row.error, 2), duration(row.seconds_per_query)
        return f"{row.engine}, with a mean error of {error}{unit}" + (
            time and f" in {time} a query"
        )

    right, rest = rivals[rivals["error"] < NO_ERROR], rivals[rivals["error"] >= NO_ERROR]
    clauses = []
    if len(right):
        estimated = totals.loc[totals["engine"].isin(right["engine"]), "estimated"].any()
        verb = "matched the best answer known" if estimated else "made no error"
        clauses.append(f"{series(right['engine'])} {verb}")
    if brief and len(right) > 1 and len(quick := right.dropna(subset="seconds_per_query")):
        first = next(quick.nsmallest(1, "seconds_per_query").itertuples())
        clauses.append(
            f"{first.engine} was the fastest of them, at {duration(first.seconds_per_query)}"
        )
    elif len(rest):
        best = figures(next(rest.itertuples()))
        if rest["error"].iloc[0] < 2 * totals["reference_uncertainty"].mean():
            best += ", though the reference is too uncertain to show so small an error"
        clauses.append(f"the {'best of the rest' if clauses else 'most accurate'} was {best}")
    sentence = lead + "; ".join(clauses) + "."
    yield "T" + sentence[1:] if sentence.startswith("the most accurate") else sentence
    timed = rivals[rivals["engine"] != _FLOOR].dropna(subset="seconds_per_query")
    if not brief and len(timed) > 1:
        unit = ""
        fastest = next(timed.nsmallest(1, "seconds_per_query").itertuples())
        yield f"The fastest was {figures(fastest)}."
