"""`TreeMixture`: each idea in its learner, by a table on which it is needed."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

import ppl_nbe as nbe
from ppl_nbe.learning.linked.families import Families
from ppl_nbe.learning.linked.tilting import tilted_tables
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.tables.encoding import encode
from random_linked import component_joints, random_linked
from small_problems import pair


def pairs(count, rows, rng):
    return pd.concat([pair(rows, rng).add_suffix(str(i)) for i in range(count)], axis="columns")


def chain(columns, rows, seed):
    """Each column is the sum of the two before it, modulo 3, or else leans toward the last."""
    rng = np.random.default_rng(seed)
    x = rng.integers(3, size=(columns, rows))
    for i in range(2, columns):
        rule = rng.random(rows)
        x[i] = np.select([rule < 0.6, rule < 0.9], [(x[i - 1] + x[i - 2]) % 3, x[i - 1]], x[i])
    return pd.DataFrame(x.T)


@pytest.mark.parametrize(("count", "seed"), [(15, 0), (60, 2)])
def test_many_separate_links_are_all_kept(count, seed):
    table = pairs(count, 2_000, np.random.default_rng(seed))
    model = nbe.TreeMixture(random_state=seed).fit(table)
    for i in range(count):
        share = table[f"b{i}"][table[f"a{i}"]].mean()
        assert model.query(f"b{i}", {f"a{i}": True})[True] == pytest.approx(share, abs=0.015)
    links = model.mixture_.links()
    shares = links.share[links.one.str[1:] == links.other.str[1:]]
    assert shares.tolist() == pytest.approx([1] * count)


def test_one_parent_gives_the_tree_of_most_mutual_information():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(10, 5_000))
    for i in range(1, 10):
        x[i] = np.where(rng.random(5_000) < 0.7, x[rng.integers(i)], x[i])
    information = [[mutual_info_score(one, other) for one in x] for other in x]
    tree = np.argwhere(minimum_spanning_tree(-np.triu(information, 1)).toarray())
    model = nbe.TreeMixture(max_parents=1, random_state=0).fit(pd.DataFrame(x.T)).mixture_
    for member in model.members:
        found = {tuple(sorted((i, *member.graph.parents_of(i)))) for i in member.graph.order[1:]}
        assert found == set(map(tuple, tree))


def test_the_parents_are_chosen_on_hold_out_rows():
    train, test = chain(16, 2_000, 0), chain(16, 2_000, 1)
    truth = 2 * np.log(1 / 3) + 14 * (
        np.log(0.9 + 0.1 / 3) * (0.9 + 0.1 / 3) / 3
        + np.log(0.6 + 0.1 / 3) * (0.6 + 0.1 / 3) * 2 / 3
        + np.log(0.3 + 0.1 / 3) * (0.3 + 0.1 / 3) * 2 / 3
        + np.log(0.1 / 3) * 0.1 / 3 * 4 / 3
    )
    model, one = (nbe.TreeMixture(max_parents=k, random_state=0).fit(train) for k in (8, 1))
    assert model.score(test) > truth - 0.2 > one.score(test)


def test_where_links_do_not_pay_the_model_is_that_of_nbe():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1_500, 8)) < rng.choice([0.15, 0.85], (1_500, 1)))
    linked, plain = (cls(random_state=0).fit(table).mixture_ for cls in (nbe.TreeMixture, nbe.NBE))
    np.testing.assert_array_equal(linked.probabilities, plain.probabilities)


def test_numeric_columns_take_part_in_links():
    steps = np.random.default_rng(0).normal(size=(2_500, 12)) * np.r_[1, [0.6] * 11]
    walk = pd.DataFrame(np.exp(steps @ np.triu(0.8 ** (np.arange(12) - np.arange(12)[:, None]))))
    model = nbe.TreeMixture(random_state=0).fit(walk[:500])
    alone = nbe.NBE(max_components=1).fit(walk[:500])
    information = -11 * np.log(0.6)
    assert model.score(walk[500:]) - alone.score(walk[500:]) > 0.85 * information


def test_links_are_learned_through_gaps():
    rng = np.random.default_rng(0)
    table = pairs(8, 3_000, rng).astype(object)
    gappy = table.mask(rng.random(table.shape) < 0.4)  # Hardly a row is complete.
    model = nbe.TreeMixture(random_state=0).fit(gappy)
    for i in range(8):
        assert model.query(f"b{i}", {f"a{i}": True})[True] == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize("seed", range(4))
def test_the_e_step_equals_brute_force(seed):
    truth, rng = random_linked(seed, variables=5, members=1), np.random.default_rng(seed)
    [member], joint = truth.members, component_joints(truth)
    rows = encode(truth.schema, truth.sample(40, seed=seed))
    rows.codes[:-1, 20:][rng.random((4, 20)) < 0.4] = -1
    weights = rng.uniform(0.5, 2, 40)
    families = Families(TrainingSet.build(truth.schema, rows, weights), member.graph)
    totals, counts, score = families.expect(member)

    everything = np.indices(joint.shape[:-1]).reshape(5, -1)
    places = member.graph.family_codes(everything) + member.graph.offsets[:-1, None]
    expected, logs = np.zeros_like(counts), []
    for codes, weight in zip(rows.codes.T, weights, strict=True):
        fits = ((codes == everything.T) | (codes < 0)).all(axis=1)
        posterior = joint.reshape(len(fits), -1) * fits[:, None]
        logs.append(np.log(posterior.sum()))
        needed = set(np.flatnonzero(codes >= 0))  # What nothing observed hangs on is left out.
        for variable in member.graph.order[::-1]:
            if variable in needed:
                needed |= {*member.graph.parents_of(variable)}
                np.add.at(expected, places[variable], weight * posterior / posterior.sum())
    np.testing.assert_allclose(counts, expected, atol=1e-4)
    assert totals.sum() == pytest.approx(weights.sum())
    assert score == pytest.approx(np.average(logs, weights=weights))


def test_the_model_does_not_depend_on_the_threads_and_survives_a_file(tmp_path):
    table = chain(8, 600, 0).assign(x=np.random.default_rng(0).gamma(2, size=600))
    one, two = (nbe.TreeMixture(n_jobs=jobs, random_state=0).fit(table) for jobs in (1, 2))
    two.mixture_.save(tmp_path / "model.npz")
    loaded = nbe.load(tmp_path / "model.npz")
    assert isinstance(loaded, nbe.LinkedMixture)
    np.testing.assert_array_equal(one.score_samples(table), loaded.score_samples(table))


def test_without_refit_validation_rows_stay_out_of_the_parameters():
    train, validation = (
        pairs(6, 500, np.random.default_rng(0)),
        pairs(6, 500, np.random.default_rng(1)),
    )
    validation["a0"] = validation["b0"] = True
    for refit, share in [(False, train.a0.mean()), (True, (train.a0.mean() + 1) / 2)]:
        model = nbe.TreeMixture(refit=refit, random_state=0).fit(train, validation=validation)
        assert model.query("a0")[True] == pytest.approx(share, abs=0.02)


def test_a_column_with_hundreds_of_states_keeps_its_link():
    rng = np.random.default_rng(0)
    town = rng.integers(300, size=6_000)
    table = pairs(3, 6_000, rng).assign(
        town=[f"t{t}" for t in town], region=[f"r{t % 12}" for t in town]
    )
    model = nbe.TreeMixture(random_state=0).fit(table)
    assert min(model.query("region", {"town": f"t{t}"})[f"r{t % 12}"] for t in range(300)) > 0.8


@pytest.mark.parametrize("value", [0, 1.5, "2"])
def test_max_parents_must_be_a_count(value):
    with pytest.raises(nbe.InputError, match="max_parents"):
        nbe.TreeMixture(max_parents=value).fit(chain(3, 30, 0))


def test_a_code_or_a_threshold_in_a_numeric_column_keeps_its_link():
    rng = np.random.default_rng(0)
    age = rng.integers(80, size=2_000)
    hours = np.where(rng.random(2_000) < 0.03, 40, 2 * rng.integers(10, 60, 2_000) + 1)
    table = pairs(4, 2_000, rng).assign(age=age, adult=age >= 18, hours=hours, fixed=hours == 40)
    model = nbe.TreeMixture(random_state=0).fit(table)
    assert model.query("fixed", {"hours": 40})[True] > 0.9
    assert model.query("adult", {"age": (18, 18)})[True] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_two_causes_of_one_effect_stay_unrelated(seed):
    rng = np.random.default_rng(seed)
    rare, coin = np.arange(2_500) < 40, rng.random(2_500) < 0.5
    flag = rare | (rng.random(2_500) < np.where(coin, 0.3, 0.02))
    table = pairs(5, 2_500, rng).assign(rare=rare, coin=coin, flag=flag)
    answer = nbe.TreeMixture(random_state=seed).fit(table).query("coin", {"rare": True})
    assert answer[True] == pytest.approx(coin[rare].mean(), abs=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_tilting_multiplies_each_components_joint_distribution(seed):
    model, rng = random_linked(seed, variables=5, members=1), np.random.default_rng(seed)
    [member], expected = model.members, component_joints(model)
    graph, slots = member.graph, member.graph.firsts[-1]
    on_slots = rng.uniform(0.5, 2, (slots, len(member.weights)))
    on_pairs = rng.uniform(0.5, 2, (slots, slots)).astype(np.float32)
    tables = tilted_tables(member, np.arange(slots), on_slots, on_pairs, np.ones(slots))

    for child, states in enumerate(grid := np.indices(graph.sizes)):
        expected = expected * on_slots[graph.firsts[child] + states]
        for parent in graph.parents_of(child):
            levels = graph.levels_of(parent)
            alike = (levels[:, None] == levels) / np.bincount(levels)[levels]
            factors = alike @ on_pairs[slice(*graph.firsts[parent : parent + 2])]
            expected *= factors[grid[parent], graph.firsts[child] + states][..., None]
    expected *= member.weights / expected.sum(axis=tuple(range(5)))
    found = nbe.LinkedMixture(model.schema, [member._replace(probabilities=tables)])
    np.testing.assert_allclose(component_joints(found), expected, rtol=1e-4)


def test_a_link_on_a_few_rows_is_mended():
    rng, rare = np.random.default_rng(0), np.arange(300) < 8
    table = pairs(5, 300, rng).assign(rare=rare, flag=rare | (rng.random(300) < 0.02))
    assert nbe.TreeMixture(random_state=0).fit(table).query("flag", {"rare": True})[True] > 0.8


def test_a_plain_mixture_joins_in_where_some_rows_are_clusters_and_others_follow_links():
    rng = np.random.default_rng(0)
    centers = rng.random((30, 24)) < 0.5
    clustered = centers[rng.integers(30, size=800)] ^ (rng.random((800, 24)) < 0.05)
    table = pd.DataFrame(np.vstack([clustered, (rng.random((800, 24)) < 0.15).cumsum(1) % 2 > 0]))
    model = nbe.TreeMixture(max_parents=1, max_components=80, random_state=0).fit(table).mixture_
    [plain] = [member for member in model.members if not member.graph.n_links]
    assert 0.3 < plain.weights.sum() < 0.8
    assert model.n_components <= 80
    assert model.weights.min() * len(table) >= 5 - 1e-9


def test_links_survive_a_few_heavy_rows_that_shift_a_share():
    table = pairs(10, 1_000, np.random.default_rng(0))
    weights = np.ones(1_000)
    weights[np.flatnonzero(table.a0 & table.b0)[:12]] = 330.5
    with pytest.warns(nbe.DataWarning, match="most of the weight"):
        model = nbe.TreeMixture(random_state=0).fit(table, sample_weight=weights)
    for name in "a0", "b0":
        share = np.average(table[name], weights=weights)
        assert model.query(name)[True] == pytest.approx(share, abs=0.002)
    assert min(model.query(f"b{i}", {f"a{i}": True})[True] for i in range(10)) > 0.9
