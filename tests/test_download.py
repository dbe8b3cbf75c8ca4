import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from jaxface.io.download import DATASETS, Download
from jaxface.io.load import load_collection, load_faces
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once

PIXELS = bytes(range(16))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with a small set, which stands in for `orl`."""
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for person in ("s1", "s2"):
            archive.writestr(f"{person}/1.pgm", b"P5 4 4 255\n" + PIXELS)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{n}" for n in ("moved", "set.zip"))
        digest = hashlib.sha256((tmp_path / "set.zip").read_bytes()).hexdigest()
        monkeypatch.setitem(DATASETS, "orl", Download("faces.zip", urls, digest, "By Ann"))
        monkeypatch.setenv("JAXFACE_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def stop(server):
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once_and_credited(server, caplog):
    assert load_faces("orl").names == ("s1", "s2") and "By Ann" in caplog.text
    stop(server)
    assert load_collection("orl").credit == "By Ann"


def test_offline_the_message_says_where_to_put_the_file(server, tmp_path):
    stop(server)
    with pytest.raises(InputError, match=r"put it at .*cache.faces\.zip"):
        load_faces("orl")
    (tmp_path / "set.zip").rename(tmp_path / "cache/faces.zip")
    assert len(load_faces("orl")) == 2


def test_a_wrong_download_is_not_kept(server, tmp_path):
    (tmp_path / "set.zip").write_text("Please log in")
    with pytest.raises(InputError, match="checksum"):
        load_faces("orl")
    assert not list((tmp_path / "cache").iterdir())


def test_a_changed_copy_is_refused(server, tmp_path):
    load_faces("orl")
    (tmp_path / "cache/faces.zip").write_text("Changed")
    with pytest.raises(InputError, match="Delete it"):
        load_faces("orl")


def test_a_repacked_copy_is_known_by_its_pixels(server):
    digest = hashlib.sha256(PIXELS * 2).hexdigest()
    DATASETS["orl"] = DATASETS["orl"]._replace(sha256="0" * 64, pixels_sha256=digest)
    assert len(load_faces("orl")) == 2


def test_a_path_comes_before_a_name(server, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip") as archive:
        archive.extractall(tmp_path / "orl")
    assert load_collection("orl").credit is None
