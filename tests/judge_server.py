"""A chat-completions endpoint on this machine, which replies and fails as a test tells it to."""

import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from loopback import LoopbackServer

SILENCE, TRICKLE = object(), object()


def material_of(request):
    """The JSON with which a question opens."""
    content = request["messages"][0]["content"]
    text = content if isinstance(content, str) else content[-1]["text"]
    return json.JSONDecoder().raw_decode(text)[0]


def plausible(request):
    """Marks of 8 and 4; a claim for each word, true at odd places; and A for every question."""
    material = material_of(request)
    if "claims" in material:
        return "\n".join(f"{n}. {int(n) % 2 == 1}" for n in material["claims"])
    if "questions" in material:
        return "\n".join(f"{n}. A" for n in material["questions"])
    if "caption" in material:
        return "\n".join(f"{n}. {word}" for n, word in enumerate(material["caption"].split(), 1))
    return "8 4\nBecause." if "Assistant 1" in material else "Z"


class JudgeServer(LoopbackServer):
    """`script` is used up first, then `reply(request)` answers.

    An item is text, (text, finish reason), an HTTP status, (status, message or raw body), a raw
    body as a dict, SILENCE or TRICKLE.
    """

    def __init__(self):
        super().__init__(_Handler, "/v1")
        self.options = ("--judge.model", "test", "--judge.base_url", self.url)
        self.script, self.reply, self.requests = [], plausible, []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(
            request
            | {"key": self.headers["Authorization"], "path": self.path, "headers": self.headers}
        )
        item = self.server.script.pop(0) if self.server.script else self.server.reply(request)
        if item is SILENCE:
            time.sleep(3)
        elif item is TRICKLE:
            self._send(200, None)
            with suppress(ConnectionError):
                for _ in range(600):
                    self.wfile.write(b" ")
                    time.sleep(0.05)
        elif isinstance(item, tuple) and isinstance(item[0], int):
            status, said = item
            self._send(status, said if isinstance(said, dict) else {"error": {"message": said}})
        elif isinstance(item, int):
            self._send(item, {"error": {"message": f"No, {self.headers['Authorization']}"}})
        elif isinstance(item, dict):
            self._send(200, item)
        else:
            text, ending = item if isinstance(item, tuple) else (item, "stop")
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": ending}
            self._send(
                200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}
            )

    def _send(self, status, body):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def log_message(self, *_):
        pass
