"""`TreeMixture`: the estimator whose components have links between their variables."""

from typing import Any

import numpy as np

from ppl_nbe.arguments import require_whole
from ppl_nbe.learning.columns import Missing
from ppl_nbe.learning.estimator import Learned, SelfTuningEstimator
from ppl_nbe.learning.linked import search
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.weights import Weighting


class TreeMixture(SelfTuningEstimator):
    """Learn a mixture in which each column may also depend on a few others, with no tuning.

    It is the most accurate model here, and its queries are exact. It takes the settings of `NBE`,
    except `recipe`, and has the same methods.

    Args:
        max_parents: The most other columns that a column may depend on. Fewer are used if hold-out
            rows favour that. With 1, each graph is a tree, as it is for under about 225 rows.

    Attributes:
        mixture_: A `LinkedMixture`; or, where links do not pay, the `Mixture` that `NBE` learns.
        n_components_: Its size.
        history_: What was tried, with its score on hold-out rows. The first row, with no parents,
            is the naive Bayes mixture. The last gives that mixture a share beside the best links.

    Examples:
        >>> import pandas as pd
        >>> coins = np.random.default_rng(0).integers(2, size=(600, 8))
        >>> table = pd.DataFrame(np.hstack([coins, coins])).add_prefix("x")
        >>> model = TreeMixture(random_state=0).fit(table)
        >>> model.query("x11", given={"x3": 1})[1] > 0.99
        True
    """

    def __init__(
        self,
        *,
        max_parents: int = 8,
        effort: float = 1.0,
        max_components: int = 2048,
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        missing: Missing = "auto",
        weighting: Weighting = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ):
        self.max_parents = max_parents
        self.effort = effort
        self.max_components = max_components
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.missing = missing
        self.weighting = weighting
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_settings(self) -> None:
        require_whole("max_parents", self.max_parents)

    def _learn(
        self, train: TrainingSet, hold_out: TrainingSet | None, rng: np.random.Generator, most: int
    ) -> Learned:
        return search.learn(train, hold_out, self.effort, rng, self.refit, most, self.max_parents)
