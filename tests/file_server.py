"""Serves files on this machine as the Hub and other hosts do, and fails as a test tells it to."""

import hashlib
import io
import re
import tarfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from loopback import LoopbackServer


class FileServer(LoopbackServer):
    """`files` maps a path to bytes, or to a URL to redirect to.

    After `allowance` more bytes, a reply breaks off. `refill` is then the next allowance.
    """

    def __init__(self):
        super().__init__(_Handler)
        self.files, self.requests = {}, []
        self.sent, self.allowance, self.refill = 0, 2**40, 0


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._head()

    def do_GET(self):
        body, server = self._head(), self.server
        allowed = body[: server.allowance]
        server.sent += len(allowed)
        server.allowance = server.allowance - len(body) if allowed == body else server.refill
        self.wfile.write(allowed)

    def _head(self):
        self.server.requests.append((self.command, self.path, self.headers["Authorization"]))
        content = self.server.files.get(self.path)
        if not isinstance(content, bytes):
            self.send_response(302 if content else 404)
            self.send_header("Location", content)
            self.send_header("Content-Length", 0)
            self.end_headers()
            return b""
        is_streamed = "/archive/" in self.path  # GitHub makes those as it sends them.
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        body = content[int(wanted[1]) : int(wanted[2]) + 1] if wanted else content
        self.send_response(206 if wanted else 200)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", 40 * "a")
        if not is_streamed:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


def tar_of(members):
    """A gzipped archive of these files or folders, by their names within it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, path in members.items():
            archive.add(Path(path), name)
    return packed.getvalue()
