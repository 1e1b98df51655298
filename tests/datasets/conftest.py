"""A web server on this machine, which is also the only mirror that these tests can reach."""

import contextlib
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        server = self.server
        self.path = self.path.partition("?")[0]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((self.path, start))
        server.times.append(time.monotonic())
        server.authorizations.append(self.headers.get("Authorization"))
        # What happens to the next requests for a path: a status, maybe with headers, the name of a
        # fault, or the file's new content.
        script = server.scripts.get(self.path, [])
        step = script.pop(0) if script else None
        if isinstance(step, bytes):
            server.files[self.path] = step
        if server.token and server.authorizations[-1] != f"Bearer {server.token}":
            self.reply(401, {"WWW-Authenticate": "Bearer"})
        elif isinstance(step, tuple):
            self.reply(*step)
        elif self.path in server.redirects:
            self.reply(302, server.redirects[self.path])
        elif isinstance(step, int) or self.path not in server.files:
            self.reply(step or 404, {})
        else:
            self.send_file(server.files[self.path], 0 if step == "no ranges" else start, step)

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Length": 0, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_file(self, content, start, step):
        if start and start >= len(content):
            self.reply(416, {})
            return
        headers = {"Content-Length": len(content) - start, **self.server.headers.get(self.path, {})}
        if self.server.tagged:
            headers["ETag"] = f'"{zlib.crc32(content)}"'
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self.reply(206 if start else 200, headers)
        end = (start + len(content)) // 2 if step in ("break", "stall") else len(content)
        try:
            self.wfile.write(content[start:end])
        except ConnectionError:
            return
        if step == "stall":
            self.server.released.wait()


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.scripts, server.redirects, server.headers = {}, {}, {}, {}
        server.token, server.tagged = None, False
        server.requests, server.times, server.authorizations = [], [], []
        server.released = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


def cached_data(cache):
    """The folders of downloads and of prepared corpora, finished or not."""
    return [*cache.glob("downloads/*"), *cache.glob("prepared/*")]


@pytest.fixture
def hub_home(tmp_path_factory, monkeypatch):
    """An empty folder for huggingface_hub, so that no test sees the user's login."""
    folder = tmp_path_factory.mktemp("hub")
    monkeypatch.setenv("HF_HOME", str(folder))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    return folder


@pytest.fixture(autouse=True)
def server(monkeypatch, hub_home):
    with serving() as server:
        monkeypatch.setenv("POSWEEP_MIRROR", server.url)
        monkeypatch.setenv("https_proxy", server.url)  # which refuses, so no request leaves
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_ENDPOINT", "HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        yield server
