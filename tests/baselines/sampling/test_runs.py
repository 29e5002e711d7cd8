"""How long samplers run, and what they say of their own error."""

import _thread
import itertools
import signal
import threading
import time

import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import binary_network, ising, random_network, schema_of

pytestmark = pytest.mark.filterwarnings("ignore::ppl_nbe.ConvergenceWarning")

every_sampler = pytest.mark.parametrize(
    "make", [bn.Gibbs, bn.MetropolisHastings, bn.LikelihoodWeighting]
)
CHAIN = binary_network(A=("", 0.4), B=("A", [0.2, 0.8]), C=("B", [0.3, 0.8]), D=("C", [0.3, 0.6]))


@every_sampler
@pytest.mark.parametrize("targets", [["A"], ["A", "C"]])
def test_the_standard_error_is_the_spread_over_seeds(make, targets):
    answers = [make(CHAIN, seed=seed, draws=2000).query(targets, {"D": 1}) for seed in range(200)]
    errors = [a.table - bn.Exact(CHAIN).query(targets, {"D": 1}).table for a in answers]
    spread = np.sqrt(np.mean(np.square(errors), axis=0))
    # An estimate of a deviation from 200 values is itself uncertain by 5%.
    np.testing.assert_allclose(np.mean([a.table_stderr for a in answers], axis=0), spread, rtol=0.2)


@every_sampler
def test_a_target_standard_error_is_reached(make):
    answer = make(CHAIN, seed=0, target_stderr=0.001).query("A", {"D": 1})
    assert answer.converged
    assert 0.0004 < answer.stderr.max() <= 0.001


@every_sampler
def test_a_time_limit_ends_the_run_and_a_missed_target_is_reported(make, monkeypatch):
    ticks = itertools.count(step=0.01)
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    answer = make(CHAIN, seed=0, time_limit=0.1, target_stderr=1e-9).query("A", {"D": 1})
    assert answer.converged is False
    assert "above its target" in answer.note
    overdue = make(CHAIN, seed=0, time_limit=0.001, draws=10**6).query("A", {"D": 1})
    assert overdue.stderr.max() > 0.002
    assert overdue[1] == pytest.approx(0.44, abs=5 * overdue.stderr.max())


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_run_that_would_take_days(threads, request):
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    bn.Gibbs.paper(CHAIN).query("A")
    engine = bn.Gibbs(CHAIN, blocks=False, burn_in=10**13)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt), nbe.thread_limit(threads):
        engine.query("A", {"D": 1})


def test_more_draws_than_can_be_kept_are_declined():
    with pytest.raises(nbe.Declined, match="fewer draws"):
        bn.Gibbs(CHAIN, draws=10**12).query("A")


def test_one_chain_is_never_converged_and_a_short_one_fails():
    assert bn.Gibbs(CHAIN, chains=1, seed=0).query("A", {"D": 1}).converged is None
    for draws in 1, 3, 4, 50:
        with pytest.warns(nbe.ConvergenceWarning):
            answer = bn.Gibbs(CHAIN, draws=draws, seed=0).query(["A", "B"], {"D": 1})
        assert answer.converged is False
        assert np.isfinite(answer.to_frame()).all(axis=None)


@pytest.mark.parametrize("make", [bn.Gibbs, bn.MetropolisHastings])
def test_chains_that_cannot_pass_between_two_modes_are_not_converged(make):
    """Every spin moves now and then, so that only a chain in the other mode gives them away."""
    settings = {"blocks": False} if make is bn.Gibbs else {}
    for seed in range(20):
        answer = make(ising(8, 0.8), seed=seed, draws=1000, **settings).query("v0")
        assert answer.converged is False


def test_stuck_chains_are_not_converged_even_when_they_all_agree():
    """Every chain starts with the common value, and evidence makes the other as likely."""
    network = binary_network(A=("", 1e-6), B=("A", [1e-12, 1 - 1e-12]), C=("B", [1e-6, 1 - 1e-6]))
    answer = bn.Gibbs.paper(network, "10x1k", seed=0).query("A", {"C": 1})
    assert answer[1] < 0.01
    assert answer.converged is False
    milder = binary_network(A=("", 1e-3), B=("A", [1e-8, 1 - 1e-8]), C=("B", [1e-3, 1 - 1e-3]))
    assert "never moved" in bn.Gibbs.paper(milder, "10x1k", seed=0).query("A", {"C": 1}).note
    blocked = bn.Gibbs(network, seed=0).query("A", {"C": 1})
    assert blocked.converged
    assert blocked[1] == pytest.approx(0.5, abs=0.02)

    weighted = bn.LikelihoodWeighting(network, seed=0).query("A", {"C": 1})
    assert weighted[1] < 0.01
    assert weighted.converged is False
    assert "rare draw" in weighted.note


