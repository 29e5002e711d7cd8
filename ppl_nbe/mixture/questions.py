"""What can be asked of a mixture, written once for `Mixture` and the estimators that learn one."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_nbe.arguments import generator, require_choice, row_weights
from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_BATCH_CELLS
from ppl_nbe.mixture.exact import ExactMixture
from ppl_nbe.mixture.imputation import guessable_states, impute
from ppl_nbe.mixture.sampling import sample_rows
from ppl_nbe.queries.query import Given, resolve_evidence
from ppl_nbe.tables.encoding import Unknown, as_frame, decode, encode
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import MISSING, Continuous
from ppl_nbe.tables.splits import Seed

if TYPE_CHECKING:
    from ppl_nbe.mixture.clusters import Clusters


class Questions:
    """Exact queries, scores, predictions and samples. Columns are matched by name."""

    @property
    def engine(self) -> ExactMixture:
        raise NotImplementedError

    def query(self, variables: Any, given: Given = None, *, at: Any = None) -> Any:
        """The distribution of a variable, or the joint of a list of them, given some evidence.

        Args:
            variables: A name, or a list of names of categorical variables.
            given: Evidence by name. For a categorical variable: a state, a set of states, or a
                mapping from states to likelihoods. For a continuous one: a number, or an interval
                `(low, high)` in which None is no bound.
            at: A state for each variable, to get that one cell of the joint.

        Returns:
            An `Answer`, or a `Density` for a continuous variable.
        """
        return self.engine.query(variables, given, at=at)

    def query_many(self, variables: Any, table: Any) -> pd.DataFrame:
        """One query for each row of evidence, in which an empty cell is unobserved.

        Returns:
            A column for each state or configuration; `mean` and `std` for a continuous variable.
        """
        return self.engine.query_many(variables, self._frame(table))

    def marginals(self, given: Given = None) -> dict[Label, Any]:
        """The distribution of every variable that the evidence does not fix, by name."""
        return self.engine.marginals(given)

    def log_probability(self, given: Given) -> float:
        """The log of the evidence's probability; of its density, if it has continuous values."""
        try:
            return self.engine.condition(resolve_evidence(self.engine.schema, given))[1]
        except ImpossibleEvidence:
            return -math.inf

    def probability(self, given: Given) -> float:
        """The probability of the evidence; its density, if it has continuous values."""
        with np.errstate(over="ignore"):  # A density in many small units can pass any float.
            return float(np.exp(self.log_probability(given)))

    def score_samples(self, table: Any, *, unknown: Unknown = "impossible") -> np.ndarray:
        """log P(row) for each row, its empty cells summed out.

        Args:
            unknown: A value not seen in training gives its row -inf ("impossible") or is summed
                out ("missing"), with a warning; or it is an "error".
        """
        require_choice("unknown", unknown, "impossible", "missing", "error")
        return self.engine.scan(encode(self.engine.schema, self._frame(table), unknown=unknown))

    def score(
        self,
        table: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        unknown: Unknown = "impossible",
    ) -> float:
        """The mean of `score_samples`. `y` is ignored, as in scikit-learn's density estimators."""
        scores = self.score_samples(table, unknown=unknown)
        weights = row_weights(sample_weight, len(scores))
        return float(np.average(scores[weights > 0], weights=weights[weights > 0]))

    def predict_proba(self, table: Any, column: Label | None = None) -> Any:
        """For each row, the distribution of `column` given the other cells, as in `query_many`.

        With no column: the (rows, components) array of P(component | row).
        """
        engine, frame = self.engine, self._frame(table)
        if column is not None:
            targets = (engine.schema.position(column),)
            rows = encode(engine.schema, frame, unknown="missing", hidden=targets)
            return engine.tabulate(targets, rows, frame.index)
        size = engine.mixture.n_components
        if len(frame) * size > MAX_BATCH_CELLS:
            raise Declined(f"{len(frame):,} rows × {size:,} components are too many at once")
        return engine.summarize(frame, np.empty((len(frame), size)), lambda posteriors: posteriors)

    def predict(self, table: Any, column: Label | None = None) -> Any:
        """For each row, the likeliest state of `column`, or its mean, given the other cells.

        With no column: the array of each row's likeliest component.
        """
        frame = self._frame(table)
        if column is None:
            return self.engine.summarize(frame, np.empty(len(frame), int), lambda p: p.argmax(1))
        variable, predictions = self.engine.schema[column], self.predict_proba(frame, column)
        if isinstance(variable, Continuous):
            return predictions["mean"].rename(variable.name)
        chances = predictions.to_numpy()
        if MISSING in variable.codes.exact:  # As in `impute`, "missing" is no guess at a value.
            chances = chances * (np.arange(len(variable.states)) != variable.code(MISSING))
        likeliest = guessable_states(variable).take(chances.argmax(axis=1))
        return pd.Series(likeliest, frame.index, name=variable.name)

    def impute(self, table: Any) -> Any:
        """A copy of the table, each empty cell holding its mode or mean given the rest of its row.

        Every other cell is unchanged. An array gives an array.
        """
        filled = impute(self.engine, self._frame(table))
        return filled.to_numpy() if isinstance(table, np.ndarray) else filled

    def sample(self, n: int = 1, given: Given = None, seed: Seed = None) -> pd.DataFrame:
        """Draw `n` rows from the model, or from its conditional on some evidence."""
        schema = self.engine.schema
        rows = sample_rows(self.engine, n, resolve_evidence(schema, given), generator(seed))
        return decode(schema, rows.codes, rows.values)

    def describe(self, max_clusters: int = 8, traits: int = 3) -> "Clusters":
        """The model as a few clusters of similar components, and what sets each apart.

        Args:
            max_clusters: The most clusters to show.
            traits: The variables to name for each cluster.
        """
        from ppl_nbe.mixture.clusters import find_clusters

        return find_clusters(self.engine.mixture, max_clusters, traits, separation=0.6)

    def _frame(self, table: Any) -> pd.DataFrame:
        return as_frame(table)
