"""A web server on this machine, which is also the only mirror that these tests can reach."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((self.path, start))
        # What happens to the next requests for a path: a status, or the name of a fault.
        script = server.scripts.get(self.path, [])
        step = script.pop(0) if script else None
        if self.path in server.redirects:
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
        headers = {"Content-Length": len(content) - start}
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


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.scripts, server.redirects, server.requests = {}, {}, {}, []
        server.released = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("POSWEEP_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()
