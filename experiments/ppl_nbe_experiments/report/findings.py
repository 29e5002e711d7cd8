"""What the results show, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from ppl_nbe_experiments.report import glossary, tallies
from ppl_nbe_experiments.report.headline import headline
from ppl_nbe_experiments.report.published import METHODS, beside_published, by_model
from ppl_nbe_experiments.report.wording import count, figure, series, times
from ppl_nbe_experiments.results.layout import ALL_SIZES, BEST_FOUND, ESTIMATED, FILE, TRUE_NETWORK
from ppl_nbe_experiments.results.statistics import MIXTURES, in_order
from ppl_nbe_experiments.results.tables import Tables

_LEVELS = {
    "worse": "was more accurate than {}",
    "better": "was less accurate than {}",
    "same": "gave the same answers as {}",
    "equal": "was as accurate as {}",
    "tie": "could not be told apart from {} on these rows",
    "close": "did not differ significantly from {}",
    "ahead": "was ahead of {} in one run",
    "behind": "was behind {} in one run",
}

# Each is one of our models, a published column, and how far below it still counts.
_CHECKS = (
    ("nbe-paper", METHODS["nbe"], 0.02),
    ("tree-network", METHODS["winmine"], 0.03),
    ("nbe", METHODS["nbe"], 0),
    ("nbe", METHODS["winmine"], 0),
    ("nbe", METHODS["id_spn"], 0),
    ("tree-mixture", METHODS["winmine"], 0),
    ("tree-mixture", METHODS["id_spn"], 0),
)


def findings(results: Tables) -> list[str]:
    """The answer in short. Then models, then engines, then the references and what went wrong."""
    one = len(results.datasets) == 1
    models = _one_dataset_models if one else _study_models
    engines = _one_dataset_engines if one else _study_engines
    parts = [models, _published, engines, _forward_sampling, _references, _troubles]
    return [headline(results), *(sentence for part in parts for sentence in part(results))]


def _standing(pairs: pd.DataFrame, who: str) -> str:
    """Such as "was more accurate than a and b; gave the same answers as c"."""
    levels: dict[str, list[str]] = {}
    for row in pairs.to_dict("records"):
        if (level := row["outcome"]) == "tie":
            if row["gap"] == 0:
                level = "same" if row.get("one_model") else "equal"
            elif row["pairs"] == 1:
                level = "ahead" if row["gap"] < 0 else "behind"
            elif row.get("by_error"):
                level = "close"
        levels.setdefault(level, []).append(row[who])
    clauses = [text.format(series(levels[key])) for key, text in _LEVELS.items() if key in levels]
    return "; ".join(clauses).replace("; was less accurate", "; less accurate")


def _one_dataset_models(results: Tables) -> Iterator[str]:
    pairs = tallies.each_pair_once(results.model_pairs, "model")
    for baseline, rows in pairs.groupby("baseline", sort=False):
        test = count(results.datasets["test_rows"].iloc[0], "test row")
        yield f"As a model of the {test}, {baseline} {_standing(rows, 'model')}."


def _one_dataset_engines(results: Tables) -> Iterator[str]:
    pairs = tallies.pooled_pairs(results).query("baseline != engine")
    parts = tallies.judged(results, pairs).groupby(["baseline", "task", "scenario"], sort=False)
    for (baseline, task, scenario), rows in parts:
        # Equal answers are equal by either measure, so they need no sentence of their own.
        by_error = rows["by_error"] & (rows["by_error"].all() | (rows["gap"] != 0))
        standings = [
            f"by {'error' if key else 'log probability'}: {baseline} {standing}."
            for key, part in rows.groupby(by_error)
            if (standing := _standing(part, "engine"))
        ]
        title = glossary.title(results, task, scenario)
        speed = _speed(rows.dropna(subset="time_ratio").sort_values("time_ratio"))
        opening = f"{title}, {' On its own model, '.join(standings)}" if standings else f"{title}."
        yield f"{opening} {speed}".strip()


def _speed(rows: pd.DataFrame) -> str:
    """The pace of some engines, fastest first, beside their baseline's."""
    faster, slower = rows[rows["time_ratio"] < 1], rows[rows["time_ratio"] >= 1]
    parts = []
    if len(faster):
        gains = (f"{row.engine} ({times(1 / row.time_ratio)})" for row in faster.itertuples())
        parts.append(f"Faster than it: {series(gains)}")
    if len(slower):
        ends = slower.iloc[[0, -1]].drop_duplicates("engine").itertuples()
        span = " to ".join(f"{times(row.time_ratio)} ({row.engine})" for row in ends)
        lone = f"{slower['engine'].iloc[0]} took {times(slower['time_ratio'].iloc[0])} as long"
        parts = parts or ["It was the fastest"]
        parts.append(lone if len(slower) == 1 else f"the rest took {span} as long")
    return "; ".join(parts) + "." if parts else ""


