"""The probability of evidence and the most probable assignment, against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from ppl_nbe.mixture import mode_search, modes, terms
from random_linked import component_joints, random_evidence, random_linked
from random_mixtures import full_joint, random_mixture
from small_problems import pair


@pytest.fixture(params=["listed", "searched"])
def _both_ways(request, monkeypatch):
    if request.param == "searched":
        monkeypatch.setattr(modes, "_LISTED_CELLS", 0.5)
        monkeypatch.setattr(mode_search, "_STARTS", 1)


def model_and_joint(seed):
    if seed % 2:
        model = random_linked(seed, zeros=seed % 4 == 1)
        return model, component_joints(model).sum(axis=-1)
    model = random_mixture(seed, categorical=6, zeros=seed % 4 == 0)
    return model, full_joint(model).p.to_numpy().reshape(model.schema.sizes)


def weight_of(mode, schema, joint):
    cell = [
        schema[n].code(mode.states[n]) if n in mode.states else slice(None) for n in schema.names
    ]
    return joint[tuple(cell)].sum()


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("seed", range(24))
def test_every_task_equals_brute_force(seed):
    (model, joint), rng = model_and_joint(seed), np.random.default_rng(seed)
    given, weights = random_evidence(model, rng)
    joint, names = joint * weights, model.schema.names
    for estimate in model.log_probability(given), model.log_partition(given):
        assert estimate.exact
        assert float(estimate) == pytest.approx(np.log(joint.sum()))
    free = [axis for axis, name in enumerate(names) if not isinstance(given.get(name), str)]
    for axes in free, rng.permutation(len(names))[:3].tolist():
        mode = model.most_probable(given, None if axes is free else [names[a] for a in axes])
        best = np.einsum(joint, range(joint.ndim), axes).max()
        assert mode.exact
        assert list(mode.states) == [names[axis] for axis in axes]
        assert weight_of(mode, model.schema, joint) == pytest.approx(best)
        assert mode.log_probability == pytest.approx(np.log(best))


def test_the_joint_mode_is_not_the_marginals_modes():
    orders = [("tea", "cup")] * 400 + [("cola", "can")] * 300 + [("beer", "can")] * 300
    model = nbe.NBE(random_state=0).fit(pd.DataFrame(orders, columns=["drink", "vessel"]))
    assert model.most_probable().states == {"drink": "tea", "vessel": "cup"}
    assert model.most_probable(variables="vessel").states == {"vessel": "can"}
    assert model.most_probable({"drink": "tea", "vessel": "cup"}).states == {}


def test_impossible_evidence_has_no_mode():
    model = random_mixture(0)
    assert float(model.log_probability({"c0": set()})) == -np.inf
    with pytest.raises(nbe.ImpossibleEvidence):
        model.most_probable({"c0": set()})


def test_a_search_that_stops_says_so_and_its_bound_holds(monkeypatch):
    model = random_mixture(1, components=70, categorical=14)
    proved = model.most_probable()
    monkeypatch.setattr(mode_search, "_WORK", 2e3)
    stopped = model.most_probable()
    assert (proved.exact, stopped.exact) == (True, False)
    slack = float(stopped.note.split("may be ")[1].split()[0])
    assert 0 <= proved.log_probability - stopped.log_probability <= np.log(slack)
    for name, state in stopped.states.items():
        others = {other: s for other, s in stopped.states.items() if other != name}
        assert model.query(name, others).probabilities.idxmax() == state


@pytest.mark.parametrize("queries", [1, 5_000])
@pytest.mark.parametrize("seed", [1, 3, 5])
def test_where_the_sum_is_too_large_the_chain_rule_proves_what_it_can(seed, queries, monkeypatch):
    def refusing_sums(parts, order, reduce):
        if order and reduce is not np.max:
            raise nbe.Declined("too large")
        return terms.eliminate(parts, order, reduce)

    monkeypatch.setattr(modes, "eliminate", refusing_sums)
    monkeypatch.setattr(modes, "_LISTED_CELLS", 0.5)
    monkeypatch.setattr(modes, "_MOST_QUERIES", queries)
    (model, joint), weights = model_and_joint(seed), {"w": 0.2, "x": 3}
    joint = (joint.T * [weights.get(state, 0) for state in model.schema["c0"].states]).T
    mode = model.most_probable({"c0": weights}, ["c0", "c2", "c4"])
    assert mode.exact == (queries > 1)
    assert mode.log_probability == pytest.approx(np.log(weight_of(mode, model.schema, joint)))
    if mode.exact:
        assert mode.log_probability == pytest.approx(np.log(joint.sum((1, 3, 5, 6)).max()))


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize(
    "learner", [nbe.NBE(random_state=0), nbe.NaiveBayesMixture(2, random_state=0)]
)
@pytest.mark.parametrize("given", [{}, {"a": 1}, {"visits": (3, 30)}, {"visits": 2}])
def test_a_numeric_column_gets_its_likeliest_recorded_value(learner, given):
    rng = np.random.default_rng(0)
    table = pair(400, rng).astype(int)
    table["visits"] = rng.poisson(1 + 12 * table.a)
    if not hasattr(learner, "mixture_"):
        learner.fit(table)
    mode = learner.most_probable(given, ["b"] if given == {"visits": 2} else ["b", "visits"])
    low, high = np.broadcast_to(given.get("visits", (0, 30)), 2)
    best = max(
        float(learner.log_probability(given | {"b": b, "visits": visits}))
        for b, visits in itertools.product([0, 1], range(low, high + 1))
    )
    assert mode.exact
    assert mode.log_probability == pytest.approx(best)
    assert float(learner.log_probability(given | mode.states)) == pytest.approx(best)


def test_the_mode_between_two_gaussians_is_found_and_not_called_proved():
    schema = nbe.Schema((nbe.Continuous("x", 1e-6),))
    model = nbe.Mixture(schema, [0.5, 0.5], [], [[-0.8, 0.8]], [[1.0, 1.0]])
    mode = model.most_probable()
    assert mode.states["x"] == pytest.approx(0, abs=0.01)
    assert not mode.exact
    assert model.most_probable({"x": (2, None)}).states == {"x": 2}


def test_a_date_comes_back_as_a_date():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.r_[np.arange(300), [59] * 200], "D")
    model = nbe.NBE(random_state=0).fit(pd.DataFrame({"day": days, "odd": np.arange(500) % 2}))
    assert model.most_probable().states["day"] == pd.Timestamp("2024-02-29")
