"""When a mode that chains keep to counts as weighed."""

import numpy as np

from ppl_nbe_baselines.sampling.annealing import _weighed_modes


def test_a_mode_is_weighed_only_if_many_families_came_to_it_and_no_more_are_coming():
    def in_mode(count):
        return (np.arange(256) < count)[:, None].astype(float)

    apart = np.arange(256)
    assert _weighed_modes(in_mode(20), in_mode(20), apart).all()
    assert not _weighed_modes(in_mode(20), in_mode(20), apart.clip(min=17)).any()
    assert not _weighed_modes(in_mode(20), in_mode(40), apart).any()