def _study_models(results: Tables) -> Iterator[str]:
    for row in tallies.model_wins(results).query("model != 'marginal'").itertuples():
        yield (
            f"{row.baseline} had a higher test log likelihood than {row.model} on {row.wins} of "
            f"{count(row.datasets, 'dataset')}; it was significantly better on "
            f"{row.significant_wins} and worse on {row.significant_losses}."
        )
    seconds = by_model(results, "learn_seconds")
    for baseline in MIXTURES:
        if {baseline, "tree-network"} <= {*seconds.columns}:
            ratios = (seconds[baseline] / seconds["tree-network"]).dropna()
            yield (
                f"Learning {baseline} took a median {times(ratios.median())} as long as "
                f"tree-network, and was within a factor of ten on "
                f"{ratios.between(0.1, 10).sum()} of {count(len(ratios), 'dataset')}."
            )


def _published(results: Tables) -> Iterator[str]:
    table = beside_published(results)
    if "comparable" in table:
        if len(unlike := table.index[~table["comparable"].fillna(True)]):
            yield (
                "Not comparable with the paper, as the product of marginals is over 2% from its "
                f"figure: {series(unlike)}."
            )
        in_paper = table["identity"].notna()
        table = table[
            ~in_paper | (table["comparable"].fillna(False) & table["identity"].eq("same"))
        ]
    for model, method, slack in _CHECKS:
        if {model, method} <= {*table.columns} and len(both := table[[model, method]].dropna()):
            missed = both.index[both[model] <= both[method] * (1 + slack)]
            standing = f"within {slack:.0%} of or above" if slack else "above"
            which = "dataset" if method == METHODS["id_spn"] else "matching dataset"
            yield (
                f"{model} was {standing} the {method} figure on {len(both) - len(missed)} of "
                f"{count(len(both), which)}"
                + (f"; not on {series(missed)}." if 0 < len(missed) <= 10 else ".")
            )


def _study_engines(results: Tables) -> Iterator[str]:
    wins = tallies.engine_wins(results)
    wins = wins[(wins["size"] == ALL_SIZES) & (wins["datasets"] > 0)]
    speeds = tallies.speed(results).set_index(["baseline", "engine", "task", "scenario"])
    rivals = wins.join(speeds["median"], on=speeds.index.names)
    rivals = tallies.each_pair_once(
        in_order(rivals, [*results.pairs["baseline"].unique()]), "engine"
    )
    parts = rivals.groupby(["task", "scenario", "baseline"], sort=False)
    for (task, scenario, baseline), rows in parts:
        beaten = (
            f"{row.engine} on {row.wins} of {row.datasets} "
            + (
                f"({row.significant_wins})"
                if n
                else f"datasets ({row.significant_wins} significantly)"
            )
            for n, row in enumerate(rows.itertuples())
        )
        timed = rows.dropna(subset="median").sort_values("median").itertuples()
        paces = [f"{row.engine} {times(row.median)}" for row in timed]
        yield (
            f"{glossary.title(results, task, scenario)}: {baseline} was more accurate than "
            f"{series(beaten)}."
            + (f" Median time over {baseline}'s: {series(paces)}." if paces else "")
        )


