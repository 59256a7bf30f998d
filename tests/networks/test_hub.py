import functools
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

import vvtorch
from vvtorch import hub
from vvtorch.errors import ModelError

SFACE = "/opencv/face_recognition_sface/resolve/main/face_recognition_sface_2021dec.onnx"


class Hub(BaseHTTPRequestHandler):
    """Serves its server's `files` as the hub does, and lists the `requests`."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A hub of our own on this machine, behind the real client, with an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = functools.partial(huggingface_hub.hf_hub_download, endpoint=endpoint, token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        # With telemetry on, the client may ask the real hub for a list of its own.
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        # The environment may ask for a longer wait than a socket can be given.
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(server):
    server.files["/ada/faces/resolve/v2/nets/small.onnx"] = b"weights"
    assert hub.download("hf://ada/faces@v2/nets/small.onnx").read_bytes() == b"weights"
    server.requests.clear()
    assert hub.download("hf://ada/faces@v2/nets/small.onnx").name == "small.onnx"
    assert not server.requests


def test_sface_must_be_the_published_file_and_needs_no_input(server, write_onnx, tmp_path, monkeypatch):
    graph = server.files[SFACE] = write_onnx(tmp_path / "net.onnx").read_bytes()
    with pytest.raises(ModelError, match="is not the published file"):
        vvtorch.load_model("sface")
    monkeypatch.setitem(hub.NAMED, "sface", replace(hub.NAMED["sface"], sha256=hashlib.sha256(graph).hexdigest()))
    assert vvtorch.load_model("sface").recognizer.std == pytest.approx([1 / 255] * 3)
    with pytest.raises(ModelError, match="leave --input out"):
        vvtorch.load_model("sface", "adaface")


def test_a_missing_file_gets_one_line(server):
    with pytest.raises(ModelError, match=r"^hf://ada/faces/none\.onnx: cannot be downloaded \(.*404.*\)$"):
        vvtorch.load_model("hf://ada/faces/none.onnx", "sface")


@pytest.mark.parametrize("source", ["hf://ada/faces", "hf://ada/faces/../net.onnx", "ada/faces/net.onnx"])
def test_only_a_whole_address_asks_the_hub(server, source):
    with pytest.raises(ModelError, match=r"expected hf://owner/repo/file|no such model file"):
        vvtorch.load_model(source)
    assert not server.requests
