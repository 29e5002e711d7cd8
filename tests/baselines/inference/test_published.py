"""Published networks, against pyAgrum and the UAI competition's reference answers."""

import json

import numpy as np
import pandas as pd
import pytest

import ppl_nbe_baselines as bn

UAI = ["Grids_12", "Pedigree_11", *(f"Promedus_{n}" for n in (24, 26, 29, 30, 33))]


@pytest.mark.parametrize("name", UAI)
def test_exact_matches_the_reference_marginals(data_folder, name):
    path = data_folder / "networks" / "uai" / f"{name}.uai"
    network, given = bn.read_network(path), bn.read_evidence(f"{path}.evid")
    marginals = bn.Exact(network).marginals(given)
    numbers = iter(path.with_suffix(".uai.MAR").read_text().split()[2:])
    for variable in network.schema.names:
        expected = [float(next(numbers)) for _ in range(int(next(numbers)))]
        if variable not in given:
            np.testing.assert_allclose(marginals[variable].table, expected, atol=1e-6)


def test_exact_matches_pyagrum(data_folder, tmp_path):
    gum = pytest.importorskip("pyagrum")
    folder, rng = data_folder / "networks", np.random.default_rng(0)
    for entry in json.loads((folder / "manifest.json").read_text())["bif"]:
        network = bn.read_network(folder / entry["file"])
        network.save(tmp_path / "network.xmlbif")
        model = gum.BayesNet()
        model.loadBIFXML(str(tmp_path / "network.xmlbif"))
        ours, peer = bn.Exact(network), gum.VariableElimination(model)
        for row in network.sample(4, seed=0).to_dict("records"):
            target, *observed = rng.permutation(list(row))[:5].tolist()
            given = {name: row[name] for name in observed}
            peer.setEvidence(given)
            expected = peer.posterior(target).toarray()
            np.testing.assert_allclose(ours.query(target, given).table, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["Grids_14", "Pedigree_13", "linkage_16", "Promedus_17", "CSP_12"])
def test_exact_matches_the_competitions_partition_function_and_mode(data_folder, name):
    path = data_folder / "uai2014" / f"{name}.uai"
    known = pd.read_csv(path.with_name("index.csv"), index_col="name").loc[name]
    engine = bn.Exact(bn.read_network(path), max_bytes=2**24)
    given = bn.read_evidence(f"{path}.evid")
    assert engine.log_partition(given) / np.log(10) == pytest.approx(known.log10_z, rel=1e-5)
    best = engine.most_probable(given).log_probability / np.log(10)
    assert best == pytest.approx(known.log10_best_map, abs=1e-5)
