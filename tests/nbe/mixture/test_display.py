"""Mixtures and densities as tables."""

import numpy as np
import pytest
from bs4 import BeautifulSoup

import ppl_nbe as nbe

SCHEMA = nbe.Schema((nbe.Continuous("<i>x</i>", 0.1), nbe.Categorical("sky", ("<b>", "grey"))))
MIXTURE = nbe.Mixture(SCHEMA, [0.25, 0.75], [[0.9, 0.2], [0.1, 0.8]], [[1, 5]], [[4, 9]])


def shown(value):
    return BeautifulSoup(value._repr_html_(), "html.parser")


def test_the_frame_labels_every_parameter():
    assert MIXTURE.to_frame().T.to_dict("list") == {
        ("", "weight"): [0.25, 0.75],
        ("<i>x</i>", "mean"): [1, 5],
        ("<i>x</i>", "std"): [2, 3],
        ("sky", "<b>"): [0.9, 0.2],
        ("sky", "grey"): [0.1, 0.8],
    }


def test_a_large_mixture_shows_its_heaviest_components():
    schema = nbe.Schema.from_states({"die": range(500)})
    page = shown(nbe.Mixture(schema, np.arange(100) / 4_950, np.full((500, 100), 1 / 500)))
    assert page.thead.text.split()[1:] == [str(component) for component in range(99, 89, -1)]
    assert len(page.tbody.find_all("tr")) < 50
    assert "and 90 more" in page.text


def test_a_density_shows_its_summary():
    page = shown(MIXTURE.query("<i>x</i>"))
    assert float(page.td.text) == pytest.approx(0.25 * 1 + 0.75 * 5)
    assert page.p.text == "exact"


@pytest.mark.parametrize("value", [MIXTURE, MIXTURE.query("<i>x</i>")])
def test_labels_stay_text(value):
    page = shown(value)
    assert "<i>x</i>" in page.text
    assert not page.find_all(["i", "b"])
