"""A scripted OpenAI-compatible endpoint on loopback, which refuses what real ones refuse."""

import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tests.support import strict

KEY = "sk-test-0123456789abcdef"


@dataclass
class Answer:
    """Each delta is a dict to send, seconds to pause for, or an Event to wait for."""

    deltas: list
    finish: str | None = "stop"
    stream_error: dict | None = None
    drop: bool = False


@dataclass
class Refusal:
    status: int
    message: str = "Something went wrong."
    fields: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


def say(*pieces, **options):
    return Answer([{"content": p} if isinstance(p, str) else p for p in pieces], **options)


def call_delta(name, arguments, id="", index=0):
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": arguments}
    call_id = f"call_{uuid4().hex[:8]}" if id == "" else id
    return {
        "tool_calls": [{"index": index, "id": call_id, "type": "function", "function": function}]
    }


def calls(*wanted):
    """One reply with a call for each (name, arguments)."""
    return Answer([call_delta(*c, index=n) for n, c in enumerate(wanted)], finish="tool_calls")


def call(name, **arguments):
    return calls((name, arguments))


def echo(body):
    """The default answer: the end of the last message."""
    return say("You said: ", last_text(body)[-60:].rpartition("\n")[2])


class Provider:
    """`script` queues answers; after them, `default` answers. Summaries and titles go apart."""

    def __init__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.reset()
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.requests, self.utility_requests, self.violations = [], [], []
        self._script = deque()
        self.default = echo
        self.utility = lambda body: say("A title" if "title" in last_text(body)[:40] else "SUMMARY")
        # Given a request, it may return a Refusal.
        self.rule = lambda body: None
        self.pages = {"/v1/models": {"data": [{"id": "test-model"}]}}
        self.streams = True
        self.usage_scale = 1
        self.records = True

    def script(self, *answers):
        self._script.extend(answers)

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    @property
    def env(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    @property
    def last(self):
        return self.requests[-1]["messages"]

    @property
    def last_prompt(self):
        return "\n".join(map(strict.text_of, self.last))

    def answer(self, body):
        is_utility = last_text(body).startswith(("Update the summary", "Give this conversation"))
        if self.records:
            (self.utility_requests if is_utility else self.requests).append(body)
        if problem := strict.violation(body["messages"]):
            self.violations.append(problem)
            return Refusal(400, problem)
        if refusal := self.rule(body):
            return refusal
        answer = self.utility if is_utility else self._next()
        answer = answer(body) if callable(answer) else answer
        return say(answer) if isinstance(answer, str) else answer

    def _next(self):
        with suppress(IndexError):
            return self._script.popleft()
        return self.default


def last_text(body):
    return strict.text_of(body["messages"][-1])


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in many tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        page = self.server.provider.pages.get(self.path)
        if self._authorised():
            self._json(200, page) if page else self._refuse(Refusal(404, "Not found."))

    def do_POST(self):
        provider = self.server.provider
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self._authorised():
            return
        answer = provider.answer(body)
        prompt = round(strict.request_tokens(body) * provider.usage_scale)
        usage = {"prompt_tokens": prompt, "completion_tokens": 5, "total_tokens": prompt + 5}
        if isinstance(answer, Refusal):
            self._refuse(answer)
        elif body.get("stream") and provider.streams:
            self._stream(answer, usage if body.get("stream_options") else None)
        else:
            self._whole(answer, usage)

    def _authorised(self):
        offered = self.headers.get("authorization", "").removeprefix("Bearer ")
        if offered != KEY:
            self._refuse(Refusal(401, f"Incorrect API key provided: {offered}."))
        return offered == KEY

    def _refuse(self, refusal):
        body = {"error": {"message": refusal.message, **refusal.fields}}
        self._json(refusal.status, body, refusal.headers)

    def _json(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, answer, usage):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        # One id for every completion, as some servers have it.
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "test-model"}
        for delta in _played(answer):
            choice = {"index": 0, "delta": {"role": "assistant", **delta}}
            self._event({**head, "choices": [choice]})
        if answer.drop:
            return self._hang_up()
        if answer.stream_error:
            self._event({"error": answer.stream_error})
        elif answer.finish:
            choice = {"index": 0, "delta": {}, "finish_reason": answer.finish}
            self._event({**head, "choices": [choice], "usage": usage})
            self._event({**head, "choices": [], "usage": usage})
            self._chunk(b"data: [DONE]\n\n")
        return self._chunk(b"")

    def _whole(self, answer, usage):
        message = {"role": "assistant"}
        for delta in _played(answer):
            for name, value in delta.items():
                message[name] = message[name] + value if name in message else value
        if answer.drop or not answer.finish:
            return self._hang_up()
        if answer.stream_error:
            return self._json(200, {"error": answer.stream_error})
        choice = {"index": 0, "message": message, "finish_reason": answer.finish}
        return self._json(200, {"model": "test-model", "choices": [choice], "usage": usage})

    def _event(self, data):
        self._chunk(f"data: {json.dumps(data)}\n\n".encode())

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)


def _played(answer):
    for delta in answer.deltas:
        if isinstance(delta, threading.Event):
            delta.wait(60)
        elif isinstance(delta, int | float):
            time.sleep(delta)
        else:
            yield delta
