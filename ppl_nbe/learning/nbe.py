"""NBE as in Lowd and Domingos (2005), a function for each step of the recipe."""

import math
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from ppl_nbe.arguments import require_between, require_whole
from ppl_nbe.learning import em, outliers
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components, blend


@dataclass(frozen=True)
class PaperRecipe:
    """The recipe's settings.

    Attributes:
        first_seeds: k0. By default 50 above 1,500 training rows, else 10.
        em_tolerance: δ_EM. EM stops when the hold-out score gains less than this fraction.
        growth_tolerance: δ_add. Growth stops when a whole round gains less than this fraction.
        kept_mass: Pruning keeps the heaviest components that sum to this weight.
        pseudo_count: Imaginary rows a component, spread by the marginals. The paper names none.
    """

    first_seeds: int | None = None
    em_tolerance: float = 0.0001
    growth_tolerance: float = 0.001
    kept_mass: float = 0.999
    pseudo_count: float = 1.0

    def __post_init__(self) -> None:
        if self.first_seeds is not None:
            require_whole("first_seeds", self.first_seeds)
        for name in ("em_tolerance", "growth_tolerance", "kept_mass", "pseudo_count"):
            require_between(name, getattr(self, name))


class Scored(NamedTuple):
    """A model and its mean log likelihood on the hold-out rows."""

    model: Components
    score: float


class Round(NamedTuple):
    """One round of growth: its seeds, its EM steps, and the best model so far once it ended.

    Attributes:
        step_components, step_scores: The size and the hold-out score of the model that each EM
            step gave. Round 0 has no EM, and holds those of the marginals.
    """

    added: int
    steps: int
    components: int
    hold_out_score: float
    step_components: tuple[int, ...]
    step_scores: tuple[float, ...]


def learn(
    train: TrainingSet,
    hold_out: TrainingSet | None,
    recipe: PaperRecipe,
    rng: np.random.Generator,
    refit: bool,
    max_components: int,
) -> tuple[Components, list[Round]]:
    """The recipe's model and its rounds. Rows with a wild value get a component of their own."""
    if hold_out is None:
        train, hold_out = train.hold_out(rng)
    rows = train.join(hold_out) if refit else train
    far = outliers.find(rows)
    near = train.where(~far), hold_out.where(~far)
    if far.any() and max_components > 1 and min(map(len, near)) >= 2:
        model, history = grow(*near, recipe, rng, max_components - 1)
        return outliers.with_component(finish(model, rows.where(~far), recipe), rows, far), history
    model, history = grow(train, hold_out, recipe, rng, max_components)
    return finish(model, rows, recipe), history


def grow(
    train: TrainingSet,
    hold_out: TrainingSet,
    recipe: PaperRecipe,
    rng: np.random.Generator,
    max_components: int,
) -> tuple[Components, list[Round]]:
    """Grow a mixture for as long as the hold-out rows say that it helps."""
    prior = em.marginal_prior(train, recipe.pseudo_count)
    best = Scored(prior.toward, em.score(hold_out, prior.toward))
    history = [Round(0, 0, 1, best.score, (1,), (best.score,))]
    k = recipe.first_seeds or (50 if len(train) > 1_500 else 10)
    remaining = train
    # One row at least stays behind for EM.
    while (k := min(k, len(remaining) - 1, max_components - best.model.size)) > 0:
        before = best.score
        model, remaining = add_components(best.model, remaining, k, prior.toward, rng)
        best, steps = run_em(model, best, remaining, hold_out, prior, recipe)
        best = best._replace(model=prune(best.model, recipe.kept_mass))
        history.append(Round(k, len(steps), best.model.size, best.score, *zip(*steps, strict=True)))
        if not improved(before, best.score, recipe.growth_tolerance):
            break
        k *= 2
    return best.model, history


def add_components(
    model: Components, train: TrainingSet, k: int, marginals: Components, rng: np.random.Generator
) -> tuple[Components, TrainingSet]:
    """Seed k new components from k random rows, which leave the training set."""
    remaining, rows = train.split(k, rng)
    seeds = em.seed(rows, marginals, pull=1 / 1.1, spread=0.4)
    return blend([model, seeds], [model.size, seeds.size]), remaining


def run_em(
    model: Components,
    best: Scored,
    train: TrainingSet,
    hold_out: TrainingSet,
    prior: em.Prior,
    recipe: PaperRecipe,
) -> tuple[Scored, list[tuple[int, float]]]:
    """Run EM until the hold-out score levels off.

    Return the best model yet, and each step's number of components and score.
    """
    previous, steps = -math.inf, []
    for step in count(1):
        model = em.step(train, model, prior)
        score = em.score(hold_out, model)
        steps.append((model.size, score))
        if score > best.score:
            best = Scored(model, score)
        if step % 5 == 0:
            model = prune(model, recipe.kept_mass)
        if step > 1 and not improved(previous, score, recipe.em_tolerance):
            break
        previous = score
    return best, steps


def prune(model: Components, kept_mass: float) -> Components:
    """Keep the heaviest components."""
    return model.take(model.heaviest(kept_mass))


def finish(model: Components, rows: TrainingSet, recipe: PaperRecipe) -> Components:
    """Two last steps of EM, on all the rows that may enter the parameters."""
    prior = em.marginal_prior(rows, recipe.pseudo_count)
    return em.step(rows, em.step(rows, model, prior), prior)


def improved(before: float, after: float, tolerance: float) -> bool:
    """Whether a log likelihood rose by more than a fraction of its size."""
    return after - before > tolerance * abs(before)
