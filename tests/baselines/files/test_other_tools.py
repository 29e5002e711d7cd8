"""The files that we write open in pyAgrum and pgmpy, with the same numbers."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pgmpy import readwrite

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from random_networks import full_joint

gum = pytest.importorskip("pyagrum")

FORMATS = {"bif": "BIF", "net": "NET", "bifxml": "XMLBIF", "xdsl": "XDSL"}
KEYWORDS = [
    *["network", "variable", "probability", "property", "type", "discrete", "default", "table"],
    *["net", "node", "potential", "data", "states", "label", "name", "experience", "ID"],
    *["default.payment", "table2", "leaf node", "anode", "data=1", "states=(x)", "decision"],
]
LABELS = {
    "binned": {"petal width (cm)": ["<-1.5", "-1.5 to <1.5", "1.5 to <4", ">=4", nbe.MISSING]},
    "spaced": {"home town": ["New York", "New_York", " padded ", "a,b", "a;b{c}", "", "x\ny"]},
    "numeric": {0: [0, 1, -1, 2.5, 1e-7, "007", "1e3"], 1.5: [True, False]},
    "accented": {"âge": ["élevé", "eleve", "né", "ß"], "年齢": ["若い", "老いた"], "age": "xy"},
    "signs": {'a"b': ['5"', "100%", "%20", "a\\", "<&>", "http://x", "/*", "a|b:c", "+", "-"]},
    "case": {"a": ["AA", "Aa", "aa"], "A": ["x", "X"]},
    "keywords": {"word": KEYWORDS} | dict.fromkeys(KEYWORDS, ("x", "y")),
}


def network_with(states, most_parents=2):
    """Each variable has the ones just before it as parents, the nearest first."""
    rng = np.random.default_rng(0)
    schema = nbe.Schema.from_states({"first": "abc"} | states | {"last": "uv"})
    tables = []
    for child, size in enumerate(schema.sizes):
        parents = tuple(range(child - 1, -1, -1))[:most_parents]
        tables.append(bn.Table(parents, rng.dirichlet([1] * size, schema.sizes[list(parents)])))
    return bn.Network(schema, tuple(tables))


def tables_in_pyagrum(path):
    network = gum.loadBN(str(path))
    names = [network.variable(node).name() for node in sorted(network.nodes())]
    for name in names:
        table = network.cpt(name)
        order = [name, *sorted(set(table.names) - {name}, key=names.index)]
        yield table.reorganize(order).toarray()


def tables_in_pgmpy(path):
    model = getattr(readwrite, FORMATS[path.suffix[1:]] + "Reader")(str(path)).get_model()
    assert model.check_model()
    return [table.probabilities for table in bn.Network.from_pgmpy(model).tables()]


def assert_same(tables, network, rtol):
    for found, table in zip(tables, network.tables(), strict=True):
        np.testing.assert_allclose(found, table.probabilities, rtol=rtol)


@pytest.mark.parametrize("suffix", FORMATS)
def test_any_label_in_any_format(tmp_path, suffix):
    labels = {name: states for kind in LABELS.values() for name, states in kind.items()}
    network, path = network_with(labels), tmp_path / f"n.{suffix}"
    network.save(path)
    again = bn.read_network(path)
    assert [(v.name, v.states) for v in again.schema] == [
        (str(v.name), tuple(map(str, v.states))) for v in network.schema
    ]
    assert_same([table.probabilities for table in again.tables()], network, 1e-15)
    assert_same(tables_in_pgmpy(path), network, 1e-15)
    if suffix == "xdsl":
        ids = [node.get("id") for node in ElementTree.parse(path).iterfind(".//*[@id]")]
        assert all(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) for name in ids)
        network = network_with(labels, most_parents=1)
        network.save(path)
    assert_same(tables_in_pyagrum(path), network, 1e-6)


@pytest.mark.parametrize("suffix", ["bif", "net", "bifxml"])
def test_a_network_learned_from_binned_columns(tmp_path, suffix):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)).cumsum(axis=1), columns=["a (cm)", "b", "c c"])
    binned = nbe.Discretizer(3, missing="state").fit_transform(table.mask(table > 3))
    network = bn.TreeNetwork(kappa=0.1).fit(binned).network_
    network.save(path := tmp_path / f"n.{suffix}")
    theirs = gum.loadBN(str(path))
    answer = gum.getPosterior(theirs, evs={"c_c" if suffix != "bifxml" else "c c": 0}, target="b")
    ours = bn.Exact(network).query("b", {"c c": network.schema["c c"].states[0]})
    np.testing.assert_allclose(answer.toarray(), ours.table, atol=1e-6)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_constant_column_opens(tmp_path, suffix):
    network = network_with({"constant": ["any"]}, most_parents=1)
    network.save(path := tmp_path / f"n.{suffix}")
    _, constant, last = tables_in_pyagrum(path)
    np.testing.assert_array_equal(constant, [[1] if suffix == "bifxml" else [1, 0]] * 3)
    np.testing.assert_allclose(last[:1], network.tables()[2].probabilities, rtol=1e-6)
    again = bn.read_network(path)
    assert again.schema == network.schema
    np.testing.assert_allclose(full_joint(again), full_joint(network))


def test_plain_labels_are_written_as_they_are(tmp_path):
    network_with({"n": [0, 1], "kind": ["low-ish", "<5"]}).save(path := tmp_path / "n.bif")
    theirs = gum.loadBN(str(path))
    assert [theirs.variable(name).labels() for name in ("n", "kind")] == [
        ("0", "1"),
        ("low-ish", "lt_5"),
    ]


def test_labels_follow_their_states_when_another_tool_reorders_them(tmp_path):
    bn.Network.from_rows({"a": {"<5": 0.2, ">=5": 0.8}}).save(path := tmp_path / "n.bif")
    edited = path.read_text().replace("0.2, 0.8", "0.8, 0.2").replace("lt_5, ge_5", "ge_5, lt_5")
    path.write_text(edited)
    assert bn.Exact(bn.read_network(path)).query("a")["<5"] == pytest.approx(0.2)


@pytest.mark.parametrize("suffix", ["xdsl", "uai"])
def test_pyagrum_misreads_two_parents_as_the_manual_says(tmp_path, suffix):
    network = network_with({"second": "abc"})
    network.save(path := tmp_path / f"n.{suffix}")
    np.testing.assert_allclose(full_joint(bn.read_network(path)), full_joint(network))
    *_, last = tables_in_pyagrum(path)
    np.testing.assert_allclose(last, network.tables()[2].probabilities.swapaxes(0, 1), rtol=1e-6)


def test_pgmpy_misreads_uai_as_the_manual_says(tmp_path):
    network = network_with({})
    network.save(path := tmp_path / "n.uai")
    table = readwrite.UAIReader(str(path)).get_model().get_cpds()[1].values
    np.testing.assert_allclose(table.ravel(), network.tables()[1].probabilities.ravel())
    assert table.shape == (2, 3)  # The child first, where the file has it last.