def test_the_papers_sampler_spreads_one_prior_count_over_every_update():
    never = binary_network(A=("", 0.0), B=("", 0.0), C=("", 0.5))
    engine = bn.Gibbs.paper(never, "1x1k", seed=0)
    assert engine.query("A")[1] == pytest.approx(0.5 / 1001)
    assert engine.query(["A", "B"])[1, 1] == pytest.approx(0.25 / 2001)
    assert engine.query(["A", "B"], at=[1, 1]).table.item() == pytest.approx(0.25 / 2001)
    assert engine.query("C")[1] == pytest.approx(0.5)  # Partial counts leave no noise here.


def test_weighting_declines_when_no_draw_fits_or_there_are_no_parents():
    rare = binary_network(A=("", 1e-12), B=("A", [0.0, 1]))
    with pytest.raises(nbe.Declined, match="none of 10,000 draws"):
        bn.LikelihoodWeighting(rare, seed=0).query("A", {"B": 1})
    with pytest.raises(nbe.Declined, match="directed"):
        bn.LikelihoodWeighting(ising(2, 0.1))


@pytest.mark.parametrize("make", [bn.Gibbs, bn.MetropolisHastings])
def test_walking_trees_gives_the_draws_that_their_tables_give(make):
    """Blankets here are too wide to be remembered, and trees test variables more than once."""
    settings = {"blocks": False} if make is bn.Gibbs else {}
    for seed in range(4):
        network = random_network(seed, 25, trees=True, max_parents=7)
        traces = []
        for source in network, bn.Network(network.schema, network.tables()):
            engine = make(source, seed=0, chains=2, draws=200, **settings)
            engine.table_cells = 1
            traces.append(engine.trace(list(network.schema.names)))
        assert traces[0].equals(traces[1])


def test_long_runs_on_threads_equal_those_on_one():
    network = random_network(0, 30, trees=True)
    for engine in (
        bn.Gibbs.paper(network, "10x10k", seed=0),
        bn.LikelihoodWeighting(network, seed=0, draws=300_000),
    ):
        tables = []
        for threads in 1, 3:
            with nbe.thread_limit(threads):
                tables.append([a.table.tolist() for a in engine.marginals({"v0": 0}).values()])
        assert tables[0] == tables[1]


@pytest.mark.parametrize(
    ("make", "rare", "draws"),
    [
        (bn.MetropolisHastings, 0.008, 500),
        (bn.Gibbs, 0.0025, 500),
        (bn.LikelihoodWeighting, 0.005, 1000),
    ],
)
def test_a_rare_state_that_is_seldom_drawn_does_not_shrink_its_own_error(make, rare, draws):
    copied = [
        ({"A": state}, {"usual": state == "usual", "other": state != "usual"})
        for state in ("usual", "rare", "never")
    ]
    network = bn.Network.from_rows(
        {"A": {"usual": 1 - rare, "rare": rare, "never": 0}, "B": copied}
    )
    target = "B" if make is bn.Gibbs else "A"  # Gibbs would give A's marginal with no noise.
    answers = [make(network, seed=seed, draws=draws).query(target) for seed in range(600)]
    errors = [abs(a["usual"] - (1 - rare)) / a.table_stderr[0] for a in answers]
    assert max(errors) < 4


@pytest.mark.parametrize("barrier", [0, 1e-30])
def test_a_mode_behind_near_zeros_is_out_of_reach_as_one_behind_zeros_is(barrier):
    """No start falls on (2, 2), which the evidence makes likely, and both variables move."""
    low, high = (1 - barrier) / 2, 1 - 2 * barrier
    network = bn.Network(
        schema_of([3, 3, 2]),
        (
            bn.Table((), np.array([0.49995, 0.49995, 1e-4])),
            bn.Table((0,), np.array([[low, low, barrier]] * 2 + [[barrier, barrier, high]])),
            bn.Table((1,), np.array([[1 - 1e-4, 1e-4]] * 2 + [[0.1, 0.9]])),
        ),
    )
    single_site = bn.Gibbs.paper(network, "10x1k", seed=0).query("v0", {"v2": 1})
    assert single_site[2] < 0.01
    assert single_site.converged is False
    blocked = bn.Gibbs(network, seed=0).query("v0", {"v2": 1})
    assert blocked.converged
    assert blocked[2] == pytest.approx(9 / 19, abs=5 * blocked.stderr[2])


@pytest.mark.parametrize("setting", ["blocks", "prune", "dispersed"])
def test_a_switch_given_as_text_is_refused(setting):
    with pytest.raises(nbe.InputError, match=f"{setting} must be True or False"):
        bn.Gibbs(CHAIN, **{setting: "no"})
