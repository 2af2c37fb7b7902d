"""A site that shows the chat page in a frame, and signs its visitor in with a JWT.

Give the server and this script the same CHAT_AGENT_JWT_SECRET, and give the server
CHAT_AGENT_EMBED_ORIGINS=http://localhost:8000. Then run `python examples/embed.py [PORT]`.
"""

import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from dotenv import load_dotenv

load_dotenv(".env")
CHAT = os.environ.get("CHAT_AGENT_URL", "http://127.0.0.1:2024")
SECRET = os.environ["CHAT_AGENT_JWT_SECRET"].split()[0]

PAGE = """<!doctype html>
<title>Shop</title>
<h1>Shop</h1>
<script>
  // The page asks when it loads, and again whenever its token has expired.
  addEventListener("message", async ({ source, origin, data }) => {
    if (origin !== new URL(chat.src).origin || data?.type !== "chat-agent:need-token") return;
    const token = await (await fetch("/token")).text();
    source.postMessage({ type: "chat-agent:token", token }, origin);
  });
</script>
<iframe id="chat" title="Support" src="CHAT/chat" width="420" height="640"></iframe>
""".replace("CHAT/", f"{CHAT}/")


def token_for_visitor() -> str:
    # A real site takes the subject from its own session.
    claims = {"sub": "customer-1", "exp": int(time.time()) + 600}
    return jwt.encode(claims, SECRET, "HS256")


class Site(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        is_token = self.path == "/token"
        self.send_response(200)
        self.send_header("content-type", "text/plain" if is_token else "text/html")
        self.send_header("cache-control", "no-store")
        self.end_headers()
        self.wfile.write((token_for_visitor() if is_token else PAGE).encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    print(f"Open http://localhost:{port}", flush=True)
    ThreadingHTTPServer(("127.0.0.1", port), Site).serve_forever()
