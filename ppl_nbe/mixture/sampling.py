"""Drawing rows from a mixture, given evidence."""

import numpy as np

from ppl_nbe.mixture.density import cut_gaussians
from ppl_nbe.mixture.evidence import narrowed_table
from ppl_nbe.mixture.exact import ExactMixture
from ppl_nbe.queries.query import Evidence
from ppl_nbe.runtime.draws import draw_codes, require_sample_size
from ppl_nbe.tables.encoding import Rows


def sample_rows(
    engine: ExactMixture, count: int, evidence: Evidence, rng: np.random.Generator
) -> Rows:
    """Draw each row's component from its posterior, and then each free cell from that component."""
    mixture, schema = engine.mixture, engine.schema
    require_sample_size(count, len(schema))
    posterior = engine.condition(evidence)[0][0, : mixture.n_components]
    chosen = rng.choice(mixture.n_components, count, p=posterior)
    observed = dict(zip(schema.owners[evidence.slots].tolist(), evidence.slots, strict=True))
    codes = np.empty((len(schema.categorical), count), np.int16)
    values = np.empty((len(schema.continuous), count))
    for position, rank in enumerate(schema.ranks):
        if position in observed:
            codes[rank] = observed[position] - schema.offsets[position]
        elif schema.sizes[position]:
            codes[rank] = draw_codes(narrowed_table(mixture, position, evidence).T, chosen, rng)
        elif position in evidence.values:
            values[rank] = evidence.values[position]
        else:
            locations, scales = (array[chosen] for array in mixture.gaussians(position))
            if position in evidence.intervals:
                gaussians = cut_gaussians(locations, scales, evidence.intervals[position])
                values[rank] = gaussians.rvs(count, random_state=rng)
            else:
                values[rank] = rng.normal(locations, scales)
    return Rows(codes, values, np.zeros(count, bool))
