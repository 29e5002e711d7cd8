import arviz as az
import numpy as np
import pytest
import xarray

import ppl_nbe as nbe


def sticky_chains(seed, chains, draws, stay):
    rng = np.random.default_rng(seed)
    fresh = rng.choice(3, (chains, draws), p=[0.6, 0.39, 0.01])
    moments = np.where(rng.random((chains, draws)) < stay, 0, np.arange(draws))
    return np.take_along_axis(fresh, np.maximum.accumulate(moments, axis=1), axis=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("draws", [4, 9, 21, 128, 131, 1000])
def test_rhat_and_ess_equal_arviz(draws):
    cases = [
        sticky_chains(seed, 2 + seed % 3, draws, stay)
        for seed in range(6)
        for stay in (0, 0.7, 0.99)
    ]
    for codes in [*cases, np.arange(4 * draws).reshape(4, draws) % 2]:
        diagnosis = nbe.diagnose(codes)
        indicators = (codes[..., None] == np.array(diagnosis.states)).astype(float)
        dataset = xarray.Dataset({"x": (("chain", "draw", "state"), indicators)})
        np.testing.assert_allclose(diagnosis.rhat, az.rhat(dataset, method="split").x, rtol=1e-9)
        np.testing.assert_allclose(diagnosis.ess, az.ess(dataset, method="mean").x, rtol=1e-7)


def test_well_mixed_chains_pass_and_slow_ones_fail():
    assert nbe.diagnose(sticky_chains(0, 4, 1000, 0.2)).converged is True
    assert "effective sample size" in nbe.diagnose(sticky_chains(0, 4, 90, 0)).note
    assert "R-hat" in nbe.diagnose(sticky_chains(0, 4, 1000, 0.99)).note


def test_stuck_chains_are_never_converged():
    assert nbe.diagnose(np.ones((4, 1000), int)).converged is None
    assert nbe.diagnose([["a"] * 1000] * 2 + [["b"] * 1000] * 2).converged is False


def test_chains_with_the_same_mean_code_and_no_state_in_common_fail():
    rng = np.random.default_rng(0)
    codes = np.concatenate([rng.choice([0, 2], (2, 1000)), np.ones((2, 1000), int)])
    diagnosis = nbe.diagnose(codes)
    assert diagnosis.converged is False
    assert diagnosis.to_frame().r_hat[1] == np.inf


def test_a_single_chain_can_fail_but_not_pass():
    assert nbe.diagnose(sticky_chains(0, 1, 2000, 0)[0]).converged is None
    assert nbe.diagnose([0] * 1000 + [1] * 1000).converged is False


@pytest.mark.parametrize(
    "draws", [[], [[0, 1], [0]], [[0, None]], np.zeros((2, 2, 2)), np.arange(20_000.0)]
)
def test_bad_draws_are_refused(draws):
    with pytest.raises(nbe.InputError, match="draws"):
        nbe.diagnose(draws)


def test_chains_that_share_none_of_many_states_fail():
    codes = np.random.default_rng(0).integers(200, size=(4, 1000))
    assert nbe.diagnose(codes).converged is True
    apart = nbe.diagnose(2 * codes + [[0], [0], [1], [1]])
    assert apart.rhat.max() < 1.01
    assert apart.ess.min() > 400
    assert apart.converged is False
    assert "different states" in apart.note


def test_continuous_draws_and_whole_traces_are_refused():
    draws = np.random.default_rng(0).normal(size=(4, 500))
    with pytest.raises(nbe.InputError, match="continuous"):
        nbe.diagnose(draws)
    with pytest.raises(nbe.InputError, match="one variable"):
        nbe.diagnose(xarray.Dataset({"x": (("chain", "draw"), draws > 0)}))
    assert nbe.diagnose((draws > 0) + 0.5).converged is True