def _forward_sampling(results: Tables) -> Iterator[str]:
    ratios = tallies.against_forward_sampling(results)
    if len(ratios):
        chains = (
            f"{engine} had {times(error)} its error in {times(seconds)} its time"
            for engine, error, seconds in ratios.itertuples()
        )
        basis = ", as medians over the datasets" if len(results.datasets) > 1 else ""
        yield (
            "Without evidence, weighting is plain forward sampling. "
            f"Against exact inference{basis}, {series(chains)}."
        )


def _references(results: Tables) -> Iterator[str]:
    """Where errors rest on something other than exact inference."""
    queries = results.queries[results.queries["status"] == "answered"]
    keys = ["dataset", "seed", "task", "scenario", "size", "query"]
    for task, rows in queries.groupby("task", sort=False):
        for kind, basis in (
            (FILE, "the answer in the model's files"),
            (ESTIMATED, "an estimate by auto with a long budget, as exact inference gave none"),
            (BEST_FOUND, "the best assignment that any engine found, which is not proved the best"),
        ):
            if len(held := rows[rows["reference"] == kind].drop_duplicates(keys)):
                due = len(rows.drop_duplicates(keys))
                where = "On" if len(held) == due else f"For {len(held):,} of {due:,} queries on"
                yield (
                    f"{where} {task.upper()}, the reference is {basis}."
                    + (_uncertainty(held["reference_uncertainty"]) if kind == ESTIMATED else "")
                )
    off = queries.query("engine == 'exact' and reference == @FILE and error > 1e-3")
    for row in off.drop_duplicates(["dataset", "task"]).itertuples():
        yield (
            f"Check the .{row.task.upper()} file of {row.dataset}: exact inference differs from it "
            f"by {figure(row.error, 2)}. It may be for other evidence, or not in base 10."
        )
    on_truth = results.totals[results.totals["model"] == TRUE_NETWORK]
    for dataset, rows in on_truth.groupby("dataset", sort=False):
        parts = rows.groupby(["task", "scenario"])
        answered, checked = parts[["queries", "vs_exact"]].max().sum()
        if checked < answered:
            yield (
                f"A reference on {dataset} was out of reach for {answered - checked:,} "
                f"of {count(answered, 'query', 'queries')}, which have no error."
            )


def _uncertainty(spreads: pd.Series) -> str:
    if spreads.isna().all():
        return " Its own error is unknown."
    unknown = f", and unknown for {spreads.isna().sum():,}" if spreads.hasnans else ""
    return f" Its own uncertainty is {figure(spreads.mean(), 2)} on average{unknown}."


def _troubles(results: Tables) -> Iterator[str]:
    every = tallies.reliability(results)
    tried = tallies.attempted(every)
    if len(skipped := every.drop(tried.index).drop_duplicates(["engine", "task"])):
        tasks = skipped.groupby("engine", sort=False)["task"]
        gaps = (f"{engine} on {series(task.str.upper())}" for engine, task in tasks)
        yield f"No answer at all: {'; '.join(gaps)}."
    sums = tried.groupby("engine", sort=False).sum(numeric_only=True)
    due = tallies.due(sums)
    for column, whole, what in (
        ("unconverged", sums["queries"], "Answers marked as not converged"),
        ("ruled_out", sums["queries"], "Answers that gave the true values probability zero"),
        ("failed", due, "Queries declined or failed"),
        ("out_of_time", due, "Queries left when time ran out"),
    ):
        shares = [f"{name} {n:,} of {whole[name]:,}" for name, n in sums[column].items() if n]
        if shares:
            yield f"{what}: {series(shares)}."
    if len(late := results.curves.query("effort != '' and out_of_time > 0")):
        points = dict.fromkeys(late["engine"] + " at " + late["effort"])
        yield f"Points on curves that ran out of time for some queries: {series(points)}."
    if len(broken := results.failures[results.failures["queries"].isna()]):
        cells = [f"{row.method} on {row.dataset}" for row in broken.itertuples()]
        shown = cells if len(cells) <= 6 else [*cells[:5], f"{len(cells) - 5} more"]
        yield f"Could not be run: {series(shown)}."
