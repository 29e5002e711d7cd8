"""A naive Bayes mixture that is close to one with links."""

import numpy as np

from ppl_nbe.learning.ensemble import averaging
from ppl_nbe.learning.ensemble.repair import drawn_from
from ppl_nbe.learning.lopsided import raked
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.linked.model import LinkedMixture
from ppl_nbe.mixture.model import Mixture

_ROWS, _MOST_COMPONENTS = 4_000, 32


def without_links(model: LinkedMixture) -> Mixture:
    """Learned from a fixed sample of the model, and scaled toward its marginals.

    Links explain much of what clusters would, so the model's own components may show none.
    """
    data = TrainingSet.of_leaves(model.schema, drawn_from(model, _ROWS), np.ones(_ROWS))
    plain, _ = averaging.learn(data, None, 0.25, np.random.default_rng(1), True, _MOST_COMPONENTS)
    overall = np.split(model.unlinked.probabilities @ model.weights, data.bounds[1:-1])
    shares = {column: (np.arange(len(each)), each) for column, each in enumerate(overall)}
    return Mixture(model.schema, *raked(plain, data.bounds, shares).arrays)
