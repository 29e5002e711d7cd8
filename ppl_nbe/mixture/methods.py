"""What can be asked of a mixture, written once for `Mixture` and the estimators that learn one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_nbe.arguments import (
    Seed,
    generator,
    require_choice,
    require_flag,
    require_whole,
    row_weights,
)
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_BATCH_CELLS
from ppl_nbe.mixture.checking import check
from ppl_nbe.mixture.engine import CompleteEngine
from ppl_nbe.mixture.imputation import impute
from ppl_nbe.queries.engine import require_possible
from ppl_nbe.queries.leaf_evidence import at_leaves
from ppl_nbe.queries.query import Given, resolve_evidence
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe.runtime.draws import require_sample_size
from ppl_nbe.tables.encoding import Unknown, decode, encode
from ppl_nbe.tables.frames import as_frame
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.leaf_rows import fill_from_leaves, repeated, to_leaves
from ppl_nbe.tables.schema import MISSING, Continuous
from ppl_nbe.tables.weights import Weighting, as_row_counts

if TYPE_CHECKING:
    from ppl_nbe.mixture.clusters import Clusters


class MixtureMethods:
    """Exact queries, scores, predictions and samples. Columns are matched by name."""

    @property
    def engine(self) -> CompleteEngine:
        raise NotImplementedError

    def query(self, variables: Any, given: Given = None, *, at: Any = None) -> Any:
        """The distribution of a variable, or the joint of a list of them, given some evidence.

        Args:
            variables: A name, or a list of names of categorical variables.
            given: Evidence by name. For a categorical variable: a state, a set of states, or a
                mapping from states to likelihoods. For a continuous one: a number or a date. For
                any that holds numbers: a range `(low, high)`, ends included. None is no bound.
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

    def most_probable(self, given: Given = None, variables: Any = None) -> Mode:
        """The most probable assignment of all that the evidence does not fix, or of `variables`.

        Any other variables are summed out. A numeric column gets its likeliest recorded value. The
        search gives up within a few seconds, and `exact` says whether it had proved the best.
        """
        return self.engine.most_probable(given, variables)

    def log_probability(self, given: Given) -> Estimate:
        """The log of `probability`."""
        return self.engine.log_probability(given)

    def log_partition(self, given: Given = None) -> Estimate:
        """The same as `log_probability`, since a mixture sums to one."""
        return self.engine.log_partition(given)

    def probability(self, given: Given) -> float:
        """The probability of the evidence. A number stands for the step that it was recorded in.

        A Gaussian that was built by hand, and so has no grid, gives its density.
        """
        with np.errstate(over="ignore"):  # A density in many small units can pass any float.
            return float(np.exp(self.log_probability(given).value))

    def score_samples(self, table: Any, *, unknown: Unknown = "impossible") -> np.ndarray:
        """log P(row) for each row, its empty cells summed out unless they are a state.

        In a continuous column it is a density, so that all the learners' scores can be compared.

        Args:
            unknown: A value not seen in training gives its row -inf ("impossible") or is summed
                out ("missing"), with a warning; or it is an "error".
        """
        require_choice("unknown", unknown, "impossible", "missing", "error")
        schema = self.engine.schema
        rows, logs = to_leaves(schema, encode(schema, self._frame(table), unknown=unknown))
        return self.engine.scan(rows) + logs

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
            return engine.answer_frame(targets, rows, frame.index)
        size = engine.mixture.n_components
        if len(frame) * size > MAX_BATCH_CELLS:
            raise Declined(f"{len(frame):,} rows × {size:,} components are too many at once")
        return self._summarize(frame, np.empty((len(frame), size)), lambda posteriors: posteriors)

    def predict(self, table: Any, column: Label | None = None) -> Any:
        """For each row, the likeliest state of `column`, or its mean, given the other cells.

        With no column: the array of each row's likeliest component.
        """
        frame = self._frame(table)
        if column is None:
            return self._summarize(frame, np.empty(len(frame), int), lambda p: p.argmax(1))
        variable, predictions = self.engine.schema[column], self.predict_proba(frame, column)
        if isinstance(variable, Continuous):
            means = predictions["mean"].rename(variable.name)
            if calendar := variable.calendar:  # A date between two days is of no use.
                dates = variable.values(variable.grid.nearest(calendar.numbers(means)))
                return pd.Series(dates, frame.index, name=variable.name)
            return means
        chances = predictions.to_numpy()
        if variable.has_missing:  # As in `impute`, "missing" is no guess at a value.
            chances = chances * (np.arange(len(variable.states)) != variable.code(MISSING))
        likeliest = variable.guesses.take(chances.argmax(axis=1))
        return pd.Series(likeliest, frame.index, name=variable.name)

    def impute(self, table: Any, *, draw: bool = False, seed: Seed = None) -> Any:
        """A copy of the table, each empty cell holding its mode or mean given the rest of its row.

        Every other cell is unchanged. An array gives an array.

        Args:
            draw: Draw each row's gaps together from their distribution. Copies made with
                different seeds are a multiple imputation.
        """
        rng = generator(seed) if require_flag("draw", draw) else None
        filled = impute(self.engine, self._frame(table), rng)
        return filled.to_numpy() if isinstance(table, np.ndarray) else filled

    def sample(self, n: int = 1, given: Given = None, seed: Seed = None) -> pd.DataFrame:
        """Draw `n` rows from the model, or from its conditional on some evidence."""
        schema, rng = self.engine.schema, generator(seed)
        require_sample_size(n, len(schema))
        evidence = resolve_evidence(schema, given)
        rows = repeated(schema, evidence.slots, evidence.values, n)
        leaves, _ = to_leaves(schema, rows)
        self.engine.draw(leaves, at_leaves(schema, evidence), rng)
        fill_from_leaves(schema, rows, leaves, evidence.intervals, rng)
        return decode(schema, rows.codes, rows.values)

    def check(self, table: Any, *, pairs: int = 20, sample_weight: Any = None) -> pd.DataFrame:
        """The model's answers about pairs of columns that are furthest from the table's own rows.

        Each state of a column, or fifth of a numeric one, is a condition if 20 rows meet it.
        Answers are ranked by how far they are from the rows' share, less four standard errors.

        Args:
            pairs: The most pairs of columns to list, each with its worst answer.

        Returns:
            P(`variable` = `state` | `given` = `value`) as the `share` of so many `rows`, and as the
            `model` has it. `off` marks a gap of over 0.05 plus four standard errors.
        """
        require_whole("pairs", pairs)
        rows = encode(self.engine.schema, self._frame(table), unknown="missing")
        weights = as_row_counts(row_weights(sample_weight, len(rows)), rows, self._weighting())
        return check(self.engine, rows, weights, pairs)

    def describe(self, max_clusters: int = 8, traits: int = 3) -> "Clusters":
        """The model as a few clusters of similar components, and what sets each apart.

        A mixture with links is first matched by one without, whose components are then clustered.

        Args:
            max_clusters: The most clusters to show.
            traits: The variables to name for each cluster.
        """
        from ppl_nbe.mixture.clusters import find_clusters

        return find_clusters(self.engine.mixture._plain(), max_clusters, traits, separation=0.6)

    def _summarize(
        self, frame: pd.DataFrame, out: np.ndarray, summary: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Fill `out` with a summary of each row's P(component | row), and return it."""

        def keep(block: slice, posteriors: np.ndarray) -> None:
            out[block] = summary(posteriors)

        schema = self.engine.schema
        rows, _ = to_leaves(schema, encode(schema, frame, unknown="missing"))
        require_possible(frame.index, self.engine.scan(rows, keep) > -np.inf)
        return out

    def _weighting(self) -> Weighting:
        return "auto"

    def _frame(self, table: Any) -> pd.DataFrame:
        return as_frame(table)
