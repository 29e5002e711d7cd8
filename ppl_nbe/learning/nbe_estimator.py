"""`NBE`: the estimator that picks a mixture's size and smoothing for itself."""

from typing import Any, Literal, Self

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.learning import nbe
from ppl_nbe.learning.columns import Missing
from ppl_nbe.learning.ensemble import averaging
from ppl_nbe.learning.estimator import Learned, SelfTuningEstimator
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.weights import Weighting


class NBE(SelfTuningEstimator):
    """Learn a naive Bayes mixture from a raw table, with no tuning.

    Args:
        effort: Scales the number of runs that are averaged, and the work that one may take.
        max_components: The most components in the model. Query time is linear in them.
        recipe: "ensemble" is the default learner. "paper", or a `PaperRecipe`, is the recipe of
            Lowd and Domingos (2005), which takes no notice of `effort`.
        refit: Whether hold-out rows enter the final parameters. With False, `validation` rows only
            choose settings and stop EM.
        categorical: Columns to treat as categorical, whatever they hold; or "all".
        continuous: Columns to treat as continuous; or "all".
        missing: "marginalize" sums out empty cells, and "state" makes them one more state. "auto"
            makes them a state in each column where they say something about another column.
        weighting: Whether `sample_weight` holds "counts" of rows or "relative" weights, such as a
            survey's. "auto" takes small whole numbers and tables of counts as counts, fractions
            as relative, and asks about the rest.
        n_jobs: Threads; by default, one a core. The model does not depend on it.
        random_state: A seed.

    Attributes:
        mixture_: The model.
        n_components_: Its size.
        history_: A table of the learner's rounds, each with its score on hold-out rows.

    Examples:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"a": [0, 0, 1, 1] * 50, "b": [0, 1, 0, 1] * 50})
        >>> table["xor"] = table.a ^ table.b
        >>> model = NBE(random_state=0).fit(table)
        >>> model.query("xor", given={"a": 1, "b": 0})[1] > 0.9
        True
    """

    def __init__(
        self,
        *,
        effort: float = 1.0,
        max_components: int = 2048,
        recipe: Literal["ensemble", "paper"] | nbe.PaperRecipe = "ensemble",
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        missing: Missing = "auto",
        weighting: Weighting = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ):
        self.effort = effort
        self.max_components = max_components
        self.recipe = recipe
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.missing = missing
        self.weighting = weighting
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def paper(cls, **settings: Any) -> Self:
        """The paper's recipe, in which "missing" is one more state. Takes `NBE`'s settings."""
        return cls(**{"recipe": "paper", "missing": "state", **settings})

    def _check_settings(self) -> None:
        if self.recipe not in ("ensemble", "paper") and not isinstance(
            self.recipe, nbe.PaperRecipe
        ):
            raise InputError(f"recipe must be 'ensemble' or 'paper', not {self.recipe!r}")

    def _learn(
        self, train: TrainingSet, hold_out: TrainingSet | None, rng: np.random.Generator, most: int
    ) -> Learned:
        if self.recipe == "ensemble":
            return averaging.learn(train, hold_out, self.effort, rng, self.refit, most)
        recipe = nbe.PaperRecipe() if self.recipe == "paper" else self.recipe
        return nbe.learn(train, hold_out, recipe, rng, self.refit, most)

    @property
    def _learns_shapes(self) -> bool:  # type: ignore[override]
        return self.recipe == "ensemble"
