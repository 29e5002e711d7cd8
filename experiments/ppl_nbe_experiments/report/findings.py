"""What the results show, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from ppl_nbe_experiments.report import tallies
from ppl_nbe_experiments.report.published import METHODS, beside_published, by_model
from ppl_nbe_experiments.report.wording import SCENARIO_TITLES, count, series, times
from ppl_nbe_experiments.results.results import Results
from ppl_nbe_experiments.results.statistics import ALL_SIZES, BASELINES

_LEVELS = {
    "worse": "more accurate than",
    "tie": "statistically level with",
    "better": "less accurate than",
}

# Each is one of our models, a published column, and how far below it still counts.
_CHECKS = (
    ("nbe-paper", METHODS["nbe"], 0.02),
    ("tree-network", METHODS["winmine"], 0.03),
    ("nbe", METHODS["nbe"], 0),
    ("nbe", METHODS["winmine"], 0),
    ("nbe", METHODS["id_spn"], 0),
)


def findings(results: Results) -> list[str]:
    """Models first, then engines, then what went wrong."""
    if len(results.datasets) == 1:
        sentences = [
            *_one_dataset_models(results),
            *_published(results),
            *_one_dataset_engines(results),
        ]
    else:
        sentences = [*_study_models(results), *_published(results), *_study_engines(results)]
    return [*sentences, *_forward_sampling(results), *_troubles(results)]


def leading_baseline(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows against the first baseline that is there."""
    present = [name for name in BASELINES if name in {*pairs["baseline"]}]
    return pairs[pairs["baseline"].isin(present[:1])]


def _standing(pairs: pd.DataFrame, who: str) -> str:
    """Such as "more accurate than a and b; less accurate than c"."""
    names = pairs.groupby("outcome")[who].agg(series)
    return "; ".join(f"{text} {names[key]}" for key, text in _LEVELS.items() if key in names)


def _one_dataset_models(results: Results) -> Iterator[str]:
    pairs = leading_baseline(results.model_pairs).query("baseline != model")
    if len(pairs):
        first = pairs.iloc[0]
        rows = count(results.datasets["test_rows"].iloc[0], "test row")
        yield f"As a model of the {rows}, {first['baseline']} was {_standing(pairs, 'model')}."


def _one_dataset_engines(results: Results) -> Iterator[str]:
    pairs = leading_baseline(tallies.pooled_pairs(results)).query("baseline != engine")
    for scenario, rows in tallies.judged(pairs).groupby("scenario", sort=False):
        baseline = rows["baseline"].iloc[0]
        basis = ", by error against the truth" if rows["error_outcome"].any() else ""
        yield (
            f"{SCENARIO_TITLES[scenario]}{basis}: {baseline} was {_standing(rows, 'engine')}. "
            f"{_speed(rows.dropna(subset='time_ratio').sort_values('time_ratio'))}"
        ).strip()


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


def _study_models(results: Results) -> Iterator[str]:
    for row in tallies.model_wins(results).query("model != 'marginal'").itertuples():
        yield (
            f"{row.baseline} had a higher test log likelihood than {row.model} on {row.wins} of "
            f"{count(row.datasets, 'dataset')}; it was significantly better on "
            f"{row.significant_wins} and worse on {row.significant_losses}."
        )
    seconds = by_model(results, "learn_seconds")
    for baseline in BASELINES:
        if {baseline, "tree-network"} <= {*seconds.columns}:
            ratios = (seconds[baseline] / seconds["tree-network"]).dropna()
            yield (
                f"Learning {baseline} took a median {times(ratios.median())} as long as "
                f"tree-network, and was within a factor of ten on "
                f"{ratios.between(0.1, 10).sum()} of {count(len(ratios), 'dataset')}."
            )


def _published(results: Results) -> Iterator[str]:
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


def _study_engines(results: Results) -> Iterator[str]:
    wins = tallies.engine_wins(results)
    wins = wins[(wins["size"] == ALL_SIZES) & (wins["datasets"] > 0)]
    speeds = tallies.speed(results).set_index(["baseline", "engine", "scenario"])
    rivals = wins.join(speeds["median"], on=speeds.index.names)
    rivals = rivals[~rivals["engine"].isin(BASELINES)]
    for (scenario, baseline), rows in rivals.groupby(["scenario", "baseline"], sort=False):
        beaten = (
            f"{row.engine} on {row.wins} ({row.significant_wins}) of {row.datasets}"
            for row in rows.itertuples()
        )
        timed = rows.dropna(subset="median").sort_values("median").itertuples()
        paces = [f"{row.engine} {times(row.median)}" for row in timed]
        yield (
            f"{SCENARIO_TITLES[scenario]}: {baseline} was more accurate (significantly so) than "
            f"{series(beaten)} datasets."
            + (f" Median time over {baseline}'s: {series(paces)}." if paces else "")
        )


def _forward_sampling(results: Results) -> Iterator[str]:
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


def _troubles(results: Results) -> Iterator[str]:
    totals = results.totals
    on_truth = totals[totals["model"] == "true-network"].groupby("dataset", sort=False)
    for dataset, rows in on_truth:
        answered, checked = rows.groupby("scenario")[["queries", "vs_exact"]].max().sum()
        if checked < answered:
            yield (
                f"The whole exact answer on {dataset} was out of reach for {answered - checked:,} "
                f"of {count(answered, 'query', 'queries')}; those are scored by log probability "
                "alone."
            )
    sums = tallies.reliability(results).groupby("engine", sort=False).sum(numeric_only=True)
    due = sums["queries"] + sums["failed"] + sums["out_of_time"]
    for column, whole, what in (
        ("unconverged", sums["queries"], "Answers marked as not converged"),
        ("ruled_out", sums["queries"], "Answers that gave the true values probability zero"),
        ("failed", due, "Queries declined or failed"),
        ("out_of_time", due, "Queries left when time ran out"),
    ):
        shares = [f"{name} {n:,} of {whole[name]:,}" for name, n in sums[column].items() if n]
        if shares:
            yield f"{what}: {series(shares)}."
    if len(broken := results.failures[results.failures["queries"].isna()]):
        cells = [f"{row.method} on {row.dataset}" for row in broken.itertuples()]
        shown = cells if len(cells) <= 6 else [*cells[:5], f"{len(cells) - 5} more"]
        yield f"Could not be run: {series(shown)}."
