"""Mending the pairs of columns that no graph links, or whose link a path has blurred."""

from collections.abc import Sequence

import numpy as np

from ppl_nbe.learning.ensemble.compaction import lowest_weight
from ppl_nbe.learning.ensemble.pairs import Groups, Pulls, TwoWay, descend, reweighted
from ppl_nbe.learning.ensemble.repair import drawn_from
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.linked.tilting import tilted_tables
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.answers import NO_EVIDENCE
from ppl_nbe.mixture.linked.model import LinkedMixture, Member

_DRAWS_A_ROW, _MOST_DRAWS = 10, 60_000
_MOST_GROUPS = 600  # The work is quadratic in them.
_OWN_ROWS = 2_000
_TILTS_AN_EFFORT, _MOST_TILTS = 30, 12
_CLOSE = 0.03  # A gap that is not worth another sample, as a share of the rarer group.
_ON_LINKS = 3.0  # A pair is linked in only some members, which must pull for the rest.


def repair(
    members: Sequence[Member],
    rows: TrainingSet,
    marginals: Marginals,
    steps: np.ndarray,
    effort: float,
    rng: np.random.Generator,
) -> Sequence[Member]:
    """Tilt the members toward the rows' pairs. The model's own pairs are counted in a sample."""
    groups, least = Groups.of(marginals, len(rows), steps, parts=5), lowest_weight(rows)
    tilts = int(min(_TILTS_AN_EFFORT * effort, _MOST_TILTS))
    if not tilts or len(groups.columns) > _MOST_GROUPS:
        return members
    rows, leaves = rows.at_most(_MOST_DRAWS // 3, rng), rows.schema.leaves
    start, present = LinkedMixture(leaves, members), rows.distinct.take(rows.tally[0])
    if (present.codes < 0).any():
        start.engine.draw_gaps(present, NO_EVIDENCE, rng)
    found, sample = TwoWay.of(groups, present.codes, rows), rows.at_most(2_000, rng)
    draws = min(_DRAWS_A_ROW * len(rows), _MOST_DRAWS)
    cuts = np.cumsum([len(member.weights) for member in members])[:-1]
    judges, own_rows = sample.distinct.take(sample.tally[0]), drawn_from(start, _OWN_ROWS)

    def pulls_on(model: LinkedMixture) -> Pulls:
        expected = groups.counts(drawn_from(model, draws).codes, np.full(draws, found.rows / draws))
        return found.pulls(groups.summed(model.engine.component_marginals), model.weights, expected)

    def tilted(
        model: LinkedMixture, on_groups: np.ndarray, on_weights: np.ndarray, on_pairs: np.ndarray
    ) -> LinkedMixture:
        weights = np.split(reweighted(model.weights, on_weights, least), cuts)
        on_links, shares = on_pairs**_ON_LINKS, marginals.probabilities[:, 0]
        tables = [
            tilted_tables(member, groups.of_slots, own, on_links, shares)
            for member, own in zip(model.members, np.split(on_groups, cuts, axis=1), strict=True)
        ]
        graphs = [member.graph for member in members]
        return LinkedMixture(leaves, list(map(Member, graphs, weights, tables)))

    def score(model: LinkedMixture) -> float:
        """Tilts that fit chance raise the training rows' score, but lower that of `own_rows`."""
        trained = np.average(model.engine.scan(judges), weights=sample.tally[1])
        return float(trained + model.engine.scan(own_rows).mean())

    return descend(start, pulls_on, tilted, score, marginals, tilts, _CLOSE).members
