"""The mixture with links against brute force."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_nbe as nbe
from ppl_nbe.mixture.linked import exact
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.mixture.linked.model import Member
from random_linked import component_joints, marginal, random_evidence, random_linked
from random_mixtures import with_gaps


def names(axes):
    return [f"c{axis}" for axis in axes]


def given_row(joints, model, row):
    """P(x, c) where x fits the row, and zero elsewhere."""
    for axis, variable in enumerate(model.schema):
        if not pd.isna(cell := row[variable.name]):
            joints = joints * (variable.index == cell).reshape(
                [-1] + [1] * (joints.ndim - axis - 1)
            )
    return joints


@pytest.mark.parametrize("seed", range(16))
def test_every_kind_of_evidence(seed):
    model, rng = random_linked(seed, zeros=seed % 2), np.random.default_rng(seed)
    joint = component_joints(model).sum(axis=-1)
    for given, weights in [({}, 1), *(random_evidence(model, rng) for _ in range(5))]:
        known = joint * weights
        assert model.probability(given) == pytest.approx(known.sum())
        for count in (1, 1, 2, 3, 5):
            axes = rng.permutation(7)[:count].tolist()
            answer, expected = model.query(names(axes), given), marginal(known, axes)
            np.testing.assert_allclose(answer.table, expected, atol=1e-12)
            at = [rng.integers(size) for size in expected.shape]
            one = model.query(names(axes), given, at=["wxyz"[code] for code in at])
            assert one.table.item() == pytest.approx(expected[*at], abs=1e-12)
        for name, answer in model.marginals(given).items():
            np.testing.assert_allclose(answer.table, marginal(known, [int(name[1])]), atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_rows_with_gaps(seed):
    model = random_linked(seed, zeros=seed % 2)
    joints, table = component_joints(model), with_gaps(model.sample(10, seed=seed), 0.4)
    scores, components = model.score_samples(table), model.predict_proba(table)
    pairs, filled = model.query_many(["c3", "c1"], table), model.impute(table)
    for label, row in table.iterrows():
        known = given_row(joints, model, row)
        assert scores[label] == pytest.approx(np.log(known.sum()), abs=1e-11)
        np.testing.assert_allclose(components[label], marginal(known, [7]), atol=1e-12)
        for axis in np.flatnonzero(row.isna()):
            assert filled.iloc[label, axis] == "wxyz"[marginal(known, [axis]).argmax()]
        others = given_row(joints, model, row.mask(row.index.isin(["c3", "c1"])))
        np.testing.assert_allclose(pairs.loc[label], marginal(others, [3, 1]).ravel(), atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_samples_and_drawn_gaps_follow_the_joint(seed):
    model, rng = random_linked(seed, 5, zeros=seed % 2), np.random.default_rng(seed)
    joint, (given, weights) = component_joints(model).sum(axis=-1), random_evidence(model, rng)
    row = model.sample(1, seed=0).iloc[0].mask(np.arange(5) != 2)
    copies = row.to_frame().T.iloc[np.zeros(30_000, int)].reset_index(drop=True)
    for rows, known in [
        (model.sample(30_000, given, seed=0), joint * weights),
        (model.impute(copies, draw=True, seed=0), given_row(joint, model, row)),
    ]:
        codes = [rows[v.name].map(v.code).astype(int) for v in model.schema]
        counts = np.bincount(np.ravel_multi_index(codes, joint.shape), minlength=joint.size)
        chances = known.ravel() / known.sum()
        assert not counts[chances == 0].any()
        assert (stats.binom.sf(counts - 1, len(rows), chances) > 1e-6).all()


@pytest.mark.parametrize("seed", range(5))
def test_joints_of_far_apart_variables_follow_the_chain_rule(seed):
    model, rng = random_linked(seed, 60), np.random.default_rng(seed)
    row, shuffled = model.sample(1, seed=0).iloc[0], names(rng.permutation(60))
    for observed in (0, 5, 30):
        given, asked = row[shuffled[4 : 4 + observed]].to_dict(), shuffled[:4]
        expected = model.probability(given | row[asked].to_dict()) / model.probability(given)
        assert model.query(asked, given)[tuple(row[asked])] == pytest.approx(expected, rel=1e-10)


def test_the_unlinked_mixture_has_each_components_marginals():
    model = random_linked(1)
    joints = component_joints(model)
    for axis in range(7):
        expected = marginal(joints, [axis, 7]) / model.weights
        np.testing.assert_allclose(model.unlinked.table(axis), expected, atol=1e-12)
    assert model.describe(3).mixture.query("c0").table == pytest.approx(
        marginal(joints, [0]), abs=1e-3
    )


def test_check_has_the_models_pairs():
    model = random_linked(2)
    for pair in model.check(random_linked(2, members=5).sample(500, seed=0)).itertuples():
        answer = model.query(pair.variable, {pair.given: pair.value})
        assert pair.model == pytest.approx(answer[pair.state])


@pytest.mark.parametrize("limit", ["_ROOM", "_CALL_WORK"])
def test_a_large_joint_is_put_together_from_slices_or_refused(monkeypatch, limit):
    model, given = random_linked(3, zeros=True), {"c0": {"w": 0.5, "x": 2}}
    whole, sliced = model.query(names(range(7)), given).table, []
    monkeypatch.setattr(exact, limit, 1)
    engine = exact.ExactLinked(model)
    by_slices = engine._sliced_joints
    engine._sliced_joints = lambda *arguments: sliced.append(1) or by_slices(*arguments)
    np.testing.assert_allclose(engine.query(names(range(7)), given).table, whole, atol=1e-14)
    assert sliced
    monkeypatch.setattr(exact, "MAX_LINKED_WORK", 100)
    with pytest.raises(nbe.Declined, match="ask for fewer"):
        model.query(names(range(5)))


def star(tables):
    """One component, in which variable 0 is the parent of all the others."""
    count = len(tables) + 1
    parents = np.r_[-1, np.zeros(count - 1, int)][:, None]
    graph = Graph(np.full(count, 2), np.arange(count), parents, np.tile([0, 1], count))
    schema = nbe.Schema.from_states(dict.fromkeys(range(count), (0, 1)))
    return nbe.LinkedMixture(schema, [Member(graph, [1], np.r_[0.5, 0.5, *tables][:, None])])


def test_tiny_evidence_that_pulls_both_ways_is_not_lost():
    model = star([[0.999, 0.001, 0.5, 0.5]] * 400 + [[0.5, 0.5, 0.999, 0.001]] * 400)
    assert model.query(0, dict.fromkeys(range(1, 801), 1))[0] == pytest.approx(0.5)


def test_impossible_evidence():
    model, given = star([[1, 0, 0, 1]] * 3), {1: 0, 2: 1}
    assert model.probability(given) == 0
    for ask in (model.marginals, lambda g: model.query(3, g), lambda g: model.sample(1, g)):
        with pytest.raises(nbe.ImpossibleEvidence):
            ask(given)
    with pytest.raises(nbe.ImpossibleEvidence):
        model.query_many(3, pd.DataFrame([given]))


def test_it_saves_loads_and_pickles(tmp_path):
    model = random_linked(4, members=3)
    model.save(tmp_path / "model.npz")
    for copy in nbe.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model.engine)).mixture:
        np.testing.assert_array_equal(component_joints(copy), component_joints(model))


@pytest.mark.parametrize("name", ["order_0", "parents_0", "levels_0", "weights_0"])
def test_a_file_whose_arrays_are_changed_is_refused_or_is_a_model(tmp_path, name):
    random_linked(5).save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as archive:
        arrays = dict(archive)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(40):
        changed = arrays[name].copy()
        changed.flat[rng.integers(changed.size)] = rng.integers(-2, 9)
        np.savez(tmp_path / "model.npz", **arrays | {name: changed})
        try:
            assert nbe.load(tmp_path / "model.npz").probability({}) == pytest.approx(1)
        except nbe.InputError:
            refused += 1
    assert refused > 10
