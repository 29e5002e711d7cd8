import gzip
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_baselines.files import formats
from random_mixtures import random_mixture
from random_networks import full_joint, random_markov_network

FIXTURES = Path(__file__).parent / "fixtures"
MODEL_FILE = FIXTURES / "garden-version-1.npz"
SUFFIXES = ["bif", "net", "xmlbif", "xdsl", "uai"]


def garden(suffix):
    return (FIXTURES / f"garden.{suffix}").read_text("utf-8")


def refusal(path, content=None, read=bn.read_network):
    """The message for a file, which must be one line that names it."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(nbe.InputError) as error:
        read(path)
    assert path.name in str(error.value)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("number", ["0.05", "0.2", "-0.099", "nan", "inf", "0.o99", "", "0.099 0"])
def test_a_wrong_number_is_traced_to_its_variable_or_line(tmp_path, suffix, number):
    message = refusal(tmp_path / f"n.{suffix}", garden(suffix).replace("0.099", number))
    assert re.search(r"(table of|factor) 1|line 1\d" if suffix == "uai" else "'hose'", message)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (
            "bif",
            "( rain ) {\n  table",
            "( rain | wet ) {\n  default",
            "cycle: rain -> .*wet -> rain",
        ),
        ("bif", "(yes, off)", "(no, off)", r"line 19, the table of 'wet': .* twice"),
        ("bif", "  (yes, off) 0.2, 0.8;\n", "", r"'wet': the row \('yes', 'off'\) is missing"),
        ("bif", "(yes, off)", "(yes, of)", "line 19.*'hose' has no state 'of'"),
        ("bif", "(yes, off)", "(yes)", "line 19.*a state for each parent"),
        ("bif", "(no) 0.5, 0.3, 0.2", "(no) 0,5 0,3 0,2", "line 15.*expected 3 numbers, not 6"),
        ("bif", "hose | rain", "hose | snow", "line 15.*unknown variable 'snow'"),
        ("bif", "[ 3 ]", "[ 4 ]", "line 6, the variable 'hose': 4 states"),
        ("bif", "off, very low", "off, off", "line 6.*repeat: 'off'"),
        ("bif", "variable wet", "variable rain", "repeat: 'rain'"),
        ("bif", "variable wet", "varaible wet", "line 9"),
        ("bif", "0.2;\n}", "0.2;\n", "line 12.*brace"),
        ("bif", "probability ( rain )", "/* probability ( rain )", "line 12: /. is never closed"),
        ("bif", "network garden {", "probability (rain) {table .5 .5;", "'rain' has two tables"),
        ("net", "discrete node", "continuous node", "line 13: 'continuous node hose'"),
        ("net", "    data = ( 0.8 0.2 );", "", "line 23, the table of 'rain'.*data ="),
        ("xmlbif", '"nature"', '"decision"', "'rain' is a 'decision' node"),
        ("xmlbif", "<FOR>hose</FOR>", "<FOR>rain</FOR>", "'rain'"),
        ("xmlbif", "NETWORK", "html", "is not XMLBIF"),
        ("xdsl", "cpt", "noisyadder", "'rain' is a 'noisyadder' node"),
        ("xdsl", "cpt", "noisymax", "'rain'.*noisy-MAX parameters"),
        ("xdsl", "<nodes>", "<dynamic/><nodes>", "dynamic"),
        ("xdsl", "</nodes>", '</nodes><genie app="aGrUM 3.3.1"/>', "pyAgrum wrote it.*'wet'"),
        ("xdsl", "</nodes>", "", "line 20"),
        ("uai", "1 0\n2 0 1\n3 0 1 2", "1 0   # a\n2 0 1   # b\n3 0 1 2   # c", "pyAgrum"),
        ("uai", "BAYES", "3", "line 1.*BAYES or MARKOV"),
        ("uai", "2 0 1", "2 0 3", "line 6.*scope 1"),
        ("uai", "2 0 1", "2 2 1", "cycle"),
        ("uai", "\n12\n", "\n11\n", "line 16.*must be 12"),
        ("uai", "2 3 2", "2 99999999999 2", "line 3.*states of variable 1"),
    ],
)
def test_a_fault_is_named(tmp_path, suffix, old, new, message):
    assert old in garden(suffix)
    assert re.search(message, refusal(tmp_path / f"n.{suffix}", garden(suffix).replace(old, new)))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_short_anywhere_is_refused(tmp_path, suffix):
    text = garden(suffix).rstrip()
    for length in range(len(text)):
        refusal(tmp_path / f"n.{suffix}", text[:length])
    refusal(tmp_path / f"n.{suffix}.gz", gzip.compress(text.encode())[:-9])


def test_what_is_no_network_file_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.bif")
    assert ".xdsl" in refusal(tmp_path / "table.csv", "a,b\n1,2\n")
    assert "damaged" in refusal(tmp_path / "cut.npz", MODEL_FILE.read_bytes()[:-50])
    random_mixture(0).save(tmp_path / "mixture.npz")
    assert "nbe.load" in refusal(tmp_path / "mixture.npz")
    for text in "2 0 1", "1 0 1 7 7", "2 0 1 0 0", "1 0 -1":
        assert "line 1" in refusal(tmp_path / "e.evid", text, bn.read_evidence)


def test_sizes_are_refused_before_they_are_allocated(tmp_path, monkeypatch):
    names = [f"v{i}" for i in range(30)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    text += f"probability ({' '.join(names)}) {{ default .5 .5; }}"
    assert "'v0', and the limit" in refusal(tmp_path / "wide.bif", text)
    assert "limit" in refusal(tmp_path / "wide.uai", "MARKOV 2 9000 9000 1 2 0 1 81000000")
    monkeypatch.setattr(formats, "MAX_NETWORK_BYTES", 1_000)
    assert "limit" in refusal(tmp_path / "long.bif.gz", gzip.compress(b" " * 100_000))


def test_a_file_cannot_run_code_or_pull_in_another(tmp_path):
    marker = tmp_path / "marker"

    class Touches:
        def __reduce__(self):
            return marker.touch, ()

    np.savez(tmp_path / "n.npz", **dict(np.load(MODEL_FILE)) | {"values": np.array([Touches()])})
    refusal(tmp_path / "n.npz")
    for suffix in SUFFIXES:
        refusal(tmp_path / f"n.{suffix}", garden(suffix).replace("0.099", f"open('{marker}','w')"))
    assert not marker.exists()

    (tmp_path / "number").write_text("0.099")
    entity = f'?><!DOCTYPE BIF [<!ENTITY x SYSTEM "{(tmp_path / "number").as_uri()}">]>'
    text = garden("xmlbif").replace("?>", entity).replace("0.099", "&x;")
    assert "entity" in refusal(tmp_path / "n.xmlbif", text)


@pytest.mark.parametrize(
    ("name", "network", "message"),
    [
        ("n.xmlbif", bn.Network.from_rows({"a": {1: 0.5, "1": 0.5}}), "repeat"),
        ("n.bif", random_markov_network(0), ".npz or .uai"),
        ("n.csv", random_markov_network(0), "ends in"),
    ],
)
def test_a_refused_save_leaves_the_old_file(tmp_path, name, network, message):
    assert message in refusal(tmp_path / name, "old", network.save)
    assert (tmp_path / name).read_text() == "old"


def valid_or_refused(path):
    """Whether the file was read, in which case it must be a distribution."""
    try:
        with warnings.catch_warnings(action="ignore", category=nbe.DataWarning):
            network = bn.read_network(path)
    except nbe.InputError:
        return False
    assert isinstance(network, bn.MarkovNetwork) or full_joint(network).sum() == pytest.approx(1)
    return True


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fuzzed_text_ends_in_a_network_or_an_input_error(tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"n.{suffix}"
    original = re.findall(r"[\w.]+|\s+|.", garden(suffix))
    strange = ["", "-1", "0", "1", "1e999", "9" * 30, "\0", "²", '"', "/*", "MARKOV", "default"]
    outcomes = set()
    for _ in range(300):
        words = original.copy()
        for place in rng.integers(len(words), size=rng.integers(1, 4)):
            pool = strange if rng.random() < 0.5 else original
            words[place] = pool[rng.integers(len(pool))]
        path.write_text("".join(words), "utf-8")
        outcomes.add(valid_or_refused(path))
    assert outcomes == {True, False}


def test_fuzzed_arrays_end_in_a_network_or_an_input_error(tmp_path):
    rng, original, outcomes = np.random.default_rng(0), dict(np.load(MODEL_FILE)), set()
    for _ in range(300):
        name = rng.choice(["parts", "variables", "branches", "values"])
        array = original[name].copy()
        array.flat[rng.integers(array.size)] = rng.choice([*range(-6, 7), 2**62, -(2**62)])
        forms = [
            array,
            array,
            array,
            array[1:],
            array.T,
            array[None],
            array * 0.5,
            array.astype(str),
        ]
        np.savez(tmp_path / "n.npz", **original | {name: forms[rng.integers(len(forms))]})
        outcomes.add(valid_or_refused(tmp_path / "n.npz"))
    assert outcomes == {True, False}
