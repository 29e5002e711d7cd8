"""Networks whose posterior has a mode that Markov chains almost never find."""

from typing import Any

import numpy as np

import ppl_nbe as nbe
import ppl_nbe_baselines as bn


def narrow_mode(
    seed: int,
    symptoms: int = 40,
    *,
    prior: float = 2e-5,
    sure: float = 0.91,
    tests: tuple[float, float] = (0.28, 0.2),
    effect: float = 0.0,
    causes: int = 1,
) -> tuple[bn.Network, dict[Any, int]]:
    """A rare cause, its hidden ten-state symptoms, and the positive tests that make it likely.

    The variables are v0, v1 and so on: the causes, the symptoms, and a test of each symptom.

    Args:
        prior: The probability that all the `causes` are in their third state.
        sure: The probability of a symptom's state 0 if they are. Otherwise its states are even.
        tests: The probability of a positive test after state 0, and after any other.
        effect: Each symptom has up to three earlier ones as parents, which change the logarithms
            of its probabilities by up to this.
    """
    rng, each = np.random.default_rng(seed), prior ** (1 / causes)
    tables = [bn.Table((), np.array([(1 - each) / 2, (1 - each) / 2, each]))] * causes
    for symptom in range(symptoms):
        earlier = causes + rng.permutation(symptom)[:3]
        table = np.full((3,) * causes + (10,) * (len(earlier) + 1), 0.1)
        table[(2,) * causes] = [sure] + [(1 - sure) / 9] * 9
        table *= np.exp(effect * rng.uniform(-1, 1, table.shape))
        parents = (*range(causes), *earlier.tolist())
        tables.append(bn.Table(parents, table / table.sum(-1, keepdims=True)))
    positive = np.array([tests[0]] + [tests[1]] * 9)
    rows = np.column_stack([1 - positive, positive])
    tables += [bn.Table((causes + symptom,), rows) for symptom in range(symptoms)]
    sizes = [3] * causes + [10] * symptoms + [2] * symptoms
    schema = nbe.Schema.from_states({f"v{i}": range(size) for i, size in enumerate(sizes)})
    return bn.Network(schema, tuple(tables)), dict.fromkeys(schema.names[-symptoms:], 1)
