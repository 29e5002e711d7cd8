import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_baselines.networks.conditionals import as_tree
from random_networks import random_network


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def weather():
    schema = nbe.Schema.from_states({"sky": ["sun", "cloud", "storm"], "<b>$^$": ["dry", "<wet>"]})
    tree = bn.Tree([0], [0], [-1, -1, -2], np.array([[0.9, 0.1], [0.2, 0.8]]))
    return bn.Network(schema, (bn.Table((), np.array([0.5, 0.3, 0.2])), tree))


def patches(ax, kind):
    return [patch for patch in ax.patches if isinstance(patch, kind)]


def test_a_tree_shows_as_a_rule_for_each_leaf(weather):
    rules = weather.conditional("<b>$^$")["<wet>"]
    assert rules.to_dict() == {"sky ≠ storm": 0.1, "sky = storm": 0.8}
    assert repr(weather).splitlines()[-1] == "  P(<b>$^$ | sky): 2 leaves"


def test_labels_stay_text_in_a_notebook(weather):
    page = weather._repr_html_()
    assert "&lt;wet&gt;" in page
    assert "<wet>" not in page
    assert "<b>" not in page


def test_a_large_network_is_shown_in_part():
    network = random_network(0, 50)
    assert repr(network).endswith("... and 30 more")
    assert network._repr_html_().count("<details>") == 20


@pytest.mark.parametrize("seed", range(3))
def test_the_graph_has_parents_above_children_and_no_boxes_touching(seed):
    network = random_network(seed, 15)
    ax = network.plot()
    heights = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert all(heights[parent] > heights[child] for parent, child in network.edges)
    assert len(patches(ax, FancyArrowPatch)) == len(network.edges)
    boxes = [box.get_bbox() for box in patches(ax, FancyBboxPatch)]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_a_tree_is_drawn_with_its_tests_and_leaves(weather):
    ax = weather.plot_tree("<b>$^$")
    ax.figure.canvas.draw()  # The name would fail if it were read as mathematics.
    texts = {text.get_text() for text in ax.texts}
    assert texts == {"sky", "≠ storm", "= storm", "dry: 0.9\n<wet>: 0.1", "dry: 0.2\n<wet>: 0.8"}
    assert len(weather.plot_tree("sky", ax=plt.subplots()[1]).texts) == 1


def test_a_table_is_drawn_as_a_tree_folded_at_the_depth_asked():
    network = random_network(0)
    child = max(range(7), key=lambda v: len(network.conditionals[v].parents))
    table, codes = network.conditionals[child], np.indices(network.schema.sizes).reshape(7, -1)
    assert np.array_equal(as_tree(table).locate(codes), table.locate(codes))
    texts = [text.get_text() for text in network.plot_tree(f"v{child}", max_depth=1).texts]
    folded = [int(text.split()[0]) for text in texts if text.endswith("leaves")]
    assert sum(folded) == len(table.distributions)


def test_a_graph_too_large_to_read_is_refused():
    with pytest.raises(nbe.Declined, match="plot_tree"):
        random_network(0, 1_000).plot()
