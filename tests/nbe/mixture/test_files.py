"""Saving and loading a mixture."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
from random_mixtures import random_mixture

VERSION_1 = Path(__file__).with_name("mixture-v1.npz")
ANSWERS_V2 = {
    "mixture": [0.8947994, 2.714298, 0.5380911, 0.8916114],
    "linked": [0.9879933, 2.9219154, 0.5304886, 0.9958001],
}


def rewritten(path, **changes):
    with np.load(path) as archive:
        members = dict(archive) | changes
    np.savez(path, **members)
    return path


@pytest.fixture
def saved(tmp_path):
    random_mixture(0, components=3).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize("seed", range(5))
def test_save_and_load_is_the_identity(tmp_path, seed):
    mixture = random_mixture(seed, categorical=seed, continuous=2 - seed // 2, zeros=True)
    mixture.save(tmp_path / "any.name")
    for copy in (nbe.load(tmp_path / "any.name"), pickle.loads(pickle.dumps(mixture))):
        assert copy.schema == mixture.schema
        np.testing.assert_equal(copy.components, mixture.components)


def test_labels_keep_their_values_and_types(tmp_path):
    states = (0, 1, "very low", "1,5", "né", 2.5, pd.Interval(0, 1), pd.Timestamp("2020-01-02"))
    schema = nbe.Schema.from_states({7: states, "flag": [False, True]})
    nbe.Mixture(schema, [1.0], [[1 / 8]] * 8 + [[0.5]] * 2).save(tmp_path / "model.npz")
    loaded = nbe.load(tmp_path / "model.npz")
    for name in (7, "flag"):
        labels = loaded.query(name).probabilities.index.tolist()
        assert [(s, type(s)) for s in labels] == [(s, type(s)) for s in schema[name].states]


def test_a_file_of_format_version_1_opens_whole():
    mixture = nbe.load(VERSION_1)
    assert mixture.schema.variables == (
        nbe.Categorical("sky", ("clear", "grey", nbe.MISSING)),
        nbe.Continuous("degrees", 0.5),
        nbe.Categorical("rain", (False, True)),
    )
    assert mixture.schema.ignored == ("id",)
    assert mixture.query("rain", {"sky": "grey"})[True] == pytest.approx(0.25 * 0.7 * 0.6 / 0.25)
    assert mixture.query("degrees").mean == pytest.approx(0.75 * 20 + 0.25 * 8)
    assert mixture.variances.tolist() == [[9, 4]]


def test_a_newer_file_asks_for_an_upgrade(saved):
    header = json.dumps({"format": "ppl-nbe", "version": 3}).encode()
    with pytest.raises(nbe.InputError, match=r"format version 3.*upgrade"):
        nbe.load(rewritten(saved, header=np.frombuffer(header, np.uint8)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.array([0.5, 0.5, 0.5])}, "weights must"),
        ({"weights": np.array([0.5, 0.5])}, "probabilities have shape"),
        ({"weights": np.array([np.nan, 0.5, 0.5])}, "not all finite"),
        ({"weights": np.array([{}, {}, {}])}, "damaged"),
    ],
)
def test_bad_arrays_are_named(saved, changes, message):
    with pytest.raises(nbe.InputError, match=message):
        nbe.load(rewritten(saved, **changes))


def test_a_damaged_file_is_an_input_error_or_the_same_model(saved):
    good, original = saved.read_bytes(), nbe.load(saved)
    rng = np.random.default_rng(0)
    for trial in range(400):
        bad = bytearray(good[: rng.integers(len(good))] if trial % 10 == 0 else good)
        for position in rng.integers(len(good), size=2):
            bad[position : position + 1] = rng.bytes(1)
        saved.write_bytes(bad)
        try:
            loaded = nbe.load(saved)
        except nbe.InputError:
            continue
        np.testing.assert_equal(loaded.components, original.components)


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()

    def interrupted(file, **members):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        random_mixture(1).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("kind", ["mixture", "linked"])
def test_a_file_of_format_version_2_gives_the_answers_that_it_gave(kind):
    model = nbe.load(VERSION_1.with_name(f"{kind}-v2.npz"))
    answers = [
        model.query("wet", {"rain": (0.1, None)})[True],
        model.query("rain", {"day": ("2024-06-01", None)}).mean,
        model.probability({"rain": 0}),
        model.query("gauge", {"wet": False}).missing,
    ]
    assert answers == pytest.approx(ANSWERS_V2[kind], abs=1e-6)
