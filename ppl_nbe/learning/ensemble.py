"""The default learner: several runs of EM, averaged into one mixture."""

import numpy as np

from ppl_nbe.learning import nbe
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.runtime.threads import parallel_map


def learn(
    train: TrainingSet,
    hold_out: TrainingSet | None,
    effort: float,
    rng: np.random.Generator,
    refit: bool,
    max_components: int,
) -> tuple[Components, list[nbe.Round]]:
    """Average runs of the paper's recipe."""
    runs = min(max_components, max(1, round(4 * effort)))

    def run(stream: np.random.Generator) -> tuple[Components, list[nbe.Round]]:
        return nbe.learn(train, hold_out, nbe.PaperRecipe(), stream, refit, max_components // runs)

    models, histories = zip(*parallel_map(run, rng.spawn(runs)), strict=True)
    return blend(models, [1.0] * runs), histories[0]
