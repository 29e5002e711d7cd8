"""Learning a mixture, beside StepMix, pomegranate and scikit-learn."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mixture_peers import (
    as_pomegranate,
    as_scikit_learn,
    as_stepmix,
    binned,
    fitted,
    raw,
    stepmix_input,
)
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from stepmix.stepmix import StepMix
from timing import Race, Side

import ppl_nbe as nbe
from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.encoding import encode

CODED = {"categorical": "all"}


def races() -> Iterator[Race]:
    yield from step_races()
    yield from fit_races()


def step_races() -> Iterator[Race]:
    for kind, name, table, types in [
        ("categorical", "contraceptive", binned("contraceptive"), CODED),
        ("categorical", "letter", binned("letter"), CODED),
        ("categorical", "splice", binned("splice"), CODED),
        ("binary", "dna", binned("twenty/dna"), CODED),
        ("binary", "bnetflix", binned("twenty/bnetflix"), CODED),
        ("binary", "kosarek", binned("twenty/kosarek")[:10_000], CODED),
        ("mixed", "credit-screening", raw("credit-screening"), {}),
        ("mixed", "adult", raw("adult")[:15_000], {}),
    ]:
        for size in (8, 64, 256, 1024):
            if 2 * size <= len(table):
                yield em_step(f"{kind}: {name}", table, fitted(table, size, **types))
    for name in ["pima", "waveform", "spambase"]:
        table = raw(name).iloc[:, :-1]
        for size in (8, 64, 256, 1024):
            if 2 * size <= len(table):
                yield gaussian_step(name, table, fitted(table, size, continuous="all"))


def fit_races() -> Iterator[Race]:
    for name, table, types in [
        ("house-votes", binned("house-votes"), CODED),
        ("waveform", raw("waveform"), {}),
        ("splice", binned("splice"), CODED),
        ("page-blocks", binned("page-blocks"), CODED),
        ("nltcs", binned("twenty/nltcs"), CODED),
    ]:
        yield from whole_fits(name, table, types)


def em_step(name: str, table: pd.DataFrame, mixture: nbe.Mixture) -> Race:
    """One E step and one M step, from the same parameters and a table that is already encoded."""
    ours, score = our_step(table, mixture)
    stepmix, array = as_stepmix(mixture, table)
    np.testing.assert_allclose(stepmix.score(array), score, rtol=1e-4)
    start = copy.deepcopy(stepmix.get_parameters())

    def stepmix_step() -> None:
        stepmix.set_parameters(start)
        stepmix._m_step(array, np.exp(stepmix._e_step(array)[1]))

    peers = [Side("StepMix", stepmix_step)]
    # pomegranate loops over components in Python, and falls far behind on larger models.
    if not mixture.schema.continuous and mixture.n_components <= 64:
        pomegranate, tensor = as_pomegranate(mixture, table)
        np.testing.assert_allclose(pomegranate.log_probability(tensor).mean(), score, rtol=1e-4)

        def pomegranate_step() -> None:
            pomegranate.summarize(tensor)
            pomegranate.from_summaries()

        peers.append(Side("pomegranate", pomegranate_step))
    return Race("EM step", case(name, table, mixture), ours, tuple(peers), 25)


def gaussian_step(name: str, table: pd.DataFrame, mixture: nbe.Mixture) -> Race:
    ours, score = our_step(table, mixture)
    peer, array = as_scikit_learn(mixture), np.ascontiguousarray(table, np.float64)
    np.testing.assert_allclose(peer._e_step(array)[0], score, rtol=1e-4)

    def step() -> None:
        copy.copy(peer)._m_step(array, peer._e_step(array)[1])

    return Race(
        "EM step, Gaussian", case(name, table, mixture), ours, (Side("scikit-learn", step),), 4
    )


def our_step(table: pd.DataFrame, mixture: nbe.Mixture) -> tuple[Side, float]:
    data = TrainingSet.build(mixture.schema, encode(mixture.schema, table))
    start = data.in_standard_units(mixture.components)
    return Side("ours", partial(em.step, data, start, em.marginal_prior(data, 0.1))), em.score(
        data, start
    )


def whole_fits(name: str, table: pd.DataFrame, types: dict[str, Any]) -> Iterator[Race]:
    """Ours against two searches over StepMix's sizes, with a fifth of the rows for test."""
    schema, cut = nbe.infer_schema(table, **types), len(table) * 4 // 5
    declared = table.astype({v.name: pd.CategoricalDtype(v.states) for v in schema.categorical})
    blocks, array = stepmix_input(schema, table)
    peer = StepMix(measurement=blocks, abs_tol=1e-4, random_state=0, progress_bar=0)

    def grid() -> Any:
        """Cross-validation over six sizes."""
        return GridSearchCV(peer, {"n_components": [2, 4, 8, 16, 32, 64]}, cv=3).fit(array[:cut])

    def doubling() -> Any:
        """The quickest search: one hold-out set, and no size past the first that gains nothing."""

        def fit(size: int, rows: int) -> StepMix:
            return clone(peer).set_params(n_components=size, n_init=3).fit(array[:rows])

        size, best, inner = 1, -np.inf, cut * 3 // 4
        while (score := fit(2 * size, inner).score(array[inner:cut])) > best:
            size, best = 2 * size, score
        return fit(size, cut)

    def ours(effort: float) -> Side:
        fit = partial(nbe.NBE(effort=effort, random_state=0).fit, declared[:cut])
        return Side("ours", fit, score=lambda model: model.score(declared[cut:]))

    by_grid, by_doubling = (
        Side("StepMix", search, score=lambda model: model.score(array[cut:]))
        for search in (grid, doubling)
    )
    default, shape = ours(1), f"{name} ({cut:,} × {table.shape[1]})"
    yield Race("Whole default fit, against a grid search", shape, default, (by_grid,), 5)
    yield Race("Whole default fit, against a doubling search", shape, default, (by_doubling,), 5)
    yield Race("Whole fit at effort 0.1, against a grid search", shape, ours(0.1), (by_grid,), 5)


def case(name: str, table: pd.DataFrame, mixture: nbe.Mixture) -> str:
    return f"{name} ({len(table):,} × {table.shape[1]}), {mixture.n_components:,} components"
