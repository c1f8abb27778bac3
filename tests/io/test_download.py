"""The download cache and the published panels, against a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.deconvolution import published
from cytowas.deconvolution.catalogue import listed
from cytowas.deconvolution.cell_types import standard_name
from cytowas.io.download import DownloadError, fetch

CONTENT = b"cpg,a,b\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOWAS_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


@pytest.fixture
def server(cache):
    """Serves ``files`` by name, and records ``requests``. With ``cut`` it hangs up half way."""
    state = SimpleNamespace(files={"a.csv": CONTENT}, requests=[], cut=False)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            if (body := state.files.get(self.path[1:])) is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if state.cut else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.005,)).start()
        state.url, state.stop = f"http://127.0.0.1:{http.server_port}/", lambda: (http.shutdown(), http.server_close())
        yield state
        http.shutdown()


@pytest.fixture
def catalogue(server, monkeypatch):
    """The catalogue, with its addresses moved to the server."""
    table = published.published()
    moved = table.assign(url=server.url + table["url"].str.rpartition("/")[2])
    monkeypatch.setattr(published, "published", lambda: moved)
    return moved


@pytest.fixture
def originals(server, catalogue, validation_data):
    server.files |= {path.name: path.read_bytes() for path in (validation_data / "panels/published").iterdir()}


def test_a_file_is_downloaded_once(server, cache):
    for _ in range(2):
        assert fetch(server.url + "a.csv", "a.csv", SHA256).read_bytes() == CONTENT
    assert server.requests == ["/a.csv"]
    assert list(cache.iterdir()) == [cache / "a.csv"]


@pytest.mark.parametrize(
    ("name", "sha256", "cut", "message"),
    [
        ("a.csv", "0" * 64, False, "checksum"),
        ("a.csv", SHA256, True, "Could not download"),
        ("a.csv", None, True, "Could not download"),
        ("b.csv", None, False, "404"),
    ],
)
def test_a_failed_download_leaves_nothing(name, sha256, cut, message, server, cache):
    server.cut = cut
    with pytest.raises(DownloadError, match=message):
        fetch(server.url + name, name, sha256)
    assert not list(cache.iterdir())


@pytest.mark.parametrize("error", [cytowas.InputError, KeyboardInterrupt])
def test_a_refusal_or_an_interruption_leaves_nothing(error, server, cache):
    def validate(path):
        assert (path.name, path.read_bytes()) == ("a.csv", CONTENT)
        raise error

    with pytest.raises(error):
        fetch(server.url + "a.csv", "a.csv", None, validate)
    assert not list(cache.iterdir())


def test_a_damaged_copy_is_replaced_or_else_named(server, cache):
    (cache / "a.csv").write_text("damaged")
    with pytest.raises(DownloadError, match="wrong checksum"):
        fetch(server.url + "gone.csv", "a.csv", SHA256)
    assert (cache / "a.csv").read_text() == "damaged"
    assert fetch(server.url + "a.csv", "a.csv", SHA256).read_bytes() == CONTENT


def test_offline_the_message_gives_the_address_and_the_place(server, catalogue, cache, command):
    server.stop()
    status, _, messages = command("panel", "show", "saliva")
    assert status == 1
    assert catalogue.loc["saliva", "url"] in messages
    assert str(cache / "saliva.txt") in messages
    (cache / "a.csv").write_bytes(CONTENT)
    assert fetch(server.url + "a.csv", "a.csv", SHA256) == cache / "a.csv"


def test_the_catalogue_has_every_published_panel(validation_data):
    index = pd.read_csv(validation_data / "panels/published/index.csv", index_col=0)[["url", "sha256", "licence"]]
    pd.testing.assert_frame_equal(published.published().loc[index.index, index.columns], index)


@pytest.mark.usefixtures("originals")
def test_every_name_loads_in_one_vocabulary_and_recovers_a_mixture():
    for name in listed().index:
        panel = cytowas.load_panel(name)
        assert [standard_name(cell_type) for cell_type in panel.cell_types] == panel.cell_types
        truth = np.random.default_rng(0).dirichlet(np.ones(len(panel.cell_types)))
        fractions = cytowas.deconvolve((panel.means @ truth).to_frame("mixed"), panel=panel).fractions
        np.testing.assert_allclose(fractions.loc["mixed"], truth, atol=1e-6, err_msg=name)


@pytest.mark.usefixtures("originals")
@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("houseman-500", "houseman500-27k/houseman_500"),
        ("minfi-600", "minfi600/minfi_600"),
        ("idol-300", "idol300-koestler2016/reinius_means_7types"),
        ("epidish-blood-12", "epidish/cent12CT"),
        ("cord-bakulski", "ewastools/Bakulski"),
    ],
)
def test_published_means_equal_those_read_by_r(name, table, validation_data):
    in_r = pd.read_csv(validation_data / f"panels/{table}.csv.gz", index_col=0).rename(columns=standard_name)
    pd.testing.assert_frame_equal(cytowas.load_panel(name).means, in_r, check_like=True, rtol=0, atol=6e-6)


def test_the_list_needs_no_download(server, catalogue, command):
    status, output, _ = command("panel", "list")
    line = next(line for line in output.splitlines() if line.startswith("idol-cord-517"))
    assert (status, server.requests) == (0, [])
    assert all(fact in line for fact in ("Cord blood", "450K", "GPL-3", "Gervin 2019"))
