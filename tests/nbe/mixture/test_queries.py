"""Both mixture engines against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import ppl_nbe as nbe
from random_mixtures import component_likelihoods, full_joint, random_mixture, with_gaps


@pytest.fixture(params=["ExactMixture", "PyroEnumeration"])
def engine_of(request):
    return getattr(nbe, request.param)


def conditional(joint, targets):
    table = joint.groupby(targets).p.sum()
    return (table / table.sum()).to_numpy()


@pytest.mark.parametrize("seed", range(12))
def test_joints_equal_brute_force(engine_of, seed):
    mixture = random_mixture(seed, categorical=5, continuous=2, zeros=seed % 2)
    row = mixture.sample(1, seed=seed).iloc[0]
    joint = full_joint(mixture, {"g0": row.g0})
    joint.p *= joint.c4 == row.c4
    engine, given = engine_of(mixture), {"c4": row.c4, "g0": row.g0}
    for targets in (["c1"], ["c2", "c0"], ["c3", "c1", "c0", "c2"]):
        answer = engine.query(targets, given)
        assert answer.exact
        assert answer.converged
        np.testing.assert_allclose(answer.probabilities, conditional(joint, targets), atol=1e-12)
        states = tuple(row[targets])
        assert engine.query(targets, given, at=states)[states] == pytest.approx(answer[states])
    assert mixture.probability(given) == pytest.approx(joint.p.sum())


@pytest.mark.parametrize("seed", range(6))
def test_sets_and_likelihoods_equal_brute_force(engine_of, seed):
    mixture = random_mixture(seed)
    joint = full_joint(mixture)
    joint.p *= joint.c0.isin(["w", "x"]) * joint.c1.map({"w": 0.2, "x": 3.0}).fillna(0)
    given = {"c0": {"w", "x"}, "c1": {"w": 0.2, "x": 3.0}}
    for targets in (["c2"], ["c1"], ["c0", "c2", "c1"]):
        answer = engine_of(mixture).query(targets, given)
        np.testing.assert_allclose(answer.probabilities, conditional(joint, targets), atol=1e-12)
    assert mixture.probability(given) == pytest.approx(joint.p.sum())


def test_an_observed_target_is_certain(engine_of):
    assert engine_of(random_mixture(0)).query("c0", {"c0": "x"})["x"] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(6))
def test_batches_equal_lone_queries(engine_of, seed):
    mixture = random_mixture(seed, continuous=2, zeros=seed % 2)
    table = with_gaps(mixture.sample(25, seed=seed), 0.3)
    engine = engine_of(mixture)
    joints, moments = engine.query_many(["c1", "c0"], table), engine.query_many("g1", table)
    for label, row in table.iterrows():
        lone = mixture.query(["c1", "c0"], row.drop(["c0", "c1"]))
        np.testing.assert_allclose(joints.loc[label], lone.probabilities, atol=1e-12)
        density = mixture.query("g1", row.drop("g1"))
        np.testing.assert_allclose(moments.loc[label], [density.mean, density.std])


@pytest.mark.parametrize("seed", range(6))
def test_scores_and_components_equal_the_plain_product(seed):
    mixture = random_mixture(seed, categorical=6, continuous=2, zeros=seed % 2)
    table = with_gaps(mixture.sample(40, seed=seed), 0.2)
    expected = np.array([component_likelihoods(mixture, row) for _, row in table.iterrows()])
    np.testing.assert_allclose(mixture.score_samples(table), np.log(expected.sum(1)), atol=1e-11)
    np.testing.assert_allclose(
        mixture.predict_proba(table), expected / expected.sum(1, keepdims=True), rtol=1e-10
    )
    np.testing.assert_array_equal(mixture.predict(table), expected.argmax(1))


@pytest.mark.parametrize("interval", [(None, None), (9.0, 12.0), (14.0, None)])
def test_a_continuous_target_equals_quadrature(engine_of, interval):
    mixture = random_mixture(3, components=4, continuous=2)
    density = engine_of(mixture).query("g0", {"c0": "w", "g1": 9.5, "g0": interval})
    low, high = interval[0] or -30, interval[1] or 50

    def moment(power, stop=high):
        def weighted(x):
            return x**power * component_likelihoods(mixture, {"c0": "w", "g1": 9.5, "g0": x}).sum()

        return integrate.quad(weighted, low, stop, epsabs=1e-14)[0]

    mass, mean = moment(0), moment(1) / moment(0)
    assert density.mean == pytest.approx(mean)
    assert density.std == pytest.approx(np.sqrt(moment(2) / mass - mean**2))
    assert density.cdf(mean) == pytest.approx(moment(0, mean) / mass)
    assert density.cdf(density.quantile([0.1, 0.8])) == pytest.approx([0.1, 0.8])
    assert mixture.probability({"c0": "w", "g1": 9.5, "g0": interval}) == pytest.approx(mass)


def test_evidence_far_in_a_tail_is_answered(engine_of):
    mixture = random_mixture(1, components=3, continuous=1)
    for given in ({"g0": 5_000.0}, {"g0": (5_000, None)}, {"g0": (None, -5_000)}):
        assert engine_of(mixture).query("c0", given).table.sum() == pytest.approx(1)


def test_tiny_evidence_is_not_impossible(engine_of):
    schema = nbe.Schema.from_states({name: [0, 1] for name in ["class", *range(600)]})
    rows = [[1, 0], [0, 1]] + [[0.8, 0.9], [0.2, 0.1]] * 600
    mixture, given = nbe.Mixture(schema, [0.5, 0.5], rows), dict.fromkeys(range(600), 1)
    answer = engine_of(mixture).query("class", given)
    assert answer[0] == pytest.approx(1)
    assert np.log(answer[1]) == pytest.approx(600 * np.log(0.5))
    assert mixture.log_probability(given) == pytest.approx(np.log(0.5) + 600 * np.log(0.2))


def test_impossible_evidence_is_an_error(engine_of):
    schema = nbe.Schema.from_states({name: [0, 1] for name in "abc"})
    mixture = nbe.Mixture(schema, [0.5, 0.5], [[1, 0], [0, 1]] * 3)
    engine = engine_of(mixture)
    for given in ({"a": 0, "b": 1}, {"a": set()}, {"a": 0, "c": 1}):
        with pytest.raises(nbe.ImpossibleEvidence):
            engine.query("c", given)
        assert mixture.probability(given) == 0
    with pytest.raises(nbe.ImpossibleEvidence, match="row 'second'"):
        engine.query_many("c", pd.DataFrame({"a": [0, 0], "b": [0, 1]}, index=["first", "second"]))


def test_one_cell_of_a_vast_joint_is_answered_and_the_whole_refused(engine_of):
    schema = nbe.Schema.from_states({name: range(100) for name in "abcde"})
    engine = engine_of(nbe.Mixture(schema, [1.0], np.full((500, 1), 0.01)))
    assert engine.query(list("abcde"), at=[7] * 5).table.item() == pytest.approx(1e-10)
    with pytest.raises(nbe.Declined, match="10,000,000,000 cells"):
        engine.query(list("abcde"))


def test_a_joint_summed_in_parts_equals_einsum():
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.ones(30), (3, 700)).transpose(0, 2, 1)
    schema = nbe.Schema.from_states({name: range(30) for name in "abc"})
    mixture = nbe.Mixture(schema, np.full(700, 1 / 700), np.vstack(tables))
    expected = np.einsum("ak,bk,ck->abc", *tables, optimize=True) / 700
    np.testing.assert_allclose(mixture.query(list("abc")).table, expected)


def test_marginals_leave_out_what_is_observed(engine_of):
    mixture = random_mixture(2, continuous=2)
    given = {"c0": "w", "g0": 9.0}
    marginals = engine_of(mixture).marginals(given)
    assert set(marginals) == {"c1", "c2", "c3", "g1"}
    np.testing.assert_allclose(marginals["c2"].table, mixture.query("c2", given).table)
    assert marginals["g1"].mean == pytest.approx(mixture.query("g1", given).mean)


@pytest.mark.parametrize(
    ("variables", "given", "message"),
    [
        ("nope", None, "unknown variable 'nope'"),
        ("c0", {"nope": 1}, "unknown variable 'nope'"),
        ("c0", {"c1": "q"}, "no state 'q'; its states are 'w', 'x'"),
        (["c0", "c0"], None, "only once"),
        (["c0", "g0"], None, "continuous one alone"),
        ("g0", {"g0": 1.0}, "both asked for and observed"),
        ("c0", {"g0": "tall"}, "finite number"),
        ("c0", {"g0": (3, 1)}, "low ≤ high"),
        ("c0", {"c1": {"w": -1}}, "negative"),
        ("c0", ["c1"], "maps variables to values"),
    ],
)
def test_a_bad_query_names_its_cause(variables, given, message):
    with pytest.raises(nbe.InputError, match=message):
        random_mixture(0, continuous=1).query(variables, given)
