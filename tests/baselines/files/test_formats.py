import gzip
import itertools
import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy import readwrite

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_baselines.files.padding import unpadded
from random_networks import full_joint, random_markov_network, random_network

FIXTURES = Path(__file__).parent / "fixtures"
NAMED_FORMATS = ["bif", "net", "xmlbif", "xdsl"]
TEXT_FORMATS = [*NAMED_FORMATS, "uai"]

RAIN_AND_HOSE = np.array([[0.8], [0.2]]) * [[0.5, 0.3, 0.2], [0.9, 0.099, 0.001]]
WET = np.array([[0, 0.4, 0.9], [0.8, 0.9, 0.9]])
GARDEN = RAIN_AND_HOSE[..., None] * np.stack([1 - WET, WET], axis=-1)


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return bn.read_network(folder / name)


def joint_like(network, other):
    """The joint of `other`, with its axes in the order of `network`."""
    return full_joint(other).transpose([other.schema.position(n) for n in network.schema.names])


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_every_format_reads_the_same_however_it_was_saved(tmp_path, suffix):
    text = (FIXTURES / f"garden.{suffix}").read_text("utf-8")
    for name, content in [
        (f"a.{suffix}", text.rstrip()),
        (f"B.{suffix.upper()}", text.replace("\n", "\r\n").encode("utf-8-sig")),
        (f"c.{suffix}", text.replace("\n", "\r").replace("UTF-8", "UTF-16").encode("utf-16")),
        (f"d.{suffix}", text.replace("UTF-8", "windows-1252").encode("cp1252")),
        (f"e.{suffix}.gz", gzip.compress(text.encode())),
        (f"unzipped-by-a-browser.{suffix}.gz", text),
    ]:
        network = read(tmp_path, name, content)
        np.testing.assert_allclose(full_joint(network), GARDEN)
        assert suffix == "uai" or network.schema["hose"].states == ("off", "very low", "élevé")


def test_bif_in_its_other_styles(tmp_path):
    text = """/* probability ( rain ) { table 0.5 0.5; } */ network "the garden" { property x = 1; }
    probability ("wet" "rain" "hose") { ("no" "off") 1 0; default .1 .9; // (no off) .5 .5;
        (yes off) .2 .8; (no "very low") .6 .4; }
    VARIABLE "rain" { type discrete[2] { "no" "yes" }; property "position = (1; 2)"; }
    variable hose{type discrete[3]{off,very low,"http://{x}"};};
    variable wet { type discrete [2] { no yes }; }
    probability(rain){default 0.8 0.2;}probability(hose|rain){table .5 .9 .3 .099 .2 .001;}"""
    network = read(tmp_path, "styles.bif", text)
    np.testing.assert_allclose(full_joint(network), GARDEN)
    assert network.schema["hose"].states[2] == "http://{x}"


def test_a_deterministic_xdsl_node_becomes_a_table(tmp_path):
    node = """<deterministic id="dry"><state id="no"/><state id="yes"/><parents>wet</parents>
    <resultingstates>yes no</resultingstates></deterministic></nodes>"""
    text = (FIXTURES / "garden.xdsl").read_text("utf-8").replace("</nodes>", node)
    dry = read(tmp_path, "dry.xdsl", text).conditional("dry")["yes"]
    assert dry.to_dict() == {"no": 1, "yes": 0}


def noisy_max(strengths, parameters):
    node = f"""<noisymax id="mud"><state id="deep"/><state id="some"/><state id="none"/>
    <parents>hose rain</parents><strengths>{strengths}</strengths>
    <parameters>{" ".join(map(str, np.ravel(parameters)))}</parameters></noisymax></nodes>"""
    return (FIXTURES / "garden.xdsl").read_text("utf-8").replace("</nodes>", node)


def test_a_noisy_max_node_takes_the_strongest_of_its_causes(tmp_path):
    off, low, high = none, _, _ = [0, 0, 1], [0.1, 0.3, 0.6], [0.5, 0.4, 0.1]
    rain, leak = [0.2, 0.7, 0.1], [0.01, 0.04, 0.95]
    expected = np.zeros((3, 2, 3))
    for h, r, *proposed in itertools.product(*map(range, (3, 2, 3, 3, 3))):
        causes = [off, low, high][h], [none, rain][r], leak
        expected[h, r, min(proposed)] += np.prod(np.array(causes)[range(3), proposed])
    parameters = [low, high, off, rain, none, leak]
    network = read(tmp_path, "mud.xdsl", noisy_max("1 2 0 1 0", parameters))
    np.testing.assert_allclose(network.tables()[-1].probabilities, expected)
    for strengths, given in ("1 1 0 1 0", parameters), ("1 2 0 1 0", parameters[::-1]):
        with pytest.raises(nbe.InputError, match=r"'mud'.*strengths"):
            read(tmp_path, "mud.xdsl", noisy_max(strengths, given))


@pytest.mark.parametrize("suffix", [*TEXT_FORMATS, "bif.gz", "npz"])
@pytest.mark.parametrize("seed", range(3))
def test_saving_keeps_every_digit(tmp_path, suffix, seed):
    network = random_network(seed, trees=True, zeros=0.2)
    network.save(tmp_path / f"n.{suffix}")
    again = bn.read_network(tmp_path / f"n.{suffix}")
    joint = full_joint(again) if suffix == "uai" else joint_like(network, again)
    np.testing.assert_allclose(joint, full_joint(network), rtol=1e-14)


