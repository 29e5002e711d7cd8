"""Downloads, against a mock of each service on the loopback interface."""

import gzip
import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from sklearn.datasets import load_iris

import ppl_nbe as nbe
from ppl_nbe_experiments import find_entry, load_folds
from ppl_nbe_experiments.datasets import download as downloads
from small_problems import command


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A served folder that stands for both services, with UCI's iris in it."""
    folder = tmp_path / "site"
    (folder / "nltcs").mkdir(parents=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "TWENTY_URL", url)
    monkeypatch.setattr(pytest.importorskip("ucimlrepo.fetch"), "API_BASE_URL", f"{url}/api")

    iris = load_iris(as_frame=True).frame.iloc[:, ::-1].rename_axis("id").reset_index()
    iris.to_csv(folder / "iris.csv", index=False)
    roles = ["ID", "Target", *["Feature"] * 4]
    metadata = {
        "name": "Iris",
        "data_url": f"{url}/iris.csv",
        "variables": [{"name": n, "role": role} for n, role in zip(iris, roles, strict=True)],
        "additional_info": None,
        "intro_paper": None,
    }
    (folder / "api").write_text(json.dumps({"status": 200, "data": metadata}))
    yield folder
    server.shutdown()
    server.server_close()


def test_a_uci_copy_with_other_names_and_order_measures_as_comparable(site, tmp_path, capsys):
    data = ["--data", tmp_path / "data"]
    assert "missing; --download" in command(capsys, "data", "iris", *data)[1]
    status, out, _ = command(capsys, "data", "iris", "--download", "--check", *data)
    assert status == 0
    assert "  comparable" in out
    assert "1 of 1" in out


def test_other_data_under_the_same_name_measures_as_not_comparable(tmp_path, capsys):
    (tmp_path / "paper").mkdir()
    table = pd.DataFrame(dict.fromkeys(["a", "b", "c", "d", "class"], [0, 1] * 75))
    table.rename(columns={"class": find_entry("iris").categorical[0]}).to_csv(
        tmp_path / "paper/iris.csv.gz", index=False
    )
    assert "NOT comparable" in command(capsys, "data", "iris", "--check", "--data", tmp_path)[1]


def test_one_failed_download_does_not_stop_the_next(site, tmp_path, capsys):
    names = ["zoo", "nltcs", "iris"]
    status, out, _ = command(capsys, "data", *names, "--download", "--data", tmp_path / "data")
    assert status == 1
    assert "paper/zoo: UCI's copy has 150 rows" in out
    assert "twenty/nltcs: HTTP Error 404" in out
    assert [path.name for path in (tmp_path / "data").rglob("*.gz")] == ["iris.csv.gz"]


def test_benchmark_files_are_checked_and_never_replaced(site, tmp_path):
    content = b"0,1\n1,1\n1,0\n"
    for part in ("train", "valid", "test"):
        (site / f"nltcs/nltcs.{part}.data").write_bytes(content)
    entry, data = find_entry("nltcs"), tmp_path / "data"
    with pytest.raises(nbe.InputError, match="checksum"):
        downloads.download(entry, data)
    assert not data.exists()

    entry = replace(entry, variables=2, sha256=[hashlib.sha256(content).hexdigest()] * 3)
    entry.paths(data)[0].parent.mkdir(parents=True)
    entry.paths(data)[0].write_bytes(gzip.compress(content * 2))
    downloads.download(entry, data)
    assert [len(rows) for rows in entry.read(data).folds()[0]] == [6, 3, 3]
    with pytest.raises(nbe.InputError, match="16 comma-separated columns"):
        load_folds("nltcs", data)


def test_the_recorded_checksums_are_the_benchmarks(site, tmp_path, data_folder):
    for path in find_entry("nltcs").paths(data_folder):
        served = site / "nltcs" / path.name.replace(".csv.gz", ".data")
        served.write_bytes(gzip.decompress(path.read_bytes()))
    downloads.download(find_entry("nltcs"), tmp_path)
    assert len(load_folds("nltcs", tmp_path)[0].test) == 3_236
