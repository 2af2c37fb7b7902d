"""A server with no keys is for this machine's programs, Studio and pages on localhost."""

import httpx
import pytest


def search(server, method="POST", **headers):
    return httpx.request(
        method, f"{server.url}/threads/search", json={}, headers=headers, trust_env=False
    )


@pytest.mark.parametrize("origin", ["https://smith.langchain.com", "http://localhost:3000"])
def test_studio_and_local_pages_get_in(server, origin):
    response = search(server, origin=origin, **{"x-auth-scheme": "langsmith"})
    assert response.status_code == 200
    assert "access-control-allow-origin" in response.headers


@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.com"},
        {"origin": "https://smith.langchain.com.example.com"},
        {"origin": "http://localhost.example.com"},
        {"origin": "null"},
        {"host": "rebound.example.com"},
    ],
)
def test_other_pages_can_neither_read_nor_drive_it(server, method, headers):
    response = search(server, method, **headers)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers
