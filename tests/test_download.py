import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pooch
import pytest

from jaxface.io import detection
from jaxface.io.download import DATASETS, PAIR_LISTS, Download
from jaxface.io.load import load_collection, load_faces
from jaxface.io.pairs import load_pairs
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once

PIXELS = bytes(range(16))


class Handler(SimpleHTTPRequestHandler):
    refusals = ()

    def do_GET(self):
        if self.path == "/set.zip" and self.refusals:
            return self.send_error(self.refusals.pop())
        return super().do_GET()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with a small set, which stands in for `orl`."""
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for person in ("s1", "s2"):
            archive.writestr(f"{person}/1.pgm", b"P5 4 4 255\n" + PIXELS)
    handler = partial(Handler, directory=tmp_path)
    monkeypatch.setattr(Handler, "refusals", [])
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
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


def test_a_busy_server_is_asked_again(server):
    Handler.refusals += [503, 503]
    assert len(load_faces("orl")) == 2 and not Handler.refusals


def test_each_address_is_reported_with_its_status(server):
    Handler.refusals += [403] * 3
    with pytest.raises(InputError, match=r"moved \(404.*set.zip \(403.*Forbidden\)"):
        load_faces("orl")


def test_pair_lists_are_fetched_by_name(server, tmp_path, monkeypatch):
    (tmp_path / "list").write_bytes(text := b"s1/1.pgm,s2/1.pgm,0")
    url = f"http://127.0.0.1:{server.server_port}/list"
    wanted = Download("pairs.txt", (url,), hashlib.sha256(text).hexdigest())
    monkeypatch.setitem(PAIR_LISTS, "pairs.txt", wanted)
    assert load_pairs("pairs.txt", load_collection("orl")).second.tolist() == [1]


def test_the_detector_is_fetched_and_checked(server, tmp_path, monkeypatch):
    pytest.importorskip("cv2")
    url = f"http://127.0.0.1:{server.server_port}/set.zip"
    monkeypatch.setattr(detection, "YUNET", detection.YUNET._replace(urls=(url,)))
    with pytest.raises(InputError, match=r"checksum.*put it at .*yunet_2023mar\.onnx"):
        load_faces("set.zip", detect=True)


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
