import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe.diagnostics.traces import indicator_dataset
from random_networks import binary_network

NETWORK = binary_network(A=("", 0.3), B=("A", [0.2, 0.9]), C=("B", [0.1, 0.6]))


@pytest.mark.parametrize("make", [bn.Gibbs, bn.MetropolisHastings])
def test_a_summary_gives_each_states_probability(make):
    draws = make(NETWORK, chains=3, draws=2000, seed=0).trace(["A", "B"], {"C": 1})
    assert dict(draws.A.sizes) == {"chain": 3, "draw": 2000, "A_state": 2}
    summary = az.summary(draws, round_to="none").astype(float)
    assert list(summary.index) == ["A[0]", "A[1]", "B[0]", "B[1]"]
    expected = bn.Exact(NETWORK).query("A", {"C": 1})[1]
    assert summary["mean"]["A[1]"] == pytest.approx(expected, abs=4 * summary.mcse_mean["A[1]"])


def test_a_trace_holds_the_draws_behind_the_answer():
    engine = bn.MetropolisHastings(NETWORK, seed=0, prior_count=0)
    means = engine.trace("A", {"C": 1}).A.mean(["chain", "draw"])
    np.testing.assert_allclose(means, engine.query("A", {"C": 1}).table)


@pytest.mark.parametrize("plot", ["plot_trace", "plot_rank"])
def test_plots_have_a_panel_or_more(plot):
    plt.close("all")
    draws = bn.Gibbs(NETWORK, draws=200, seed=0).trace(["A", "C"], {"C": 1})  # C is constant.
    getattr(az, plot)(draws)
    assert any(axes.has_data() for axes in plt.gcf().axes)
    plt.close("all")


def test_awkward_labels_survive_netcdf(tmp_path):
    labels = {"chain": [0, "0", "né"], "km/h": [True, "very low"], 7: [1.5, "1,5"]}
    variables = nbe.Schema.from_states(labels).categorical
    draws = indicator_dataset(variables, np.random.default_rng(0).integers(2, size=(3, 2, 10)))
    assert list(draws) == ["chain_", "km_h", "7"]
    assert draws.chain__state.values.tolist() == ["0", "0_", "né"]
    draws.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    assert xarray.load_dataset(tmp_path / "draws.nc").equals(draws)
