"""Sends a provider's answers over HTTP, in the format of OpenAI's chat completions."""

import json
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any

from chat_agent.testing import strict
from chat_agent.testing.answers import Answer, Json, Refusal

if TYPE_CHECKING:
    from chat_agent.testing.provider import Provider

KEY = "sk-test-0123456789abcdef"


class Server(ThreadingHTTPServer):
    """Listens for one provider, on a free port of loopback."""

    request_queue_size = 512

    def __init__(self, provider: "Provider") -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.provider = provider

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print an error, unless the client only hung up, as it does when a run is cancelled."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    """Answers the requests of one connection."""

    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the access log out of a test's output."""

    def do_GET(self) -> None:
        """Send one of the provider's pages, such as its list of models."""
        if not self._authorised():
            return
        if page := self.server.provider.pages.get(self.path):
            self._json(200, page)
        else:
            self._refuse(Refusal(404, "Not found."))

    def do_POST(self) -> None:
        """Send the provider's answer to a request for a chat completion."""
        provider = self.server.provider
        length = int(self.headers["content-length"])
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionError("The client hung up in the middle of its request.")
        body = json.loads(sent)
        if not self._authorised():
            return
        if not body.get("messages"):
            self._refuse(Refusal(400, "The scripted model takes only chat requests with messages."))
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

    def _authorised(self) -> bool:
        offered = self.headers.get("authorization", "").removeprefix("Bearer ")
        if offered != KEY:
            self._refuse(Refusal(401, f"Incorrect API key provided: {offered}."))
        return offered == KEY

    def _refuse(self, refusal: Refusal) -> None:
        body = {"error": {"message": refusal.message, **refusal.fields}}
        self._json(refusal.status, [body] if refusal.in_list else body, refusal.headers)

    def _json(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, answer: Answer, usage: Json | None) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        # Some servers give every completion the same id, so an agent must not rely on it.
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "test-model"}
        for delta in answer.play():
            choice = {"index": 0, "delta": {"role": "assistant", **delta}}
            if delta:
                self._event({**head, "choices": [choice]})
            else:
                self._chunk(b": ping\n\n")
        if answer.drop:
            self._hang_up()
            return
        if answer.stream_error:
            self._event({"error": answer.stream_error})
        elif answer.finish:
            choice = {"index": 0, "delta": {}, "finish_reason": answer.finish}
            self._event({**head, "choices": [choice], "usage": usage})
            self._event({**head, "choices": [], "usage": usage})
            self._chunk(b"data: [DONE]\n\n")
        self._chunk(b"")

    def _whole(self, answer: Answer, usage: Json) -> None:
        message: Json = {"role": "assistant"}
        for delta in answer.play():
            for name, value in delta.items():
                message[name] = message[name] + value if name in message else value
        if answer.drop or not answer.finish:
            self._hang_up()
        elif answer.stream_error:
            self._json(200, {"error": answer.stream_error})
        else:
            choice = {"index": 0, "message": message, "finish_reason": answer.finish}
            self._json(200, {"model": "test-model", "choices": [choice], "usage": usage})

    def _event(self, data: Json) -> None:
        self._chunk(f"data: {json.dumps(data)}\n\n".encode())

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _hang_up(self) -> None:
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)