@pytest.mark.parametrize("name", ["BIF", "NET", "XMLBIF", "XDSL"])
def test_pgmpy_reads_our_files_and_we_read_its(tmp_path, name):
    network, path = random_network(0, 5), tmp_path / f"n.{name}"
    network.save(path)
    model = getattr(readwrite, f"{name}Reader")(str(path)).get_model()
    getattr(readwrite, f"{name}Writer")(model).write(str(path))
    for again in unpadded(bn.Network.from_pgmpy(model)), bn.read_network(path):
        np.testing.assert_allclose(joint_like(network, again), full_joint(network), atol=1e-7)


@pytest.mark.parametrize("suffix", ["npz", *NAMED_FORMATS])
def test_labels_survive(tmp_path, suffix):
    states = (0, 1, "very low", "1,5", "né", "<&>", "a;b{", "100%", "label_000000001")
    rare = {"table": 1e-300, "default": 1.0}
    rows = [({"a": state}, rare) for state in states]
    network = bn.Network.from_rows({"a": dict.fromkeys(states, 1 / len(states)), "A": rows})
    network.save(tmp_path / f"n.{suffix}")
    again = bn.read_network(tmp_path / f"n.{suffix}")
    expected = states if suffix == "npz" else tuple(map(str, states))
    assert repr(again.schema["a"].states) == repr(expected)
    assert bn.Exact(again).query("A", {"a": 1})["table"] == pytest.approx(1e-300, rel=1e-9, abs=0)


def test_a_learned_network_is_saved_whole(tmp_path):
    table = random_network(0).sample(1_000, 0)
    table["v0"] = pd.cut(table.v0.astype(int), 2).mask(table.index % 5 == 0)
    network = bn.TreeNetwork(kappa=0.1).fit(table).network_
    network.save(tmp_path / "trees.npz")
    again = bn.read_network(tmp_path / "trees.npz")
    assert (again.schema, repr(again)) == (network.schema, repr(network))
    assert np.array_equal(again.score_samples(table), network.score_samples(table))


def test_a_file_of_format_version_1_opens():
    network = bn.read_network(FIXTURES / "garden-version-1.npz")
    np.testing.assert_allclose(full_joint(network), GARDEN)
    assert repr(network.schema["rain"].states) == "(False, True)"
    assert isinstance(network.conditionals[2], bn.Tree)


@pytest.mark.parametrize("suffix", ["npz", "uai", "uai.gz"])
def test_a_markov_network_is_saved_and_read(tmp_path, suffix):
    network = random_markov_network(0, zeros=0.2)
    network.save(tmp_path / f"m.{suffix}")
    again = bn.read_network(tmp_path / f"m.{suffix}")
    assert isinstance(again, bn.MarkovNetwork)
    assert np.array_equal(full_joint(again), full_joint(network))


def test_uai_evidence_in_both_forms(tmp_path):
    given = bn.read_evidence(FIXTURES / "garden.uai.evid")
    answer = bn.Exact(bn.read_network(FIXTURES / "garden.uai")).query(1, given)
    np.testing.assert_allclose(answer.table, [0, 0.4, 0.6])
    for text, expected in [("1\n2 2 1 0 0", given), ("1 2 1", {2: 1}), ("0", {}), ("1\n0", {})]:
        (tmp_path / "e.evid").write_text(text)
        assert bn.read_evidence(tmp_path / "e.evid") == expected


def test_evidence_built_into_a_bayes_model_is_not_rescaled_away(tmp_path):
    with pytest.warns(nbe.DataWarning, match="evidence built in"):
        network = read(tmp_path, "n.uai", "BAYES 2 2 1 2 1 0 2 0 1 2 .7 .3 2 .2 .9")
    assert bn.Exact(network).query(0)[1] == pytest.approx(0.27 / 0.41)


def test_common_formats_open_without_the_heavy_libraries():
    script = f"""
import sys, pathlib, ppl_nbe_baselines as bn
for name in "garden.bif", "garden.xdsl", "garden.uai", "garden-version-1.npz":
    bn.read_network(pathlib.Path({str(FIXTURES)!r}, name))
print({{"pgmpy", "torch", "sklearn", "matplotlib"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_benchmark_networks_load(data_folder):
    folder = data_folder / "networks"
    manifest = json.loads((folder / "manifest.json").read_text())
    for entry in manifest["bif"]:
        network = bn.read_network(folder / entry["file"])
        sizes = len(network.schema), len(network.edges), network.n_parameters
        assert sizes == (entry["variables"], entry["arcs"], entry["free_parameters"])
    for entry in manifest["uai"]:
        with pytest.warns(nbe.DataWarning) if entry["name"] == "pedigree1" else nullcontext():
            network = bn.read_network(folder / entry["files"][0])
        given = bn.read_evidence(folder / entry["files"][1])
        assert (len(network.schema), len(given)) == (entry["variables"], entry["evidence"])
